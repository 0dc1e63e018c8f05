"""Breaks up areas that came out illegal or slow, and joins their parts to their neighbours."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from copy import copy
from dataclasses import replace

from .areas import Area, AreaGraph
from .dataflow import Dataflow
from .driver import Decision, Judge, Merger
from .rules import Rule

# One reason serves every area of the same structure, so the ops that it names have to be found.
# No name has this character.
_QUOTE = "\0"

Parts = tuple[list[Area], list[Decision]]


def quote(name: str) -> str:
    return f"{_QUOTE}{name}{_QUOTE}"


def retell(reason: str, rename: Callable[[str], str]) -> str:
    """Replaces each quoted name, quotes included."""
    pieces = reason.split(_QUOTE)
    pieces[1::2] = map(rename, pieces[1::2])
    return "".join(pieces)


class Redoer:
    def __init__(
        self, dataflow: Dataflow, rules: Sequence[Rule], judge: Judge, max_ops: int
    ) -> None:
        self._dataflow = dataflow
        self._rules = rules
        self._judge = judge
        self._max_ops = max_ops
        self._known: dict[Hashable, tuple[list[str], Parts]] = {}

    def redo(self, area: Area, structure: Hashable) -> Parts:
        """Merges its ops afresh under the judge, once for all areas of that structure."""
        dataflow = self._dataflow
        nodes = dataflow.with_copies(area.members)
        names = [node.name for node in nodes]
        key = structure, tuple(name in dataflow.copied for name in names)
        if key not in self._known:
            owned = [node for node in nodes if node.name not in dataflow.copied]
            merger = Merger(AreaGraph(dataflow, owned), self._judge, self._max_ops)
            self._known[key] = names, (merger.run(self._rules), [*merger.decisions()])
        first_names, (parts, decisions) = self._known[key]
        twin = dict(zip(first_names, names, strict=True))
        return [self._twin_of(part, twin) for part in parts], [
            Decision(
                decision.rule,
                (twin[decision.ops[0]], twin[decision.ops[1]]),
                decision.refusal and retell(decision.refusal, lambda name: quote(twin[name])),
            )
            for decision in decisions
        ]

    def _twin_of(self, part: Area, twin: dict[str, str]) -> Area:
        area = copy(part)
        area.members = [twin[name] for name in part.members]
        area.lead = self._dataflow.graph.node[twin[part.lead.name]]
        area.is_output = not self._dataflow.outputs.isdisjoint(area.members)
        return area

    def join(self, groups: Sequence[list[Area]], earlier: Iterable[Decision]) -> Parts:
        """Tries the merges that were too large before the areas were broken up into `groups`.

        Otherwise the size cap would cut a long model at arbitrary places.
        """
        settled = {area: (group, len(area)) for group, areas in enumerate(groups) for area in areas}

        def is_new(one: Area, other: Area) -> bool:
            group = settled[one][0]
            return (settled[one], settled[other]) != ((group, len(one)), (group, len(other)))

        def narrowed(rule: Rule) -> Rule:
            def partners(area: Area, areas: AreaGraph) -> Iterable[Area]:
                proposed = list(rule.partners(area, areas))
                new = [partner for partner in proposed if is_new(area, partner)]
                return proposed if new and rule.take in ("all", "path") else new

            return replace(rule, partners=partners)

        graph = AreaGraph.of_areas(self._dataflow, settled)
        merger = Merger(graph, self._judge, self._max_ops)
        areas, owner = merger.run([narrowed(rule) for rule in self._rules]), graph.owner
        standing = [d for d in earlier if not d.refusal or owner[d.ops[0]] is not owner[d.ops[1]]]
        return areas, [*standing, *merger.decisions()]
