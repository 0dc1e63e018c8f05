"""Ops that combine the elements along some axes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from pydantic import AliasChoices, Field

from ..dtypes import DType
from ..errors import GraphError
from ..expr import ONE, Expr, product
from ..types import TensorType, resolve_axes
from .base import Array, AxesField, Context, Op, require_float

if TYPE_CHECKING:
    from ..builder import Value


class Reduction(Op):
    axis: AxesField = None
    keepdims: Annotated[bool, Field(validation_alias=AliasChoices("keepdims", "keepdim"))] = False

    def axes(self, rank: int) -> tuple[int, ...]:
        return resolve_axes(self.axis, rank)

    def count(self, x: TensorType) -> Expr:
        return product(x.shape[axis] for axis in self.axes(x.rank))

    def reduced(self, x: TensorType, dtype: DType) -> TensorType:
        axes = self.axes(x.rank)
        kept = (dim for dim in range(x.rank) if self.keepdims or dim not in axes)
        return TensorType(dtype, tuple(ONE if dim in axes else x.shape[dim] for dim in kept))

    def requirements(self, *operands: TensorType) -> Iterator[tuple[Expr, str]]:
        if self.op in ("max", "min", "argmax", "argmin"):
            yield self.count(operands[0]) - 1, "an empty axis has no largest or smallest element"

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        return getattr(context.np, self.op)(arrays[0], self.axis, keepdims=self.keepdims)


class Reduce(Reduction):
    """A sum or product of integers or bools is i64."""

    names = ("sum", "prod", "max", "min")

    def infer(self, *operands: TensorType) -> TensorType:
        (x,) = operands
        widens = self.op in ("sum", "prod") and not x.dtype.is_float
        return self.reduced(x, DType.I64 if widens else x.dtype)

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        (x,) = arrays
        if self.op in ("max", "min") and not x.size:
            return context.np.full(context.shape, context.dtype.limits[self.op == "min"])
        return super().evaluate(context, x)


class Quantifier(Reduction):
    """Whether any, or all, of the elements are not zero."""

    names = ("any", "all")

    def infer(self, *operands: TensorType) -> TensorType:
        return self.reduced(operands[0], DType.BOOL)

    def expand(self, *operands: Value) -> Value:
        flags = operands[0].cast("bool").cast("f32")
        if self.op == "any":
            return flags.max(self.axis, self.keepdims) > 0
        return flags.min(self.axis, self.keepdims) > 0


def element_count(x: Value, axes: int | tuple[int, ...] | None) -> Value:
    count = product(x.shape[axis] for axis in resolve_axes(axes, x.rank))
    return x.builder.size(count).cast("f32")


class Mean(Reduction):
    """The mean of integers is f32."""

    names = ("mean",)

    def infer(self, *operands: TensorType) -> TensorType:
        (x,) = operands
        return self.reduced(x, x.dtype if x.dtype.is_float else DType.F32)

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        return mean(arrays[0], self.axes(arrays[0].ndim)).reshape(context.shape)

    def expand(self, *operands: Value) -> Value:
        (x,) = operands
        return x.cast("f32").sum(self.axis, self.keepdims) / element_count(x, self.axis)


def mean(x: Array, axes: tuple[int, ...]) -> Array:
    """Keeps the axes, and unlike NumPy's own does not warn of an empty one."""
    return x.sum(axes, keepdims=True) / math.prod(x.shape[axis] for axis in axes)


class Variance(Reduction):
    """Divides by the count less `ddof`."""

    names = ("var", "std")

    ddof: Annotated[float, Field(validation_alias=AliasChoices("ddof", "correction"))] = 0

    def infer(self, *operands: TensorType) -> TensorType:
        require_float(operands[0])
        return self.reduced(operands[0], operands[0].dtype)

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        (x,) = arrays
        axes = self.axes(x.ndim)
        freedom = max(math.prod(x.shape[axis] for axis in axes) - self.ddof, 0)
        variance = ((x - mean(x, axes)) ** 2).sum(axes, keepdims=self.keepdims) / freedom
        return variance if self.op == "var" else context.np.sqrt(variance)

    def expand(self, *operands: Value) -> Value:
        x = operands[0].cast("f32")
        squares = (x - x.mean(self.axis, True)).square().sum(self.axis, self.keepdims)
        variance = squares / (element_count(x, self.axis) - self.ddof).maximum(0)
        return variance if self.op == "var" else variance.sqrt()


class LogSumExp(Reduction):
    """`log(sum(exp(x)))`, without overflow."""

    names = ("logsumexp",)

    def infer(self, *operands: TensorType) -> TensorType:
        require_float(operands[0])
        return self.reduced(operands[0], operands[0].dtype)

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        np, (x,) = context.np, arrays
        peak = x.max(self.axis, keepdims=True, initial=-math.inf)
        peak = np.where(np.isinf(peak), 0, peak)
        return (np.log(np.exp(x - peak).sum(self.axis, keepdims=True)) + peak).reshape(
            context.shape
        )

    def expand(self, *operands: Value) -> Value:
        x = operands[0].cast("f32")
        peak = x.max(self.axis, True)
        finite = (x - peak).exp().sum(self.axis, True).log() + peak
        return peak.isinf().where(peak, finite).reshape(self.infer(x.type).shape)


class ArgReduce(Reduction):
    """The first position of the extreme, or of a NaN. With no axis, in the flattened tensor."""

    names = ("argmax", "argmin")

    def infer(self, *operands: TensorType) -> TensorType:
        if isinstance(self.axis, tuple):
            raise GraphError("takes one axis, not a list")
        return self.reduced(operands[0], DType.I64)

    def expand(self, *operands: Value) -> Value:
        (x,) = operands
        shape = self.infer(x.type).shape
        x, axis = (x.reshape([-1]), 0) if self.axis is None else (x, self.axis)
        extreme = x.max(axis, True) if self.op == "argmax" else x.min(axis, True)
        hit = (x == extreme) | x.isnan() if x.dtype.is_float else x == extreme
        # Run-time sizes are below 2^31 each, but their product may not be.
        count = self.count(operands[0].type)
        narrow = count.evaluate(dict.fromkeys(count.symbols, 2**31 - 1)) < 2**31
        dtype = DType.I32 if narrow else DType.I64
        positions = x.builder.iota(x.shape, axis, dtype)
        return hit.where(positions, dtype.limits[1]).min(axis).reshape(shape)
