"""The table from ATen ops to builder calls.

A rule takes the `Call`, then the op's own arguments, with values for tensors and expressions for
run-time sizes. Its result is converted to the dtype that PyTorch inferred.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from ...ir.builder import Builder, Value
from ...ir.dtypes import DType, promote, promote_scalar
from ...ir.errors import UnsupportedError
from ...ir.expr import Expr
from ...ir.ops.pointwise import DEFINITIONS, Rule
from ...ir.types import broadcast_shapes


@dataclass(frozen=True)
class Call:
    builder: Builder
    dtype: DType  # Of the op's first result.


Translation = Callable[..., Any]
RULES: dict[str, Translation] = {}

# PyTorch's own decompositions turn these into ops that have rules.
DECOMPOSED = """_native_batch_norm_legit_no_training _log_softmax_backward_data _prelu_kernel
_safe_softmax _softmax_backward_data addcdiv addcmul aminmax binary_cross_entropy
binary_cross_entropy_with_logits celu channel_shuffle count_nonzero deg2rad elu elu_backward eye
frac gelu_backward glu hardshrink hardsigmoid hardswish hardtanh hardtanh_backward heaviside
huber_loss isneginf isposinf leaky_relu_backward lerp linalg_cross linalg_vector_norm
log_sigmoid_forward logaddexp logit mish mse_loss nan_to_num nansum native_batch_norm
native_layer_norm_backward nll_loss2d_forward nll_loss_forward norm pixel_shuffle pixel_unshuffle
rad2deg repeat roll rot90 sgn sigmoid_backward silu_backward sinc smooth_l1_loss softshrink
tanh_backward threshold threshold_backward tril triu xlogy""".split()  # noqa: SIM905


def rule(names: str) -> Callable[[Translation], Translation]:
    def register(translation: Translation) -> Translation:
        RULES.update(dict.fromkeys(names.split(), translation))
        return translation

    return register


# Pointwise ops.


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


def _pointwise(op: str, call: Call, *operands: Any) -> Value:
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
RULES |= {name: partial(_pointwise, name) for name in _SAME_NAME.split()}
RULES |= {name: partial(_pointwise, op) for name, op in _RENAMED.items()}


def _unchanged(op: str, call: Call, *operands: Any) -> Value:
    return call.builder.op(op, *operands)


RULES |= {op: partial(_unchanged, op) for op in DEFINITIONS if op.startswith("logical_")}


def _add(op: str, call: Call, x: Any, y: Any, alpha: Any = 1) -> Value:
    x, y = _promoted(call, op, (x, y))
    if alpha != 1:
        y = y * alpha if not isinstance(y, Value) else _pointwise("mul", call, y, alpha)
    return _pointwise(op, call, x, y)


RULES |= {op: partial(_add, op) for op in ("add", "sub")}
RULES["rsub"] = lambda call, x, y, alpha=1: _add("sub", call, y, x, alpha)
RULES["erfc"] = lambda call, x: (x.cast("f32") * -math.sqrt(2)).ndtr() * 2
RULES["gelu"] = lambda call, x, approximate="none": x.gelu(approximate)
RULES["leaky_relu"] = lambda call, x, negative_slope=0.01: x.leaky_relu(negative_slope)


@rule("div")
def _div(call: Call, x: Any, y: Any, rounding_mode: str | None = None) -> Value:
    op = {None: "div", "floor": "floor_divide", "trunc": "trunc_divide"}[rounding_mode]
    return _pointwise(op, call, x, y)


@rule("round")
def _round(call: Call, x: Value, decimals: int = 0) -> Value:
    if not decimals:
        return x.round()
    x, scale = x.cast("f32"), 10.0 ** abs(decimals)
    return (x * scale).round() / scale if decimals > 0 else (x / scale).round() * scale


@rule("clamp")
def _clamp(call: Call, x: Value, min: Any = None, max: Any = None) -> Value:
    x = call.builder.convert(x, call.dtype)
    x = x if min is None else _pointwise("maximum", call, x, min)
    return x if max is None else _pointwise("minimum", call, x, max)


@rule("softplus")
def _softplus(call: Call, x: Value, beta: float = 1, threshold: float = 20) -> Value:
    if beta == 1 and threshold >= 20:  # From there on, softplus(x) rounds to x.
        return x.softplus()
    scaled = x.cast("f32") * beta
    return (scaled > threshold).where(x, scaled.softplus() / beta)


@rule("where")
def _where(call: Call, condition: Value, x: Any, y: Any) -> Value:
    return condition.where(_scalar(call, x), _scalar(call, y))


RULES["masked_fill"] = lambda call, x, mask, value: _where(call, mask, value, x)


# Conversions and constants. Where a tensor is kept, and how it is laid out, mean nothing here.


def _scalar(call: Call, x: Any) -> Value:
    """A tensor, a size or a number, in the result's dtype."""
    if isinstance(x, Expr):
        x = call.builder.size(x)
    return call.builder.convert(x if isinstance(x, Value) else call.dtype.round(x), call.dtype)


