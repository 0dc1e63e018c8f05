"""Areas while they merge: their classes and edges, and an order that keeps them acyclic."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable, Sequence
from enum import Enum, IntEnum

from ...ir.expr import Expr
from ...ir.graph import Node
from ...ir.ops.contractions import Einsum
from .dataflow import Dataflow, OpClass, op_class


class Edge(IntEnum):
    INJECTIVE = 0
    BROADCAST = 1


class Mode(Enum):
    BASIC = "basic"  # Only moves or converts data, so a framework could keep it as a plain op.
    COMPOSITE = "composite"


class Area:
    __slots__ = (
        "consumers",
        "is_output",
        "lead",
        "members",
        "mode",
        "number",
        "op_class",
        "producers",
        "products",
        "rank",
        "size",
    )

    def __init__(self, number: int, node: Node, size: Expr, is_output: bool) -> None:
        self.number = number
        self.members = [node.name]
        self.lead = node  # The op of the highest class.
        self.size = size  # The lead's element count.
        self.op_class = op_class(node)
        basic = node.op.op in ("reshape", "transpose", "cast", "copy")
        self.mode = Mode.BASIC if basic else Mode.COMPOSITE
        self.is_output = is_output
        self.products = int(isinstance(node.op, Einsum))
        self.producers: dict[Area, Edge] = {}
        self.consumers: dict[Area, Edge] = {}
        self.rank = float(number)  # Above every producer's.

    @property
    def is_pointwise(self) -> bool:
        return self.op_class in (OpClass.ELEMWISE, OpClass.BROADCAST)

    def __len__(self) -> int:
        return len(self.members)


class AreaGraph:
    """Starts with one area for each of `nodes`; edges to other ops are left out."""

    def __init__(self, dataflow: Dataflow, nodes: Sequence[Node]) -> None:
        self.dataflow = dataflow
        self.live: dict[int, Area] = {}
        self.owner: dict[str, Area] = {}
        for number, node in enumerate(nodes):
            area = Area(number, node, dataflow.elements(node.name), node.name in dataflow.outputs)
            self.live[number] = self.owner[node.name] = area
            self._connect(
                area, [self.owner[s] for s in dataflow.sources[node.name] if s in self.owner]
            )

    @staticmethod
    def of_areas(dataflow: Dataflow, areas: Iterable[Area]) -> AreaGraph:
        """Takes over areas that cover the graph, producers first, and connects them afresh."""
        graph = AreaGraph(dataflow, ())
        for number, area in enumerate(areas):
            area.number, area.rank, area.producers, area.consumers = number, number, {}, {}
            sources = (source for name in area.members for source in dataflow.sources[name])
            producers = dict.fromkeys(graph.owner[s] for s in sources if s in graph.owner)
            graph._connect(area, list(producers))
            graph.live[number] = area
            graph.owner |= dict.fromkeys(area.members, area)
        return graph

    def _connect(self, area: Area, producers: list[Area]) -> None:
        widened = {p for p in producers if p.size is not area.size and p.size != area.size}
        if area.op_class is OpClass.BROADCAST:
            widened = set(producers)
        elif area.op_class is not OpClass.ELEMWISE or all(p.size == 1 for p in widened):
            widened = set()  # A scalar operand does not make an op a broadcast.
        elif widened:
            area.op_class = OpClass.BROADCAST
        for producer in producers:
            edge = Edge.BROADCAST if producer in widened else Edge.INJECTIVE
            area.producers[producer] = producer.consumers[area] = edge

    def is_safe(self, one: Area, other: Area) -> bool:
        """Whether they can merge without closing a cycle through a third area."""
        return self._between(*_ranked(one, other)) is not None

    def _between(self, early: Area, late: Area) -> tuple[bool, list[Area]] | None:
        """Areas ranked between the two that follow `early` (True), or that precede `late` (False).

        Either set will do, so the searches take turns and the quicker one answers. None means
        that an indirect path joins the two.
        """
        if len(early.consumers) == (late in early.consumers):
            return True, []
        budget = 16
        while True:
            for forward in (True, False):
                start, goal = (early, late) if forward else (late, early)
                found, spent = {start: None}, 0
                pending = [start]
                while pending:
                    area = pending.pop()
                    neighbours = area.consumers if forward else area.producers
                    spent += len(neighbours)
                    if spent > budget:
                        break
                    if area is not start and goal in neighbours:
                        return None
                    for reached in neighbours:
                        inside = early.rank <= reached.rank <= late.rank
                        if inside and reached is not goal and reached not in found:
                            found[reached] = None
                            pending.append(reached)
                else:
                    return forward, list(found)[1:]
            budget *= 4

    def merge(self, one: Area, other: Area) -> Area | None:
        """The merged area, which has the later one's number; None if that would close a cycle."""
        early, late = _ranked(one, other)
        between = self._between(early, late)
        if between is None:
            return None
        forward, displaced = between
        rank = late.rank if forward else early.rank
        edge = late.producers.get(early)
        higher = early if early.op_class > late.op_class else late
        merged_class = higher.op_class
        if merged_class is OpClass.ELEMWISE and edge is Edge.BROADCAST:
            merged_class = OpClass.BROADCAST
        # The heavier object lives on, so that a hub's neighbours are never rewired.
        gone, kept = (early, late) if _weight(early) <= _weight(late) else (late, early)
        del self.live[early.number]
        self.live[late.number] = kept
        kept.mode = Mode.COMPOSITE if merged_class > OpClass.RESHAPE else late.mode
        kept.number, kept.rank, kept.op_class = late.number, rank, merged_class
        kept.lead, kept.size = higher.lead, higher.size
        kept.is_output |= gone.is_output
        kept.products += gone.products
        self._absorb(kept, gone)
        if displaced:
            self._rerank(displaced, rank, forward)
        return kept

    def _absorb(self, kept: Area, gone: Area) -> None:
        kept.members += gone.members
        for name in gone.members:
            self.owner[name] = kept
        kept.producers.pop(gone, None)
        kept.consumers.pop(gone, None)
        for producer, edge in gone.producers.items():
            if producer is not kept:
                del producer.consumers[gone]
                edge = max(edge, kept.producers.get(producer, edge))
                kept.producers[producer] = producer.consumers[kept] = edge
        for consumer, edge in gone.consumers.items():
            if consumer is not kept:
                del consumer.producers[gone]
                edge = max(edge, kept.consumers.get(consumer, edge))
                kept.consumers[consumer] = consumer.producers[kept] = edge

    def _rerank(self, displaced: list[Area], rank: float, forward: bool) -> None:
        """Moves areas to just past `rank`, short of their neighbours on that side."""
        sign, moving = (1 if forward else -1), set(displaced)
        beyond = (n for a in displaced for n in (a.consumers if forward else a.producers))
        room = min((sign * (n.rank - rank) for n in beyond if n not in moving), default=1.0)
        step = room / (len(displaced) + 1)
        for place, area in enumerate(sorted(displaced, key=_by_rank, reverse=not forward), 1):
            area.rank = rank + sign * step * place
        if step < 4 * math.ulp(abs(rank) + room):
            for place, area in enumerate(self.in_order()):
                area.rank = float(place)

    def in_order(self) -> list[Area]:
        """Producers before consumers, and otherwise by number."""
        waiting = {area: len(area.producers) for area in self.live.values()}
        ready = sorted(area.number for area, count in waiting.items() if not count)
        ordered = []
        while ready:
            ordered.append(self.live[heapq.heappop(ready)])
            for consumer in ordered[-1].consumers:
                waiting[consumer] -= 1
                if not waiting[consumer]:
                    heapq.heappush(ready, consumer.number)
        assert len(ordered) == len(self.live), "the areas form a cycle"
        return ordered


def _by_rank(area: Area) -> tuple[float, int]:
    return area.rank, area.number


def _ranked(one: Area, other: Area) -> tuple[Area, Area]:
    return (one, other) if _by_rank(one) < _by_rank(other) else (other, one)


def _weight(area: Area) -> int:
    return len(area.producers) + len(area.consumers) + len(area.members)
