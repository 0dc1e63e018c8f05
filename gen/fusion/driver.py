"""Applies the rules until nothing more merges, and records each merge and each refusal."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...ir.graph import Graph, Node
from ..garbage import without_full_collections
from .areas import Area, AreaGraph, Mode
from .dataflow import Dataflow, OpClass
from .rules import CLASSIC_RULES, Rule

MAX_OPS = 200
_MOST_ROUNDS = 8

# Given the ops of each area in a proposed merge, why it should not happen; None if it should.
Judge = Callable[[Sequence[Sequence[str]]], str | None]


@dataclass(frozen=True, slots=True)
class Decision:
    """About the areas that two ops led. They merged unless there is a `refusal`."""

    rule: str
    ops: tuple[str, str]
    refusal: str | None = None


@dataclass(frozen=True)
class FusedArea:
    nodes: tuple[Node, ...]  # In the graph's order, with its copies of shared ops.
    exports: tuple[str, ...]
    op_class: OpClass
    mode: Mode


@dataclass(frozen=True)
class Partition:
    areas: tuple[FusedArea, ...]  # Producers first.
    decisions: tuple[Decision, ...]


@without_full_collections()
def partition(
    graph: Graph,
    rules: Sequence[Rule] = CLASSIC_RULES,
    *,
    judge: Judge | None = None,
    max_ops: int = MAX_OPS,
) -> Partition:
    """Partitions a graph by the rules alone, with no target. Every op gets exactly one area."""
    dataflow = Dataflow(graph, copy_views=False)
    merger = Merger(AreaGraph(dataflow, dataflow.owned), judge, max_ops)
    areas = merger.run(rules)
    return Partition(tuple(finish(dataflow, area) for area in areas), merger.decisions())


def finish(dataflow: Dataflow, area: Area) -> FusedArea:
    nodes, exports = dataflow.with_copies(area.members), dataflow.exports(set(area.members))
    return FusedArea(tuple(nodes), tuple(exports), area.op_class, area.mode)


class Merger:
    def __init__(
        self, areas: AreaGraph, judge: Judge | None, max_ops: int, *, bold: bool = False
    ) -> None:
        """A `bold` one asks the judge only about the rules that insist."""
        self._bold = bold
        self._areas = areas
        self._judge = judge
        self._max_ops = max_ops
        self._merges: list[Decision] = []
        self._refusals: dict[tuple[int, int], Decision] = {}

    def run(self, rules: Sequence[Rule]) -> list[Area]:
        live = self._areas.live
        for _ in range(_MOST_ROUNDS):
            before = len(live)
            for rule in rules:
                for number in sorted(live, reverse=rule.from_last):
                    area = live.get(number)
                    while area is not None:
                        area = self._apply(rule, area)
            if len(live) == before:
                break
        return self._areas.in_order()

    def decisions(self) -> tuple[Decision, ...]:
        """The merges, then the last refusal for each pair of areas that stayed apart."""
        owner = self._areas.owner
        standing = {
            frozenset(owner[op].number for op in refusal.ops): refusal
            for refusal in self._refusals.values()
        }
        return (*self._merges, *(refusal for pair, refusal in standing.items() if len(pair) == 2))

    def _apply(self, rule: Rule, area: Area) -> Area | None:
        """The area after the rule has merged into it, or None if the rule did nothing."""
        proposed = rule.partners(area, self._areas)
        if not proposed:
            return None
        partners = (partner for partner in proposed if partner is not area)
        if rule.take == "first":
            for partner in partners:
                if self._allows(rule, area, [partner]):
                    return self._merge(rule, area, [partner])
            return None
        ordered = sorted(set(partners), key=lambda partner: (len(partner), partner.number))
        if rule.take == "path":
            ordered.sort(key=lambda partner: (partner.rank, partner.number))
        if rule.take == "any":
            ordered = self._eligible(rule, area, ordered)
        if ordered and self._allows(rule, area, ordered):
            return self._merge(rule, area, ordered)
        for partner in ordered if rule.take == "any" and len(ordered) > 1 else ():
            if self._allows(rule, area, [partner]):
                return self._merge(rule, area, [partner])
        return None

    def _eligible(self, rule: Rule, area: Area, partners: list[Area]) -> list[Area]:
        """The smallest partners that fit under the cap and close no cycle."""
        chosen: list[Area] = []
        room = self._max_ops - len(area)
        for place, partner in enumerate(partners):
            if len(partner) > room:
                # If some merge, the rule runs again and the rest get their turn.
                for refused in () if chosen else partners[place:]:
                    self._refuse(rule, area, refused, self._too_large)
                break
            if len(partners) > 1 and not self._areas.is_safe(area, partner):
                self._refuse(rule, area, partner, _CYCLE)
            else:
                chosen.append(partner)
                room -= len(partner)
        return chosen

    @property
    def _too_large(self) -> str:
        return f"together they would have more than {self._max_ops} ops"

    def _allows(self, rule: Rule, area: Area, partners: list[Area]) -> bool:
        reason = None
        if len(area) + sum(map(len, partners)) > self._max_ops:
            reason = self._too_large
        elif rule.take != "path" and not all(
            self._areas.is_safe(area, partner) for partner in partners
        ):
            reason = _CYCLE
        elif self._judge and (rule.is_judged or not self._bold):
            reason = self._judge([part.members for part in (area, *partners)])
        if reason:
            self._refuse(rule, area, partners[0], reason)
        return reason is None

    def _refuse(self, rule: Rule, area: Area, partner: Area, reason: str) -> None:
        decision = Decision(rule.name, (partner.lead.name, area.lead.name), reason)
        self._refusals.pop((area.number, partner.number), None)
        self._refusals[area.number, partner.number] = decision

    def _merge(self, rule: Rule, area: Area, partners: list[Area]) -> Area:
        for partner in partners:
            decision = Decision(rule.name, (partner.lead.name, area.lead.name))
            # Partners that are safe one by one may not be together, if a rule adds siblings.
            if merged := self._areas.merge(area, partner):
                area = merged
                self._merges.append(decision)
        return area


_CYCLE = "a path through another area joins them, so merging would close a cycle"