def _broadcast(x: Value, shape: Sequence[Any]) -> Value:
    return x if x.shape == tuple(shape) else x.broadcast_to(shape)


@rule("full")
def _full(call: Call, shape: Sequence[Any], fill: Any, **placement: Any) -> Value:
    if isinstance(fill, Value | Expr):
        return _broadcast(_scalar(call, fill), shape)
    return call.builder.full(shape, call.dtype.round(fill), call.dtype)


def _fill_rules(name: str, fill: int) -> dict[str, Translation]:
    return {
        name: lambda call, shape, **_: _full(call, shape, fill),
        f"{name}_like": lambda call, x, **_: _full(call, x.shape, fill),
        f"new_{name}": lambda call, x, shape, **_: _full(call, shape, fill),
    }


RULES |= _fill_rules("zeros", 0) | _fill_rules("ones", 1) | _fill_rules("empty", 0)
RULES["zero"] = RULES["zeros_like"]
RULES["new_full"] = lambda call, x, shape, fill, **_: _full(call, shape, fill)
RULES["scalar_tensor"] = lambda call, fill, **_: _full(call, (), fill)
rule("full_like fill")(lambda call, x, fill, **_: _full(call, x.shape, fill))
rule("alias clone detach lift_fresh _to_copy convert_element_type")(lambda call, x, *_, **__: x)
RULES["copy"] = lambda call, x, source, *_: _full(call, x.shape, source)


@rule("arange")
def _arange(call: Call, *bounds: Any, **placement: Any) -> Value:
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if (
        isinstance(start, int)
        and isinstance(step, int)
        and step > 0
        and not isinstance(stop, float)
    ):
        return call.builder.arange(stop, start, step, call.dtype)
    if isinstance(start, Expr) or isinstance(stop, Expr):
        count = Expr.of((stop - start) * (1 if step > 0 else -1)).max(0).ceil_div(abs(step))
    else:
        count = Expr.of(math.ceil((stop - start) / step))
    return _add("add", call, start, call.builder.iota([count]), step)


# Views.

rule("view _unsafe_view")(lambda call, x, shape: x.reshape(shape))
RULES["permute"] = lambda call, x, dims: x.transpose(dims)
RULES["t"] = lambda call, x: x.transpose()
RULES["unsqueeze"] = lambda call, x, dim: x.expand_dims(dim)
RULES["flip"] = lambda call, x, dims: x.flip(dims) if x.rank else x
RULES["stack"] = lambda call, parts, dim=0: call.builder.stack(parts, axis=dim)
RULES["unbind"] = lambda call, x, dim=0: [_select(call, x, dim, i) for i in range(_fixed(x, dim))]


def _fixed(x: Value, dim: int) -> int:
    if (size := x.shape[dim].constant) is None:
        raise UnsupportedError(f"the number of pieces depends on the run-time size {x.shape[dim]}")
    return size


@rule("transpose")
def _transpose(call: Call, x: Value, first: int, second: int) -> Value:
    order = list(range(x.rank))
    if order:
        order[first], order[second] = order[second], order[first]
    return x.transpose(order)


@rule("squeeze")
def _squeeze(call: Call, x: Value, dims: int | list[int] | None = None) -> Value:
    if dims is None or not x.rank:
        return x.squeeze()
    return x.squeeze([d for d in ([dims] if isinstance(dims, int) else dims) if x.shape[d] == 1])


@rule("expand")
def _expand(call: Call, x: Value, shape: Sequence[Any], implicit: bool = False) -> Value:
    return _broadcast(x, [x.shape[d] if n == -1 else n for d, n in enumerate(shape, -len(shape))])


