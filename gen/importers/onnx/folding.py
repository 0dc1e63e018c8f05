"""A builder that works out small constants and arithmetic on sizes as it goes.

ONNX computes shapes with ordinary ops on small tensors. Here such a tensor is *known*: an array of
numbers, or of expressions in the run-time sizes. Folding graph ops serves every rule at once.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ....ir.builder import Builder, Value
from ....ir.dtypes import DType, Scalar
from ....ir.errors import GraphError
from ....ir.expr import Expr
from ....ir.ops import make_op
from ....ir.ops.assembly import Concat, Stack, Take
from ....ir.ops.base import Context, Op
from ....ir.ops.pointwise import Cast
from ....ir.ops.sources import SizeOf, Source
from ....ir.ops.views import ExpandDims, Squeeze, View
from ....ir.reference import Arithmetic, Array, evaluate_node

MAX_KNOWN_ELEMENTS = 128
_SIZE_DTYPES = (DType.I32, DType.I64)


class _Undecided(Exception):
    """The answer depends on the run-time sizes in a way that no expression says."""


def _at_most(a: Expr, b: Expr) -> bool:
    if (b - a).is_nonnegative:
        return True
    if (a - b - 1).is_nonnegative:
        return False
    raise _Undecided


def _equal(a: Expr, b: Expr) -> bool:
    if a == b or (a - b - 1).is_nonnegative or (b - a - 1).is_nonnegative:
        return a == b
    raise _Undecided


def _quotient(a: Expr, b: Expr) -> Expr:
    if (exact := a.exact_div(b)) is not None:
        return exact
    if a.is_nonnegative and (b.constant or 0) > 0:
        return a // b
    raise _Undecided


def _rest(a: Expr, b: Expr) -> Expr:
    return Expr.of(0) if _quotient(a, b) * b == a else a % b


_ON_SIZES: dict[str, Callable[..., Expr | bool]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": lambda a: a.max(-a),
    "minimum": Expr.min,
    "maximum": Expr.max,
    "trunc_divide": _quotient,
    "fmod": _rest,
    "remainder": _rest,
    "equal": _equal,
    "less": lambda a, b: _at_most(a + 1, b),
    "less_equal": _at_most,
    "greater": lambda a, b: _at_most(b + 1, a),
    "greater_equal": lambda a, b: _at_most(b, a),
    "where": lambda condition, a, b: b if condition == 0 else a,
}


def as_sizes(array: Any) -> Array:
    convert = np.frompyfunc(lambda x: x if isinstance(x, Expr) else Expr.of(int(x)), 1, 1)
    return np.asarray(convert(array), object)


class FoldingBuilder(Builder):
    """New nodes are named after `stem`, and keep clear of the `reserved` names."""

    def __init__(self, name: str, reserved: Iterable[str]) -> None:
        super().__init__(name)
        self.stem = name
        self.known: dict[str, Array] = {}
        self._size_tensors: dict[tuple[object, ...], Value] = {}
        for taken in reserved:
            self._namer.reserve(taken)

    def apply(self, op: Op, args: Sequence[Value | Scalar], name: str | None = None) -> Value:
        value = self._add(op, *args, name=name)
        sizes = [size.constant for size in value.shape]
        if None in sizes or math.prod(size or 1 for size in sizes) > MAX_KNOWN_ELEMENTS:
            return value
        if not all(arg.name in self.known for arg in args if isinstance(arg, Value)):
            return value
        try:
            array = self._evaluate(op, args, value)
        except _Undecided:
            return value
        if not isinstance(op, Source) and name is None:
            return self.known_value(array, value.dtype)
        self.known[value.name] = array
        return value

    def known_value(self, array: Array, dtype: DType) -> Value:
        """An array of numbers, or a small one of expressions, as a value."""
        if array.dtype == object and any(Expr.of(size).symbols for size in array.flat):
            if (key := (dtype, array.shape, *array.flat)) not in self._size_tensors:
                value, *others = map(self.size, array.flat)
                value = self._add(make_op("stack", {}), value, *others) if others else value
                value = self._add(make_op("reshape", {"shape": array.shape}), value)
                value = self._size_tensors[key] = self._add(
                    make_op("cast", {"dtype": dtype}), value
                )
                self.known[value.name] = array
            return self._size_tensors[key]
        array = array.astype(np.int64) if array.dtype == object else array
        return self.stored(dtype, array.shape, array.astype(dtype.numpy).tobytes())

    def stored(self, dtype: DType, shape: Sequence[int], data: bytes) -> Value:
        """One repeated number becomes a literal, which needs no memory."""
        first, count = data[: dtype.itemsize], len(data) // dtype.itemsize
        if 0 < count <= MAX_KNOWN_ELEMENTS and data == first * count:
            return self.full(tuple(shape), np.frombuffer(first, dtype.numpy).item(), dtype)
        return self.tensor(dtype, tuple(shape), data)

    def christen(self, value: Value, name: str, is_reserved: bool) -> None:
        """Gives the newest node, which nothing refers to yet, its name from the model."""
        name = name if is_reserved and name not in self.nodes else self._namer.unique(name)
        node = self.nodes.pop(value.name)
        self.nodes[name] = node.model_copy(update={"name": name, "source": name})
        if value.name in self.known:
            self.known[name] = self.known.pop(value.name)
        value.name = name

    def value(self, name: str) -> Value:
        return Value(self, name, self.inputs.get(name) or self.nodes[name].type)

    def inputs_behind(self, value: Value) -> list[str]:
        needed = {value.name}
        for node in reversed(self.nodes.values()):
            if node.name in needed:
                needed.update(node.operands)
        return [name for name in self.inputs if name in needed]

    def _add(self, op: Op, *args: Value | Scalar, name: str | None = None) -> Value:
        try:
            return super().apply(op, args, name or self._namer.unique(f"{self.stem}_{op.op}"))
        except GraphError as error:  # The model's own node is named instead of this one.
            raise GraphError(str(error).partition(f"({op.op}): ")[2]) from None

    def _evaluate(self, op: Op, args: Sequence[Value | Scalar], value: Value) -> Array:
        if isinstance(op, SizeOf) and op.value.symbols:
            return as_sizes(op.value)
        if any(isinstance(field, Expr) and field.symbols for field in vars(op).values()):
            raise _Undecided
        arrays = [self.known[arg.name] if isinstance(arg, Value) else arg for arg in args]
        if any(np.asarray(array).dtype == object for array in arrays):
            if value.dtype not in (*_SIZE_DTYPES, DType.BOOL):
                raise _Undecided
            return np.asarray(_evaluate_on_sizes(op, arrays, value), object)
        types = [arg.type if isinstance(arg, Value) else arg for arg in args]
        return evaluate_node(self.nodes[value.name], types, arrays, {}, Arithmetic())


def _evaluate_on_sizes(op: Op, arrays: list[Any], value: Value) -> Any:
    if any(np.asarray(array).dtype.kind not in "biuO" for array in arrays):
        raise _Undecided
    sizes = [as_sizes(array) for array in arrays]
    if op.op in _ON_SIZES:
        return np.frompyfunc(_ON_SIZES[op.op], len(sizes), 1)(*sizes)
    if isinstance(op, Cast) and value.dtype in _SIZE_DTYPES:
        return sizes[0]
    moves = isinstance(op, View | ExpandDims | Squeeze | Concat | Stack)
    if moves or op.op in ("sum", "prod"):
        return op.evaluate(Context(np, value.type, {}), *sizes)
    if isinstance(op, Take) and arrays[1].dtype != object:
        length = sizes[0].shape[op.axis]
        if all(-length <= index < length for index in arrays[1].flat):
            return np.take(sizes[0], arrays[1], op.axis)
    raise _Undecided
