"""Builds a graph one checked node at a time, with Python's operators on its values."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import EllipsisType
from typing import Any

from .dtypes import DType, Scalar
from .errors import GraphError
from .expr import Expr
from .graph import Graph, Node
from .names import Namer, check_name
from .ops import ALIASES, OPS, attribute_names, make_op, op_class
from .ops.base import Op, to_scalar
from .ops.pointwise import Pointwise
from .types import MAX_ELEMENTS, MAX_RANK, MAX_SIZE_PARTS, Shape, TensorType, bounded, resolve_axis


def _operator(op: str, *, reflected: bool = False) -> Callable[..., Value]:
    def apply(self: Value, *others: Value | Scalar) -> Value:
        return self.builder.op(op, *((*others, self) if reflected else (self, *others)))

    return apply


class Value:
    """A tensor in a graph being built. Every op is a method: `x.sum(-1, keepdims=True)`."""

    __slots__ = ("builder", "name", "type")
    __array_ufunc__ = None  # Makes a NumPy scalar on the left defer to the reflected operators.

    def __init__(self, builder: Builder, name: str, type: TensorType) -> None:
        self.builder = builder
        self.name = name
        self.type = type

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def rank(self) -> int:
        return self.type.rank

    @property
    def T(self) -> Value:
        return self.transpose()

    @property
    def mT(self) -> Value:
        return self.transpose([*range(self.rank - 2), -1, -2])

    def __getattr__(self, op: str) -> Callable[..., Value]:
        return partial(getattr(self.builder, op), self) if _is_op(op) else _no_such_op(op)

    def __getitem__(self, key: Any) -> Value:
        """NumPy's basic indexing, with positive steps."""
        items = list(key) if isinstance(key, tuple) else [key]
        for item in items:
            if isinstance(item, bool) or not isinstance(item, int | slice | EllipsisType | None):
                raise GraphError(f"cannot index with {item!r}; use take or gather")
        if items.count(Ellipsis) > 1:
            raise GraphError("an index can have only one ...")
        if Ellipsis in items:
            at = items.index(Ellipsis)
            items[at : at + 1] = [slice(None)] * (self.rank + 1 - len(items) + items.count(None))
        value, axis = self, 0
        for item in items:
            if isinstance(item, int):
                value = value.select(axis, item)
                continue
            if item is None:
                value = value.expand_dims(axis)
            elif item != slice(None):
                value = value.slice(
                    axis, item.start, item.stop, 1 if item.step is None else item.step
                )
            axis += 1
        return value

    def select(self, axis: int, index: int | Expr) -> Value:
        """One position of an axis, which is dropped. A negative index counts from the end."""
        size = self.shape[resolve_axis(axis, self.rank)]
        start = size + index if isinstance(index, int) and index < 0 else Expr.of(index)
        if size.constant is not None and not 0 <= (start.constant or 0) < size.constant:
            raise GraphError(f"index {index} is out of range for axis {axis} of {self.type}")
        return self.slice(axis, start, start + 1, clamp=False).squeeze(axis)

    def __iter__(self) -> Iterator[Value]:
        if not self.rank or self.shape[0].constant is None:
            raise GraphError(f"cannot iterate over {self!r}, which has no fixed length")
        return (self[index] for index in range(int(self.shape[0])))

    def __bool__(self) -> bool:
        raise GraphError(f"{self.name} has no truth value while building; use where")

    def __repr__(self) -> str:
        return f"{self.name}: {self.type}"

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)
    __floordiv__ = _operator("floor_divide")
    __rfloordiv__ = _operator("floor_divide", reflected=True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", reflected=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", reflected=True)
    __and__: Callable[..., Value] = _operator("bitwise_and")
    __or__: Callable[..., Value] = _operator("bitwise_or")
    __xor__: Callable[..., Value] = _operator("bitwise_xor")
    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__
    __neg__, __abs__, __invert__ = _operator("neg"), _operator("abs"), _operator("bitwise_not")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")

    def __matmul__(self, other: Value) -> Value:
        return self.builder.apply(make_op("matmul", {}), (self, other))

    def __eq__(self, other: Value | Scalar) -> Value:  # type: ignore[override]
        return self.builder.op("equal", self, other)

    def __ne__(self, other: Value | Scalar) -> Value:  # type: ignore[override]
        return self.builder.op("not_equal", self, other)


def _is_op(name: str) -> bool:
    return name in OPS or name in ALIASES


def _no_such_op(name: str) -> Any:
    raise AttributeError(f"there is no op or attribute {name!r}")


