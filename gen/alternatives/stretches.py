"""Cuts a partitioned graph into stretches that choose by size, and lists each one's alternatives.

A small graph is one stretch, so it can fuse in any way at each size. In a large one every area is
a stretch, which can only come apart; but those that are alike are surveyed once.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...ir.condition import Condition
from ...ir.graph import Graph, Node
from ...ir.names import Namer
from ...ir.ops.contractions import Einsum
from ..fusion.driver import FusedArea, Partition
from ..fusion.profit import FusionOptions, imports, rough_work
from ..schedule.schedules import Schedule
from ..schedule.search import Scheduler
from ..schedule.terms import Refusal
from ..twins import structure
from .ladder import Ladder
from .survey import Effort, Survey, Tiling

_MOST_AREAS_TOGETHER = 4
# A product's best tile follows how its blocks fill the last wave, so it changes within a doubling.
_FINE = Effort(rungs_a_doubling=8, least_gain=1.03, most_tilings=1000, tolerated_us=-math.inf)
_THOROUGH = Effort(rungs_a_doubling=2, least_gain=1.05, most_tilings=1000, tolerated_us=10)
_BRIEF = Effort(rungs_a_doubling=1, least_gain=1.12, most_tilings=120, tolerated_us=20)


@dataclass(frozen=True, eq=False)
class Regrouping:
    """The ops of the `old` areas, fused in another way."""

    old: tuple[FusedArea, ...]
    new: Partition


@dataclass(frozen=True)
class Alternative:
    """An area that runs `when` the sizes are such, and is scheduled for `typical` ones."""

    area: FusedArea
    when: Condition | None = None
    typical: Mapping[str, int] = field(default_factory=dict)
    regrouping: Regrouping | None = None  # Where the area comes from, if not the usual partition.


def regrouped(partition: Partition, regroupings: Iterable[Regrouping | None]) -> Partition:
    for regrouping in filter(None, dict.fromkeys(regroupings)):
        old, new, areas = regrouping.old, regrouping.new, partition.areas
        start = next(number for number, area in enumerate(areas) if area is old[0])
        inside = {node.name for area in old for node in area.nodes}
        kept = (d for d in partition.decisions if not inside.issuperset(d.ops))
        partition = Partition(
            (*areas[:start], *new.areas, *areas[start + len(old) :]), (*kept, *new.decisions)
        )
    return partition


def alternatives(
    graph: Graph, partition: Partition, scheduler: Scheduler, options: FusionOptions
) -> list[Alternative]:
    """In an order in which those that hold, at any sizes, can run."""
    # A caller that picks schedules itself leaves the cost model nothing to compare.
    if not graph.sizes or scheduler.choose or not scheduler.machine.chooses_by_size:
        return [Alternative(area) for area in partition.areas]
    finder = _Finder(graph, scheduler, options)
    effort = _FINE if any(isinstance(node.op, Einsum) for node in graph.nodes) else _THOROUGH
    if len(partition.areas) <= _MOST_AREAS_TOGETHER and (
        found := finder.find(graph, partition, effort)
    ):
        return found
    found, surveyed = [], dict[Hashable, tuple[FusedArea, list[Alternative]]]()
    for area in partition.areas:
        key = structure(rough_work(graph, area.nodes, area.exports))
        if key not in surveyed:
            alone = finder.find(_alone(graph, area), Partition((area,), ()), _BRIEF)
            surveyed[key] = area, alone or [Alternative(area)]
        found += _for_twin(*surveyed[key], area)
    return found


def _alone(graph: Graph, area: FusedArea) -> Graph:
    """It keeps the inputs that give the run-time sizes."""
    read = (*(name for name, _ in graph.sizes.values()), *imports(area.nodes))
    inputs = {name: graph.types[name] for name in read}
    return Graph(name=graph.name, inputs=inputs, nodes=area.nodes, outputs=area.exports)


@dataclass(frozen=True)
class _Finder:
    whole: Graph
    scheduler: Scheduler
    options: FusionOptions

    def find(self, graph: Graph, usual: Partition, effort: Effort) -> list[Alternative]:
        """Nothing, unless the areas' schedules all turn on the same sizes."""
        works = [rough_work(graph, area.nodes, area.exports) for area in usual.areas]
        try:
            schedules = [self.scheduler.schedule(work, Namer(graph.sizes)) for work in works]
        except Refusal:
            return []  # It is reported when the area is scheduled in earnest.
        deciding = set(filter(None, map(self._deciding_sizes, schedules)))
        if len(deciding) != 1:
            return []
        ladder = Ladder(graph, deciding.pop(), effort.rungs_a_doubling)
        choices = Survey(graph, self.scheduler, self.options, ladder, effort).choices(
            usual, schedules
        )
        found: list[Alternative] = []
        for partition in {id(c.partition): c.partition for c in choices.values()}.values():
            regrouping = None if partition is usual else Regrouping(usual.areas, partition)
            for number, area in enumerate(partition.areas):
                rungs: dict[Tiling, list[int]] = {}
                for rung, choice in choices.items():
                    if choice.partition is partition:
                        rungs.setdefault(choice.tilings[number], []).append(rung)
                found += (
                    Alternative(area, ladder.condition(own), tiling.typical, regrouping)
                    for tiling, own in rungs.items()
                )
        return found

    def _deciding_sizes(self, schedule: Schedule) -> tuple[str, ...]:
        """Those that make more blocks; or if none does, as in a sum over all rows, the others."""
        sections = [part.section for phase in schedule.phases for part in phase]
        names = {name for section in sections for name in section.blocks.symbols} or {
            name for section in sections for axis in section.axes for name in axis.extent.symbols
        }
        return tuple(name for name in self.whole.sizes if name in names)


def _for_twin(
    first: FusedArea, found: Sequence[Alternative], twin: FusedArea
) -> Iterator[Alternative]:
    nodes: dict[str, Node] = {a.name: b for a, b in zip(first.nodes, twin.nodes, strict=True)}

    def names(ops: Iterable[str]) -> tuple[str, ...]:
        return tuple(nodes[op].name for op in ops)

    def moved(area: FusedArea) -> FusedArea:
        own = tuple(nodes[node.name] for node in area.nodes)
        return replace(area, nodes=own, exports=names(area.exports))

    regroupings = {}
    for regrouping in {alternative.regrouping for alternative in found if alternative.regrouping}:
        new = regrouping.new
        decisions = (
            replace(d, ops=(nodes[d.ops[0]].name, nodes[d.ops[1]].name)) for d in new.decisions
        )
        regroupings[regrouping] = Regrouping(
            (twin,), Partition(tuple(map(moved, new.areas)), tuple(decisions))
        )
    for alternative in found:
        if alternative.regrouping is None:
            yield replace(alternative, area=twin)
        else:
            area = moved(alternative.area)
            yield replace(alternative, area=area, regrouping=regroupings[alternative.regrouping])
