"""Covers a strided box of lanes with as few vector instructions as the hardware allows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from ..hardware import MAX_REPEAT_STRIDE, MAX_REPEATS, REPEAT_BLOCKS
from ..program.builder import Operand, ProgramBuilder
from ..program.statements import Repeats
from ..program.values import View
from .layout import BLOCK_LANES, LANES


@dataclass(frozen=True, slots=True)
class Strided:
    """32-bit elements. A last stride of 0 reads one block, which must hold eight equal values."""

    view: View
    strides: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class _Dim:
    size: int
    strides: tuple[int, ...]  # In elements, one for each view.


def lanewise(
    code: ProgramBuilder,
    name: str,
    shape: Sequence[int],
    target: Strided,
    *sources: Strided | Operand,
) -> None:
    """Either a counted instruction for each row, or repeats over rows or strips of 64 lanes."""
    tensors = [target, *(source for source in sources if isinstance(source, Strided))]
    scalars = [source for source in sources if not isinstance(source, Strided)]
    views = [tensor.view for tensor in tensors]
    *outer, row = _merged(_dims(shape, tensors))
    strips, rest = divmod(row.size, LANES)
    across = [*outer, _Dim(strips, tuple(stride * LANES for stride in row.strides))]
    units = (BLOCK_LANES,) * len(views)
    repeated = bool(strips) * _calls(across, units) + bool(rest) * _calls(outer, units)
    if all(row.strides) and math.prod(dim.size for dim in outer) <= repeated:
        with _loops(code, outer, views) as moved:
            code.call(name, moved[0], *moved[1:], *scalars, over=row.size)
        return
    if strips:
        _repeat(code, name, LANES, across, views, row.strides, units, scalars)
    if rest:
        tails = [view[strips * LANES * step] for view, step in zip(views, row.strides, strict=True)]
        _repeat(code, name, rest, outer, tails, row.strides, units, scalars)


def reduce_rows(
    code: ProgramBuilder, name: str, shape: Sequence[int], target: Strided, source: Strided
) -> None:
    """One result for each row of at most 64 lanes. `target` has no stride for the last dim."""
    rows = _merged(_dims(shape[:-1], [target, source]))
    _repeat(code, name, shape[-1], rows, [target.view, source.view], (1, 1), (1, BLOCK_LANES), [])


def accumulate_strips(
    code: ProgramBuilder, name: str, shape: Sequence[int], rows: Strided, totals: int
) -> None:
    """Combines each row's later strips into its first `totals`. Every repeat reads and writes one.

    The hardware allows that of Add, Mul, Max and Min, as long as the total is the second source.
    """
    step = totals * LANES
    over = Repeats(LANES, shape[-1] // step - 1, (1, 1, 1), (0, totals * REPEAT_BLOCKS, 0))
    dims = [*_merged(_dims(shape[:-1], [rows])), _Dim(totals, (LANES,))]
    with _loops(code, dims, [rows.view]) as (total,):
        code.call(name, total, total[step], total, over=over)


def fill_blocks(code: ProgramBuilder, target: View, source: View, count: int) -> None:
    """Block i of `target` becomes eight copies of element i of `source`."""
    repeats = -(-count // BLOCK_LANES)
    for done in range(0, repeats, MAX_REPEATS):
        over = Repeats(LANES, min(MAX_REPEATS, repeats - done), (1, 0), (REPEAT_BLOCKS, 0))
        code.call("Brcb", target[done * LANES], source[done * BLOCK_LANES], over=over)


def _dims(shape: Sequence[int], tensors: Sequence[Strided]) -> list[_Dim]:
    return [
        _Dim(size, tuple(tensor.strides[dim] for tensor in tensors))
        for dim, size in enumerate(shape)
    ]


def _merged(dims: Sequence[_Dim]) -> list[_Dim]:
    merged = list(dims[-1:])
    for dim in reversed(dims[:-1]):
        inner = merged[0]
        if dim.strides == tuple(stride * inner.size for stride in inner.strides):
            merged[0] = _Dim(dim.size * inner.size, inner.strides)
        elif dim.size > 1:
            merged.insert(0, dim)
    return merged


def _repeat_dim(dims: Sequence[_Dim], units: Sequence[int]) -> int | None:
    """The longest dim whose strides fit an instruction's fields."""
    fitting = [
        position
        for position, dim in enumerate(dims)
        if all(s <= MAX_REPEAT_STRIDE * unit for s, unit in zip(dim.strides, units, strict=True))
    ]
    return max(reversed(fitting), key=lambda position: dims[position].size, default=None)


def _calls(dims: Sequence[_Dim], units: Sequence[int]) -> int:
    chosen = _repeat_dim(dims, units)
    return math.prod(
        -(-dim.size // MAX_REPEATS) if position == chosen else dim.size
        for position, dim in enumerate(dims)
    )


def _repeat(
    code: ProgramBuilder,
    name: str,
    lanes: int,
    dims: Sequence[_Dim],
    views: Sequence[View],
    block_strides: tuple[int, ...],
    units: Sequence[int],
    scalars: Sequence[Operand],
) -> None:
    """`units` has the elements that each view's repeat stride counts in."""
    looped = list(dims)
    chosen = _repeat_dim(dims, units)
    along = _Dim(1, (0,) * len(views)) if chosen is None else looped.pop(chosen)
    strides = tuple(stride // unit for stride, unit in zip(along.strides, units, strict=True))
    with _loops(code, looped, views) as moved:
        for done in range(0, along.size, MAX_REPEATS):
            target, *sources = (v[done * s] for v, s in zip(moved, along.strides, strict=True))
            over = Repeats(lanes, min(MAX_REPEATS, along.size - done), block_strides, strides)
            code.call(name, target, *sources, *scalars, over=over)


@contextmanager
def _loops(
    code: ProgramBuilder, dims: Sequence[_Dim], views: Sequence[View]
) -> Iterator[Sequence[View]]:
    with ExitStack() as stack:
        for dim in dims:
            if dim.size > 1:
                trip = stack.enter_context(code.loop("part", dim.size))
                views = [view[trip * step] for view, step in zip(views, dim.strides, strict=True)]
        yield views
