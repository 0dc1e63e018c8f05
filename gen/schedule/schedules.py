"""What the scheduler makes of an area: sections in phases, and the launches that run them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import zip_longest

from ...ir.kernel import Buffer, Section
from .cost import Cost, estimate, launch_time
from .machine import Machine
from .matrix.cost import estimate_matrix


@dataclass(frozen=True)
class Scheduled:
    section: Section
    cost: Cost

    @staticmethod
    def of(section: Section, machine: Machine) -> Scheduled:
        if machine.matrix and section.dots:
            return Scheduled(section, estimate_matrix(section, machine, machine.matrix))
        return Scheduled(section, estimate(section, machine))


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

    def at(self, sizes: Mapping[str, int], machine: Machine) -> Schedule:
        """The same sections, with their costs at other run-time sizes."""
        phases = (
            tuple(Scheduled.of(replace(part.section, typical=sizes), machine) for part in phase)
            for phase in self.phases
        )
        return Schedule(tuple(phases), self.scratch)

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
