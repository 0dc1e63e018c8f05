"""Softmax, norms and activations. Each decomposes in f32, and rounds once at the end."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AliasChoices, Field, StrictInt

from ..errors import GraphError
from ..types import Shape, TensorType, resolve_axis, show_shape
from .base import Array, AxisField, Context, Op, ShapeField, require_float
from .pointwise import Pointwise
from .reductions import mean

if TYPE_CHECKING:
    from ..builder import Value

Epsilon = Annotated[float, Field(ge=0, validation_alias=AliasChoices("eps", "epsilon"))]


class _FloatMap(Op):
    """The result has the first operand's type."""

    def infer(self, *operands: TensorType) -> TensorType:
        require_float(operands[0])
        return operands[0]


class Softmax(_FloatMap):
    """Normalised exponentials along one axis, or their logarithms."""

    names = ("softmax", "log_softmax")

    axis: AxisField = -1

    def infer(self, *operands: TensorType) -> TensorType:
        resolve_axis(self.axis, operands[0].rank)
        return super().infer(*operands)

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        np, (x,) = context.np, arrays
        shifted = x - x.max(self.axis, keepdims=True, initial=-math.inf)
        total = np.exp(shifted).sum(self.axis, keepdims=True)
        return np.exp(shifted) / total if self.op == "softmax" else shifted - np.log(total)

    def expand(self, *operands: Value) -> Value:
        x = operands[0].cast("f32")
        shifted = x - x.max(self.axis, True)
        weights = shifted.exp()
        total = weights.sum(self.axis, True)
        return weights * (1 / total) if self.op == "softmax" else shifted - total.log()


class Gelu(_FloatMap):
    """`x` times the normal distribution's CDF, or its tanh approximation."""

    names = ("gelu",)

    approximate: Literal["none", "tanh"] = "none"

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        (x,) = arrays
        if self.approximate == "none":
            return x * Pointwise(op="ndtr").evaluate(context, x)
        np, u = context.np, math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
        # PyTorch's form cancels for negative x, so it cannot be the yardstick too.
        return x * (1 + np.tanh(u)) / 2 if x.dtype == np.float32 else x / (1 + np.exp(-2 * u))

    def expand(self, *operands: Value) -> Value:
        x = operands[0].cast("f32")
        if self.approximate == "none":
            return x * x.ndtr()
        # (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative x.
        scale = 2 * math.sqrt(2 / math.pi)
        return x * (x * (x * x).fma(0.044715 * scale, scale)).sigmoid()


class LeakyRelu(_FloatMap):
    """`x` where it is positive, else `x * negative_slope`."""

    names = ("leaky_relu",)

    negative_slope: float = 0.01

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        return context.np.where(arrays[0] > 0, arrays[0], arrays[0] * self.negative_slope)

    def expand(self, *operands: Value) -> Value:
        (x,) = operands
        return (x > 0).where(x, x * self.negative_slope)


class _Norm(_FloatMap):
    operand_counts = range(1, 4)

    eps: Epsilon = 1e-5

    def _check_parameters(self, parameters: tuple[TensorType, ...], shape: Shape) -> None:
        for role, parameter in zip(("weight", "bias"), parameters, strict=False):
            if parameter.shape != shape:
                raise GraphError(f"the {role} is {parameter}, but needs shape {show_shape(shape)}")

    def _normalise(self, x: Value, axes: tuple[int, ...]) -> Value:
        x = x.cast("f32")
        if self.op != "rms_norm":
            x = x - x.mean(axes, True)
        return x * (x.square().mean(axes, True) + self.eps).rsqrt()

    def _normalise_array(self, x: Array, axes: tuple[int, ...]) -> Array:
        if self.op != "rms_norm":
            x = x - mean(x, axes)
        return x / (mean(x * x, axes) + self.eps) ** 0.5


def _scale_and_shift(x: Array, parameters: list[Array]) -> Array:
    """Serves arrays and values alike."""
    x = x * parameters[0] if parameters else x
    return x + parameters[1] if len(parameters) > 1 else x


class LayerNorm(_Norm):
    """Takes `x`, then an optional weight and bias.

    Normalises over the last axes: `normalized_shape`, or else the weight's, or else the last one.
    """

    names = ("layer_norm",)

    normalized_shape: ShapeField | None = None

    def _axes(self, parameter_rank: int) -> tuple[int, ...]:
        return tuple(range(-(len(self.normalized_shape or ()) or parameter_rank or 1), 0))

    def infer(self, *operands: TensorType) -> TensorType:
        x, *parameters = operands
        first = self._axes(parameters[0].rank if parameters else 0)[0]
        shape = x.shape[resolve_axis(first, x.rank) :]
        if self.normalized_shape not in (None, shape):
            wanted = show_shape(self.normalized_shape or ())
            raise GraphError(f"{x} does not end with normalized_shape {wanted}")
        self._check_parameters(operands[1:], shape)
        return super().infer(x)

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        x, *parameters = arrays
        axes = self._axes(parameters[0].ndim if parameters else 0)
        return _scale_and_shift(self._normalise_array(x, axes), parameters)

    def expand(self, *operands: Value) -> Value:
        x, *parameters = operands
        axes = self._axes(parameters[0].rank if parameters else 0)
        result: Value = _scale_and_shift(self._normalise(x, axes), parameters)
        return result


class RmsNorm(LayerNorm):
    """As `layer_norm`, with no mean taken off and no bias. `eps` defaults to f32's epsilon."""

    names = ("rms_norm",)
    operand_counts = range(1, 3)

    eps: Epsilon = 2.0**-23


class GroupNorm(_Norm):
    """Takes `x` of shape [batch, channels, ...], then an optional weight and bias per channel."""

    names = ("group_norm",)

    num_groups: Annotated[StrictInt, Field(gt=0)]

    def infer(self, *operands: TensorType) -> TensorType:
        x = operands[0]
        if x.rank < 2 or x.shape[1].exact_div(self.num_groups) is None:
            raise GraphError(f"axis 1 of {x} does not split into {self.num_groups} groups")
        self._check_parameters(operands[1:], x.shape[1:2])
        return super().infer(x)

    def _apply(self, normalise: Array, x: Array, *parameters: Array) -> Array:
        batch, channels, *space = x.shape
        grouped = x.reshape([batch, self.num_groups, channels // self.num_groups, *space])
        normal = normalise(grouped, tuple(range(2, len(space) + 3))).reshape(x.shape)
        column = [channels, *[1] * len(space)]
        return _scale_and_shift(normal, [parameter.reshape(column) for parameter in parameters])

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        return self._apply(self._normalise_array, *arrays)

    def expand(self, *operands: Value) -> Value:
        result: Value = self._apply(self._normalise, *operands)
        return result
