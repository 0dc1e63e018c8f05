"""Chooses the warps of a kernel, and the layout in which each tile is computed.

Every tensor of a section has the same rank, with size 1 along the axes that it lacks, so tiles in
one layout broadcast without moving between threads.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from ....ir.expr import ZERO, Expr
from ....ir.kernel import (
    Access,
    Load,
    Loop,
    Op,
    Reduce,
    Role,
    Section,
    Store,
    Tile,
    axes_of,
    operands,
    walk,
)
from ....ir.layouts import Blocked
from .architectures import Architecture
from .joins import Join, find_joins
from .program import Frame

VECTOR_BYTES = 16
_THREAD_ELEMENTS = 16  # Of a block's largest tile: two or more vectors, so that loads overlap.
_MOST_THREADS = 1024
_MANY_LOADS = 5
_MOVE_CYCLES, _MOVED_PER_CYCLE = 300, 16  # Of a change of layout: its barriers, and its elements.


def _spans(section: Section) -> list[tuple[str, ...]]:
    """The sets of axes that tiles have, the most lanes first."""
    found = (axes_of(op) for op in walk(section.body) if not isinstance(op, Loop))
    return sorted(dict.fromkeys(found), key=lambda axes: (-_lanes(section, axes), -len(axes)))


def _lanes(section: Section, axes: Sequence[str]) -> int:
    return math.prod(section.shape(axes))


def _exchanged_axes(section: Section) -> set[str]:
    """The axes that a block reduces each time that it loads them, and not once after a loop."""
    loops = [op for op in section.body if isinstance(op, Loop)]
    return {
        axis
        for op in walk(loops or section.body)
        if isinstance(op, Reduce)
        for axis in op.operand.axes
        if axis not in op.result.axes and section.axis[axis].role is Role.HELD
    }


def _folds_rows(section: Section) -> bool:
    """Whether each trip of a loop reduces a few rows, and not the elements of a vector."""
    exchanged = _exchanged_axes(section)
    has_loop = any(isinstance(op, Loop) for op in section.body)
    return has_loop and bool(exchanged) and _spans(section)[0][-1] not in exchanged


def _shared_loads(section: Section) -> int:
    """How many loads of a row are the same for all the rows of a tile."""
    widest = _spans(section)[0]
    loads = (op.result.axes for op in section.body if isinstance(op, Load))
    rows = (axes for axes in loads if axes[-1:] == widest[-1:])
    return sum(_lanes(section, axes) < _lanes(section, widest) for axes in rows)


def choose_warps(sections: Sequence[Section], architecture: Architecture) -> int:
    section = max(sections, key=lambda section: section.widest)
    lanes, elements = section.widest, _THREAD_ELEMENTS
    blocks = sum((section.blocks for section in sections), ZERO).substitute(section.typical)
    has_loop = any(isinstance(op, Loop) for op in section.body)
    if (blocks.constant or 2**31) <= architecture.cores and not has_loop:
        elements //= 2  # With so few blocks, only latency counts.
    elif _lanes(section, list(_exchanged_axes(section))) > elements * architecture.warp_size:
        # Fewer warps have less to exchange, but on the longest rows need a whole core's registers.
        elements *= 1 if lanes >= elements * _MOST_THREADS and len(sections) == 1 else 2
    elif _folds_rows(section):
        elements *= 2  # Each thread then has a whole vector of each row.
    elif _shared_loads(section) >= _MANY_LOADS:
        elements *= 2  # Each thread then has more rows to use them for.
    threads = min(max(lanes // elements, min(lanes // 8, 64)), _MOST_THREADS)
    # Pieces make it no power of two. Where sums wait in registers, more threads have more of those.
    to_whole = math.ceil if has_loop else round
    return 1 << to_whole(math.log2(max(1, threads / architecture.warp_size)))


class Frames(Protocol):
    @property
    def joins(self) -> Mapping[Load | Store, Join]: ...

    def home(self, tile: Tile) -> Frame:
        """Where the tile's op leaves it."""

    def of_store(self, store: Store) -> Frame: ...


