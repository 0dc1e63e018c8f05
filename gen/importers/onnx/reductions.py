"""Reductions, running sums, softmax and norms."""

from __future__ import annotations

import math
from collections.abc import Callable

from ....ir.builder import Value
from ....ir.ops.reductions import Reduce
from ....ir.types import resolve_axes, resolve_axis
from .files import dtype_of
from .indexing import positions
from .rule import Call, along, rule, widened
from .views import flattened

Axes = tuple[int, ...]


def _extreme(op: str, x: Value, axes: Axes, keep: bool) -> Value:
    """ONNX gives the identity for an empty axis, which a graph refuses."""
    if any(x.shape[axis] == 0 for axis in axes):
        fill = x.dtype.limits[op == "min"]
        return x.builder.full(x.sum(axes, keep).shape, fill, x.dtype)
    return x.builder.op(op, x, axes, keep)


def _mean(x: Value, axes: Axes, keep: bool) -> Value:
    if x.dtype.is_float:
        return x.mean(axes, keep)
    count = math.prod((x.shape[axis] for axis in axes), start=1)
    return x.sum(axes, keep).trunc_divide(x.builder.size(count))


def _log_sum_exp(x: Value, axes: Axes, keep: bool) -> Value:
    if any(x.shape[axis] == 0 for axis in axes):
        return _extreme("max", x, axes, keep)
    return x.cast("f32").logsumexp(axes, keep)


_REDUCTIONS: dict[str, Callable[[Value, Axes, bool], Value]] = {
    "ReduceSum": lambda x, *how: x.sum(*how),
    "ReduceProd": lambda x, *how: x.prod(*how),
    "ReduceMax": lambda x, *how: _extreme("max", x, *how),
    "ReduceMin": lambda x, *how: _extreme("min", x, *how),
    "ReduceMean": _mean,
    "ReduceL1": lambda x, *how: abs(x).sum(*how),
    "ReduceL2": lambda x, *how: widened(x).square().sum(*how).sqrt(),
    "ReduceSumSquare": lambda x, *how: widened(x).square().sum(*how),
    "ReduceLogSum": lambda x, *how: widened(x).sum(*how).log(),
    "ReduceLogSumExp": _log_sum_exp,
}


@rule(" ".join(_REDUCTIONS))
def _reduce(call: Call, x: Value, axes: Value | None = None) -> Value:
    listed = call.axes(axes) or (() if call["noop_with_empty_axes"] else None)
    return _REDUCTIONS[call.op](x, resolve_axes(listed, x.rank), bool(call["keepdims"]))


@rule("GlobalAveragePool GlobalMaxPool GlobalLpPool")
def _global_pool(call: Call, x: Value) -> Value:
    axes = tuple(range(2, x.rank))
    if call.op == "GlobalLpPool":
        return norm(x, call["p"], axes, True)
    return x.max(axes, True) if call.op == "GlobalMaxPool" else x.mean(axes, True)


def norm(x: Value, order: int, axes: Axes, keep: bool) -> Value:
    return (abs(widened(x)) ** order).sum(axes, keep) ** (1 / order)


@rule("ArgMax ArgMin")
def _position_of_extreme(call: Call, x: Value) -> Value:
    axis, last = resolve_axis(call["axis"], x.rank), call["select_last_index"]
    at = call.builder.op(call.op.lower(), x.flip(axis) if last else x, axis, bool(call["keepdims"]))
    return call.builder.size(x.shape[axis] - 1) - at if last else at


@rule("CumSum CumProd")
def _running(call: Call, x: Value, axis_input: Value) -> Value:
    """A masked reduction for each element, so the work is quadratic in the axis."""
    axis = resolve_axis(call.number(axis_input, "axis"), x.rank)
    lag = positions(x.expand_dims(axis + 1), axis) - positions(x.expand_dims(axis), axis + 1)
    counted = (-lag if call["reverse"] else lag) >= int(bool(call["exclusive"]))
    terms = counted.where(x.expand_dims(axis), int(call.op == "CumProd"))
    return terms.prod(axis + 1) if call.op == "CumProd" else terms.sum(axis + 1)


