"""Finds pieces that lie side by side in memory, and so can be one access.

The scheduler cuts a concat into a store for each piece. Where the pieces are alike and their number
and length are powers of two, they are concatenated in registers and stored together. Pieces that
alternate element by element are joined on loading too: that is what keeps their accesses wide.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from ....ir.kernel import Access, Load, Loop, Op, Section, Store, axes_of, walk

_MOST_PARTS = 8


@dataclass(frozen=True)
class Join:
    parts: tuple[Load | Store, ...]  # In memory order.
    axis: str
    interleaved: bool
    access: Access  # Of the whole, along which `axis` is as many times as long as there are parts.


def find_joins(section: Section) -> dict[Load | Store, Join]:
    bodies = [section.body, *(op.body for op in walk(section.body) if isinstance(op, Loop))]
    joins = (_join(section, parts) for body in bodies for parts in _neighbours(body))
    return {part: join for join in joins if join for part in join.parts}


def _start(op: Load | Store) -> int:
    return int(op.access.offset.partition(op.access.offset.symbols)[1])


def _neighbours(body: Sequence[Op]) -> list[list[Load | Store]]:
    """Accesses that differ only by a fixed distance."""
    groups: dict[Hashable, list[Load | Store]] = {}
    for op in body:
        if isinstance(op, Load | Store) and not op.access.guards and not op.access.indices:
            groups.setdefault((op.access.buffer, op.access.offset - _start(op)), []).append(op)
    counts = [1 << bits for bits in range(1, _MOST_PARTS.bit_length())]
    return [sorted(group, key=_start) for group in groups.values() if len(group) in counts]


def _join(section: Section, parts: list[Load | Store]) -> Join | None:
    count, first = len(parts), parts[0]
    gap = _start(parts[1]) - _start(first)
    if [_start(part) - _start(first) for part in parts] != [gap * n for n in range(count)]:
        return None
    access = first.access
    for axis in (section.axis[name] for name in axes_of(first)):
        stride = access.offset.stride(axis.name)
        if stride is None or axis.tile == 1:
            continue
        if gap == 1 and stride == count:
            offset = access.offset - (stride - 1) * axis.name
            return Join(tuple(parts), axis.name, True, replace(access, offset=offset))
        if isinstance(first, Store) and axis.extent == axis.tile and stride * axis.tile == gap:
            return Join(tuple(parts), axis.name, False, access)
    return None
