"""Tries the ways to schedule an area, and keeps the one that the cost model likes best."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest

from ...ir.expr import Expr
from ...ir.kernel import Axis, Buffer, Role, Section
from ...ir.names import Namer
from .contiguity import coalesce, peel
from .cost import Cost, estimate, launch_time
from .machine import Machine
from .nest import Nest, group_stores
from .splitting import split, split_choices
from .staging import stage
from .terms import Refusal, Terms
from .tiling import grids, tile_axes
from .trace import Work, trace

_MOST_SPLITS = 3  # One after another: a maximum, then a sum, then a position.


@dataclass(frozen=True)
class Scheduled:
    section: Section
    cost: Cost


@dataclass(frozen=True)
class Schedule:
    """Phases run in order. The sections of one phase are independent."""

    phases: tuple[tuple[Scheduled, ...], ...]
    scratch: tuple[Buffer, ...] = ()

    def launches(self, machine: Machine) -> Iterator[tuple[Scheduled, ...]]:
        for phase in self.phases:
            # Long blocks start first, so that none is left running alone at the end.
            ordered = sorted(phase, key=lambda part: -part.cost.block_us)
            for start in range(0, len(ordered), machine.max_sections):
                yield tuple(ordered[start : start + machine.max_sections])

    def time_us(self, machine: Machine) -> float:
        return sum(
            launch_time((p.cost for p in parts), machine) for parts in self.launches(machine)
        )


def side_by_side(schedules: Iterable[Schedule]) -> Schedule:
    schedules = list(schedules)
    phases = zip_longest(*(schedule.phases for schedule in schedules), fillvalue=())
    return Schedule(
        tuple(tuple(part for parts in phase for part in parts) for phase in phases),
        tuple(buffer for schedule in schedules for buffer in schedule.scratch),
    )


def _fewer_lanes(machine: Machine) -> Iterator[int]:
    """Where any tile size will do, the first steps are small, so that a tile fills the chip."""
    lanes = machine.tile_elements
    while lanes > 1:
        is_fine = not machine.power_of_two_tiles and lanes > 4 * machine.min_tile_elements
        lanes = lanes - machine.min_tile_elements if is_fine else lanes // 2
        yield lanes


@dataclass(frozen=True)
class Scheduler:
    machine: Machine
    fits: Callable[[Section], bool]
    # Picks one of a nest's legal schedules, which come cheapest first.
    choose: Callable[[list[Schedule]], Schedule] = lambda options: options[0]

    def schedule(self, work: Work, names: Namer) -> Schedule:
        """Raises Refusal if the area cannot be one unit of work on this machine."""
        pool = Terms(names)
        nests = group_stores(pool, trace(work, pool))
        if self.machine.flat_addresses:
            nests = [coalesce(nest) for nest in nests]
        if self.machine.whole_axes:
            return Schedule((tuple(map(self._untiled, nests)),))
        return side_by_side(self._best(nest, _MOST_SPLITS) for nest in nests)

    def _untiled(self, nest: Nest) -> Scheduled:
        axes = [Axis(name, nest.extent(name), nest.length(name), Role.WHOLE) for name in nest.axes]
        section = stage(nest, axes)
        return Scheduled(section, estimate(section, nest, self.machine))

    def _best(self, nest: Nest, splits: int) -> Schedule:
        options: list[Schedule] = []
        refusal = Refusal("no tile of it fits on the chip")
        try:
            options += self._tilings(nest)
        except Refusal as error:
            refusal = error
        with suppress(Refusal):
            if pieces := peel(nest, self.machine.vector_bytes):
                options.append(side_by_side(self._pick(self._tilings(piece)) for piece in pieces))
        if splits and nest.reductions and not any(map(self._cannot_gain, options)):
            options += self._splits(nest, splits)
        if not options:
            raise refusal
        return self._pick(options)

    def _pick(self, options: list[Schedule]) -> Schedule:
        return self.choose(sorted(options, key=lambda option: option.time_us(self.machine)))

    def _cannot_gain(self, option: Schedule) -> bool:
        """Whether it is so quick, or fills the machine so well, that another launch cannot pay."""
        costs = [part.cost for part in option.phases[0]]
        spare = launch_time(costs, self.machine) - sum(cost.floor_us for cost in costs)
        return spare < 2 * self.machine.launch_us + 0.1 * sum(cost.floor_us for cost in costs)

    def _tilings(self, nest: Nest) -> list[Schedule]:
        machine = self.machine
        options: list[Schedule] = []
        refusal = Refusal("no tile of it fits on the chip")
        most, usual = machine.max_tile_elements, machine.tile_elements
        tried = set()
        for grid in grids(nest):
            # Rows held whole; then looped, in wide tiles or usual ones; then whatever will fit.
            plans = [(most, usual), (most, most), (usual, usual)]
            plans += [(lanes, lanes) for lanes in _fewer_lanes(machine)]
            for hold, lanes in plans:
                axes = tuple(tile_axes(nest, machine, grid, hold, lanes))
                looped = any(axis.role is Role.LOOP for axis in axes)
                if axes in tried or (lanes > usual and not looped):
                    continue
                if options and lanes < usual:
                    break
                tried.add(axes)
                try:
                    section = stage(nest, axes)
                except Refusal as error:
                    refusal = error
                    continue
                if self.fits(section):
                    options.append(
                        Schedule(((Scheduled(section, estimate(section, nest, machine)),),))
                    )
                    if not looped and self._cannot_gain(options[-1]):
                        break
        if not options:
            raise refusal
        return options

    def _splits(self, nest: Nest, splits: int) -> Iterator[Schedule]:
        for axes in split_choices(nest):
            for chunks, parts in self._chunkings(nest, axes):
                with suppress(Refusal):
                    halves = split(nest, chunks, parts)
                    first = side_by_side(self._best(half, 0) for half in halves.first)
                    second = side_by_side(self._best(half, splits - 1) for half in halves.second)
                    yield Schedule(first.phases + second.phases, (*halves.scratch, *second.scratch))

    def _chunkings(
        self, nest: Nest, axes: tuple[str, ...]
    ) -> Iterator[tuple[dict[str, Expr], int]]:
        """Ways to cut the axes into enough parts to fill the machine."""
        machine = self.machine
        spans = {a: max((s for s in nest.spans if a in s), key=nest.elements) for a in axes}
        sizes = [nest.elements(span) for span in spans.values()]
        longest = axes[sizes.index(max(sizes))]
        free = nest.elements(spans[longest] - nest.reduced)
        if nest.streams[0].contiguous_axis not in nest.reduced:
            free = -(-free // machine.min_tile_elements)  # Columns go several to a block.
        crowd = machine.cores * machine.blocks_per_core
        offered = set()
        for blocks in (2 * crowd,) if len(axes) > 1 else (crowd, crowd // 2, crowd // 4):
            blocks = min(max(blocks, machine.cores), sum(sizes) // machine.tile_elements)
            parts = min(blocks * max(sizes) // (sum(sizes) * free), nest.length(longest))
            if parts < 2:
                continue
            chunks = {axis: self._chunk(nest, axis, spans[axis], parts) for axis in axes}
            if all(nest.extent(axis).constant for axis in axes):
                parts = max(-(-nest.length(axis) // int(chunk)) for axis, chunk in chunks.items())
            if parts > 1 and parts not in offered:
                offered.add(parts)
                yield chunks, parts

    def _chunk(self, nest: Nest, axis: str, span: frozenset[str], parts: int) -> Expr:
        """A run that is whole tiles where it is long enough, and else whole vectors."""
        inside = nest.elements(a for a in nest.axes[nest.axes.index(axis) + 1 :] if a in span)
        share = max(1, nest.length(axis) // parts)
        unit = min(self.machine.tile_elements // inside, 1 << (share // 2).bit_length() >> 1)
        unit = 1 << max(unit, 16 if inside == 1 else 1).bit_length() - 1
        return nest.extent(axis).ceil_div(parts * unit) * unit
