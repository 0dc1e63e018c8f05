"""How much of a block's data must wait in registers."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from ...ir.kernel import Load, Loop, Op, Pointwise, Reduce, Section, Store, Tile, operands


def held_bytes(section: Section) -> int:
    """The most bytes of tiles that are live across a reduction between threads, or a back edge.

    Between those points a compiler works a few lanes at a time, so other tiles take no room.
    """
    return _most_live(section, section.body, set(), _still_packed(section))


def _still_packed(section: Section) -> dict[Tile, Tile]:
    """Tiles that are worked out from one load for one use, and so can wait as they were loaded."""
    if any(isinstance(op, Loop) for op in section.body):
        return {}
    uses = Counter(tile for op in section.body for tile in operands(op))
    loads = {op.result: op.result for op in section.body if isinstance(op, Load)}
    for op in section.body:
        if isinstance(op, Pointwise) and uses[op.result] == 1:
            tiles = [tile for tile in op.operands if tile.axes]
            if len(tiles) == 1 and tiles[0] in loads:
                loads[op.result] = loads[tiles[0]]
    return loads


def exchanges(section: Section, op: Reduce) -> bool:
    """Whether the reduction is too long to lie within one thread's vector."""
    return _bytes(section, [op.operand]) > 16 * _bytes(section, [op.result])


def _bytes(section: Section, tiles: Iterable[Tile]) -> int:
    return sum(math.prod(section.shape(t.axes)) * max(2, t.dtype.itemsize) for t in tiles)


def _most_live(
    section: Section, body: Sequence[Op], live_after: set[Tile], packed: Mapping[Tile, Tile]
) -> int:
    live, most = set(live_after), 0
    for op in reversed(body):
        if isinstance(op, Loop):
            live -= {carry.result for carry in op.carries}
            inside = live | {carry.inside for carry in op.carries}
            # Each trip loads the next one's tiles early.
            early = _bytes(section, (step.result for step in op.body if isinstance(step, Load)))
            at_back_edge = _bytes(section, inside) + early
            most = max(
                most, early + max(at_back_edge, _most_live(section, op.body, inside, packed))
            )
            continue
        if not isinstance(op, Store):
            live.discard(op.result)
        if isinstance(op, Reduce) and exchanges(section, op):
            most = max(most, _bytes(section, {packed.get(tile, tile) for tile in live}))
        live.update(operands(op))
    return most
