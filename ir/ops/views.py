"""Ops that move no data of their own: they say where each element comes from."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated

from pydantic import AliasChoices, Field, StrictInt

from ..errors import GraphError
from ..expr import ZERO, Expr, product
from ..types import (
    Shape,
    TensorType,
    broadcast_shapes,
    resolve_axes,
    resolve_axis,
    show_shape,
    strides,
)
from .base import Array, AxesField, AxisField, Context, Op, ShapeField, SizeField

if TYPE_CHECKING:
    from ..builder import Value

Position = tuple[Expr, ...]
Divide = Callable[[Expr, Expr], Expr]


class View(Op):
    def source(self, at: Position, result: Shape, operand: Shape, divide: Divide) -> Position:
        """The operand's element that the result has at `at`. `divide` rounds down."""
        raise NotImplementedError

    def shared_dims(self, result: Shape, operand: Shape) -> list[tuple[int, int]]:
        """Pairs of a result dimension and the operand dimension that it runs along, whole."""
        raise NotImplementedError


def regroup(left: Shape, right: Shape) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of dimensions, 1s aside, that hold the same elements on both sides."""
    pending = [[dim for dim, size in enumerate(shape) if size != 1] for shape in (left, right)]
    groups = []
    while pending[0] and pending[1]:
        ours, theirs = [pending[0].pop()], [pending[1].pop()]
        while (a := product(left[d] for d in ours)) != (b := product(right[d] for d in theirs)):
            smaller = (a.constant or 0) < (b.constant or 0) or b.exact_div(a) is not None
            if pending[0] and (smaller or not pending[1]):
                ours.insert(0, pending[0].pop())
            else:
                theirs.insert(0, pending[1].pop())
        groups.append((ours, theirs))
    return groups


class Reshape(View):
    """One size may be -1, which stands for whatever is left."""

    names = ("reshape",)

    shape: Annotated[ShapeField, Field(validation_alias=AliasChoices("shape", "newshape"))]

    def infer(self, *operands: TensorType) -> TensorType:
        (x,) = operands
        rest = x.numel.exact_div(product(size for size in self.shape if size != -1))
        shape = tuple(rest if size == -1 and rest is not None else size for size in self.shape)
        if self.shape.count(Expr.of(-1)) > 1 or -1 in shape or product(shape) != x.numel:
            raise GraphError(f"cannot reshape {x} to {show_shape(self.shape)}")
        return TensorType(x.dtype, shape)

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        return arrays[0].reshape(context.shape)

    def source(self, at: Position, result: Shape, operand: Shape, divide: Divide) -> Position:
        source = [ZERO] * len(operand)
        for ours, theirs in regroup(result, operand):
            steps = strides([result[dim] for dim in ours])
            flat = sum((at[dim] * step for dim, step in zip(ours, steps, strict=True)), ZERO)
            # Written without remainders, the quotients cancel when the position is flattened again.
            outer = ZERO
            for dim, step in zip(theirs, strides([operand[dim] for dim in theirs]), strict=True):
                quotient = divide(flat, step)
                source[dim] = quotient - outer * operand[dim]
                outer = quotient
        return tuple(source)

    def shared_dims(self, result: Shape, operand: Shape) -> list[tuple[int, int]]:
        return [(a[0], b[0]) for a, b in regroup(result, operand) if len(a) == len(b) == 1]


class Transpose(View):
    """`axes` lists every axis in its new order; by default they are reversed."""

    names = ("transpose",)

    axes: Annotated[
        tuple[StrictInt, ...] | None, Field(validation_alias=AliasChoices("axes", "perm", "dims"))
    ] = None

    def order(self, rank: int) -> list[int]:
        if self.axes is None:
            return list(reversed(range(rank)))
        if len(resolve_axes(self.axes, rank)) != rank:
            raise GraphError(f"axes {show_shape(self.axes)} must list all {rank} axes")
        return [axis % rank for axis in self.axes]

    def infer(self, *operands: TensorType) -> TensorType:
        (x,) = operands
        return TensorType(x.dtype, tuple(x.shape[axis] for axis in self.order(x.rank)))

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        return arrays[0].transpose(self.axes)

    def source(self, at: Position, result: Shape, operand: Shape, divide: Divide) -> Position:
        order = self.order(len(at))
        return tuple(at[order.index(dim)] for dim in range(len(at)))

    def shared_dims(self, result: Shape, operand: Shape) -> list[tuple[int, int]]:
        return list(enumerate(self.order(len(result))))


class Slice(View):
    """`start:stop:step` along one axis, as in Python, with a positive step.

    A bound past the end of the axis stops there. It is an error instead if `clamp` is false, or if
    a bound is a run-time size, so that `x[:n]` has exactly `n` elements.
    """

    names = ("slice",)

    axis: AxisField = 0
    start: SizeField | None = None
    stop: Annotated[SizeField | None, Field(validation_alias=AliasChoices("stop", "end"))] = None
    step: Annotated[StrictInt, Field(gt=0)] = 1
    clamp: bool = True

    def bounds(self, shape: Shape) -> tuple[Expr, Expr]:
        size = shape[resolve_axis(self.axis, len(shape))]

        def clamp(bound: Expr | None, default: Expr) -> Expr:
            if bound is None:
                return default
            if bound.constant is None:
                return bound
            if not self.clamp:
                return bound if bound.constant >= 0 else size + bound
            return size.min(bound) if bound.constant >= 0 else size - size.min(-bound)

        return clamp(self.start, ZERO), clamp(self.stop, size)

    def infer(self, *operands: TensorType) -> TensorType:
        (x,) = operands
        start, stop = self.bounds(x.shape)
        shape = list(x.shape)
        if not self._is_checked:
            # From the bound as written, so that x[1:-1] and x[2:] get the same size.
            start = stop.min(start if self.start is None or int(self.start) < 0 else self.start)
        shape[self.axis] = (stop - start).ceil_div(self.step)
        return TensorType(x.dtype, tuple(shape))

    @property
    def _is_checked(self) -> bool:
        bounds = (self.start, self.stop)
        return not self.clamp or any(bound is not None and bound.symbols for bound in bounds)

    def requirements(self, *operands: TensorType) -> Iterator[tuple[Expr, str]]:
        if self._is_checked:
            (x,) = operands
            start, stop = self.bounds(x.shape)
            for margin in (start, stop - start, x.shape[self.axis] - stop):
                yield margin, f"{start}:{stop} is outside axis {self.axis} of {x}"

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        start, stop = (
            b if b is None else b.evaluate(context.sizes) for b in (self.start, self.stop)
        )
        return arrays[0].swapaxes(0, self.axis)[start : stop : self.step].swapaxes(0, self.axis)

    def source(self, at: Position, result: Shape, operand: Shape, divide: Divide) -> Position:
        source = list(at)
        source[self.axis] = self.bounds(operand)[0] + at[self.axis] * self.step
        return tuple(source)

    def shared_dims(self, result: Shape, operand: Shape) -> list[tuple[int, int]]:
        return [(dim, dim) for dim in range(len(result)) if result[dim] == operand[dim]]


class BroadcastTo(View):
    """Repeats axes of size 1, and adds axes on the left."""

    names = ("broadcast_to",)

    shape: ShapeField

    def infer(self, *operands: TensorType) -> TensorType:
        (x,) = operands
        if broadcast_shapes(x.shape, self.shape) != self.shape:
            raise GraphError(f"cannot broadcast {x} to {show_shape(self.shape)}")
        return TensorType(x.dtype, self.shape)

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        return context.np.broadcast_to(arrays[0], context.shape)

    def source(self, at: Position, result: Shape, operand: Shape, divide: Divide) -> Position:
        return broadcast_source(at, operand)

    def shared_dims(self, result: Shape, operand: Shape) -> list[tuple[int, int]]:
        return broadcast_dims(result, operand)


def broadcast_source(at: Position, operand: Shape) -> Position:
    aligned = at[len(at) - len(operand) :]
    return tuple(ZERO if size == 1 else i for i, size in zip(aligned, operand, strict=True))


def broadcast_dims(result: Shape, operand: Shape) -> list[tuple[int, int]]:
    added = len(result) - len(operand)
    return [(dim + added, dim) for dim, size in enumerate(operand) if size != 1]


class Flip(View):
    """Reverses the given axes; by default all of them."""

    names = ("flip",)

    axis: AxesField = None

    def infer(self, *operands: TensorType) -> TensorType:
        resolve_axes(self.axis, operands[0].rank)
        return operands[0]

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        return context.np.flip(arrays[0], self.axis)

    def source(self, at: Position, result: Shape, operand: Shape, divide: Divide) -> Position:
        flipped = resolve_axes(self.axis, len(at))
        return tuple(operand[dim] - 1 - i if dim in flipped else i for dim, i in enumerate(at))

    def shared_dims(self, result: Shape, operand: Shape) -> list[tuple[int, int]]:
        return [(dim, dim) for dim in range(len(result))]


class _Reshaping(Op):
    """Another way to say a reshape."""

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        return arrays[0].reshape(context.shape)

    def expand(self, *operands: Value) -> Value:
        return operands[0].reshape(self.infer(operands[0].type).shape)


class ExpandDims(_Reshaping):
    """Inserts an axis of size 1."""

    names = ("expand_dims",)

    axis: AxisField

    def infer(self, *operands: TensorType) -> TensorType:
        (x,) = operands
        axis = resolve_axis(self.axis, x.rank + 1)
        return TensorType(x.dtype, (*x.shape[:axis], Expr.of(1), *x.shape[axis:]))


class Squeeze(_Reshaping):
    """Drops axes of size 1; by default all of them."""

    names = ("squeeze",)

    axis: AxesField = None

    def infer(self, *operands: TensorType) -> TensorType:
        (x,) = operands
        axes = resolve_axes(self.axis, x.rank)
        if self.axis is not None and any(x.shape[axis] != 1 for axis in axes):
            raise GraphError(f"axis {self.axis} of {x} is not of size 1")
        kept = (size for dim, size in enumerate(x.shape) if size != 1 or dim not in axes)
        return TensorType(x.dtype, tuple(kept))
