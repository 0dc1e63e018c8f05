"""Builds one structured op: the scalar body of a stage, with what it reads and writes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from ....ir import kernel
from ....ir.kernel import COMBINING_OP, Access, Step, Tile
from .arithmetic import ELEMENTS, WIDE, Arithmetic, constant
from .program import Apply, Choice, Generic, If, Load, Output, Place, Range, Store, Value
from .space import Space
from .stages import Storage


class Payload(Arithmetic):
    def __init__(self, storage: Storage, space: Space, heading: str) -> None:
        """`heading` is the comment above the op, which its body need not repeat."""
        super().__init__()
        self._storage = storage
        self._space = space
        self._inputs: list[Load] = []
        self._outputs: list[Output] = []
        self._values: dict[str, Value] = {}
        self._converted: dict[tuple[Value, str], Value] = {}
        self._heading = self._source = heading

    def finish(self, iterators: Iterable[Range]) -> Generic:
        return Generic(
            tuple(iterators),
            tuple(self._inputs),
            tuple(self._outputs),
            tuple(self.body),
            comment=self._heading,
        )

    def compute(self, tiles: Iterable[Tile], fresh: Iterable[str] = ()) -> None:
        for op in self._storage.needed(tiles, fresh):
            assert not isinstance(op, kernel.Store | kernel.Reduce | kernel.Dot)
            with self._commented(op):
                self._values[op.result.name] = self._step(op)

    def hold(self, tile: Tile) -> Value:
        """Makes a tile that this op also writes readable, as the output's block argument."""
        element = self._space.of_tile(tile).memref.element
        return self._values.setdefault(tile.name, Value(tile.name, element))

    def write(self, target: Tile, tile: Tile) -> None:
        place = self._space.of_tile(target)
        element = place.memref.element
        held = self._values.get(target.name) if target != tile else None
        argument = held or Value(f"{target.name}.out", element)
        self._outputs.append(Output(place, argument, self._get(tile, element)))

    def reduce(self, op: kernel.Reduce) -> None:
        place, name = self._space.of_tile(op.result), op.result.name
        so_far = Value(f"{name}.so_far", place.memref.element)
        with self._commented(op):
            element = self._get(op.operand, so_far.type)
            total = self.apply(name, COMBINING_OP[op.combiner], element, so_far)
        self._outputs.append(Output(place, so_far, total))

    def store(self, op: kernel.Store) -> None:
        value, (place, guard) = self._get(op.value), self._locate(op.access)
        if guard.margins or op.access.indices:
            store = Store(value, place)
            self.body.append(replace(guard, body=(store,)) if guard.margins else store)
            return
        pieces = sum(output.place.memref == place.memref for output in self._outputs)
        name = f"{place.memref.name}.out{pieces or ''}"
        self._outputs.append(Output(place, Value(name, value.type), value))

    @contextmanager
    def _commented(self, op: Step) -> Iterator[None]:
        first = len(self.body)
        yield
        if len(self.body) > first and op.source not in ("", self._source):
            self._source = op.source
            self.body[first] = replace(self.body[first], comment=op.source)

    def _step(
        self, op: kernel.Constant | kernel.Index | kernel.Load | kernel.Pointwise | kernel.Fill
    ) -> Value:
        name, element = op.result.name, ELEMENTS[op.result.dtype]
        match op:
            case kernel.Constant():
                return constant(op.value, element)
            case kernel.Index():
                position = Value(f"{name}.position", "index")
                self.body.append(Apply(position, (op.value,)))
                return self.emit(name, element, "arith.index_cast", position)
            case kernel.Load():
                return self._load(Value(name, element), op.access)
            case kernel.Fill():
                return self._get(op.operand)
        widens = name in self._storage.wide
        return self.pointwise(
            op, [self._get(t, WIDE if widens and t.dtype.is_float else None) for t in op.operands]
        )

    def _load(self, result: Value, access: Access) -> Value:
        place, guard = self._locate(access)
        if guard.margins:
            read = replace(result, name=f"{result.name}.read")
            choice = Choice(result, read, constant(0, result.type))
            self.body.append(replace(guard, body=(Load(read, place),), choice=choice))
        elif access.indices:
            self.body.append(Load(result, place))
        else:
            self._inputs.append(Load(result, place))
        return result

    def _locate(self, access: Access) -> tuple[Place, If]:
        """The element, and an empty branch on the access's guards."""
        gathered = {tile.name: self._get(tile, "index").name for tile in access.indices}
        margins = tuple(guard.substitute(gathered) for guard in access.guards)
        return self._space.of_access(access, gathered), If(margins, ())

    def _get(self, tile: Tile, type: str | None = None) -> Value:
        """By default in the tile's own type, to which a wide sum is rounded."""
        if tile.name not in self._values:
            self._inputs.append(Load(self.hold(tile), self._space.of_tile(tile)))
        value, type = self._values[tile.name], type or ELEMENTS[tile.dtype]
        if value.type == type:
            return value
        if (value, type) not in self._converted:
            op = {"index": "arith.index_cast", WIDE: "arith.extf"}.get(type, "arith.truncf")
            self._converted[value, type] = self.emit(f"{tile.name}.{type}", type, op, value)
        return self._converted[value, type]
