"""The partitioner's decisions, which are about primitives, in terms of nodes and kernels."""

from __future__ import annotations

from collections.abc import Iterator

from ..fusion.dataflow import Dataflow
from ..fusion.recomputing import RECOMPUTE
from ..pipeline import Compilation
from .model import Merge, Refusal

_UNASKED = "no rule proposed it"


class Decisions:
    def __init__(self, compilation: Compilation) -> None:
        self._primitives = compilation.primitives
        self._decisions = compilation.partition.decisions
        first_kernels: dict[int, int] = {}
        for number, launch in enumerate(compilation.launches):
            first_kernels.setdefault(id(launch.area), number)
        # An area goes by its first kernel. One whose results are empty has none.
        self._areas = {n: compilation.launches[n].area for n in first_kernels.values()}
        self._homes: dict[str, set[int]] = {name: set() for name in self._primitives.node}
        for number, area in self._areas.items():
            for node in area.nodes:
                self._homes[node.name].add(number)
        self._members: dict[str, dict[str, None]] = {}  # Of each op's area, before recomputing.
        self.merges = list(dict.fromkeys(self._replay()))
        self.refusals = self._refusals()

    def _nodes(self, ops: tuple[str, str]) -> tuple[str, str]:
        node = self._primitives.node
        return node[ops[0]].source, node[ops[1]].source

    def _replay(self) -> Iterator[Merge]:
        """Names each merge by an edge that it brought inside an area, if there is one."""
        sources = Dataflow(self._primitives, copy_views=True).sources
        self._members = members = {name: {name: None} for name in sources}
        for decision in (decision for decision in self._decisions if not decision.refusal):
            ops = decision.ops
            if decision.rule != RECOMPUTE:
                small, large = sorted((members[op] for op in ops), key=len)
                edges = (
                    (source, name)
                    for early, late in ((large, small), (small, large))
                    for name in late
                    for source in sources[name]
                    if source in early
                )
                ops = next(edges, ops)
                large |= small
                members |= dict.fromkeys(small, large)
            if shared := self._homes[ops[0]] & self._homes[ops[1]]:
                yield Merge(rule=decision.rule, nodes=self._nodes(ops), kernel=min(shared))

    def _area_of(self, op: str) -> int | None:
        """An op that is recomputed is in several, of which its own is the first."""
        return min((home for name in self._members[op] for home in self._homes[name]), default=None)

    def _refusals(self) -> list[Refusal]:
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
            if decision.refusal is None:
                continue
            one, other = map(self._area_of, decision.ops)
            if one is not None and other is not None and one != other:
                pair, (a, b) = (min(one, other), max(one, other)), self._nodes(decision.ops)
                nodes = found[pair].nodes if pair in found else (a, b) if one < other else (b, a)
                found[pair] = Refusal(
                    rule=decision.rule, nodes=nodes, kernels=pair, reason=decision.refusal
                )
        return [found[pair] for pair in sorted(found)]