class Builder:
    """Every op is a method: `builder.rms_norm(x, w, eps=1e-6, name="y")`."""

    def __init__(self, name: str = "graph") -> None:
        self.name = check_name(name)
        self.inputs: dict[str, TensorType] = {}
        self.nodes: dict[str, Node] = {}
        self._namer = Namer()
        self._symbols: set[str] = set()

    def __getattr__(self, op: str) -> Callable[..., Value]:
        return partial(self.op, op) if _is_op(op) else _no_such_op(op)

    def input(self, name: str, type: TensorType | str) -> Value:
        try:
            declared = type if isinstance(type, TensorType) else TensorType.parse(str(type))
            self._symbols.update(*(size.symbols for size in declared.shape))
            self._check_type(declared)
            self.inputs[self._claim(name)] = declared
        except GraphError as error:
            raise GraphError(f"input {name!r}: {error}") from None
        return Value(self, name, declared)

    def op(self, op: str, /, *args: Any, name: str | None = None, **attributes: Any) -> Value:
        """Operands come first; further positional arguments are attributes, in their order."""
        try:
            kind = op_class(op)
            if (
                len(args) == 1
                and kind.operand_counts.stop > 4
                and isinstance(args[0], list | tuple)
            ):
                args = tuple(args[0])
            count = len(args)
            if kind is not Pointwise:
                count = next((i for i, a in enumerate(args) if not isinstance(a, Value)), count)
                if len(args) - count > len(attribute_names(kind)):
                    raise GraphError("has too many arguments")
                attributes.update(zip(attribute_names(kind), args[count:], strict=False))
            made = make_op(op, attributes)
        except GraphError as error:
            raise node_error(error, name, op) from None
        return self.apply(made, args[:count], name)

    def apply(self, op: Op, args: Sequence[Value | Scalar], name: str | None = None) -> Value:
        try:
            args = [self._check_argument(op, arg) for arg in args]
            result = self._infer(op, args)
            name = self._claim(name) if name is not None else self._namer.unique(op.op)
        except GraphError as error:
            raise node_error(error, name, op.op) from None
        names = tuple(arg.name if isinstance(arg, Value) else arg for arg in args)
        self.nodes[name] = Node(name=name, op=op, args=names, type=result, source=name)
        return Value(self, name, result)

    def convert(self, operand: Value | Scalar, dtype: DType) -> Value:
        """A value or a bare number, as a value of `dtype`."""
        if not isinstance(operand, Value):
            return self.full((), operand, dtype)
        return operand if operand.dtype is dtype else operand.cast(dtype)

    def build(self, *outputs: Value, **named: Value) -> Graph:
        """Outputs given by keyword take that name."""
        given = [*outputs, *named.values()]
        if not given or not all(isinstance(v, Value) and v.builder is self for v in given):
            raise GraphError("a graph needs one or more outputs, each a value of this builder")
        results = [*outputs, *(v if v.name == n else v.copy(name=n) for n, v in named.items())]
        graph = Graph(
            name=self.name,
            inputs=dict(self.inputs),
            nodes=tuple(self.nodes.values()),
            outputs=tuple(value.name for value in results),
        )
        for symbol in sorted(self._symbols - graph.sizes.keys()):
            raise GraphError(f"the size {symbol!r} must stand alone as a dimension of some input")
        return graph

    def _claim(self, name: str) -> str:
        if check_name(name) in self.inputs or name in self.nodes:
            raise GraphError("this name is already taken")
        self._namer.reserve(name)
        return name

    def _check_argument(self, op: Op, arg: Any) -> Value | Scalar:
        if isinstance(arg, Value):
            if arg.builder is not self:
                raise GraphError(f"{arg.name} belongs to another builder")
            return arg
        if not isinstance(op, Pointwise) or isinstance(arg, str):
            raise GraphError(f"needs a tensor, not {arg!r:.60}")
        return to_scalar(arg)

    def _infer(self, op: Op, args: Sequence[Value | Scalar]) -> TensorType:
        if len(args) not in op.arity:
            least, most = op.arity[0], op.arity[-1]
            wanted = least if least == most else f"{least} to {most}" if most < 9 else "some"
            raise GraphError(f"takes {wanted} operand{'s' * (most != 1)}, not {len(args)}")
        operands = [arg.type if isinstance(arg, Value) else arg for arg in args]
        result = op.infer(*operands)
        self._check_type(result)
        margins = list(op.requirements(*operands))
        for margin, reason in margins:
            if margin.constant is not None and margin.constant < 0:
                raise GraphError(reason)
        for value in (*vars(op).values(), *(margin for margin, _ in margins)):
            if isinstance(value, Expr):
                self._check_symbols(value)
        return result

    def _check_type(self, declared: TensorType) -> None:
        if declared.rank > MAX_RANK:
            raise GraphError(f"rank {declared.rank} is over the limit of {MAX_RANK}")
        if math.prod(len(size.terms) or 1 for size in declared.shape) > MAX_SIZE_PARTS:
            raise GraphError(f"the sizes of {declared} multiply out to over {MAX_SIZE_PARTS} terms")
        elements = 1
        for size in declared.shape:
            if size.constant is None:
                self._check_symbols(bounded(size))
            elif size.constant < 0:
                raise GraphError(f"{declared} has a negative size")
            elements *= size.constant or 1
        if elements > MAX_ELEMENTS:
            raise GraphError(f"{declared} is over the limit of 2^48 elements")

    def _check_symbols(self, size: Expr) -> None:
        for symbol in sorted(size.symbols - self._symbols):
            raise GraphError(f"no input has a size called {symbol!r}")


def node_error(cause: object, name: str | None, op: str) -> GraphError:
    return GraphError(f"{op}: {cause}" if name is None else f"node {name!r} ({op}): {cause}")
