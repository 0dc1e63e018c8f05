"""Partitions a graph for a target: the scheduler says what is legal, and its costs what pays."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass

from ...ir.errors import ArgumentError
from ...ir.graph import Graph, Node
from ...ir.kernel import Buffer
from ...ir.names import Namer
from ..passes.precision import Precision
from ..schedule.nest import estimate_size
from ..schedule.search import Scheduler
from ..schedule.terms import Refusal
from ..schedule.trace import Work
from .areas import Area, AreaGraph
from .dataflow import Dataflow
from .driver import MAX_OPS, Decision, Merger, Partition, finish
from .rules import RULES, Rule

RECOMPUTE = "recompute"
_MOST_RECOMPUTED_OPS = 12
_MOST_RECOMPUTING_AREAS = 8


@dataclass(frozen=True)
class FusionOptions:
    rules: Sequence[Rule] = RULES
    max_ops: int = MAX_OPS
    recompute: bool = True

    @staticmethod
    def without(names: Collection[str]) -> FusionOptions:
        """The defaults, less the named rules. `-` may stand for a space."""
        known = {name.replace("-", " "): name for name in (*(r.name for r in RULES), RECOMPUTE)}
        try:
            off = {known[name.replace("-", " ")] for name in names}
        except KeyError as error:
            listed = ", ".join(known.values())
            raise ArgumentError(f"there is no fusion rule {error}; choose from {listed}") from None
        return FusionOptions(
            [r for r in RULES if r.name not in off], recompute=RECOMPUTE not in off
        )


@dataclass(frozen=True)
class _Price:
    time_us: float
    floor_us: float  # Reading each operand and writing each export once.
    refusal: str | None = None


def imports(nodes: Sequence[Node]) -> list[str]:
    """The values that these ops read and do not compute."""
    inside = {node.name for node in nodes}
    return list(dict.fromkeys(o for node in nodes for o in node.operands if o not in inside))


class _Pricer:
    def __init__(self, dataflow: Dataflow, scheduler: Scheduler) -> None:
        self._dataflow = dataflow
        self._scheduler = scheduler
        self._known: dict[Hashable, _Price] = {}

    def price(self, members: Sequence[str], copies: Sequence[str] = ()) -> _Price:
        """Areas of the same structure, such as a model's layers, are scheduled once."""
        graph, exports = self._dataflow.graph, self._dataflow.exports(set(members))
        nodes = self._dataflow.with_copies([*members, *copies])
        read = imports(nodes)
        number = {name: str(n) for n, name in enumerate([*read, *(node.name for node in nodes)])}
        key = (
            tuple(graph.types[name] for name in read),
            tuple((node.op, node.type, *map(number.__getitem__, node.operands)) for node in nodes),
            tuple(number[name] for name in exports),
        )
        if key not in self._known:
            self._known[key] = self._schedule(nodes, read, exports)
        return self._known[key]

    def _schedule(self, nodes: list[Node], read: list[str], exports: list[str]) -> _Price:
        graph, machine = self._dataflow.graph, self._scheduler.machine
        buffers = {name: Buffer(name, graph.types[name], name) for name in (*read, *exports)}
        floor = sum(estimate_size(b.type.nbytes) for b in buffers.values()) / machine.bytes_per_us
        work = Work(graph, nodes, [(name, buffers[name]) for name in exports], buffers, Precision())
        try:
            return _Price(
                self._scheduler.schedule(work, Namer(graph.sizes)).time_us(machine), floor
            )
        except Refusal as refusal:
            return _Price(math.inf, floor, str(refusal))

    def judge(self, parts: Sequence[Sequence[str]]) -> str | None:
        together = self.price([name for part in parts for name in part])
        if together.refusal:
            return together.refusal
        apart = sum(self.price(part).time_us for part in parts)
        if together.time_us > apart:
            return f"modelled slower: {together.time_us:.1f} us together, {apart:.1f} us apart"
        return None


def fuse(graph: Graph, scheduler: Scheduler, options: FusionOptions) -> Partition:
    """Merges boldly first. Only an area that comes out illegal or slow is redone under the judge.

    Scheduling is the costly step, and this way most areas are scheduled once.
    """
    dataflow = Dataflow(graph, copy_views=True)
    pricer = _Pricer(dataflow, scheduler)
    bold = Merger(AreaGraph(dataflow, dataflow.owned), None, options.max_ops)
    areas: list[Area] = []
    redone: set[str] = set()
    decisions: list[Decision] = []
    for area in bold.run(options.rules):
        price = pricer.price(area.members) if len(area) > 1 else None
        if price and price.time_us > 1.5 * price.floor_us + 4 * scheduler.machine.launch_us:
            nodes = [
                graph.node[name] for name in sorted(area.members, key=dataflow.position.__getitem__)
            ]
            careful = Merger(AreaGraph(dataflow, nodes), pricer.judge, options.max_ops)
            parts = careful.run(options.rules)
            if sum(pricer.price(part.members).time_us for part in parts) < price.time_us:
                areas += parts
                redone.update(area.members)
                decisions += careful.decisions()
                continue
        areas.append(area)
    decisions += (d for d in bold.decisions() if d.refusal or d.ops[0] not in redone)
    if options.recompute:
        areas = _recompute(dataflow, pricer, areas, decisions)
    return Partition(tuple(finish(dataflow, area) for area in areas), tuple(decisions))


def _recompute(
    dataflow: Dataflow, pricer: _Pricer, areas: list[Area], decisions: list[Decision]
) -> list[Area]:
    """Dissolves small pointwise areas into each of their consumers, where that beats a store."""
    owner = {name: area for area in areas for name in area.members}
    dissolved: set[Area] = set()
    for area in reversed(areas):
        if not area.is_pointwise or area.is_output or len(area) > _MOST_RECOMPUTED_OPS:
            continue
        readers = (owner[reader] for name in area.members for reader in dataflow.readers[name])
        consumers = [consumer for consumer in dict.fromkeys(readers) if consumer is not area]
        if len(consumers) > _MOST_RECOMPUTING_AREAS or not dissolved.isdisjoint(consumers):
            continue
        stored = sum(pricer.price(part.members).time_us for part in (area, *consumers))
        if sum(pricer.price(c.members, area.members).time_us for c in consumers) < stored:
            dissolved.add(area)
            dataflow.copied.update(area.members)
            decisions += (Decision(RECOMPUTE, (area.lead.name, c.lead.name)) for c in consumers)
    return [area for area in areas if area not in dissolved]
