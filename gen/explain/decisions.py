"""The partitioner's decisions, which are about primitives, in terms of nodes and kernels."""

from __future__ import annotations

from ..fusion.dataflow import Dataflow
from ..fusion.profit import RECOMPUTE
from ..pipeline import Compilation
from .model import Merge, Refusal

_UNASKED = "no rule proposed it"


class Decisions:
    def __init__(self, compilation: Compilation) -> None:
        self._primitives = compilation.primitives
        self._node = compilation.primitives.node
        self._decisions = compilation.partition.decisions
        first_kernels: dict[int, int] = {}
        for number, launch in enumerate(compilation.launches):
            first_kernels.setdefault(id(launch.area), number)
        # An area goes by its first kernel. One whose results are empty has none.
        self._areas = {n: compilation.launches[n].area for n in first_kernels.values()}
        self._homes: dict[str, set[int]] = {name: set() for name in self._node}
        for number, area in self._areas.items():
            for node in area.nodes:
                self._homes[node.name].add(number)

    def _nodes(self, ops: tuple[str, str]) -> tuple[str, str]:
        return self._node[ops[0]].source, self._node[ops[1]].source

    def merges(self) -> list[Merge]:
        """Replays the merges, to name each by an edge that it brought inside an area."""
        sources = Dataflow(self._primitives, copy_views=True).sources
        members = {name: {name: None} for name in sources}
        found = []
        for decision in (decision for decision in self._decisions if not decision.refusal):
            one, other = (members[op] for op in decision.ops)
            edges = (
                (source, name)
                for early, late in ((one, other), (other, one))
                for name in late
                for source in sources[name]
                if source in early
            )
            ops = next(edges, decision.ops)
            if shared := self._homes[ops[0]] & self._homes[ops[1]]:
                found.append(Merge(rule=decision.rule, nodes=self._nodes(ops), kernel=min(shared)))
            if decision.rule != RECOMPUTE:
                small, large = sorted((one, other), key=len)
                large |= small
                members |= dict.fromkeys(small, large)
        return list(dict.fromkeys(found))

    def refusals(self) -> list[Refusal]:
        """One for each pair of areas that a rule failed to join, or that a value passes between."""
        found: dict[tuple[int, int], Refusal] = {}
        writers = {name: number for number, area in self._areas.items() for name in area.exports}
        for number, area in self._areas.items():
            for node in area.nodes:
                for name in node.operands:
                    if name in writers and number not in self._homes[name]:
                        pair, nodes = (writers[name], number), self._nodes((name, node.name))
                        if pair not in found or len(set(found[pair].nodes)) == 1:
                            found[pair] = Refusal(nodes=nodes, kernels=pair, reason=_UNASKED)
        for decision in self._decisions:
            early, late = sorted(decision.ops, key=lambda op: min(self._homes[op], default=0))
            one, other = self._homes[early], self._homes[late]
            if decision.refusal and one and other and one.isdisjoint(other):
                pair = min(one), min(other)
                nodes = found[pair].nodes if pair in found else self._nodes((early, late))
                found[pair] = Refusal(
                    rule=decision.rule, nodes=nodes, kernels=pair, reason=decision.refusal
                )
        return [found[pair] for pair in sorted(found)]
