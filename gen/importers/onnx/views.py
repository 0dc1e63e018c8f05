"""Ops that rearrange elements by rules known when compiling."""

from __future__ import annotations

from ....ir.builder import Value
from ....ir.errors import GraphError, UnsupportedError
from ....ir.expr import ONE, ZERO, Expr, product
from ....ir.types import broadcast_shapes, resolve_axes, resolve_axis
from .rule import Call, fixed, resized, rule

_TO_THE_END = 2**31 - 1  # Exporters write this or more for an open bound; no run-time size is over.


@rule("Reshape")
def _reshape(call: Call, x: Value, shape: Value) -> Value:
    sizes = enumerate(call.sizes(shape, "shape"))
    return x.reshape([x.shape[dim] if s == 0 and not call["allowzero"] else s for dim, s in sizes])


def flattened(x: Value, axis: int) -> Value:
    axis = axis if axis == x.rank else resolve_axis(axis, x.rank)
    return x.reshape([product(x.shape[:axis]), product(x.shape[axis:])])


@rule("Flatten")
def _flatten(call: Call, x: Value) -> Value:
    return flattened(x, call["axis"])


@rule("Squeeze")
def _squeeze(call: Call, x: Value, axes: Value | None = None) -> Value:
    listed = call.axes(axes)
    if listed is None and x.type.numel.symbols:
        raise UnsupportedError(f"without axes, the rank that it leaves of {x.type} is not fixed")
    return x.squeeze(None if listed is None else tuple(listed))


@rule("Unsqueeze")
def _unsqueeze(call: Call, x: Value, axes: Value | None = None) -> Value:
    listed, shape = call.axes(axes) or [], list(x.shape)
    for axis in resolve_axes(listed, x.rank + len(listed)):
        shape.insert(axis, ONE)
    return x.reshape(shape)


@rule("Transpose")
def _transpose(call: Call, x: Value) -> Value:
    return x.transpose(call["perm"])


@rule("Expand")
def _expand(call: Call, x: Value, shape: Value) -> Value:
    return x.broadcast_to(broadcast_shapes(x.shape, tuple(call.sizes(shape, "shape"))))


@rule("Tile")
def _tile(call: Call, x: Value, repeats: Value) -> Value:
    for axis, count in zip(range(x.rank), call.sizes(repeats, "repeats"), strict=True):
        if count != 1:
            size = x.shape[axis]
            repeated = x.expand_dims(axis).broadcast_to(resized(x.shape, axis, count, size))
            x = repeated.reshape(resized(x.shape, axis, count * size))
    return x


@rule("Concat")
def _concat(call: Call, *parts: Value) -> Value:
    return call.builder.concat(*parts, axis=call["axis"])


@rule("Split")
def _split(call: Call, x: Value, split: Value | None = None) -> list[Value]:
    axis, count = resolve_axis(call["axis"], x.rank), call.output_count
    size = x.shape[axis]
    lengths = call["split"] if split is None else call.sizes(split, "split")
    if lengths is None:
        length = size.ceil_div(count)
        lengths = [*[length] * (count - 1), size - length * (count - 1)]
    if len(lengths) != count or sum(lengths, ZERO) != size:
        raise GraphError(f"cannot split axis {axis} of {x.type} into {count} parts of {lengths}")
    parts, start = [], ZERO
    for length in lengths:
        parts.append(x.slice(axis, start, start + length, clamp=False))
        start += length
    return parts


@rule("Slice")
def _slice(
    call: Call,
    x: Value,
    starts: Value,
    ends: Value,
    axes: Value | None = None,
    steps: Value | None = None,
) -> Value:
    bounds = list(zip(call.sizes(starts, "starts"), call.sizes(ends, "ends"), strict=True))
    listed = call.axes(axes) or range(len(bounds))
    strides = [1] * len(bounds) if steps is None else call.numbers(steps, "steps")
    for axis, (start, stop), step in zip(listed, bounds, strides, strict=True):
        size = x.shape[resolve_axis(axis, x.rank)]
        if step < 0:  # Position p is position -1 - p of the reversed axis.
            x, start, stop, step = x.flip(axis), -1 - start, -1 - stop, -step
            if start.constant is not None and size.constant:
                start = start.min(size - 1)  # Going backwards, ONNX starts no earlier than 0.
        first, last = _bound(start, size, ZERO), _bound(stop, size, size)
        # So that x[:1] has 1 element and not min(n, 1), a call checks that the axis is not empty.
        is_one_from_an_end = {first, last} in ({None, ONE}, {None, -ONE})
        x = x.slice(axis, first, last, step, clamp=not (size.symbols and is_one_from_an_end))
    return x


def _bound(bound: Expr, size: Expr, default: Expr) -> Expr | None:
    """One that is a run-time size is not clamped: a call checks that it lies in the axis."""
    if bound.constant is None:
        return size + bound if (-bound).is_nonnegative else bound
    if size.symbols and abs(bound.constant) >= _TO_THE_END:
        bound = size if bound.constant > 0 else ZERO
    return None if bound == default else bound


@rule("DepthToSpace")
def _depth_to_space(call: Call, x: Value) -> Value:
    (batch, channels, height, width), block = x.shape, call["blocksize"]
    depth = fixed(channels, "its channels") // block**2
    if call["mode"] == "CRD":
        x = x.reshape([batch, depth, block, block, height, width]).transpose([0, 1, 4, 2, 5, 3])
    else:
        x = x.reshape([batch, block, block, depth, height, width]).transpose([0, 3, 4, 1, 5, 2])
    return x.reshape([batch, depth, height * block, width * block])


@rule("SpaceToDepth")
def _space_to_depth(call: Call, x: Value) -> Value:
    (batch, channels, *space), block = x.shape, call["blocksize"]
    height, width = (fixed(size, "its height and width") // block for size in space)
    order = [0, 1, 3, 5, 2, 4] if call["mode"] == "CRD" else [0, 3, 5, 1, 2, 4]
    x = x.reshape([batch, channels, height, block, width, block]).transpose(order)
    return x.reshape([batch, channels * block**2, height, width])