@rule("slice")
def _slice(
    call: Call, x: Value, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Value:
    if isinstance(end, int) and end >= 2**62:  # How PyTorch spells an open end.
        end = None
    start, end = (
        x.shape[dim] + bound if isinstance(bound, Expr) and (-bound).is_nonnegative else bound
        for bound in (start, end)
    )
    return x.slice(dim, start, end, step)


@rule("select")
def _select(call: Call, x: Value, dim: int, index: Any) -> Value:
    return x.select(dim, index)


@rule("split_with_sizes")
def _split_with_sizes(call: Call, x: Value, sizes: Sequence[Any], dim: int = 0) -> list[Value]:
    parts, start = [], 0
    for size in sizes:
        parts.append(x.slice(dim, start, start + size))
        start += size
    return parts


@rule("split unsafe_split")
def _split(call: Call, x: Value, size: Any, dim: int = 0) -> list[Value]:
    count = x.shape[dim].exact_div(size)
    pieces = count.constant if count is not None and count.constant else None
    pieces = pieces or max(-(-_fixed(x, dim) // max(size, 1)), 1)
    return _split_with_sizes(call, x, [size] * pieces, dim)


@rule("cat")
def _cat(call: Call, parts: Sequence[Value], dim: int = 0) -> Value:
    # PyTorch lets an empty vector join tensors of any rank.
    kept = [part for part in parts if part.shape != (0,)] or parts
    return call.builder.concat(kept, axis=dim)


@rule("constant_pad_nd")
def _pad(call: Call, x: Value, pad: Sequence[int], value: Any = 0) -> Value:
    widths = [(0, 0)] * x.rank
    for dim, before, after in zip(reversed(range(x.rank)), pad[::2], pad[1::2], strict=False):
        if min(before, after) < 0:
            x = x.slice(dim, max(-before, 0), min(after, 0) or None)
        widths[dim] = max(before, 0), max(after, 0)
    return x.pad(widths, value)


@rule("slice_scatter")
def _slice_scatter(
    call: Call, x: Value, part: Value, dim: int = 0, start: Any = 0, end: Any = None, step: int = 1
) -> Value:
    before = _slice(call, x, dim, 0, start or 0)
    part, offset = _scalar(call, part), before.shape[dim]
    if step == 1:
        return call.builder.concat(before, part, x.slice(dim, offset + part.shape[dim]), axis=dim)
    position = call.builder.iota(x.shape, dim) - call.builder.size(offset)
    inside = (position >= 0) & (position < call.builder.size(part.shape[dim] * step))
    return (inside & (position % step == 0)).where(part.gather(position // step, dim), x)


@rule("select_scatter")
def _select_scatter(call: Call, x: Value, part: Value, dim: int, index: Any) -> Value:
    return _slice_scatter(call, x, part.expand_dims(dim), dim, index)


# Indexing.

RULES["gather"] = lambda call, x, dim, index, sparse_grad=False: x.gather(index, dim)
RULES["index_select"] = lambda call, x, dim, index: x.take(index.reshape([-1]), dim)
RULES["embedding"] = lambda call, table, index, *for_gradients: table.take(index)


@rule("index _unsafe_index")
def _index(call: Call, x: Value, indices: Sequence[Value | None]) -> Value:
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    first, *others = given
    if not others:
        return x.take(given[first], first)
    # One index into the indexed axes, flattened. Any part out of range puts the whole out of range.
    rest = [dim for dim in range(x.rank) if dim not in given]
    at = first if others[-1] - first == len(others) else 0
    count = math.prod(x.shape[dim] for dim in given)
    sizes = [x.shape[dim] for dim in rest]
    table = x.transpose([*rest[:at], *given, *rest[at:]]).reshape([*sizes[:at], count, *sizes[at:]])
    flat, inside = call.builder.full((), 0), call.builder.full((), True)
    for dim, index in given.items():
        size, index = call.builder.size(x.shape[dim]), index.cast("i64")
        index = (index < 0).where(index + size, index)
        flat, inside = flat * size + index, inside & (index >= 0) & (index < size)
    return table.take(inside.where(flat, call.builder.size(count)), at)


@rule("index_put")
def _index_put(
    call: Call, x: Value, indices: Sequence[Value | None], value: Value, accumulate: bool = False
) -> Value:
    mask = indices[0]
    if accumulate or value.rank or len(indices) > 1 or mask is None or mask.dtype is not DType.BOOL:
        raise UnsupportedError("only one number can be assigned, through one bool mask")
    mask = mask.reshape([*mask.shape, *[1] * (x.rank - mask.rank)])
    return _broadcast(_where(call, mask, value, x), broadcast_shapes(x.shape, mask.shape))


# Reductions and norms.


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
        return _pointwise(f"{op}imum", call, x, dim)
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
    return [_full(call, bias.shape, 1) if weight is None else weight, bias]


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


@rule("rms_norm")
def _rms_norm(call: Call, x: Value, shape: Any, weight: Any, eps: float | None) -> Value:
    options = {} if eps is None else {"eps": eps}
    return x.rms_norm(*_affine(call, weight, None), normalized_shape=shape, **options)
