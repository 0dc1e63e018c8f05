"""Asks the fuser and the scheduler at a few sizes, and finds whose answer is best on each rung."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TypeVar

from ...ir.graph import Graph
from ...ir.kernel import Section
from ...ir.names import Namer
from ...ir.ops.contractions import Einsum
from ...ir.ops.reductions import Reduce
from ..fusion.driver import FusedArea, Partition
from ..fusion.profit import FusionOptions, fuse, rough_work
from ..schedule.machine import Machine
from ..schedule.nest import TYPICAL_SIZE
from ..schedule.schedules import Schedule
from ..schedule.search import Scheduler
from ..schedule.terms import Refusal
from .ladder import Ladder

T = TypeVar("T")

_FIRST_ASKED = (16, 256, 4096, 1, 65536)  # The likeliest to pay come first.
_WORTH_ASKING = {odd << doublings for doublings in range(24) for odd in (1, 3)}
_REACH = 4  # A schedule is not priced at sizes further than this from where it has won.


@dataclass(frozen=True)
class Effort:
    rungs_a_doubling: int
    least_gain: float  # That is worth another kernel.
    most_tilings: int  # No more is asked once this many are tried. A clock would not repeat.
    tolerated_us: float  # An area within this of twice its floor is not fused again.


@dataclass(eq=False)
class Tiling:
    """A schedule of one area, and the sizes that it was made for."""

    typical: Mapping[str, int]
    schedule: Schedule
    won_at: set[int] = field(default_factory=set)
    _times: dict[tuple[int, ...], float] = field(default_factory=dict)

    def time_us(self, sizes: Mapping[str, int], machine: Machine) -> float:
        if (key := tuple(sizes.values())) not in self._times:
            self._times[key] = self.schedule.at(sizes, machine).time_us(machine)
        return self._times[key]


@dataclass(frozen=True)
class Choice:
    partition: Partition
    tilings: tuple[Tiling, ...]  # One for each area.


def _key(area: FusedArea) -> Hashable:
    return tuple(node.name for node in area.nodes), area.exports


class Survey:
    def __init__(
        self,
        graph: Graph,
        scheduler: Scheduler,
        options: FusionOptions,
        ladder: Ladder,
        effort: Effort,
    ) -> None:
        def fits(section: Section) -> bool:
            self._tried += 1
            return scheduler.fits(section)

        self._graph = graph
        self._scheduler = replace(scheduler, fits=fits)
        self._options = options
        self._ladder = ladder
        self._effort = effort
        self._tried = 0
        self._asked: list[int] = []
        self._partitions: list[Partition] = []
        self._tilings: dict[Hashable, list[Tiling]] = {}

    def choices(self, usual: Partition, schedules: Sequence[Schedule]) -> dict[int, Choice]:
        """For each rung. What suits the typical sizes is kept, unless it is clearly beaten."""
        self._partitions.append(usual)
        for area, schedule in zip(usual.areas, schedules, strict=True):
            self._tilings[_key(area)] = [Tiling({}, schedule)]
        rungs = self._ladder.rungs
        wanted = dict.fromkeys([*_FIRST_ASKED[:3], *rungs[-1:], *_FIRST_ASKED, *rungs[:1]])
        first = [rung for rung in wanted if rung in rungs]
        sums = sum(isinstance(node.op, Einsum | Reduce) for node in self._graph.nodes)
        for rung in first:
            is_usual = set(self._ladder.sizes(rung).values()) == {TYPICAL_SIZE}
            self._ask(rung, fuses=(sums > 1 or len(usual.areas) > 1) and not is_usual)
        gaps = list(pairwise(sorted(first)))
        for low, high in gaps:  # Halves each gap whose ends disagree.
            between = [rung for rung in rungs if low < rung < high and rung in _WORTH_ASKING]
            below, above = self._choice(low), self._choice(high)
            if between and below.tilings != above.tilings:
                middle = between[len(between) // 2]
                self._ask(middle, fuses=below.partition is not above.partition)
                gaps += [(low, middle), (middle, high)]
        while self._tried < self._effort.most_tilings and (bump := self._worst_bump()):
            self._ask(bump, fuses=False)
        return {rung: self._choice(rung) for rung in rungs}

    def _worst_bump(self) -> int | None:
        """The rung whose time is furthest above the line between its asked neighbours' times.

        A last wave of blocks is nearly empty there, and other tiles or parts may fill it.
        """
        ladder, machine = self._ladder, self._scheduler.machine
        times = {
            rung: sum(t.time_us(ladder.sizes(rung), machine) for t in self._choice(rung).tilings)
            for rung in ladder.rungs
        }
        bumps = {}
        for low, high in pairwise(sorted(self._asked)):
            slope = (times[high] - times[low]) / (high - low)
            for rung in (rung for rung in times if low < rung < high):
                bumps[rung] = times[rung] / (times[low] + slope * (rung - low))
        worst = max(bumps, key=bumps.__getitem__, default=None)
        return worst if worst and bumps[worst] > self._effort.least_gain**2 else None

    def _ask(self, rung: int, fuses: bool) -> None:
        if self._tried >= self._effort.most_tilings:
            return
        self._asked.append(rung)
        scheduler = replace(self._scheduler, typical=self._ladder.sizes(rung))
        asked = self._choice(rung).partition.areas
        for area in asked:
            self._schedule(area, scheduler, rung)
        if not fuses or self._waste_us(self._choice(rung), rung) < self._effort.tolerated_us:
            return
        partition = fuse(self._graph, scheduler, self._options)
        keys = set(map(_key, partition.areas))
        for area in partition.areas:
            if _key(area) not in map(_key, asked):
                self._schedule(area, scheduler, rung)
        is_new = all(keys != set(map(_key, other.areas)) for other in self._partitions)
        if is_new and self._tilings.keys() >= keys:
            self._partitions.append(partition)

    def _schedule(self, area: FusedArea, scheduler: Scheduler, rung: int) -> None:
        """Keeps what the scheduler makes of the area, if that clearly beats what is known."""
        graph, sizes, known = self._graph, scheduler.typical, self._tilings.get(_key(area), [])
        best_us = min((t.time_us(sizes, scheduler.machine) for t in known), default=math.inf)
        limit_us = best_us / self._effort.least_gain
        work = rough_work(graph, area.nodes, area.exports)
        offered = list(known)
        with suppress(Refusal):
            offered.append(Tiling(sizes, scheduler.schedule(work, Namer(graph.sizes), limit_us)))
        if offered:
            (best := self._best(offered, rung)).won_at.add(rung)
            self._tilings[_key(area)] = known if best in known else offered

    def _waste_us(self, choice: Choice, rung: int) -> float:
        """The time beyond twice the floor."""
        sizes, machine = self._ladder.sizes(rung), self._scheduler.machine
        schedules = [tiling.schedule.at(sizes, machine) for tiling in choice.tilings]
        parts = (part for schedule in schedules for phase in schedule.phases for part in phase)
        floor_us = sum(part.cost.floor_us for part in parts)
        return sum(schedule.time_us(machine) for schedule in schedules) - 2 * floor_us

    def _choice(self, rung: int) -> Choice:
        def best(area: FusedArea) -> Tiling:
            return self._best(list(_near(self._tilings[_key(area)], rung)), rung)

        choices = [Choice(p, tuple(map(best, p.areas))) for p in self._partitions]
        return self._senior(choices, lambda choice: choice.tilings, rung)

    def _best(self, tilings: Sequence[Tiling], rung: int) -> Tiling:
        return self._senior(tilings, lambda tiling: [tiling], rung)

    def _senior(self, options: Sequence[T], parts: Callable[[T], Sequence[Tiling]], rung: int) -> T:
        """The first that no other clearly beats.

        Several sizes can have the rung as their product in other ways, so an option must also
        keep up with the first where they are all equal.
        """
        if len(options) == 1:
            return options[0]
        gain, ladder = self._effort.least_gain, self._ladder

        def time_us(option: T, sizes: Mapping[str, int]) -> float:
            return sum(tiling.time_us(sizes, self._scheduler.machine) for tiling in parts(option))

        sizes, even = ladder.sizes(rung), ladder.even_sizes(rung)
        limit_us = gain * time_us(options[0], even)
        fair = [option for option in options if time_us(option, even) <= limit_us]
        limit_us = gain * min(time_us(option, sizes) for option in fair)
        return next(option for option in fair if time_us(option, sizes) <= limit_us)


def _near(known: Sequence[Tiling], rung: int) -> Iterator[Tiling]:
    """The first, and those that have won within reach of the rung or next to it."""
    wins = [won for tiling in known for won in tiling.won_at]
    low = min(rung / _REACH, max((won for won in wins if won <= rung), default=0))
    high = max(rung * _REACH, min((won for won in wins if won >= rung), default=math.inf))
    yield known[0]
    yield from (t for t in known[1:] if any(low <= won <= high for won in t.won_at))
