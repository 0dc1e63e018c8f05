"""Pointwise ops, with PyTorch's promotion."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from ....ir.builder import Value
from ....ir.dtypes import DType, promote, promote_scalar
from ....ir.expr import Expr
from ....ir.ops.pointwise import DEFINITIONS, Rule
from .rule import RULES, Call, in_result_dtype, rule


def _kind(dtype: DType) -> int:
    return 2 if dtype.is_float else int(dtype.is_integer)


def _common_dtype(operands: Sequence[Any]) -> DType:
    """A tensor of rank 0 counts, as a number does, only if it is of a higher kind."""
    values = [x for x in operands if isinstance(x, Value)]
    dtype = reduce(promote, (x.dtype for x in values if x.rank), DType.BOOL)
    scalar = reduce(promote, (x.dtype for x in values if not x.rank), DType.BOOL)
    if _kind(scalar) > _kind(dtype):
        dtype = scalar
    numbers = (0 if isinstance(x, Expr) else x for x in operands if not isinstance(x, Value))
    return reduce(promote_scalar, numbers, dtype)


def _promoted(call: Call, op: str, operands: Sequence[Any]) -> list[Any]:
    """Operands for which the graph's promotion gives PyTorch's values."""
    common = _common_dtype(operands)
    if DEFINITIONS[op].rule is Rule.FLOAT and not common.is_float:
        common = DType.F32

    def convert(x: Any) -> Any:
        if isinstance(x, Expr):
            return call.builder.convert(call.builder.size(x), common.compute)
        if not isinstance(x, Value):
            return common.round(x) if common.is_integer else x
        # PyTorch scales by a scalar at its full precision.
        scales = op in ("mul", "div") and not x.rank
        if x.dtype.is_float and (scales or common is DType.F32):
            return x
        return call.builder.convert(x, common)

    return [convert(x) for x in operands]


def pointwise(op: str, call: Call, *operands: Any) -> Value:
    return call.builder.op(op, *_promoted(call, op, operands))


_SAME_NAME = """mul pow neg abs maximum minimum fmod floor_divide remainder reciprocal sign floor
ceil trunc sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tan tanh erf sigmoid silu relu
isnan isinf bitwise_and bitwise_or bitwise_xor bitwise_not"""
_RENAMED = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "clamp_min": "maximum",
    "clamp_max": "minimum",
}
RULES |= {name: partial(pointwise, name) for name in _SAME_NAME.split()}
RULES |= {name: partial(pointwise, op) for name, op in _RENAMED.items()}


def _unchanged(op: str, call: Call, *operands: Any) -> Value:
    return call.builder.op(op, *operands)


RULES |= {op: partial(_unchanged, op) for op in DEFINITIONS if op.startswith("logical_")}


def add(op: str, call: Call, x: Any, y: Any, alpha: Any = 1) -> Value:
    x, y = _promoted(call, op, (x, y))
    if alpha != 1:
        y = y * alpha if not isinstance(y, Value) else pointwise("mul", call, y, alpha)
    return pointwise(op, call, x, y)


RULES |= {op: partial(add, op) for op in ("add", "sub")}
RULES["rsub"] = lambda call, x, y, alpha=1: add("sub", call, y, x, alpha)
RULES["erfc"] = lambda call, x: (x.cast("f32") * -math.sqrt(2)).ndtr() * 2
RULES["gelu"] = lambda call, x, approximate="none": x.gelu(approximate)
RULES["leaky_relu"] = lambda call, x, negative_slope=0.01: x.leaky_relu(negative_slope)


def _ignoring_nan(op: str, call: Call, x: Value, y: Value) -> Value:
    x, y = in_result_dtype(call, x), in_result_dtype(call, y)
    return x.isnan().where(y, y.isnan().where(x, call.builder.op(op, x, y)))


RULES |= {f"f{op}": partial(_ignoring_nan, f"{op}imum") for op in ("max", "min")}


@rule("div")
def _div(call: Call, x: Any, y: Any, rounding_mode: str | None = None) -> Value:
    op = {None: "div", "floor": "floor_divide", "trunc": "trunc_divide"}[rounding_mode]
    return pointwise(op, call, x, y)


@rule("round")
def _round(call: Call, x: Value, decimals: int = 0) -> Value:
    if not decimals:
        return x.round()
    x, scale = x.cast("f32"), 10.0 ** abs(decimals)
    return (x * scale).round() / scale if decimals > 0 else (x / scale).round() * scale


@rule("clamp")
def _clamp(call: Call, x: Value, min: Any = None, max: Any = None) -> Value:
    x = call.builder.convert(x, call.dtype)
    x = x if min is None else pointwise("maximum", call, x, min)
    return x if max is None else pointwise("minimum", call, x, max)


@rule("softplus")
def _softplus(call: Call, x: Value, beta: float = 1, threshold: float = 20) -> Value:
    if beta == 1 and threshold >= 20:  # From there on, softplus(x) rounds to x.
        return x.softplus()
    scaled = x.cast("f32") * beta
    return (scaled > threshold).where(x, scaled.softplus() / beta)


@rule("where")
def _where(call: Call, condition: Value, x: Any, y: Any) -> Value:
    return condition.where(in_result_dtype(call, x), in_result_dtype(call, y))


RULES["masked_fill"] = lambda call, x, mask, value: _where(call, mask, value, x)
