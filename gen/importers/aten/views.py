"""Views, joins, writes into views, and indexing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ....ir.builder import Value
from ....ir.dtypes import DType
from ....ir.errors import UnsupportedError
from ....ir.expr import ONE, ZERO, Expr
from .rule import RULES, Call, broadcast, in_result_dtype, rule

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
    return broadcast(x, [x.shape[d] if n == -1 else n for d, n in enumerate(shape, -len(shape))])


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
def _split(call: Call, x: Value, size: Any, dim: int = 0) -> Any:
    count = x.shape[dim].exact_div(size)
    pieces = count.constant if count is not None and count.constant else None
    pieces = pieces or max(-(-_fixed(x, dim) // max(size, 1)), 1)
    return _split_with_sizes(call, x, [size] * pieces, dim)


@rule("cat")
def _cat(call: Call, parts: Sequence[Value], dim: int = 0) -> Value:
    # PyTorch lets an empty vector join tensors of any rank.
    kept = [part for part in parts if part.shape != (ZERO,)] or parts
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
    part, offset = in_result_dtype(call, part), before.shape[dim]
    if step == 1:
        return call.builder.concat(before, part, x.slice(dim, offset + part.shape[dim]), axis=dim)
    position = call.builder.iota(x.shape, dim) - call.builder.size(offset)
    inside = (position >= 0) & (position < call.builder.size(part.shape[dim] * step))
    return (inside & (position % step == 0)).where(part.gather(position // step, dim), x)


@rule("select_scatter")
def _select_scatter(call: Call, x: Value, part: Value, dim: int, index: Any) -> Any:
    return _slice_scatter(call, x, part.expand_dims(dim), dim, index)


# Indexing.

RULES["gather"] = lambda call, x, dim, index, sparse_grad=False: x.gather(index, dim)
RULES["index_select"] = lambda call, x, dim, index: x.take(index.reshape([-1]), dim)
RULES["embedding"] = lambda call, table, index, *for_gradients: table.take(index)


@rule("index _unsafe_index")
def _index(call: Call, x: Value, indices: Sequence[Value | None]) -> Value:
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    if any(index.dtype in (DType.BOOL, DType.U8) for index in given.values()):
        raise UnsupportedError("the shape of a masked selection depends on a tensor's values")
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


@rule("diagonal")
def _diagonal(call: Call, x: Value, offset: int = 0, first: int = 0, second: int = 1) -> Value:
    first, second = first % x.rank, second % x.rank
    x = x.transpose([*(dim for dim in range(x.rank) if dim not in (first, second)), first, second])
    x = x[..., max(-offset, 0) :, max(offset, 0) :]
    position = call.builder.iota([*x.shape[:-2], x.shape[-2].min(x.shape[-1]), 1], -2)
    return x.gather(position, -1).squeeze(-1)


@rule("scatter")
def _scatter(call: Call, x: Value, dim: int, index: Value, value: Any, reduce: Any = None) -> Value:
    """With one place in each row, as in a loss's gradient, it is a comparison."""
    row = tuple(ONE if d == dim % x.rank else size for d, size in enumerate(x.shape))
    if reduce or not x.rank or index.shape != row or getattr(value, "shape", row) != row:
        raise UnsupportedError("only one place in each row can be assigned")
    return (call.builder.iota(x.shape, dim) == index).where(in_result_dtype(call, value), x)


@rule("index_put")
def _index_put(
    call: Call, x: Value, indices: Sequence[Value | None], value: Value, accumulate: bool = False
) -> Value:
    mask = indices[0]
    if accumulate or value.rank or len(indices) > 1 or mask is None or mask.dtype is not DType.BOOL:
        raise UnsupportedError("only one number can be assigned, through one bool mask")
    mask = mask.reshape([*mask.shape, *[1] * (x.rank - mask.rank)])
    return mask.where(in_result_dtype(call, value), x)