@rule("Softmax LogSoftmax Hardmax")
def _softmax(call: Call, x: Value) -> Value:
    shape, axis = x.shape, resolve_axis(call["axis"], x.rank)
    merges = (
        call.version < 13 and axis != x.rank - 1
    )  # It then spanned all the axes from `axis` on.
    if merges:
        x, axis = flattened(x, axis), 1
    if call.op == "Hardmax":
        x = x.argmax(axis, True) == positions(x, axis)
    elif call.op == "Softmax":
        x = x.softmax(axis)
    elif x.shape[axis] != 0:
        shifted = widened(x) - x.max(axis, True)
        x = shifted - _log_of_total(shifted, axis, True)
    return x.reshape(shape) if merges else x


def _log_of_total(shifted: Value, axes: int | Axes, keep: bool) -> Value:
    """`log(sum(exp(shifted)))`, where 0 is the largest.

    The logarithm of a probability near 1 must keep its digits, so that 1 stays out of the sum.
    """
    is_peak = shifted == 0
    others = is_peak.where(0.0, widened(shifted).exp()).sum(axes, keep)
    return (others + (is_peak.cast("f32").sum(axes, keep) - 1)).log1p()


@rule("Log")
def _log(call: Call, x: Value) -> Value:
    """A LogSoftmax that was written out keeps the same digits as the op itself."""
    builder, steps = call.builder, [x]
    for op in ("sum", "exp", "sub"):
        node = builder.nodes.get(steps[-1].name)
        if node is None or node.op.op != op:
            return x.log()
        steps += map(builder.value, node.operands)
    total, peak = (builder.nodes.get(step.name) for step in (x, steps[-1]))
    if total and peak and isinstance(total.op, Reduce) and len(steps) == 5:
        wanted = total.op.model_copy(update={"op": "max", "keepdims": True})
        if (peak.op, peak.args) == (wanted, (steps[3].name,)):
            return _log_of_total(steps[2], total.op.axes(steps[2].rank), total.op.keepdims)
    return x.log()


@rule("LayerNormalization")
def _layer_norm(call: Call, x: Value, scale: Value, bias: Value | None = None) -> list[Value]:
    """ONNX's definition takes the variance as a difference of two means, which cancels."""
    axes = tuple(range(resolve_axis(call["axis"], x.rank), x.rank))
    y, mean, variance = _standardised(x, axes, call["epsilon"])
    y = y * scale if bias is None else y * scale + bias
    stash = dtype_of(call["stash_type"])
    return [y, mean.cast(stash), (variance + call["epsilon"]).rsqrt().cast(stash)]


def _standardised(x: Value, axes: Axes, epsilon: float) -> tuple[Value, Value, Value]:
    """With the mean and the variance."""
    mean = (x := widened(x)).mean(axes, True)
    variance = (centred := x - mean).square().mean(axes, True)
    return centred * (variance + epsilon).rsqrt(), mean, variance


def _by_channel(x: Value, *vectors: Value) -> list[Value]:
    return [widened(vector).reshape(along(min(1, x.rank - 1), x.rank, -1)) for vector in vectors]


@rule("InstanceNormalization")
def _instance_norm(call: Call, x: Value, *parameters: Value) -> Value:
    scale, bias = _by_channel(x, *parameters)
    return _standardised(x, tuple(range(2, x.rank)), call["epsilon"])[0] * scale + bias


@rule("GroupNormalization")
def _group_norm(call: Call, x: Value, *parameters: Value) -> Value:
    groups = call["num_groups"]
    if call.version < 21:  # There was a scale and a bias for each group, not each channel.
        spread = [groups, x.shape[1] // groups]
        parameters = tuple(p[:, None].broadcast_to(spread).reshape([-1]) for p in parameters)
    return x.group_norm(*parameters, num_groups=groups, eps=call["epsilon"])


@rule("BatchNormalization")
def _batch_norm(call: Call, x: Value, *parameters: Value) -> list[Value]:
    scale, bias, mean, variance = _by_channel(x, *parameters)
    if not call["training_mode"]:
        return [(widened(x) - mean) * (scale * (variance + call["epsilon"]).rsqrt()) + bias]
    y, *batch = _standardised(x, (0, *range(2, x.rank)), call["epsilon"])
    kept = call["momentum"]
    running = (
        old * kept + new * (1 - kept) for old, new in zip((mean, variance), batch, strict=True)
    )
    return [y * scale + bias, *(statistic.reshape([-1]) for statistic in running)]


@rule("LpNormalization")
def _lp_norm(call: Call, x: Value) -> Value:
    length = norm(x, call["p"], (call["axis"],), True)
    return (length == 0).where(0.0, x / length)
