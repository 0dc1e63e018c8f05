"""Puts each op just before its first user, since a matrix's tiles leave no room for idle ones."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ....ir.kernel import Dot, Fill, Load, Loop, Op, Store, Tile, operands, walk


def in_demand_order(body: Sequence[Op], wanted: Iterable[Tile] = ()) -> tuple[Op, ...]:
    """Among an op's operands, products go first and loads last."""
    ops = [_reordered(op) for op in body]
    makers = {tile.name: number for number, op in enumerate(ops) for tile in _results(op)}
    needs = [
        {makers[t.name] for step in walk([op]) for t in operands(step) if t.name in makers} - {at}
        for at, op in enumerate(ops)
    ]
    weights: list[int] = []  # The products on the way to each op.
    for op, needed in zip(ops, needs, strict=True):
        own = sum(isinstance(step, Dot) for step in walk([op]))
        weights.append(own + max((weights[number] for number in needed), default=0))

    def urgency(number: int) -> tuple[int, bool, int]:
        return weights[number], not isinstance(ops[number], Load | Fill), -number

    roots = [at for at, op in enumerate(ops) if any(isinstance(s, Store) for s in walk([op]))]
    roots += (makers[tile.name] for tile in wanted if tile.name in makers)
    order: dict[int, None] = {}
    pending = roots[::-1]
    while pending:
        if missing := needs[pending[-1]] - order.keys():
            pending.append(max(missing, key=urgency))
        else:
            order[pending.pop()] = None
    return tuple(ops[number] for number in order)


def _reordered(op: Op) -> Op:
    if not isinstance(op, Loop):
        return op
    return replace(op, body=in_demand_order(op.body, (carry.next for carry in op.carries)))


def _results(op: Op) -> list[Tile]:
    if isinstance(op, Loop):
        return [carry.result for carry in op.carries]
    return [] if isinstance(op, Store) else [op.result]
