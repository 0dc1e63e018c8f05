"""Repeats a nest's ops for each of a few equal pieces of a reduced axis.

The pieces share one axis, so each lane combines its own before any two lanes exchange anything.
"""

from __future__ import annotations

from ...ir.expr import Expr
from ...ir.marks import Direction
from .contiguity import cut
from .machine import Machine
from .nest import Nest
from .terms import Substitution

_SHORTEST_PIECE_BYTES = 64


def unroll(nest: Nest, machine: Machine) -> Nest | None:
    """None unless it has a row that one tile would pad much."""
    for axis in reversed(nest.axes):
        extent = nest.extent(axis).constant
        if not extent or axis not in nest.reduced or axis not in nest.streams[0].axes:
            continue
        is_row = nest.direction(axis) is not Direction.Y
        if is_row and (length := _piece(nest, axis, extent, machine)):
            shared = nest.pool.new_axis(Expr.of(length))
            starts = range(0, extent, length)
            nest.pool.pieces[shared] = len(starts)
            changes = [
                Substitution(
                    {axis: Expr.of(shared) + start},
                    {axis: (shared,)},
                    {axis: Expr.of(extent - 1 - start) - shared} if start + length > extent else {},
                )
                for start in starts
            ]
            return Nest(nest.pool, tuple(cut(nest, axis, changes)))
    return None


def _piece(nest: Nest, axis: str, extent: int, machine: Machine) -> int | None:
    """Of a row that one tile would pad by a quarter or more: three or five then cover it."""
    padded, main = 1 << (extent - 1).bit_length(), nest.streams[0]
    length = padded // 8 if 8 * extent <= 5 * padded else padded // 4
    is_short = main.contiguous_axis == axis and length * main.itemsize < _SHORTEST_PIECE_BYTES
    if is_short or 4 * extent > 3 * padded or length > machine.max_tile_elements // 4:
        return None
    return length
