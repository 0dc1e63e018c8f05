"""Ops that choose elements by position: gathers, pads and masks."""

from __future__ import annotations

from ....ir.builder import Value
from ....ir.errors import GraphError
from ....ir.expr import ZERO, Expr, product
from ....ir.types import resolve_axis
from .rule import Call, along, only, resized, rule


def positions(x: Value, axis: int) -> Value:
    """Each position of one axis, shaped to broadcast against `x`."""
    return x.builder.iota(along(axis, x.rank, x.shape[resolve_axis(axis, x.rank)]), axis)


def _from_the_start(index: Value, size: Expr) -> Value:
    return (index < 0).where(index + index.builder.size(size), index)


@rule("Gather")
def _gather(call: Call, x: Value, index: Value) -> Value:
    if not index.rank and index.name in call.builder.known:  # A view needs no table in memory.
        (at,) = call.sizes(index, "index")
        if at.constant is not None:
            return x.select(resolve_axis(call["axis"], x.rank), at.constant)
    return x.take(index, call["axis"])


@rule("GatherElements")
def _gather_elements(call: Call, x: Value, index: Value) -> Value:
    return x.gather(index, call["axis"])


@rule("GatherND")
def _gather_nd(call: Call, x: Value, index: Value) -> Value:
    builder, first = call.builder, call["batch_dims"] or 0
    last = first + int(index.shape[-1])
    if last > x.rank or x.shape[:first] != index.shape[:first]:
        raise GraphError(f"indices {index.type} do not fit {x.type}")
    flat, inside = builder.full(index.shape[:-1], 0), builder.full((), True)
    for dim, size in enumerate(x.shape[:last]):
        at = positions(flat, dim) if dim < first else _from_the_start(index[..., dim - first], size)
        flat = flat * builder.size(size) + at
        inside &= (at >= 0) & (at < builder.size(size))
    rows = product(x.shape[:last])
    return x.reshape([rows, *x.shape[last:]]).take(inside.where(flat, builder.size(rows)))


@rule("OneHot")
def _one_hot(call: Call, index: Value, depth: Value, values: Value) -> Value:
    size = only(call.sizes(depth, "depth"), "depth")
    index = _from_the_start(index.cast("i64"), size).expand_dims(call["axis"])
    classes = call.builder.iota(along(call["axis"], index.rank, size), call["axis"])
    return (index == classes).where(values[1], values[0])


@rule("Trilu")
def _triangle(call: Call, x: Value, diagonal: Value | None = None) -> Value:
    above, k = positions(x, -1) - positions(x, -2), 0 if diagonal is None else diagonal.reshape(())
    return (above >= k if call["upper"] else above <= k).where(x, x.dtype.round(0))


@rule("ReverseSequence")
def _reverse_sequence(call: Call, x: Value, lengths: Value) -> Value:
    time = positions(x, call["time_axis"])
    lengths = lengths.reshape(along(call["batch_axis"], x.rank, x.shape[call["batch_axis"]]))
    source = (time < lengths).where(lengths - 1 - time, time)
    return x.gather(source.broadcast_to(x.shape), call["time_axis"])


@rule("TensorScatter")
def _tensor_scatter(call: Call, cache: Value, update: Value, starts: Value | None = None) -> Value:
    axis = call["axis"]
    source = positions(cache, axis)
    if starts is not None:
        source = source - starts.reshape(along(0, cache.rank, cache.shape[0]))
    if call["mode"] == "circular":
        source = source % call.builder.size(cache.shape[axis])
    written = (source >= 0) & (source < call.builder.size(update.shape[axis]))
    return written.where(update.gather(source.broadcast_to(cache.shape), axis), cache)


@rule("Pad")
def _pad(
    call: Call, x: Value, pads: Value, fill: Value | None = None, axes: Value | None = None
) -> Value:
    widths, listed = call.sizes(pads, "pads"), call.axes(axes) or range(x.rank)
    fill = call.builder.full((), 0, x.dtype) if fill is None else fill.reshape(())
    for axis, before, after in zip(
        listed, widths[: len(listed)], widths[len(listed) :], strict=True
    ):
        size = x.shape[resolve_axis(axis, x.rank)]
        # A negative width crops. One that is a run-time size is checked not to be negative.
        start, cut = (ZERO if w.symbols else ZERO.max(-w) for w in (before, after))
        if (start, cut) != (0, 0):
            x = x.slice(axis, start, size - cut, clamp=False)
        before, after = before + start, after + cut
        if (before, after) == (0, 0):
            continue
        if call["mode"] == "constant":
            first, last = (fill.broadcast_to(resized(x.shape, axis, w)) for w in (before, after))
            x = call.builder.concat(first, x, last, axis=axis)
        else:
            x = x.take(_padded_positions(call, x.shape[axis], before, after), axis)
    return x


def _padded_positions(call: Call, size: Expr, before: Expr, after: Expr) -> Value:
    builder = call.builder
    at, last = builder.iota([before + size + after]) - builder.size(before), builder.size(size - 1)
    match call["mode"]:
        case "edge":
            return at.clip(0, last)
        case "wrap":
            return at % (last + 1)
        case "reflect":
            return last - abs(at % (2 * last).maximum(1) - last)
    raise GraphError(f"there is no mode {call['mode']!r:.60}")
