"""Which of a nest's reduced axes are worth splitting among blocks, and into what runs."""

from collections.abc import Iterator

from ...ir.expr import Expr
from ...ir.marks import Direction
from .machine import Machine
from .matrix.products import orientations
from .nest import Nest
from .terms import reduced_axes

_MOST_CHOICES = 3
SHORTEST_PART = 256  # Of a product's split axis.


def split_choices(nest: Nest) -> Iterator[tuple[str, ...]]:
    """Sets of axes to split: one for each reduction that has nothing to do with the others."""
    by_length = sorted((axis for axis in nest.axes if axis in nest.reduced), key=nest.length)[::-1]
    # An axis is tied to those that share a tile with it, or that are reduced on the way to it.
    tied = {axis: {axis} for axis in nest.axes}
    for reduction in nest.reductions:
        upstream = {a for term in nest.pool.closure([reduction.operand]) for a in term.result.axes}
        for axis in reduced_axes(reduction):
            tied[axis] |= upstream
    offered: set[frozenset[str]] = set()
    for first in by_length[:_MOST_CHOICES]:
        chosen = [first]
        for axis in by_length:
            if not any(axis in tied[other] or other in tied[axis] for other in chosen):
                chosen.append(axis)
        if frozenset(chosen) not in offered:
            offered.add(frozenset(chosen))
            yield tuple(chosen)


def chunkings(
    nest: Nest, machine: Machine, axes: tuple[str, ...]
) -> Iterator[tuple[dict[str, Expr], int]]:
    """Ways to cut the axes into enough parts to fill the machine."""
    spans = {a: max((s for s in nest.spans if a in s), key=nest.elements) for a in axes}
    sizes = [nest.elements(span) for span in spans.values()]
    longest = axes[sizes.index(max(sizes))]
    free = nest.elements(spans[longest] - nest.reduced)
    eighths: tuple[int, ...] = (2, 4, 5, 6, 8)
    if nest.direction(longest) is Direction.Y:
        free = -(-free // machine.min_tile_elements)  # Columns go several to a block.
        # Their sums fill registers, and a block too many for one wave would run nearly alone.
        eighths = (1, 2, 4) if machine.register_bytes else eighths
    crowd = machine.cores * machine.blocks_per_core
    offered = set()
    for blocks in (crowd,) if len(axes) > 1 else (crowd * n // 8 for n in eighths):
        blocks = min(max(blocks, machine.cores), sum(sizes) // machine.tile_elements)
        parts = min(blocks * max(sizes) // (sum(sizes) * free), nest.length(longest))
        if parts < 2:
            continue
        chunks = {axis: _chunk(nest, machine, axis, spans[axis], parts) for axis in axes}
        chunks, parts = fewest_parts(nest, chunks, parts)
        if parts > 1 and parts not in offered:
            offered.add(parts)
            yield chunks, parts


def fewest_parts(nest: Nest, chunks: dict[str, Expr], parts: int) -> tuple[dict[str, Expr], int]:
    """Without the parts that rounding the chunks up leaves empty, where that can be known."""
    if not all(nest.extent(axis).constant or nest.is_told(axis) for axis in chunks):
        return chunks, parts
    parts = max(-(-nest.length(axis) // nest.estimate(chunk)) for axis, chunk in chunks.items())
    # The parts must still cover a run-time extent, whatever it is.
    return {
        axis: nest.extent(axis).ceil_div(parts * chunk.divisor) * chunk.divisor
        if chunk.symbols
        else chunk
        for axis, chunk in chunks.items()
    }, parts


def _chunk(nest: Nest, machine: Machine, axis: str, span: frozenset[str], parts: int) -> Expr:
    """A run that is whole tiles where it is long enough, and else whole vectors."""
    inside = nest.elements(a for a in nest.axes[nest.axes.index(axis) + 1 :] if a in span)
    share = max(1, nest.length(axis) // parts)
    unit = min(machine.tile_elements // inside, 1 << (share // 2).bit_length() >> 1)
    unit = 1 << max(unit, 16 if inside == 1 else min(4, share)).bit_length() - 1
    matrix = machine.matrix
    if nest.extent(axis).symbols and matrix and matrix.fuses and any(orientations(nest, matrix)):
        unit = SHORTEST_PART  # A copy engine can feed only runs of whole tiles.
    return nest.extent(axis).ceil_div(parts * unit) * unit
