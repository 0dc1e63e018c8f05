"""Finds the masking that only a loop's edge trips need: on a diagonal, or at a ragged end."""

from __future__ import annotations

from dataclasses import dataclass

from ....ir.expr import Expr
from ....ir.kernel import Fill, Load, Loop, Pointwise, Section, Store, Tile, operands, walk
from .skipping import inner_values


@dataclass(frozen=True)
class Edges:
    margins: list[Expr]  # A trip is an edge if one of these is negative in some lane.
    unmasked: dict[Tile, Tile]  # For each masked tile, what it equals in any other trip.
    masking: dict[Tile, Pointwise | Fill]  # The ops that make those tiles, and serve no other.

    def steps_to(self, tile: Tile) -> list[Pointwise | Fill]:
        needed = {tile}
        for result, op in reversed(self.masking.items()):
            if result in needed:
                needed.update(x for x in operands(op) if x not in self.unmasked)
        return [op for result, op in self.masking.items() if result in needed]


def find_edges(loop: Loop, section: Section) -> Edges:
    margins, known = inner_values(loop, section)
    matrix = {section.dots[0].row, loop.axis}
    loaded = {op.result for op in walk(section.body) if isinstance(op, Load)}
    live = {carry.next for carry in loop.carries}
    unmasked, masking = {}, {}
    for op in reversed(loop.body):
        is_seen = False
        if not isinstance(op, Loop | Store):
            is_seen = op.result in live
            live.discard(op.result)
        if isinstance(op, Pointwise | Fill) and matrix <= {*op.result.axes}:
            same = known.get(op.result)
            can_wait = loaded.isdisjoint(operands(op))  # A load's slot is soon given back.
            if same is not None and can_wait and not is_seen:
                masking[op.result] = op
                continue
            # A branch needs its whole tile in registers, which have no room for a second.
            has_room = not any(matrix <= {*tile.axes} for tile in live - loaded)
            if isinstance(same, Tile) and same.axes == op.result.axes and has_room:
                masking[op.result], unmasked[op.result] = op, same
                live.add(same)
                continue
        live.update(tile for step in walk([op]) for tile in operands(step))
    return Edges(margins, unmasked, dict(reversed(masking.items())))
