"""Ops that pick each element from one of several places: concat, pad and gather."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from functools import reduce
from typing import TYPE_CHECKING, Annotated

from pydantic import AliasChoices, Field, StrictInt

from ..dtypes import promote
from ..errors import GraphError
from ..expr import ONE, ZERO, Expr, product
from ..types import TensorType, resolve_axis
from .base import Array, AxisField, Context, Op, ScalarField, require_fit

if TYPE_CHECKING:
    from ..builder import Value

_Width = Annotated[StrictInt, Field(ge=0)]


class Concat(Op):
    """Joins its operands along an existing axis."""

    names = ("concat",)
    operand_counts = range(1, sys.maxsize)

    axis: AxisField = 0

    def infer(self, *operands: TensorType) -> TensorType:
        first = operands[0]
        axis = resolve_axis(self.axis, first.rank)
        before, after = first.shape[:axis], first.shape[axis + 1 :]
        for x in operands:
            if x.rank != first.rank or (x.shape[:axis], x.shape[axis + 1 :]) != (before, after):
                raise GraphError(f"{first} and {x} differ outside axis {self.axis}")
        size = sum((x.shape[axis] for x in operands), ZERO)
        return TensorType(reduce(promote, (x.dtype for x in operands)), (*before, size, *after))

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        return context.np.concatenate(arrays, self.axis)


class Stack(Op):
    """Joins operands of one shape along a new axis."""

    names = ("stack",)
    operand_counts = range(1, sys.maxsize)

    axis: AxisField = 0

    def infer(self, *operands: TensorType) -> TensorType:
        first = operands[0]
        for x in operands:
            if x.shape != first.shape:
                raise GraphError(f"{first} and {x} differ in shape")
        axis = resolve_axis(self.axis, first.rank + 1)
        shape = (*first.shape[:axis], Expr.of(len(operands)), *first.shape[axis:])
        return TensorType(reduce(promote, (x.dtype for x in operands)), shape)

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        return context.np.stack(arrays, self.axis)

    def expand(self, *operands: Value) -> Value:
        parts = [x.expand_dims(self.axis) for x in operands]
        return operands[0].builder.concat(*parts, axis=self.axis)


class Pad(Op):
    """Surrounds a tensor with a constant. `pad_width` has a [before, after] pair for each axis."""

    names = ("pad",)

    pad_width: tuple[tuple[_Width, _Width], ...]
    constant_values: Annotated[
        ScalarField, Field(validation_alias=AliasChoices("constant_values", "value"))
    ] = 0

    def infer(self, *operands: TensorType) -> TensorType:
        (x,) = operands
        if len(self.pad_width) != x.rank:
            raise GraphError(f"pad_width needs a pair for each of the {x.rank} axes of {x}")
        require_fit(self.constant_values, x.dtype)
        sizes = zip(x.shape, self.pad_width, strict=True)
        return TensorType(x.dtype, tuple(size + sum(widths) for size, widths in sizes))

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        fill = context.dtype.round(self.constant_values)
        return context.np.pad(arrays[0], self.pad_width or 0, constant_values=fill)

    def expand(self, *operands: Value) -> Value:
        (x,) = operands
        for axis, widths in enumerate(self.pad_width):
            before, after = (
                x.builder.full(
                    (*x.shape[:axis], width, *x.shape[axis + 1 :]), self.constant_values, x.dtype
                )
                for width in widths
            )
            x = x.builder.concat(before, x, after, axis=axis)
        return x


class _Indexing(Op):
    operand_counts = range(2, 3)

    axis: AxisField = 0

    def _table_axis(self, table: TensorType, index: TensorType) -> int:
        if not index.dtype.is_integer:
            raise GraphError(f"needs integer indices, not {index}")
        return resolve_axis(self.axis, table.rank)

    def requirements(self, *operands: TensorType) -> Iterator[tuple[Expr, str]]:
        table, index = operands
        yield table.shape[self.axis] - index.numel.min(1), "the table is empty"

    def _pick(self, context: Context, pick: Array, table: Array, index: Array) -> Array:
        np, size = context.np, table.shape[self.axis]
        if not size:
            return np.zeros(context.shape)
        # Anything out of range reads a slot added past the end.
        widths = [(0, int(dim == self.axis % table.ndim)) for dim in range(table.ndim)]
        table = np.pad(table, widths, constant_values=math.nan if context.dtype.is_float else 0)
        index = index.astype(np.int64)
        return pick(
            table, np.where((-size <= index) & (index < size), index % size, size), self.axis
        )


class Gather(_Indexing):
    """Takes a table and indices of the same rank, as `torch.gather`.

    A negative index counts from the end. One out of range gives NaN, or 0 if the table is no float.
    """

    names = ("gather",)

    def infer(self, *operands: TensorType) -> TensorType:
        table, index = operands
        axis = self._table_axis(table, index)
        if table.rank != index.rank or not all(
            dim == axis or (size - index.shape[dim]).is_nonnegative
            for dim, size in enumerate(table.shape)
        ):
            raise GraphError(f"indices {index} do not fit {table} outside axis {self.axis}")
        return TensorType(table.dtype, index.shape)

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        table, index = arrays
        window = [slice(size) for size in index.shape]
        window[self.axis] = slice(None)
        return self._pick(context, context.np.take_along_axis, table[tuple(window)], index)


class Take(_Indexing):
    """A slice of a table for each index, as in an embedding. Indices are as `gather`'s."""

    names = ("take",)

    def infer(self, *operands: TensorType) -> TensorType:
        table, index = operands
        axis = self._table_axis(table, index)
        shape = (*table.shape[:axis], *index.shape, *table.shape[axis + 1 :])
        return TensorType(table.dtype, shape)

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        return self._pick(context, context.np.take, *arrays)

    def expand(self, *operands: Value) -> Value:
        table, index = operands
        axis = self.axis % table.rank
        count = product(index.shape)
        column = index.reshape([count if dim == axis else ONE for dim in range(table.rank)])
        spread = column.broadcast_to((*table.shape[:axis], count, *table.shape[axis + 1 :]))
        return table.gather(spread, axis).reshape(self.infer(table.type, index.type).shape)
