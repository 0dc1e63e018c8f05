"""Reductions and norms."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from ....ir.builder import Value
from ....ir.dtypes import DType
from .pointwise import pointwise
from .rule import RULES, Call, rule
from .sources import full


def _axes(x: Value, dim: Any) -> Any:
    """PyTorch takes no axes to mean all of them, and lets a scalar have an axis 0."""
    return None if dim == [] or not x.rank else dim


def _reduce(
    op: str, call: Call, x: Value, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Value:
    if dtype is not None:
        x = call.builder.convert(x, call.dtype)
    return call.builder.op(op, x, _axes(x, dim), keepdim)


def _extreme(op: str, call: Call, x: Value, dim: Any = None, keepdim: bool = False) -> Any:
    if isinstance(dim, Value):
        return pointwise(f"{op}imum", call, x, dim)
    if dim is None:
        return _reduce(op, call, x)
    return [_reduce(name, call, x, dim, keepdim) for name in (op, f"arg{op}")]


def _spread(
    op: str, call: Call, x: Value, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> Value:
    return call.builder.op(op, x, _axes(x, dim), keepdim, 1 if correction is None else correction)


def _spread_and_mean(op: str, call: Call, x: Value, dim: Any = None, **options: Any) -> list[Value]:
    keepdim = options.get("keepdim", False)
    return [_spread(op, call, x, dim, **options), _reduce("mean", call, x, dim, keepdim)]


def _softmax(op: str, call: Call, x: Value, dim: int, half_to_float: bool) -> Value:
    x = call.builder.convert(x, call.dtype)
    return call.builder.op(op, x, dim) if x.rank else call.builder.op(op, x[None])[0]


RULES |= {op: partial(_reduce, op) for op in ("sum", "prod", "mean", "any", "all")}
RULES |= {op: partial(_reduce, op) for op in ("argmax", "argmin")}
RULES |= {f"a{op}": partial(_reduce, op) for op in ("max", "min")}
RULES |= {op: partial(_extreme, op) for op in ("max", "min")}
RULES |= {op: partial(_spread, op) for op in ("var", "std")}
RULES |= {f"{op}_mean": partial(_spread_and_mean, op) for op in ("var", "std")}
RULES |= {f"_{op}": partial(_softmax, op) for op in ("softmax", "log_softmax")}
RULES["logsumexp"] = partial(_reduce, "logsumexp", dtype=True)


def _affine(call: Call, weight: Value | None, bias: Value | None) -> list[Value]:
    if bias is None:
        return [] if weight is None else [weight]
    return [full(call, bias.shape, 1) if weight is None else weight, bias]


def _statistics(x: Value, axes: Sequence[int], keepdims: bool, eps: float) -> list[Value]:
    x = x.cast("f32")
    return [x.mean(axes, keepdims), (x.var(axes, keepdims) + eps).rsqrt()]


@rule("native_layer_norm")
def _layer_norm(call: Call, x: Value, shape: Any, weight: Any, bias: Any, eps: float) -> Any:
    normal = x.layer_norm(*_affine(call, weight, bias), eps=eps, normalized_shape=shape)
    return [normal, *_statistics(x, list(range(-len(shape), 0)), True, eps)]


@rule("native_group_norm")
def _group_norm(call: Call, x: Value, weight: Any, bias: Any, *sizes_and_eps: Any) -> Any:
    batch, channels, space, groups, eps = sizes_and_eps
    normal = x.group_norm(*_affine(call, weight, bias), eps=eps, num_groups=groups)
    grouped = x.reshape([batch, groups, channels // groups * space])
    return [normal, *_statistics(grouped, [2], False, eps)]


@rule("_fused_rms_norm")
def _rms_norm_and_scale(call: Call, x: Value, shape: Any, weight: Any, eps: float | None) -> Any:
    eps = DType.F32.epsilon if eps is None else eps
    squares = x.cast("f32").square().mean(list(range(-len(shape), 0)), True)
    return [_rms_norm(call, x, shape, weight, eps), (squares + eps).rsqrt()]


@rule("rms_norm")
def _rms_norm(call: Call, x: Value, shape: Any, weight: Any, eps: float | None) -> Value:
    options = {} if eps is None else {"eps": eps}
    return x.rms_norm(*_affine(call, weight, None), normalized_shape=shape, **options)
