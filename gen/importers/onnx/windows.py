"""Convolutions and pools: a gather of each window, then a product or a reduction over it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ....ir.builder import Value
from ....ir.dtypes import DType, Scalar
from ....ir.errors import GraphError, UnsupportedError
from ....ir.expr import ZERO, Expr, product
from ....ir.types import MAX_ELEMENTS, strides
from .reductions import norm
from .rule import Call, along, fixed, rule, widened


@dataclass(frozen=True)
class _Axis:
    size: Expr
    taps: int
    stride: int
    dilation: int
    before: Expr
    after: Expr
    outputs: Expr

    @property
    def overhangs(self) -> bool:
        """Whether the last window may reach past the padding."""
        last = (self.outputs - 1) * self.stride + (self.taps - 1) * self.dilation - self.before
        return not (self.size + self.after - 1 - last).is_nonnegative


def _settings(
    call: Call, x: Value, kernel: Sequence[int]
) -> list[tuple[Expr, int, int, int, Expr, Expr]]:
    """For each spatial axis: its size, taps, stride, dilation and the two pads as written."""
    rank = x.rank - 2
    steps, dilations = (call[name] or [1] * rank for name in ("strides", "dilations"))
    if min([*kernel, *steps, *dilations]) < 1:
        raise GraphError("its kernel, strides and dilations must be positive")
    if max(map(abs, [*kernel, *steps, *dilations, *(call["pads"] or ())])) > MAX_ELEMENTS:
        raise GraphError("its kernel, strides, dilations and pads must not be over 2^48")
    if call["auto_pad"] not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise GraphError(f"there is no auto_pad {call['auto_pad']!r:.60}")
    pads = [
        Expr.of(pad) for pad in (call["auto_pad"] == "NOTSET" and call["pads"]) or [0] * 2 * rank
    ]
    return list(zip(x.shape[2:], kernel, steps, dilations, pads[:rank], pads[rank:], strict=True))


def _halves(call: Call, total: Expr) -> tuple[Expr, Expr]:
    small = total // 2
    return (small, total - small) if call["auto_pad"] == "SAME_UPPER" else (total - small, small)


def _sliding(call: Call, x: Value, kernel: Sequence[int]) -> list[_Axis]:
    axes = []
    for size, taps, stride, dilation, before, after in _settings(call, x, kernel):
        span = (taps - 1) * dilation + 1
        if call["auto_pad"].startswith("SAME"):
            outputs = size.ceil_div(stride)
            before, after = _halves(call, ZERO.max((outputs - 1) * stride + span - size))
        elif call["ceil_mode"] and call["auto_pad"] == "NOTSET":
            outputs = (size + before + after - span + stride).ceil_div(stride)
            outputs = outputs.min((size + before).ceil_div(stride))  # None starts in the padding.
        else:
            outputs = (size + before + after - span + stride) // stride
        axes.append(_Axis(size, taps, stride, dilation, before, after, outputs))
    return axes


def _spreading(call: Call, x: Value, kernel: Sequence[int]) -> list[_Axis]:
    axes, rank = [], x.rank - 2
    extras, wanted = call["output_padding"] or [0] * rank, (call["output_shape"] or [])[-rank:]
    for dim, (size, taps, stride, dilation, before, after) in enumerate(_settings(call, x, kernel)):
        whole = (size - 1) * stride + (taps - 1) * dilation + 1 + extras[dim]
        outputs = whole - before - after
        if wanted or call["auto_pad"].startswith("SAME"):
            outputs = Expr.of(wanted[dim]) if wanted else size * stride
            before, after = _halves(call, ZERO.max(whole - outputs))
        axes.append(_Axis(size, taps, stride, dilation, before, after, outputs))
    return axes


class _Windows:
    """Where each tap of each window reads. Values have the axes [*taps, *outputs]."""

    def __init__(self, call: Call, axes: Sequence[_Axis], transposed: bool = False) -> None:
        builder, rank = call.builder, len(axes)
        self.axes = axes
        self.shape = [*(axis.taps for axis in axes), *(axis.outputs for axis in axes)]
        self.coordinates: list[Value] = []
        self.inside = self.within_padding = builder.full((), True)
        for dim, axis in enumerate(axes):
            tap = builder.iota(along(dim, 2 * rank, axis.taps), dim) * axis.dilation
            output = builder.iota(along(rank + dim, 2 * rank, axis.outputs), rank + dim)
            if transposed:
                at = output + builder.size(axis.before) - tap
                self.inside &= at.fmod(axis.stride) == 0
                at = at.trunc_divide(axis.stride)
            else:
                at = output * axis.stride + tap - builder.size(axis.before)
            self.inside &= (at >= 0) & (at < builder.size(axis.size))
            self.within_padding &= at < builder.size(axis.size + axis.after)
            self.coordinates.append(at)
        self.tap_axes = tuple(range(-2 * rank, -rank))

    def offsets(self, column_major: bool = False) -> Value:
        """Within one channel."""
        order = -1 if column_major else 1
        steps = strides([axis.size for axis in self.axes][::order])[::order]
        parts = [at * at.builder.size(s) for at, s in zip(self.coordinates, steps, strict=True)]
        return sum(parts[1:], parts[0])

    def of(self, x: Value, fill: Scalar) -> Value:
        """With the batch and the channels in front."""
        flat = x.reshape([*x.shape[:2], product(x.shape[2:])])
        return self.inside.where(flat.take(self.offsets(), 2), fill)


def convolve(call: Call, x: Value, weight: Value, transposed: bool = False) -> Value:
    """In f32 or i32."""
    kernel = [fixed(size, "its kernel") for size in weight.shape[2:]]
    axes = (_spreading if transposed else _sliding)(call, x, kernel)
    groups, batch, space = call["group"], x.shape[0], [axis.outputs for axis in axes]
    taps, depth = math.prod(kernel), weight.shape[0] // groups if transposed else weight.shape[1]
    if x.shape[1] != depth * groups:
        raise GraphError(f"the channels of {x.type} do not fit {groups} groups of {weight.type}")
    patches = _Windows(call, axes, transposed).of(x, 0)
    if transposed:
        weight = weight.reshape([groups, depth, -1, taps]).transpose([0, 2, 1, 3])
    weight = weight.reshape([groups, -1, depth * taps])
    patches = patches.reshape([batch, groups, depth * taps, product(space)])
    result = weight.einsum(patches, equation="gmk,ngkp->ngmp", out_dtype=x.dtype.compute)
    return result.reshape([batch, weight.shape[1] * groups, *space])


@rule("Conv ConvTranspose")
def _convolution(call: Call, x: Value, weight: Value, bias: Value | None = None) -> Value:
    result = convolve(call, x, weight, call.op == "ConvTranspose")
    return result if bias is None else result + bias.reshape(along(1, x.rank, -1))


@rule("MaxPool")
def _max_pool(call: Call, x: Value) -> list[Value]:
    builder, windows = call.builder, _Windows(call, _sliding(call, x, call["kernel_shape"]))
    values = windows.of(x, x.dtype.limits[0])
    largest = values.max(windows.tap_axes)
    if call.output_count == 1:
        return [largest]
    hit, never = (
        (values == values.max(windows.tap_axes, True)) & windows.inside,
        DType.I64.limits[1],
    )
    first = hit.where(windows.offsets(), never).min(windows.tap_axes, True)
    at = windows.offsets(column_major=bool(call["storage_order"]))
    at = (hit & (windows.offsets() == first)).where(at, never).min(windows.tap_axes)
    channel = builder.iota([product(x.shape[:2])]).reshape([*x.shape[:2], *[1] * (x.rank - 2)])
    return [largest, at + channel * builder.size(product(x.shape[2:]))]


@rule("AveragePool LpPool")
def _summing_pool(call: Call, x: Value) -> Value:
    windows = _Windows(call, _sliding(call, x, call["kernel_shape"]))
    values = windows.of(widened(x), 0)
    if call.op == "LpPool":
        return norm(values, call["p"], windows.tap_axes, False)
    dilated = (axis for axis in windows.axes if axis.dilation > 1)
    if call["count_include_pad"] and call["ceil_mode"] and any(axis.overhangs for axis in dilated):
        raise UnsupportedError(
            "ONNX and onnxruntime disagree on what a dilated window counts past the padding"
        )
    counted = windows.within_padding if call["count_include_pad"] else windows.inside
    return values.sum(windows.tap_axes) / counted.cast("f32").sum(windows.tap_axes)


@rule("LRN")
def _local_response_norm(call: Call, x: Value) -> Value:
    size, channels = call["size"], x.shape[1]
    widths = [((size - 1) // 2, size // 2) if dim == 1 else (0, 0) for dim in range(x.rank)]
    nearby = call.builder.iota([size, 1], 0) + call.builder.iota([1, channels], 1)
    squares = widened(x).square().pad(widths).take(nearby, 1).sum(1)
    return x / squares.fma(call["alpha"] / size, call["bias"]).pow(call["beta"])
