"""Matrix products."""

from __future__ import annotations

import math
from typing import Any

from ....ir.builder import Value
from ....ir.errors import UnsupportedError
from ....ir.expr import ONE
from .rule import Call, in_result_dtype, rule


@rule("mm bmm mv dot vdot _int_mm")
def _product(call: Call, left: Value, right: Value, out_dtype: Any = None) -> Value:
    return left.matmul(right, out_dtype=out_dtype and call.dtype)


@rule("addmm baddbmm addmv")
def _product_plus(
    call: Call, start: Value, left: Value, right: Value, *, beta: Any = 1, alpha: Any = 1
) -> Value:
    """PyTorch rounds once, after the sum, and ignores even a NaN where `beta` is 0."""
    if call.dtype.is_integer:
        beta, alpha = int(beta), int(alpha)
    total = left.matmul(right, out_dtype=call.dtype.compute)
    total = total if alpha == 1 else total * alpha
    if beta == 0:
        return total
    return total + (start if beta == 1 else start.cast(total.dtype) * beta)


@rule("_scaled_mm")
def _scaled_product(
    call: Call,
    left: Value,
    right: Value,
    scale_a: Value,
    scale_b: Value,
    bias: Value | None = None,
    scale_result: Value | None = None,
    out_dtype: Any = None,
    use_fast_accum: bool = False,
) -> Value:
    """The scales multiply the f32 sums, so the product itself stays in fp8."""
    if scale_result is not None and call.dtype.is_fp8:
        raise UnsupportedError("scale_result is not supported; scale an f32 result, then cast it")
    total = left.matmul(right, out_dtype="f32")
    for scale, shape in ((scale_a, (left.shape[0], ONE)), (scale_b, (ONE, right.shape[1]))):
        if scale.type.numel != 1 and scale.shape != shape:
            raise UnsupportedError(
                f"the scale {scale.type} is for blocks; give one for each tensor, row or column"
            )
        total *= scale if scale.shape == shape else scale.reshape(())
    return total if bias is None else total + bias


@rule("scaled_dot_product_attention")
def _attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    dropout: float,
    is_causal: bool,
    scale: float | None,
) -> Value:
    if dropout:
        raise UnsupportedError("attention with dropout is random, which graphs cannot be")
    builder = call.builder
    if query.rank > 2:
        key, value = (_repeat_heads(x, query.shape[-3]) for x in (key, value))
    scores = query.einsum(key, equation="...md,...nd->...mn", out_dtype="f32")
    if scale is None:
        scores *= builder.size(query.shape[-1]).cast("f32").rsqrt()
    else:
        scores *= scale
    if is_causal:
        rows, columns = (builder.iota(scores.shape[-2:], axis, "i32") for axis in (0, 1))
        scores = (columns <= rows).where(scores, -math.inf)
    if mask is not None:
        scores = scores + mask if mask.dtype.is_float else mask.where(scores, -math.inf)
    mixed = in_result_dtype(call, scores.softmax(-1)).matmul(value)
    if mask is None:
        return mixed
    # Here a row that is wholly masked gives zeros, where a plain softmax gives NaN.
    return (scores.max(-1, True) == -math.inf).where(0, mixed)


def _repeat_heads(x: Value, heads: Any) -> Value:
    if x.rank < 3 or x.shape[-3] in (1, heads):
        return x
    *batch, groups, length, width = x.shape
    spread = x.expand_dims(-3).broadcast_to([*batch, groups, heads // groups, length, width])
    return spread.reshape([*batch, heads, length, width])
