"""Ops that choose elements by position: gathers, scatters, pads and masks."""

from __future__ import annotations

from collections.abc import Sequence

from ....ir.builder import Value
from ....ir.errors import GraphError
from ....ir.expr import ZERO, Expr, product
from ....ir.kernel import COMBINING_OP, Combiner, identity
from ....ir.types import resolve_axis
from .rule import Call, along, only, resized, rule, widened

_REDUCERS: dict[str, Combiner] = {"add": "sum", "mul": "prod", "max": "max", "min": "min"}


def positions(x: Value, axis: int) -> Value:
    """Each position of one axis, shaped to broadcast against `x`."""
    return x.builder.iota(along(axis, x.rank, x.shape[resolve_axis(axis, x.rank)]), axis)


def _from_the_start(index: Value, size: Expr) -> Value:
    return (index < 0).where(index + index.builder.size(size), index)


@rule("Gather")
def _gather(call: Call, x: Value, index: Value) -> Value:
    known = call.builder.known
    if not index.rank and index.name in known and x.name not in known:  # A view needs no table.
        (at,) = call.sizes(index, "index")
        if at.constant is not None:
            return x.select(resolve_axis(call["axis"], x.rank), at.constant)
    return x.take(index, call["axis"])


@rule("GatherElements")
def _gather_elements(call: Call, x: Value, index: Value) -> Value:
    return x.gather(index, call["axis"])


def _row_numbers(coordinates: Sequence[Value], shape: Sequence[Expr]) -> Value:
    """Row-major. Coordinates outside the shape give the row after the last."""
    builder = coordinates[0].builder
    row, inside = builder.full((), 0), builder.full((), True)
    for at, size in zip(coordinates, shape, strict=True):
        row = row * builder.size(size) + at
        inside &= (at >= 0) & (at < builder.size(size))
    return inside.where(row, builder.size(product(shape)))


def _indexed_rows(x: Value, index: Value, batch_rank: int) -> tuple[Value, Value]:
    """`x` with the axes that `index` gives coordinates for as one, and positions along that."""
    last = batch_rank + int(index.shape[-1])
    if last > x.rank or x.shape[:batch_rank] != index.shape[:batch_rank]:
        raise GraphError(f"indices {index.type} do not fit {x.type}")
    coordinates = [
        positions(index[..., 0], dim)
        if dim < batch_rank
        else _from_the_start(index[..., dim - batch_rank], size)
        for dim, size in enumerate(x.shape[:last])
    ]
    rows = x.reshape([product(x.shape[:last]), *x.shape[last:]])
    return rows, _row_numbers(coordinates, x.shape[:last])


@rule("GatherND")
def _gather_nd(call: Call, x: Value, index: Value) -> Value:
    rows, at = _indexed_rows(x, index, call["batch_dims"] or 0)
    return rows.take(at)


@rule("ScatterND")
def _scatter_nd(call: Call, x: Value, index: Value, updates: Value) -> Value:
    rows, at = _indexed_rows(x, index, 0)
    updates = updates.reshape([at.type.numel, *rows.shape[1:]])
    return _scattered(
        call, rows, at.reshape(along(0, rows.rank, at.type.numel)), updates, 0
    ).reshape(x.shape)


@rule("ScatterElements Scatter")
def _scatter_elements(call: Call, x: Value, index: Value, updates: Value) -> Value:
    axis = resolve_axis(call["axis"], x.rank)
    at = _from_the_start(index, x.shape[axis])
    widths = [
        (0, 0 if dim == axis else int(size - at.shape[dim])) for dim, size in enumerate(x.shape)
    ]
    return _scattered(call, x, at.pad(widths, -1), updates.pad(widths), axis)


def _scattered(call: Call, x: Value, at: Value, updates: Value, axis: int) -> Value:
    """Each element looks at every update along the axis, so none is written twice."""
    if not updates.shape[axis].terms:
        return x
    hit = at.expand_dims(axis) == positions(x.expand_dims(axis + 1), axis)
    if call["reduction"] in (None, "none"):
        last = hit.where(positions(hit, axis + 1), -1).max(axis + 1).broadcast_to(x.shape)
        return (last >= 0).where(updates.gather(last, axis), x)
    if call["reduction"] == "mean":
        total = widened(x) + hit.where(widened(updates).expand_dims(axis), 0).sum(axis + 1)
        count = hit.sum(axis + 1) + 1
        return total / count if x.dtype.is_float else total // count
    reducer = _REDUCERS[call["reduction"]]
    terms = hit.where(updates.expand_dims(axis), identity(reducer, x.dtype))
    return call.builder.op(COMBINING_OP[reducer], x, call.builder.op(reducer, terms, axis + 1))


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
        axis = resolve_axis(axis, x.rank)
        # A negative width crops. One that is a run-time size is checked not to be negative.
        crops = [ZERO if width.symbols else ZERO.max(-width) for width in (before, after)]
        before, after = before + crops[0], after + crops[1]
        if call["mode"] == "constant":
            first, last = (fill.broadcast_to(resized(x.shape, axis, w)) for w in (before, after))
            x = _cropped(call.builder.concat(first, x, last, axis=axis), axis, *crops)
        else:
            x = _cropped(x, axis, *crops)
            if before != 0 or after != 0:
                x = x.take(_padded_positions(call, x.shape[axis], before, after), axis)
    return x


def _cropped(x: Value, axis: int, before: Expr, after: Expr) -> Value:
    return x.slice(axis, before, x.shape[axis] - after, clamp=False)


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
