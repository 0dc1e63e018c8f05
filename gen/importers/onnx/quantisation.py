"""Bytes and 8-bit floats that stand for reals, through a scale and a zero point."""

from __future__ import annotations

from ....ir.builder import Value
from ....ir.dtypes import DType
from ....ir.types import resolve_axis
from .files import dtype_of
from .pointwise import cast
from .rule import Call, along, resized, rule, widened
from .windows import convolve


def _spread(parameter: Value, x: Value, axis: int | None, block: int | None = None) -> Value:
    """A scale or a zero point, shaped to broadcast against `x`."""
    if parameter.type.numel == 1:
        return parameter.reshape(())
    if not block and parameter.rank > 1:
        return parameter
    axis = resolve_axis(1 if axis is None else axis, x.rank)
    if not block:
        return parameter.reshape(along(axis, x.rank, x.shape[axis]))
    shape, blocks = parameter.shape, parameter.shape[axis]
    repeated = parameter.expand_dims(axis + 1).broadcast_to(resized(shape, axis, blocks, block))
    return repeated.reshape(resized(shape, axis, blocks * block)).slice(axis, 0, x.shape[axis])


def _centred(x: Value, zero: Value | None, axis: int | None, block: int | None = None) -> Value:
    return widened(x) if zero is None else widened(x) - _spread(widened(zero), x, axis, block)


def _to_integers(scaled: Value, zero: Value | int, dtype: DType) -> Value:
    return (widened(scaled).round() + zero).clip(*dtype.limits).cast(dtype)


@rule("QuantizeLinear")
def _quantise(call: Call, x: Value, scale: Value, zero: Value | None = None) -> Value:
    asked = dtype_of(call["output_dtype"]) if call["output_dtype"] else DType.U8
    dtype, how = asked if zero is None else zero.dtype, (x, call["axis"], call["block_size"])
    precision = dtype_of(call["precision"]) if call["precision"] else scale.dtype
    scaled = x.cast(precision) / _spread(scale, *how).cast(precision)
    offset = 0 if zero is None else _spread(widened(zero), *how)
    if dtype.is_float:
        return cast(widened(scaled) + offset, dtype, call["saturate"] != 0)
    return _to_integers(scaled, offset, dtype)


@rule("DequantizeLinear")
def _dequantise(call: Call, x: Value, scale: Value, zero: Value | None = None) -> Value:
    how = call["axis"], call["block_size"]
    real = _centred(x, zero, *how).cast("f32") * _spread(scale, x, *how)
    return real.cast(dtype_of(call["output_dtype"]) if call["output_dtype"] else scale.dtype)


@rule("MatMulInteger")
def _integer_matmul(
    call: Call, a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> Value:
    if a_zero is None and b_zero is None:
        return a @ b
    return _centred(a, a_zero, -2) @ _centred(b, b_zero, -1)


@rule("ConvInteger")
def _integer_convolution(
    call: Call, x: Value, w: Value, x_zero: Value | None = None, w_zero: Value | None = None
) -> Value:
    return convolve(call, _centred(x, x_zero, 1), _centred(w, w_zero, 0))


@rule("QLinearMatMul QLinearConv")
def _requantised_product(call: Call, *inputs: Value) -> Value:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero, *biases = inputs
    if call.op == "QLinearConv":
        total, axes = convolve(call, _centred(a, a_zero, 1), _centred(b, b_zero, 0)), (1, 1, 1)
        total = sum((_spread(bias, total, 1) for bias in biases if bias is not None), total)
    else:
        total, axes = _centred(a, a_zero, -2) @ _centred(b, b_zero, -1), (-2, -1, -2)
    left, right, result = (
        _spread(widened(factor), total, axis)
        for factor, axis in zip((a_scale, b_scale, scale), axes, strict=True)
    )
    scaled, offset = total * (left * right / result), _spread(widened(zero), total, axes[2])
    if zero.dtype.is_float:
        return cast(scaled + offset, zero.dtype, True)
    return _to_integers(scaled, offset, zero.dtype)
