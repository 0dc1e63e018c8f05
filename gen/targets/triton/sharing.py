"""Sections of a launch that differ only in their buffers share their code.

ptxas takes longer for each section the more there are, and an optimiser's step has dozens alike.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import fields, is_dataclass

from ....ir.expr import Expr
from ....ir.kernel import Buffer, Load, Section, Store, Tile, walk
from .program import Value
from .writer import Writer

_MOST_APART = 8  # Up to here, code of its own for each section is quick to compile, and plainer.


def alike_sections(sections: Sequence[Section]) -> list[list[Section]]:
    if len(sections) <= _MOST_APART:
        return [[section] for section in sections]
    groups: dict[Hashable, list[Section]] = {}
    for section in sections:
        groups.setdefault(_structure((section.axes, section.body), {}, {}), []).append(section)
    return list(groups.values())


def _structure(part: object, tiles: dict[str, str], buffers: dict[Buffer, int]) -> Hashable:
    """With tiles and buffers numbered as they appear, and no comments."""
    if isinstance(part, Tile):
        return tiles.setdefault(part.name, f"%{len(tiles)}"), part.dtype, part.axes
    if isinstance(part, Buffer):
        return buffers.setdefault(part, len(buffers)), part.type
    if isinstance(part, Expr):
        return part.substitute(tiles)
    if isinstance(part, tuple):
        return tuple(_structure(item, tiles, buffers) for item in part)
    if is_dataclass(part):
        values = tuple(getattr(part, f.name) for f in fields(part) if f.name != "source")
        return type(part).__name__, _structure(values, tiles, buffers)
    return repr(part)  # 0.0 equals -0.0.


def choose_buffers(
    writer: Writer, group: Sequence[Section], member: Value, pointers: Mapping[str, Value]
) -> dict[str, Value]:
    """Under the names of the first section's buffers, those of the section numbered `member`."""
    chosen = {}
    for first, *others in zip(*map(_buffer_names, group), strict=True):
        pointer = pointers[first]
        for number, other in enumerate(others, 1):
            if other != first:
                is_it = writer.compare("eq", member, number, f"section.is_{number}")
                operands = is_it, pointers[other], pointer
                pointer = writer.op("arith.select", pointer.type, *operands, name=f"{first}.own")
        chosen[first] = pointer
    return chosen


def _buffer_names(section: Section) -> list[str]:
    accesses = (op.access for op in walk(section.body) if isinstance(op, Load | Store))
    return list(dict.fromkeys(access.buffer.name for access in accesses))