class Layouts:
    def __init__(self, section: Section, warps: int, warp_size: int) -> None:
        self._section = section
        self._warps = warps
        self._warp_size = warp_size
        self.dims = [axis.name for axis in section.axes if axis.tile > 1] or [""]
        self.joins = find_joins(section)
        self._accesses = [op for op in walk(section.body) if isinstance(op, Load | Store)]
        self._reduced = _exchanged_axes(section)
        self._families: list[tuple[frozenset[str], Blocked]] = []
        for axes in _spans(section):
            span = self._ranked(axes)
            if not any(span <= family for family, _ in self._families):
                self._families.append((span, self._for_span(span)))
        self._homes: dict[str, Blocked] = {}
        self._assign(section.body)

    def shape(self, axes: Iterable[str]) -> tuple[int, ...]:
        present = set(axes)
        return tuple(self._section.axis[dim].tile if dim in present else 1 for dim in self.dims)

    def _frame(self, layout: Blocked) -> Frame:
        tiles = (self._section.axis[dim].tile if dim else 1 for dim in self.dims)
        return Frame(tuple(self.dims), tuple(tiles), layout)

    def home(self, tile: Tile) -> Frame:
        return self._frame(self._homes[tile.name])

    def of_store(self, store: Store) -> Frame:
        layout = self._for_access(store, self._family(store.axes))
        # Triton writes each of a thread's copies of an element, so leave it only one.
        box = map(min, layout.size_per_thread, self.shape(store.axes))
        return self._frame(replace(layout, size_per_thread=tuple(box)))

    def _ranked(self, axes: Iterable[str]) -> frozenset[str]:
        return frozenset(axes).intersection(self.dims)

    def _family(self, axes: Iterable[str], wish: Blocked | None = None) -> Blocked:
        span = self._ranked(axes)
        fitting = [layout for family, layout in self._families if span <= family]
        return wish if wish in fitting and wish else fitting[0]

    def _assign(self, body: Sequence[Op]) -> None:
        """Backwards, so that a tile is computed where its last user wants it."""
        homes = self._homes
        for op in reversed(body):
            if isinstance(op, Loop):
                for carry in op.carries:
                    home = self._family(carry.inside.axes, homes.get(carry.result.name))
                    homes[carry.result.name] = homes[carry.inside.name] = home
                    homes.setdefault(carry.next.name, home)
                    homes.setdefault(carry.initial.name, home)
                self._assign(op.body)
                continue
            if isinstance(op, Store):
                home = self._family(op.axes)
            else:
                widest = op.operand if isinstance(op, Reduce) else op.result
                home = self._family(widest.axes, homes.get(op.result.name))
                homes[op.result.name] = self._for_access(op, home) if isinstance(op, Load) else home
            for operand in operands(op):
                homes.setdefault(operand.name, home)

    def _axes(self, op: Load | Store) -> frozenset[str]:
        return self._ranked(axes_of(op))

    def _interleaving(self, op: Load | Store) -> tuple[Access, int]:
        """The access that is really made, and how many like `op` alternate in it."""
        join = self.joins.get(op)
        return (join.access, len(join.parts)) if join and join.interleaved else (op.access, 1)

    def _contiguous(self, op: Load | Store) -> str | None:
        axes, offset = self._axes(op), self._interleaving(op)[0].offset
        return next((a for a in self.dims if a in axes and offset.stride(a) in (1, -1)), None)

    def _for_access(self, op: Load | Store, layout: Blocked) -> Blocked:
        """`layout`, unless its neighbouring threads would be far apart in memory."""
        fastest, axis = self.dims[layout.order[0]], self._contiguous(op)
        if axis is None or axis == fastest or fastest not in self._axes(op):
            return layout
        return self._blocked(self._axes(op), axis, self._vector(op, axis))

    def _vector(self, op: Load | Store, axis: str) -> int:
        access, count = self._interleaving(op)
        return max(1, vector_length(access, axis, self._section.axis[axis].extent * count) // count)

    def _for_span(self, span: frozenset[str]) -> Blocked:
        """Coalesced for the access that moves the most bytes; among equals, for a store."""

        def weight(op: Load | Store) -> tuple[int, bool]:
            lanes = math.prod(self.shape(self._axes(op)))
            return lanes * self._interleaving(op)[
                1
            ] * op.access.buffer.type.dtype.itemsize, isinstance(op, Store)

        inside = [op for op in self._accesses if self._axes(op) <= span and self._contiguous(op)]
        if not inside:
            return self._blocked(span, max(span or self.dims, key=self.dims.index), 1)
        main = max(inside, key=weight)
        axis = self._contiguous(main)
        assert axis is not None
        # Wide enough for the narrowest of the accesses that are as long as the main one.
        peers = [
            op
            for op in inside
            if self._axes(op) == self._axes(main) and 2 * weight(op)[0] >= weight(main)[0]
        ]
        return self._blocked(span, axis, max(self._vector(op, axis) for op in peers))

    def _blocked(self, span: frozenset[str], fastest: str, vector: int) -> Blocked:
        reduced = [dim in self._reduced for dim in self.dims]
        shape, first = self.shape(span), self.dims.index(fastest)
        return coalesced(shape, first, vector, self._warps, self._warp_size, reduced)


def vector_length(access: Access, axis: str, extent: Expr) -> int:
    """The elements of one access: 16 bytes' worth, where alignment allows."""
    if access.offset.stride(axis) != 1:
        return 1
    most = VECTOR_BYTES // access.buffer.type.dtype.itemsize
    return math.gcd((access.offset - axis).divisor, extent.divisor, most)


def coalesced(
    shape: Sequence[int], first: int, vector: int, warps: int, lanes: int, reduced: Sequence[bool]
) -> Blocked:
    """Neighbouring threads take neighbouring vectors along dimension `first`."""
    order = (first, *(dim for dim in reversed(range(len(shape))) if dim != first))
    box = [1] * len(shape)
    box[first] = min(vector, shape[first], max(1, math.prod(shape) // (warps * lanes)))
    room = [size // part for size, part in zip(shape, box, strict=True)]
    # A row that one warp holds is reduced by shuffles alone, and one that a thread holds by none.
    reduced_last = sorted(order, key=reduced.__getitem__)
    threads = _deal(lanes, order if reduced[first] else reduced_last, room, order[-1])
    # Warps exchange through shared memory once for each reduced dimension that they lie along.
    rest = warps // math.prod(room[dim] for dim in order if not reduced[dim])
    roomy_first = sorted(order, key=lambda dim: (reduced[dim], reduced[dim] and room[dim] < rest))
    return Blocked(tuple(box), threads, _deal(warps, roomy_first, room, order[-1]), order)


def within_warps(layout: Blocked, shape: Sequence[int], dims: Sequence[int]) -> Blocked | None:
    """A layout to move a tile to, if reducing along `dims` where it is would cost more.

    Triton passes each warp's partial results through one bank of shared memory, a cycle apiece and
    there and back. It moves a whole tile through all the banks at once.
    """
    kept = [dim for dim in layout.order if dim not in dims]
    results, warps = math.prod(shape[dim] for dim in kept), math.prod(layout.warps)
    sharing = math.prod(min(layout.warps[dim], shape[dim]) for dim in dims)
    moving = _MOVE_CYCLES + math.prod(shape) // _MOVED_PER_CYCLE
    if layout.order[0] in dims or sharing == 1 or results < warps or 2 * results * sharing < moving:
        return None
    lanes, box = math.prod(layout.threads_per_warp), [1] * len(shape)
    box[kept[0]] = min(shape[kept[0]], 4, max(1, results // (warps * lanes)))
    room = [size // part for size, part in zip(shape, box, strict=True)]
    by_warp = _deal(warps, kept[::-1], room, kept[-1])
    return Blocked(tuple(box), _deal(lanes, [*kept, *dims], room, dims[0]), by_warp, layout.order)


def _deal(count: int, dims: Sequence[int], room: list[int], spare: int) -> tuple[int, ...]:
    """Takes from the `room` of each of `dims` in turn. Any left over hold copies, along `spare`."""
    dealt = [1] * len(room)
    for dim in dims:
        dealt[dim] = min(count, room[dim])
        room[dim] //= dealt[dim]
        count //= dealt[dim]
    dealt[spare] *= count
    return tuple(dealt)
