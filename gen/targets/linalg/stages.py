"""Decides which of a section's tiles need memory, and which ops share one iteration space.

Every other tile is a scalar, computed again inside each stage that wants it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ....ir.kernel import (
    Carry,
    Loop,
    Op,
    Pointwise,
    Reduce,
    Section,
    Step,
    Store,
    Tile,
    operands,
    walk,
)


@dataclass(frozen=True)
class Stage:
    """Ops that write memory, and run over the same axes in the same way."""

    axes: tuple[str, ...]
    reduced: frozenset[str] = frozenset()
    first_of: tuple[str, ...] = ()
    roots: list[Step] = field(default_factory=list, compare=False)


class Storage:
    def __init__(self, section: Section) -> None:
        ops = list(walk(section.body))
        self.steps = {op.result.name: op for op in ops if not isinstance(op, Loop | Store)}
        self._position = {name: position for position, name in enumerate(self.steps)}
        self.home: dict[str, Tile] = {}  # For each tile in memory, the one that owns its buffer.
        self.wide: set[str] = set()  # Running sums of floats.
        carries = [carry for op in ops if isinstance(op, Loop) for carry in op.carries]
        self._place_carries(carries, Counter(tile.name for op in ops for tile in operands(op)))
        self._place_statistics(ops)
        self.carried_along: defaultdict[Tile, set[str]] = defaultdict(set)  # By owner.
        for loop in (op for op in ops if isinstance(op, Loop)):
            for carry in loop.carries:
                self.carried_along[self.home[carry.inside.name]].add(loop.axis)

    def _place_carries(self, carries: list[Carry], uses: Counter[str]) -> None:
        """A carry that only passes through an inner loop shares that loop's buffer."""
        outer = {carry.inside.name: carry for carry in carries}
        for carry in carries:
            around = outer.get(carry.initial.name)
            owner = carry.result
            if around and around.next == carry.result and uses[around.inside.name] == 1:
                owner = self.home[around.inside.name]
            self.home[carry.inside.name] = self.home[carry.result.name] = owner
            if additions := self._additions(carry):
                self.wide.update(additions, [owner.name])

    def _additions(self, carry: Carry) -> list[str]:
        """The ops that make the next value, if each way through them adds to the last one."""
        found, pending = [], [carry.next]
        while pending:
            op = self.steps.get(pending.pop().name)
            if not isinstance(op, Pointwise) or not op.result.dtype.is_float:
                return []
            if op.op == "where":
                pending += op.operands[1:]
            elif op.op not in ("add", "fma") or carry.inside not in op.operands:
                return []
            found.append(op.result.name)
        return found

    def _place_statistics(self, ops: list[Op]) -> None:
        """Keeps reductions, and what follows from them once for a whole row."""
        derived = set(self.home)
        for op in ops:
            if isinstance(op, Loop | Store):
                continue
            if isinstance(op, Reduce):
                derived.add(op.result.name)
                self.home[op.result.name] = op.result
                if op.combiner == "sum" and op.result.dtype.is_float:
                    self.wide.add(op.result.name)
            for tile in operands(op):
                if tile.name in derived:
                    derived.add(op.result.name)
                    if len(tile.axes) < len(op.result.axes):
                        self.home.setdefault(tile.name, tile)

    def needed(self, tiles: Iterable[Tile], fresh: Iterable[str] = ()) -> list[Step]:
        """The ops that make `tiles` from what is in memory, in order. `fresh` is not there yet."""
        fresh, pending, seen = set(fresh), list(tiles), set[str]()
        while pending:
            name = pending.pop().name
            if name not in seen and (name not in self.home or name in fresh):
                seen.add(name)
                pending += operands(self.steps[name])
        return [self.steps[name] for name in sorted(seen, key=self._position.__getitem__)]

    def stages(self, body: Sequence[Op]) -> list[Stage | Loop]:
        """Each op that writes memory joins the first stage that it can. None crosses a loop."""
        stages: list[Stage | Loop] = []
        earliest: dict[str, int] = {}  # The first stage that can use a tile.
        floor = 0
        for op in body:
            if isinstance(op, Loop):
                stages.append(op)
                floor = len(stages)
                continue
            first = max([floor, *(earliest.get(tile.name, 0) for tile in operands(op))])
            if isinstance(op, Store) or op.result.name in self.home:
                stage = _stage_of(op)
                if stage not in stages[first:]:
                    stages.append(stage)
                first = stages.index(stage, first)
                joined = stages[first]
                assert isinstance(joined, Stage)
                joined.roots.append(op)
            if not isinstance(op, Store):
                earliest[op.result.name] = first + isinstance(op, Reduce)
        return stages


def _stage_of(op: Step) -> Stage:
    if isinstance(op, Store):
        return Stage(op.axes, first_of=op.first_of)
    if isinstance(op, Reduce):
        return Stage(op.operand.axes, frozenset(op.operand.axes).difference(op.result.axes))
    return Stage(op.result.axes)
