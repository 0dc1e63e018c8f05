"""Tries the ways to schedule an area, and keeps the one that the cost model likes best.

It is a branch and bound. Each step is given a time to beat, and skips what is sure to take longer.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from ...ir.expr import Expr
from ...ir.kernel import Axis, Role, Section
from ...ir.names import Namer
from .chunking import chunkings, split_choices
from .contiguity import coalesce
from .cost import estimate
from .forms import other_forms, rows_apart_from_columns
from .machine import Machine, MatrixUnit
from .matrix.aligning import aligned
from .matrix.search import MatrixSearch
from .nest import Nest, group_stores
from .rescaling import hoist_divisors
from .schedules import Schedule, Scheduled, side_by_side
from .splitting import Split, split
from .staging import stage
from .terms import Refusal, Terms
from .trace import Work, trace
from .vector_search import least_vector_us, tilings

_MOST_SPLITS = 3  # One after another: a maximum, then a sum, then a position.


@dataclass(frozen=True)
class Scheduler:
    machine: Machine
    fits: Callable[[Section], bool]
    # Picks one of a nest's legal schedules, which come cheapest first. It is offered even those
    # that cannot be the cheapest, and which the search otherwise never makes.
    choose: Callable[[list[Schedule]], Schedule] | None = None
    exhaustive: bool = False  # For tuning: offer `choose` every tile and first split too.
    typical: Mapping[str, int] = field(default_factory=dict)  # The run-time sizes to be fast at.

    def schedule(self, work: Work, names: Namer, limit_us: float = math.inf) -> Schedule:
        """Raises Refusal if the area cannot be one unit of work on this machine.

        If no schedule is within `limit_us`, it may refuse too, or give one that is not the best.
        """
        pool = Terms(names, self.typical)
        nests = group_stores(pool, trace(work, pool, self.machine.most_size))
        if self.machine.flat_addresses:
            nests = [coalesce(nest) for nest in nests]
        if self.machine.whole_axes:
            return Schedule((tuple(map(self._untiled, nests)),))
        return self._together([hoist_divisors(nest) for nest in nests], _MOST_SPLITS, limit_us)

    def _untiled(self, nest: Nest) -> Scheduled:
        axes = [Axis(name, nest.extent(name), nest.length(name), Role.WHOLE) for name in nest.axes]
        section = stage(nest, axes)
        return Scheduled(section, estimate(section, self.machine))

    def _together(self, nests: list[Nest], splits: int, limit_us: float) -> Schedule:
        total, rate = sum(nest.bytes for nest in nests), self.machine.bytes_per_us
        return side_by_side(
            _Search(self, nest, splits, (total - nest.bytes) / rate, limit_us).best()
            for nest in nests
        )


class _Search:
    """Of one nest. `beside_us` is other work in the launch, which a slow block can hide behind."""

    def __init__(
        self, scheduler: Scheduler, nest: Nest, splits: int, beside_us: float, limit_us: float
    ) -> None:
        self._scheduler = scheduler
        self._machine = scheduler.machine
        self._nest = nest
        self._splits = splits
        self._beside_us = beside_us
        self._limit_us = limit_us
        self._tries_every_split = scheduler.exhaustive and splits == _MOST_SPLITS
        self._options: list[Schedule] = []

    def best(self) -> Schedule:
        nest, machine, options = self._nest, self._machine, self._options
        if machine.matrix:
            self._add_on_matrix_unit(machine.matrix)
            if options and not machine.matrix.fuses:
                return self._pick(options)  # A product is alone, with no vector work to share.
        # Only a product with very few rows or columns can be quicker without the unit.
        least_us = least_vector_us(nest, machine)
        if options and min(self._limit_us, *(way.time_us(machine) for way in options)) < least_us:
            return self._pick(options)
        if least_us > self._limit_us:
            raise Refusal(f"modelled slower: more than {self._limit_us:.1f} us together")
        with suppress(Refusal):
            if nests := rows_apart_from_columns(nest, machine):
                options.append(self._scheduler._together(nests, self._splits, self._limit_us))
        refusal = None
        try:
            options += self._tilings(nest)
        except Refusal as error:
            refusal = error
        is_wanting = not any(self._is_at_floor(option) for option in options)
        for pieces in other_forms(nest, machine, is_wanting or bool(self._scheduler.choose)):
            with suppress(Refusal):
                options.append(side_by_side(self._pick(self._tilings(piece)) for piece in pieces))
        # Another launch cannot pay where one already comes this close to the floor.
        close_us = 1.1 * nest.bytes / machine.bytes_per_us + self._beside_us + 2 * machine.launch_us
        if self._tries_every_split or (
            self._splits and all(self._time_us(option) > close_us for option in options)
        ):
            for axes in split_choices(nest):
                self._add_splits(chunkings(nest, machine, axes), self._splits - 1)
        if refusal and not options:
            raise refusal
        return self._pick(options)

    def _time_us(self, option: Schedule) -> float:
        return option.time_us(self._machine, self._beside_us)

    def _is_at_floor(self, option: Schedule) -> bool:
        first, *others = (part for phase in option.phases for part in phase)
        return not others and first.cost.is_at_floor(self._beside_us)

    def _pick(self, options: list[Schedule]) -> Schedule:
        ranked, choose = sorted(options, key=self._time_us), self._scheduler.choose
        return choose(ranked) if choose else ranked[0]

    def _tilings(self, nest: Nest) -> list[Schedule]:
        fits, exhaustive = self._scheduler.fits, self._scheduler.exhaustive
        return tilings(nest, self._machine, fits, self._beside_us, exhaustive)

    def _add_on_matrix_unit(self, unit: MatrixUnit) -> None:
        search = MatrixSearch(self._nest, self._machine, unit)
        # A unit that does not fuse is used however slow it is, so its tilings must all be known.
        limit_us = self._limit_us if unit.fuses else math.inf
        found = search.sections(self._scheduler.fits, limit_us, bool(self._scheduler.choose))
        self._options += (Schedule(((Scheduled(*part),),)) for part in found)
        if self._splits and search.has_products and (halves := aligned(self._nest, unit)):
            with suppress(Refusal):
                self._finish(halves, self._scheduler._together(halves.first, 0, math.inf), 1)
        unknown_us = math.inf if unit.fuses else 0
        room_us = min((cost.alone_us - cost.floor_us for _, cost in found), default=unknown_us)
        if self._tries_every_split or (self._splits and room_us > self._machine.launch_us):
            self._add_splits(search.chunkings(), 0)

    def _add_splits(self, ways: Iterable[tuple[dict[str, Expr], int]], later_splits: int) -> None:
        """Ways to cut the same axes leave second halves that differ only in their count of parts.

        To split each of those again would take exponential time on a chain of reductions. So that
        is tried for the first way, and if it pays there, for the way with the quickest first half.
        """
        machine = self._machine
        begun: list[tuple[Split, Schedule]] = []
        phases: list[int] = []
        for chunks, parts in ways:
            with suppress(Refusal):
                halves = split(self._nest, chunks, parts)
                limit_us = self._to_beat_us() - machine.launch_us * bool(halves.second)
                first = self._scheduler._together(halves.first, 0, limit_us)
                goes_on = bool(self._scheduler.choose) or not begun
                begun.append((halves, first))
                phases.append(self._finish(halves, first, later_splits * goes_on))
        if phases and phases[0] > 1 and not self._scheduler.choose:
            quickest = min(begun, key=lambda way: way[1].time_us(machine))
            if quickest is not begun[0]:
                with suppress(Refusal):
                    self._finish(*quickest, later_splits)

    def _finish(self, halves: Split, first: Schedule, splits: int) -> int:
        """Adds the whole as an option, and gives the count of the second half's phases."""
        limit_us = self._to_beat_us() - first.time_us(self._machine)
        second = self._scheduler._together(halves.second, splits, limit_us)
        scratch = (*halves.scratch, *second.scratch)
        self._options.append(Schedule(first.phases + second.phases, scratch))
        return len(second.phases)

    def _to_beat_us(self) -> float:
        rivals = () if self._scheduler.choose else self._options
        return min([self._limit_us, *map(self._time_us, rivals)])
