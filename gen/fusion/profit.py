"""Partitions a graph for a target: the scheduler says what is legal, and its costs what pays."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import count

from ...ir.errors import ArgumentError
from ...ir.graph import Argument, Graph, Node
from ...ir.kernel import Buffer, Section
from ...ir.names import Namer
from ...ir.ops.contractions import Einsum
from ...ir.ops.reductions import Reduce
from ...ir.ops.views import View
from ..garbage import without_full_collections
from ..passes.precision import Precision
from ..schedule.search import Scheduler
from ..schedule.terms import Refusal
from ..schedule.trace import Work
from .areas import Area, AreaGraph
from .dataflow import Dataflow, products_in_a_row
from .driver import MAX_OPS, Decision, Merger, Partition, finish
from .recomputing import RECOMPUTE, recompute
from .redoing import Redoer, quote, retell
from .rules import EPILOGUE, RULES, Rule

_MOST_TILINGS = 32
_MANY_REDUCTIONS = 16


@dataclass(frozen=True)
class FusionOptions:
    rules: Sequence[Rule] = RULES
    max_ops: int = MAX_OPS
    recompute: bool = True
    max_products: int = 2  # In a row, as in attention. Longer chains are slow to schedule.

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


@dataclass(frozen=True, eq=False)
class _Price:
    """There is one for each structure of area."""

    time_us: float
    floor_us: float  # Reading each operand and writing each export once; or else the products.
    refusal: str | None = None  # It quotes each op's place in the area.
    patience_us: float = math.inf  # The search gave up on schedules that take longer.

    def answers(self, patience_us: float) -> bool:
        return min(self.time_us, patience_us) <= self.patience_us


def imports(nodes: Sequence[Node]) -> list[str]:
    """The values that these ops read and do not compute."""
    inside = {node.name for node in nodes}
    return list(dict.fromkeys(o for node in nodes for o in node.operands if o not in inside))


def rough_work(graph: Graph, nodes: Sequence[Node], exports: Sequence[str]) -> Work:
    """Enough to price an area, before buffers are named and roundings are chosen."""
    buffers = {name: Buffer(name, graph.types[name], name) for name in (*imports(nodes), *exports)}
    return Work(graph, nodes, [(name, buffers[name]) for name in exports], buffers, Precision())


def _hurried(scheduler: Scheduler, operands: int) -> Scheduler:
    """Settles for the best of its first tilings: chained reductions can be split in thousands."""
    most, tried = _MOST_TILINGS + 2 * operands, count(1)

    def fits(section: Section) -> bool:
        if next(tried) > most:
            raise Refusal(f"none of the first {most} tilings schedules all of it")
        return scheduler.fits(section)

    return replace(scheduler, fits=fits)


def _fuses_products(scheduler: Scheduler) -> bool:
    return scheduler.machine.matrix is None or scheduler.machine.matrix.fuses


class _Pricer:
    def __init__(self, dataflow: Dataflow, scheduler: Scheduler, max_products: int) -> None:
        self._dataflow = dataflow
        self._scheduler = scheduler
        self._max_products = max_products
        self._known: dict[Hashable, _Price] = {}
        self._judged: dict[frozenset[str], _Price] = {}  # Each is asked about in every round.

    def price(
        self, members: Sequence[str], copies: Sequence[str] = (), patience_us: float = math.inf
    ) -> _Price:
        """Areas of the same structure, such as a model's layers, are scheduled once."""
        kind, exports = self._dataflow.kind, self._dataflow.exports(set(members))
        nodes = self._dataflow.with_copies([*members, *copies])
        read = imports(nodes)
        number: dict[Argument, int] = {
            name: n for n, name in enumerate([*read, *(node.name for node in nodes)])
        }
        key = (
            tuple(map(kind, read)),
            tuple((kind(node.name, node.op), *map(number.get, node.args)) for node in nodes),
            tuple(number[name] for name in exports),
        )
        if key not in self._known or not self._known[key].answers(patience_us):
            self._known[key] = self._schedule(nodes, read, exports, patience_us)
        return self._known[key]

    def _schedule(
        self, nodes: list[Node], read: list[str], exports: list[str], patience_us: float
    ) -> _Price:
        graph, machine = self._dataflow.graph, self._scheduler.machine
        moved = sum(self._dataflow.estimate(graph.types[name].nbytes) for name in (*read, *exports))
        floor = moved / machine.bytes_per_us
        if products_in_a_row(nodes) > max(1, self._max_products):
            return _Price(
                math.inf, floor, f"it would chain more products than {self._max_products}"
            )
        nodes = [node.model_copy(update={"source": quote(str(n))}) for n, node in enumerate(nodes)]
        work = rough_work(graph, nodes, exports)
        scheduler, names = _hurried(self._scheduler, len(read)), Namer(graph.sizes)
        try:
            schedule = scheduler.schedule(work, names, patience_us)
        except Refusal as refusal:
            return _Price(math.inf, floor, str(refusal), patience_us)
        products = (p.cost.floor_us for phase in schedule.phases for p in phase if p.section.dots)
        return _Price(schedule.time_us(machine), max(floor, sum(products)), None, patience_us)

    def _crowds_a_product(self, members: Sequence[str]) -> bool:
        """A product with a vector runs on the vector unit, and so fuses as any sum does."""
        graph = self._dataflow.graph
        nodes = [graph.node[name] for name in members]
        working = [node for node in nodes if node.op.op != "cast" and not isinstance(node.op, View)]
        return len(working) > 1 and any(
            isinstance(node.op, Einsum)
            and node.op.has_rows_and_columns(*map(graph.types.__getitem__, node.operands))
            for node in working
        )

    def _judged_price(self, members: Sequence[str], patience_us: float = math.inf) -> _Price:
        key = frozenset(members)
        if key not in self._judged or not self._judged[key].answers(patience_us):
            self._judged[key] = self.price(members, patience_us=patience_us)
        return self._judged[key]

    def judge(self, parts: Sequence[Sequence[str]]) -> str | None:
        members = [name for part in parts for name in part]
        if not _fuses_products(self._scheduler) and self._crowds_a_product(members):
            return "this target's matrix unit runs a product in a kernel of its own"
        apart = sum(self._judged_price(part).time_us for part in parts)
        together = self._judged_price(members, apart)
        if together.refusal:
            nodes = self._dataflow.with_copies(members)
            return retell(together.refusal, lambda place: quote(nodes[int(place)].name))
        if together.time_us > apart:
            return f"modelled slower: {together.time_us:.1f} us together, {apart:.1f} us apart"
        return None


