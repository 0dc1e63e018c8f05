"""Tries the ways to schedule an area, and keeps the one that the cost model likes best."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import zip_longest

from ...ir.expr import Expr
from ...ir.kernel import Axis, Buffer, Role, Section
from ...ir.marks import Direction
from ...ir.names import Namer
from .contiguity import coalesce, expose_rows, expose_vectors, peel
from .cost import Cost, estimate, launch_time
from .machine import Machine, MatrixUnit
from .matrix.search import MatrixSearch
from .nest import Nest, group_stores
from .rescaling import hoist_divisors
from .splitting import split, split_choices
from .staging import stage
from .terms import Refusal, Terms
from .tiling import Budget, budgets, every_budget, grids, smaller_budgets, tile_axes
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
            for group in _alike(phase, machine):
                # Long blocks start first, so that none is left running alone at the end.
                group.sort(key=lambda part: -part.cost.block_us)
                for start in range(0, len(group), machine.max_sections):
                    yield tuple(group[start : start + machine.max_sections])

    def time_us(self, machine: Machine, beside_us: float = 0.0) -> float:
        return sum(
            launch_time([part.cost for part in parts], machine, 0 if number else beside_us)
            for number, parts in enumerate(self.launches(machine))
        )


def _alike(phase: tuple[Scheduled, ...], machine: Machine) -> list[list[Scheduled]]:
    """A launch sizes its blocks for its largest tile, so long sections share only with alike.

    One with products has a launch to itself.
    """
    groups: list[list[Scheduled]] = []
    for part in sorted(phase, key=lambda part: -part.section.widest):
        if part.section.dots:
            continue
        is_long = part.cost.shared_us > machine.launch_us
        if not groups or (is_long and 2 * part.section.widest < groups[-1][0].section.widest):
            groups.append([])
        groups[-1].append(part)
    return [[part] for part in phase if part.section.dots] + groups


def side_by_side(schedules: Iterable[Schedule]) -> Schedule:
    schedules = list(schedules)
    phases = zip_longest(*(schedule.phases for schedule in schedules), fillvalue=())
    return Schedule(
        tuple(tuple(part for parts in phase for part in parts) for phase in phases),
        tuple(buffer for schedule in schedules for buffer in schedule.scratch),
    )


def _only_sums_columns(nest: Nest) -> bool:
    """With just one stream, a thread must take more of it at a time to keep memory busy."""
    largest, *others = (nest.elements(stream.axes) for stream in nest.streams)
    is_columnar = all(mark.direction is Direction.Y for mark in nest.marks.values())
    return is_columnar and largest > max(others, default=0)


def _vector_us(nest: Nest, machine: Machine) -> float:
    """The least time that the nest could take without a matrix unit."""
    lanes = sum(nest.elements(term.operand.axes) for term in nest.reductions)
    work_us = 2 * lanes / (machine.cores * machine.lane_ops_per_us)
    return machine.launch_us + max(work_us, nest.bytes / machine.bytes_per_us)


@dataclass(frozen=True)
class Scheduler:
    machine: Machine
    fits: Callable[[Section], bool]
    # Picks one of a nest's legal schedules, which come cheapest first.
    choose: Callable[[list[Schedule]], Schedule] = lambda options: options[0]
    thorough: bool = False  # Offer tilings for a matrix unit even if they cannot be the cheapest.
    exhaustive: bool = False  # For tuning: be thorough, and offer every tile and first split too.
    patience_us: float = math.inf  # Refuse what is sure to take longer, without looking further.
    typical: Mapping[str, int] = field(default_factory=dict)  # The run-time sizes to be fast at.

    def schedule(self, work: Work, names: Namer) -> Schedule:
        """Raises Refusal if the area cannot be one unit of work on this machine."""
        pool = Terms(names, self.typical)
        nests = group_stores(pool, trace(work, pool))
        if self.machine.flat_addresses:
            nests = [coalesce(nest) for nest in nests]
        if self.machine.whole_axes:
            return Schedule((tuple(map(self._untiled, nests)),))
        return self._together([hoist_divisors(nest) for nest in nests], _MOST_SPLITS)

    def _untiled(self, nest: Nest) -> Scheduled:
        axes = [Axis(name, nest.extent(name), nest.length(name), Role.WHOLE) for name in nest.axes]
        section = stage(nest, axes)
        return Scheduled(section, estimate(section, self.machine))

    def _together(self, nests: list[Nest], splits: int) -> Schedule:
        total = sum(nest.bytes for nest in nests)
        return side_by_side(
            self._best(nest, splits, (total - nest.bytes) / self.machine.bytes_per_us)
            for nest in nests
        )

    def _best(self, nest: Nest, splits: int, beside_us: float) -> Schedule:
        """`beside_us` is other work in the same launch, which a slow block can hide behind."""
        machine = self.machine

        def pick(options: list[Schedule]) -> Schedule:
            return self.choose(sorted(options, key=lambda way: way.time_us(machine, beside_us)))

        options = self._on_matrix_unit(nest, splits, machine.matrix) if machine.matrix else []
        if options and machine.matrix and not machine.matrix.fuses:
            return pick(options)  # The product is alone, so there is no vector work to share with.
        # Only a product with very few rows or columns can be quicker without the unit.
        least_us = _vector_us(nest, machine)
        if options and min(self.patience_us, *(way.time_us(machine) for way in options)) < least_us:
            return pick(options)
        if least_us > self.patience_us:
            raise Refusal(f"modelled slower: at least {least_us:.1f} us together")
        refusal = None
        try:
            options += self._tilings(nest, beside_us)
        except Refusal as error:
            refusal = error
        with suppress(Refusal):
            if pieces := peel(nest, machine.vector_bytes):
                options.append(side_by_side(pick(self._tilings(p, beside_us)) for p in pieces))
        # Another launch cannot pay where one already comes this close to the floor.
        close_us = 1.1 * nest.bytes / machine.bytes_per_us + beside_us + 2 * machine.launch_us
        if self._tries_every_split(splits) or (
            splits and all(option.time_us(machine, beside_us) > close_us for option in options)
        ):
            options += self._splits(nest, splits)
        if refusal and not options:
            raise refusal
        return pick(options)

    def _tries_every_split(self, splits: int) -> bool:
        return self.exhaustive and splits == _MOST_SPLITS

    def _on_matrix_unit(self, nest: Nest, splits: int, unit: MatrixUnit) -> list[Schedule]:
        search = MatrixSearch(nest, self.machine, unit)
        thorough = self.thorough or self.exhaustive
        parts = [Scheduled(*found) for found in search.sections(self.fits, thorough)]
        options = [Schedule(((part,),)) for part in parts]
        room_us = min((part.cost.alone_us - part.cost.floor_us for part in parts), default=0)
        may_pay = self._tries_every_split(splits) or (splits and room_us > self.machine.launch_us)
        for chunks, count in search.chunkings() if may_pay else ():
            with suppress(Refusal):
                options.append(self._split(nest, chunks, count, 1))
        return options

    def _tilings(self, nest: Nest, beside_us: float) -> list[Schedule]:
        machine = self.machine
        options: list[Schedule] = []
        refusal = Refusal("no tile of it fits on the chip")
        vectored = cache(lambda: expose_vectors(nest, machine.vector_bytes))
        groups_rows = machine.register_bytes and _only_sums_columns(nest)
        grouped = cache(lambda axis: expose_rows(nest, axis) if groups_rows else None)
        tried = set()

        def attempt(grid: frozenset[str], budget: Budget) -> Cost | None:
            nonlocal refusal
            tiled, axes = nest, tile_axes(nest, machine, grid, budget)
            looped = [a.name for a in axes if a.role is Role.LOOP and a.name in nest.reduced]
            if (
                any(nest.direction(axis) is not Direction.Y for axis in looped)
                and (finer := vectored())
            ) or (looped and budget.walks_columns and (finer := grouped(looped[-1]))):
                tiled, axes = finer, tile_axes(finer, machine, grid, budget)
            if axes in tried:
                return None
            tried.add(axes)
            try:
                section = stage(tiled, axes)
            except Refusal as error:
                refusal = error
                return None
            if not self.fits(section):
                return None
            cost = estimate(section, machine)
            options.append(Schedule(((Scheduled(section, cost),),)))
            return cost

        for grid in grids(nest):
            found = len(options)
            for budget in budgets(nest, machine):
                if (cost := attempt(grid, budget)) and cost.is_at_floor(beside_us):
                    break
            for budget in every_budget(nest, machine) if self.exhaustive else ():
                attempt(grid, budget)
            for budget in smaller_budgets(machine):
                if len(options) > found or attempt(grid, budget):
                    break
        if not options:
            raise refusal
        return options

    def _splits(self, nest: Nest, splits: int) -> Iterator[Schedule]:
        for axes in split_choices(nest):
            for chunks, parts in self._chunkings(nest, axes):
                with suppress(Refusal):
                    yield self._split(nest, chunks, parts, splits)

    def _split(self, nest: Nest, chunks: dict[str, Expr], parts: int, splits: int) -> Schedule:
        halves = split(nest, chunks, parts)
        first = self._together(halves.first, 0)
        second = self._together(halves.second, splits - 1)
        return Schedule(first.phases + second.phases, (*halves.scratch, *second.scratch))

    def _chunkings(
        self, nest: Nest, axes: tuple[str, ...]
    ) -> Iterator[tuple[dict[str, Expr], int]]:
        """Ways to cut the axes into enough parts to fill the machine."""
        machine = self.machine
        spans = {a: max((s for s in nest.spans if a in s), key=nest.elements) for a in axes}
        sizes = [nest.elements(span) for span in spans.values()]
        longest = axes[sizes.index(max(sizes))]
        free = nest.elements(spans[longest] - nest.reduced)
        if nest.direction(longest) is Direction.Y:
            free = -(-free // machine.min_tile_elements)  # Columns go several to a block.
        crowd = machine.cores * machine.blocks_per_core
        offered = set()
        for blocks in (crowd,) if len(axes) > 1 else (crowd * n // 8 for n in (2, 4, 5, 6, 8)):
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
        unit = 1 << max(unit, 16 if inside == 1 else min(4, share)).bit_length() - 1
        return nest.extent(axis).ceil_div(parts * unit) * unit
