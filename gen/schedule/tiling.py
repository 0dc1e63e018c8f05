"""Chooses each axis's role and tile."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ...ir.kernel import Axis, Role
from ...ir.marks import Direction
from .bounds import static_limit
from .machine import Machine
from .nest import Nest
from .terms import Refusal

# Padding up to this share of an axis is cheaper than a worse tile shape.
_TOLERATED_PADDING = 1 / 8


def grids(nest: Nest) -> Iterator[frozenset[str]]:
    """Choices of the axes that go on the grid."""
    pool = nest.pool
    allowed = {
        axis
        for axis in nest.axes
        if axis not in nest.reduced
        and not pool.axes_of(nest.extent(axis))
        # Were the axis empty, no block would be left to write a store that lacks it.
        and (nest.extent(axis).constant or all(axis in store.axes for store in nest.stores))
    }
    if not nest.pinned <= allowed:
        raise Refusal("a row's length depends on an axis that cannot go on the grid")
    repeating = {
        axis
        for axis in allowed - nest.pinned
        if any(axis not in reduction.result.axes for reduction in nest.reductions)
    }
    yield frozenset(allowed - repeating)
    if repeating:  # Each block along these repeats a reduction, which is fine if that is small.
        yield frozenset(allowed)


@dataclass(frozen=True)
class Budget:
    """The most lanes that a value may have, for the sake of each role."""

    held: int
    grid: int
    loop: int
    walks_columns: bool = False  # Loop down columns, even those short enough to hold.
    is_square: bool = False  # Grow across rows first, since neighbouring rows load the same.


def budgets(nest: Nest, machine: Machine) -> Iterator[Budget]:
    """Rows are best held whole, and columns best walked down in wide, short tiles."""
    most, usual = machine.max_tile_elements, machine.tile_elements
    loops = [usual << doublings for doublings in range((most // usual).bit_length())]
    if any(mark.direction is Direction.Y for mark in nest.marks.values()):
        yield from (Budget(most, usual, loop, walks_columns=True) for loop in loops)
    yield from (Budget(held, usual, loop) for held in (most, usual) for loop in loops)
    if not machine.register_bytes:
        return
    main = nest.streams[0]
    if nest.reduced.intersection(main.axes) == {main.contiguous_axis}:
        yield Budget(most, usual, 2 * most)  # Where the cache has room for one row a core.
    if not nest.reductions and len(nest.axes) > 1:
        yield Budget(usual, usual, usual, is_square=True)


def every_budget(nest: Nest, machine: Machine) -> Iterator[Budget]:
    """Also with grid tiles that the cost model cannot tell from the usual, but a clock can."""
    for budget in budgets(nest, machine):
        yield from (replace(budget, grid=budget.grid * halves // 2) for halves in (2, 4, 1, 8))


def smaller_budgets(machine: Machine) -> Iterator[Budget]:
    """For when nothing else fits. Where any tile size will do, the first steps are small."""
    lanes = machine.tile_elements
    while lanes > 1:
        is_fine = not machine.power_of_two_tiles and lanes > 4 * machine.min_tile_elements
        lanes = lanes - machine.min_tile_elements if is_fine else lanes // 2
        yield Budget(lanes, lanes, lanes)


def tile_axes(
    nest: Nest, machine: Machine, grid: frozenset[str], budget: Budget
) -> tuple[Axis, ...]:
    tiler = _Tiler(nest, machine, grid)
    tiler.choose_loops(budget)
    tiler.make_runs(budget.held if nest.reductions else min(budget.held, 4 * budget.grid))
    tiler.grow(budget)
    return tiler.axes()


def whole_tile(nest: Nest, axis: str, machine: Machine, multiple: int) -> int:
    """The tile that covers the axis, or 0 if none is sure to."""
    limit = static_limit(nest.extent(axis), nest.pool.extents)
    return 0 if limit is None else _round_up(limit, machine, multiple)


def usual_tile(nest: Nest, axis: str, machine: Machine, multiple: int) -> int:
    """The tile that covers the axis at the sizes asked for, or 0 if none is known to."""
    whole = whole_tile(nest, axis, machine, multiple)
    if whole or not nest.is_told(axis):
        return whole
    return _round_up(nest.length(axis), machine, multiple)


def _round_up(lanes: int, machine: Machine, multiple: int) -> int:
    if machine.power_of_two_tiles:
        lanes = 1 << (lanes - 1).bit_length()
    return max(1, -(-lanes // multiple)) * multiple


class _Tiler:
    def __init__(self, nest: Nest, machine: Machine, grid: frozenset[str]) -> None:
        self._nest = nest
        self._machine = machine
        innermost = {max(span, key=nest.axes.index) for span in nest.spans if span} - nest.pinned
        self._least = {a: machine.inner_tile_multiple if a in innermost else 1 for a in nest.axes}
        self._runs = frozenset[str]()  # Tiles along these only double, to keep memory aligned.
        self._whole = {a: usual_tile(nest, a, machine, self._least[a]) for a in nest.axes}
        self._roles = {
            axis: Role.GRID if axis in grid else Role.HELD if self._whole[axis] else Role.LOOP
            for axis in nest.axes
        }
        self._tiles = {
            axis: self._whole[axis] if role is Role.HELD else self._least[axis]
            for axis, role in self._roles.items()
        }

    def _lanes(self, axes: Iterable[str]) -> int:
        return math.prod(self._tiles[axis] * self._nest.pool.pieces.get(axis, 1) for axis in axes)

    def _largest_with(self, axis: str) -> int:
        return max((self._lanes(span) for span in self._nest.spans if axis in span), default=1)

    def _steps(self, axis: str) -> int:
        return -(-self._nest.length(axis) // self._tiles[axis])

    def _blocks(self) -> int:
        return math.prod(self._steps(a) for a, role in self._roles.items() if role is Role.GRID)

    def choose_loops(self, budget: Budget) -> None:
        nest = self._nest
        for axis, role in self._roles.items():
            if role is Role.HELD and axis != nest.vector_axis and axis not in nest.pool.pieces:
                is_column = axis in nest.reduced and nest.direction(axis) is Direction.Y
                if (is_column and budget.walks_columns) or self._largest_with(axis) > budget.held:
                    self._roles[axis], self._tiles[axis] = Role.LOOP, self._least[axis]

    def _doubled(self, axis: str, limit: int) -> int | None:
        """The next larger tile, if there is one that keeps every value within `limit` lanes."""
        tile = self._tiles[axis]
        larger = min(2 * tile, self._whole[axis] or 2 * tile)
        if not self._machine.power_of_two_tiles and axis not in self._runs:
            most = limit // (self._largest_with(axis) // tile or 1)
            larger = min(larger, most - most % self._least[axis])
        if larger <= tile or axis in self._nest.pinned:
            return None
        return larger if self._largest_with(axis) // tile * larger <= limit else None

    def make_runs(self, limit: int) -> None:
        """Gives each large stream a long enough run along the axis where it is contiguous."""
        nest, machine = self._nest, self._machine
        largest = nest.elements(nest.streams[0].axes)
        wanted: dict[str, int] = {}
        for stream in nest.streams:
            if (axis := stream.contiguous_axis) and 8 * nest.elements(stream.axes) >= largest:
                # A lane that is loaded alone takes a register, so a long run would be dear.
                is_odd = machine.vector_bytes and nest.extent(axis).divisor % 2 and not nest.reduced
                run = machine.run_bytes // (2 if is_odd else 1) // stream.itemsize
                wanted[axis] = max(wanted.get(axis, 1), run)
        self._runs = frozenset(wanted)
        if machine.register_bytes:  # On a tie loads get the longer run, since no store waits.
            wanted = dict(reversed(wanted.items()))
        while wanted:
            axis = min(wanted, key=self._tiles.__getitem__)
            larger = self._doubled(axis, limit) if self._tiles[axis] < wanted[axis] else None
            # A shorter run is the lesser evil, where a longer one would leave cores idle.
            starves = self._roles[axis] is Role.GRID and self._blocks() < 2 * self._machine.cores
            if larger is None or (starves and 8 * self._tiles[axis] >= wanted[axis]):
                del wanted[axis]
            else:
                self._tiles[axis] = larger

    def grow(self, budget: Budget) -> None:
        machine = self._machine
        enough_blocks = machine.cores * machine.blocks_per_core
        order = list(reversed(self._nest.axes))
        if budget.is_square:
            order = [*order[1:2], *order[:1], *order[2:]]
        for padding in (_TOLERATED_PADDING, 1.0):
            for axis in order:
                limit = budget.loop if self._roles[axis] is Role.LOOP else budget.grid
                limit = limit if padding < 1 else limit // 2
                length = self._nest.length(axis)
                while (
                    larger := self._doubled(axis, limit)
                ) and -length % larger <= padding * length:
                    if (
                        self._roles[axis] is Role.GRID
                        and self._blocks() < 2 * enough_blocks
                        and self._largest_with(axis) >= machine.min_tile_elements
                    ):
                        break
                    self._tiles[axis] = larger

    def axes(self) -> tuple[Axis, ...]:
        axes = []
        for name, role in self._roles.items():
            tile, extent = self._tiles[name], self._nest.extent(name)
            if role is Role.LOOP and tile == self._whole[name]:
                role = Role.HELD
            if role is Role.HELD and static_limit(extent, self._nest.pool.extents) is None:
                role = Role.LOOP  # Of one trip, at the sizes asked for.
            elif role is not Role.HELD and extent.constant:  # The same steps, with least padding.
                lanes = -(-extent.constant // self._steps(name))
                tile = _round_up(lanes, self._machine, self._least[name])
            axes.append(Axis(name, extent, tile, role, self._nest.pool.pieces.get(name, 1)))
        return tuple(axes)