def _slack(area: Area, graph: Graph) -> float:
    """How many times its floor an area may take, and not be redone.

    Vector work beside a product is not in the floor. A redo takes in reductions one at a time, and
    schedules them all again each time, so with many of them there must be more to win.
    """
    reductions = sum(isinstance(graph.node[name].op, Reduce) for name in area.members)
    return 3 if area.products or reductions > _MANY_REDUCTIONS else 1.5


@without_full_collections()
def fuse(graph: Graph, scheduler: Scheduler, options: FusionOptions) -> Partition:
    """Merges boldly first. Only an area that comes out illegal or slow is redone under the judge.

    Scheduling is the costly step, and this way most areas are scheduled once.
    """
    dataflow = Dataflow(graph, copy_views=True, typical=scheduler.typical)
    pricer = _Pricer(dataflow, scheduler, options.max_products)
    bold = Merger(AreaGraph(dataflow, dataflow.owned), pricer.judge, options.max_ops, bold=True)
    redoer = Redoer(dataflow, options.rules, pricer.judge, options.max_ops)
    groups: list[list[Area]] = []
    redone: set[str] = set()
    decisions: list[Decision] = []
    rules = options.rules
    if not _fuses_products(scheduler):
        rules = [replace(rule, is_judged=True) if rule is EPILOGUE else rule for rule in rules]
    for area in bold.run(rules):
        price = pricer.price(area.members) if len(area) > 1 else None
        spare_us = 4 * scheduler.machine.launch_us
        if price and price.time_us > _slack(area, graph) * price.floor_us + spare_us:
            parts, careful = redoer.redo(area, price)
            if price.refusal or sum(pricer.price(p.members).time_us for p in parts) < price.time_us:
                groups.append(parts)
                redone.update(area.members)
                decisions += careful
                continue
        groups.append([area])
    decisions += (d for d in bold.decisions() if redone.isdisjoint(d.ops))
    areas = [area for group in groups for area in group]
    if redone and len(groups) > 1:
        areas, decisions = redoer.join(groups, decisions)
    decisions = [
        replace(d, refusal=retell(d.refusal, lambda op: graph.node[op].source)) if d.refusal else d
        for d in decisions
    ]
    if options.recompute:
        decisions += recompute(dataflow, areas, lambda *asked: pricer.price(*asked).time_us)
    return Partition(tuple(finish(dataflow, a) for a in areas if a.members), tuple(decisions))
