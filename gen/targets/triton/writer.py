"""Appends ops to a Triton function, names their results, and reuses those already in scope."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import zip_longest

from ....ir.dtypes import Scalar
from ....ir.names import Namer
from .program import Op, Region, Type, Value

_WIDTHS = {"i1": 1, "i8": 8, "i32": 32, "i64": 64}
_EFFECTS = ("tt.load", "ttg.local_alloc", "ttg.local_load")


class Writer:
    def __init__(self) -> None:
        self.ops: list[Op] = []
        self.notes: list[str] = []
        self.stem = "v"  # What unnamed results are called after.
        self._names = Namer()
        self._known: ChainMap[Hashable, Value] = ChainMap()
        self._comments: tuple[str, ...] = ()

    def value(self, name: str, type: Type) -> Value:
        return Value(self._names.unique(name), type)

    def comment(self, text: str) -> None:
        """Puts a line of text above the next op."""
        self._comments += (text,)

    def note(self, text: str) -> None:
        """A comment that `codegen explain` shows too."""
        self.comment(text)
        self.notes.append(text)

    def append(self, op: Op) -> None:
        self.ops.append(replace(op, comments=self._comments) if self._comments else op)
        self._comments = ()

    def op(
        self, op: str, type: Type, *operands: Value, name: str = "", **attributes: Scalar | str
    ) -> Value:
        key = (op, type, tuple(operand.name for operand in operands), repr(attributes))
        if op in _EFFECTS or key not in self._known:
            result = self.value(name or f"{self.stem}.{op.partition('.')[2]}", type)
            self.append(Op(op, (result,), operands, attributes))
            self._known[key] = result
        return self._known[key]

    @contextmanager
    def region(self) -> Iterator[list[Op]]:
        """Collects the ops written meanwhile. A comment stays for the op that will hold them."""
        outer = self.ops, self._known, self._comments
        self.ops, self._known, self._comments = [], self._known.new_child(), ()
        yield self.ops
        self.ops, self._known, self._comments = outer

    @contextmanager
    def isolated(self) -> Iterator[list[Op]]:
        """A region that sees nothing from outside."""
        with self.region() as ops:
            self._known = ChainMap()
            yield ops

    def once(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """What `make` gave for this key, if that is still in scope."""
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    def effect(self, op: str, *operands: Value, **attributes: Scalar | str) -> None:
        self.append(Op(op, (), operands, attributes))

    def loop(
        self,
        counter: str,
        bounds: tuple[Value, Value, Value],
        initial: Mapping[str, Value],
        body: Callable[[Value, dict[str, Value]], Sequence[Value]],
        result_names: Mapping[str, str],
    ) -> dict[str, Value]:
        """`body` takes the counter and the carried values, and returns those for the next trip."""
        with self.region() as ops:
            trip = self.value(counter, bounds[0].type)
            entering = {name: self.value(name, value.type) for name, value in initial.items()}
            carried = body(trip, dict(entering))
        results = {n: self.value(result_names.get(n, n), v.type) for n, v in initial.items()}
        region = Region((trip, *entering.values()), tuple(ops), tuple(carried))
        self.nest("scf.for", list(results.values()), [*bounds, *initial.values()], region)
        return results

    def nest(
        self, op: str, results: Sequence[Value], operands: Sequence[Value], region: Region
    ) -> None:
        self.append(Op(op, tuple(results), tuple(operands), regions=(region,)))

    def constant(self, value: Scalar, type: Type) -> Value:
        number = float(value) if type.is_float else int(value)
        text = f"{number:.4g}" if type.is_float else str(number)
        name = "c" + text.replace("-", "m").replace("+", "")
        return self.op("arith.constant", type, name=name, value=number)

    def binary(self, op: str, left: Value, right: Value | Scalar, name: str = "") -> Value:
        left, right = self._paired(left, right)
        return self.op(op, left.type, left, right, name=name)

    def compare(self, predicate: str, left: Value, right: Value | Scalar, name: str = "") -> Value:
        left, right = self._paired(left, right)
        op = "arith.cmpf" if left.type.is_float else "arith.cmpi"
        return self.op(op, left.type.of("i1"), left, right, name=name, predicate=predicate)

    def resize(self, value: Value, element: str, *, signed: bool = True, name: str = "") -> Value:
        """An integer at another width."""
        if value.type.element == element:
            return value
        widens = _WIDTHS[element] > _WIDTHS[value.type.element]
        op = "arith.trunci" if not widens else "arith.extsi" if signed else "arith.extui"
        return self.op(op, value.type.of(element), value, name=name or f"{value.name}.{element}")

    def spread(self, value: Value, like: Type) -> Value:
        """A scalar, or a tensor with some sizes of 1, at the shape of `like`."""
        type = replace(value.type, shape=like.shape, layout=like.layout)
        if type == value.type:
            return value
        op = "tt.splat" if value.type.layout is None else "tt.broadcast"
        return self.op(op, type, value, name=f"{value.name}.all")

    def _paired(self, left: Value, right: Value | Scalar) -> tuple[Value, Value]:
        """The two at one shape."""
        if not isinstance(right, Value):
            return left, self.constant(right, left.type)
        shape = tuple(map(max, zip_longest(left.type.shape, right.type.shape, fillvalue=1)))
        like = replace(left.type if left.type.layout else right.type, shape=shape)
        return self.spread(left, like), self.spread(right, like)
