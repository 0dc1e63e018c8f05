"""Moves ops of the kernel level to where they cost least on a vector core."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from .....ir import kernel as k
from ..hardware import UNIFIED_BYTES
from .layout import ON_CHIP, Layouts


def split_invariant(
    section: k.Section, layouts: Layouts, *, widened: bool
) -> tuple[list[k.Op], list[k.Op]]:
    """The ops that give the same result in every block, and the others.

    Nothing is hoisted if keeping the results would crowd out the tiles that do vary. Unless
    `widened`, what is loaded stays in its own type, and each block widens it again.
    """
    moving = {axis.name for axis in section.grid if axis.steps != 1}
    ragged = {name for name in moving if section.axis[name].is_ragged}
    ragged |= {axis.name for axis in section.axes if axis.extent.symbols & moving}
    invariant: dict[str, k.Tile] = {}
    hoisted: list[k.Op] = []
    rest: list[k.Op] = []
    for op in section.body:
        if (
            not isinstance(op, k.Store | k.Loop)
            and all(tile.name in invariant for tile in k.operands(op))
            and moving.isdisjoint(_symbols(op))
            and (widened or not _widens(op))
            and ragged.isdisjoint(op.result.axes)
        ):
            invariant[op.result.name] = op.result
            hoisted.append(op)
        else:
            rest.append(op)
    kept = {tile for op in k.walk(rest) for tile in k.operands(op) if tile.name in invariant}
    nbytes = sum(layouts.of(tile.axes).lanes * ON_CHIP[tile.dtype].size for tile in kept)
    return (hoisted, rest) if nbytes <= UNIFIED_BYTES // 2 else ([], list(section.body))


def _widens(op: k.Op) -> bool:
    is_cast = isinstance(op, k.Pointwise) and op.op == "cast"
    return is_cast and k.operands(op)[0].dtype.itemsize == 2


def _symbols(op: k.Op) -> frozenset[str]:
    if isinstance(op, k.Load):
        return op.access.offset.symbols.union(*(guard.symbols for guard in op.access.guards))
    return op.value.symbols if isinstance(op, k.Index) else frozenset()


def place_stores(body: Sequence[k.Op]) -> list[k.Op]:
    """Starts each store as soon as no other op needs its value, since it gives up the tensor."""
    made: dict[k.Tile, int] = {}
    used: dict[k.Tile, int] = {}
    for position, op in enumerate(body):
        if isinstance(op, k.Store):
            continue
        results = [carry.result for carry in op.carries] if isinstance(op, k.Loop) else [op.result]
        made |= dict.fromkeys(results, position)
        used |= {tile: position for inner in k.walk([op]) for tile in k.operands(inner)}

    def place(position: int) -> tuple[int, bool]:
        op = body[position]
        if not isinstance(op, k.Store):
            return position, False
        return max(used.get(op.value, -1), *(made.get(tile, -1) for tile in k.operands(op))), True

    ordered = (body[position] for position in sorted(range(len(body)), key=place))
    return [
        replace(op, body=tuple(place_stores(op.body))) if isinstance(op, k.Loop) else op
        for op in ordered
    ]


def used_once(section: k.Section) -> set[k.Tile]:
    """The pointwise results that a single op reads, in the body that computes them."""
    ops = list(k.walk(section.body))
    uses = Counter(tile for op in ops for tile in k.operands(op))
    found: set[k.Tile] = set()
    for body in (section.body, *(op.body for op in ops if isinstance(op, k.Loop))):
        made = {op.result for op in body if isinstance(op, k.Pointwise | k.Fill)}
        found |= {
            tile for op in body for tile in k.operands(op) if tile in made and uses[tile] == 1
        }
    return found
