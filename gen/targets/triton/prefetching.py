"""Asks the cache early for tiles of a long row that is read twice.

On an H100 this pays where rows start within a cache line, and costs time where they do not.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from ....ir.expr import Expr
from ....ir.kernel import Access, Load, Loop, Section
from .layouts import VECTOR_BYTES
from .memory import Positions

# One thread asks, and only for a tile that has some bytes.
PREFETCH = (
    "{ .reg .pred p; .reg .u32 t; mov.u32 t, %tid.x; setp.eq.u32 p, t, 0; "
    "setp.gt.and.s32 p, $2, 0, p; @p cp.async.bulk.prefetch.L2.global [$1], $2; }"
)
_LINE_BYTES = 128
_LEAST_LANES = 1024


def runs_to_prefetch(
    section: Section, loop: Loop, positions: Positions
) -> Iterator[tuple[Access, Expr, Expr]]:
    """For the tile at `positions`: each access, its first element, and its bytes if positive."""
    axis = section.axis[loop.axis]
    for op in () if section.dots or loop.backward else loop.body:
        if not isinstance(op, Load) or op.last_use or op.access.indices or op.access.guards:
            continue
        others = [section.axis[name] for name in op.result.axes if name != loop.axis]
        inner, size = math.prod(other.tile for other in others), op.result.dtype.itemsize
        if op.access.offset.stride(loop.axis) != inner or inner * axis.tile < _LEAST_LANES:
            continue
        if inner * size % VECTOR_BYTES or any(other.is_ragged for other in others):
            continue
        start = positions.corner(op.access.offset)
        if VECTOR_BYTES <= math.gcd(start.divisor * size, _LINE_BYTES) < _LINE_BYTES:
            left = positions.corner(axis.extent - axis.name).min(axis.tile)
            yield op.access, start, left * (inner * size)
