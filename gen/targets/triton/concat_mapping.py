"""Concatenation as a renaming of registers, in which no element leaves its thread.

Operands tile the result in row-major order. Interleaving along a dimension is the same thing along
a new dimension of size 1 just inside it, followed by a reshape.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from ....ir.errors import ArgumentError, UnsupportedError
from ....ir.layouts import Blocked
from ....ir.linear_layout import LEVELS, LinearLayout, bases_along, flatten, is_power_of_two


@dataclass(frozen=True, slots=True)
class Distributed:
    """The type of a tensor that is held in registers."""

    element: str
    layout: LinearLayout

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape


@dataclass(frozen=True, slots=True)
class RegisterMapping:
    """The (operand, register) behind each bit of a result register's number, in every thread."""

    bases: tuple[tuple[int, int], ...]

    @property
    def sources(self) -> list[tuple[int, int]]:
        """The (operand, register) of each result register."""
        sources = [(0, 0)]
        for operand, register in self.bases:
            sources += [(o ^ operand, r ^ register) for o, r in sources]
        return sources

    def text(self, limit: int | None = 8) -> str:
        """Such as `0:0-7, 1:0-7`. Past `limit` entries only the last is shown."""
        entries: list[str] = []
        runs = groupby(enumerate(self.sources), lambda item: (item[1][0], item[1][1] - item[0]))
        for (operand, _), run in runs:
            registers = [register for _, (_, register) in run]
            if len(registers) > 2:
                entries.append(f"{operand}:{registers[0]}-{registers[-1]}")
            else:
                entries += (f"{operand}:{register}" for register in registers)
        if limit is not None and len(entries) > limit + 1:
            entries[limit:-1] = ["..."]
        return ", ".join(entries)

    def __str__(self) -> str:
        return self.text()


def map_concat(operands: Sequence[Distributed], result: Distributed) -> RegisterMapping:
    """Raises `UnsupportedError` with the first reason why renaming cannot make `result`."""
    source = _first(operands)
    grid = _grid(source.shape, result.shape)
    _check_types(operands, result, math.prod(grid))
    bases: list[tuple[int, int]] = []
    for basis in result.layout.register:
        cell, local = zip(*map(divmod, basis, source.shape), strict=True)
        register = source.layout.find_register(local)
        if register is None:
            raise UnsupportedError(
                f"concat: result register {1 << len(bases)} needs position {list(local)} of "
                f"operand {flatten(cell, grid)}, which another thread holds"
            )
        bases.append((flatten(cell, grid), register))
    # The bases were solved for thread 0. This is what makes them right for all the others.
    levels = zip(LEVELS, source.layout.levels, result.layout.levels, strict=True)
    for level, given, wanted in levels:
        if level != "register" and given != wanted:
            raise UnsupportedError(
                f"concat: the result's {level} bases {[list(basis) for basis in wanted]} differ "
                f"from the operands' {[list(basis) for basis in given]}; data would cross threads"
            )
    return RegisterMapping(tuple(bases))


def map_interleave(
    operands: Sequence[Distributed], result: Distributed, dim: int
) -> RegisterMapping:
    """Element `i` of operand `k` goes to `i * len(operands) + k` along `dim`."""
    source, count = _first(operands), len(operands)
    _check_stretch(source.shape, result.shape, dim, count)
    _check_types(operands, result, count)

    def stacked(layout: LinearLayout, size: int) -> Distributed:
        return Distributed(source.element, layout.reshape(_inserted(source.shape, dim + 1, size)))

    return map_concat([stacked(source.layout, 1)] * count, stacked(result.layout, count))


def _first(operands: Sequence[Distributed]) -> Distributed:
    if not operands:
        raise UnsupportedError("concat: there are no operands")
    return operands[0]


def _grid(source: Sequence[int], result: Sequence[int]) -> tuple[int, ...]:
    """How many operands lie along each dimension."""
    if len(source) != len(result):
        raise UnsupportedError(
            f"concat: the operands have rank {len(source)}, but the result has rank {len(result)}"
        )
    for dim, (part, size) in enumerate(zip(source, result, strict=True)):
        if size % part:
            raise UnsupportedError(
                f"concat: the result's size {size} along dimension {dim} is not a multiple of "
                f"the operands' {part}"
            )
    if not all(map(is_power_of_two, result)):
        raise UnsupportedError(
            f"concat: registers cannot hold a result of shape {list(result)}, whose sizes are not "
            "all powers of two; pad it, or store each operand on its own"
        )
    return tuple(size // part for part, size in zip(source, result, strict=True))


def _check_types(operands: Sequence[Distributed], result: Distributed, cells: int) -> None:
    source = operands[0]
    if len(operands) != cells:
        raise UnsupportedError(
            f"concat: {list(result.shape)} takes {cells} operands of {list(source.shape)}, "
            f"not {len(operands)}"
        )
    for number, operand in enumerate(operands):
        if operand != source:
            aspects = ("element", "shape", "layout")
            aspect = next(a for a in aspects if getattr(operand, a) != getattr(source, a))
            raise UnsupportedError(
                f"concat: operand {number} has the {aspect} {getattr(operand, aspect)}, "
                f"but operand 0 has {getattr(source, aspect)}"
            )
    if result.element != source.element:
        raise UnsupportedError(
            f"concat: the operands hold {source.element}, but the result holds {result.element}"
        )


def _stretched(shape: Sequence[int], dim: int, count: int) -> tuple[int, ...]:
    if not 0 <= dim < len(shape):
        raise ArgumentError(f"concat: a tensor of rank {len(shape)} has no dimension {dim}")
    stretched = (*shape[:dim], shape[dim] * count, *shape[dim + 1 :])
    _grid(shape, stretched)
    return stretched


def _check_stretch(source: Sequence[int], result: Sequence[int], dim: int, count: int) -> None:
    if (expected := _stretched(source, dim, count)) != result:
        raise UnsupportedError(
            f"concat: {count} operands of {list(source)} along dimension {dim} make "
            f"{list(expected)}, not {list(result)}"
        )


def _inserted(shape: Sequence[int], dim: int, *sizes: int) -> tuple[int, ...]:
    return (*shape[:dim], *sizes, *shape[dim:])


def concat_layout(source: LinearLayout, shape: Sequence[int]) -> LinearLayout:
    """A legal result layout: the registers of operand 0, then those of operand 1, and so on."""
    _grid(source.shape, shape)
    rank, register = len(shape), source.register
    for dim in reversed(range(rank)):
        register += bases_along(dim, source.shape[dim], shape[dim], rank)
    return replace(source, shape=tuple(shape), register=register)


def interleave_layout(source: LinearLayout, dim: int, count: int) -> LinearLayout:
    """A legal result layout that takes a register from each operand in turn."""
    shape = _stretched(source.shape, dim, count)
    column = source.reshape(_inserted(source.shape, dim + 1, 1))
    turns = bases_along(dim + 1, 1, count, len(column.shape))
    stack = _inserted(source.shape, dim + 1, count)
    return replace(column, shape=stack, register=turns + column.register).reshape(shape)


def stays_blocked(layout: Blocked, source_shape: Sequence[int], shape: Sequence[int]) -> bool:
    """Whether the operands' own blocked layout is also legal for their concat.

    It is, unless threads that held copies of an operand would spread over the result.
    """
    _grid(source_shape, shape)
    source, result = (LinearLayout.from_blocked(layout, s) for s in (source_shape, shape))
    return (source.lane, source.warp) == (result.lane, result.warp)


def interleave_blocked(layout: Blocked, dim: int, count: int) -> Blocked:
    """A blocked result layout for interleaving, which is legal at every shape."""
    return replace(layout, size_per_thread=_stretched(layout.size_per_thread, dim, count))


def is_identity(operands: Sequence[Distributed], result: Distributed) -> bool:
    """Whether the concat can be replaced by its only operand."""
    return list(operands) == [result]


def sliced_operand(
    operands: Sequence[Distributed], result: Distributed, offsets: Sequence[int], part: Distributed
) -> int | None:
    """The operand that can replace the slice of a concat at `offsets` with the type `part`."""
    map_concat(operands, result)
    if len(offsets) != len(result.shape) or part != operands[0]:
        return None
    cell, local = zip(*map(divmod, offsets, part.shape), strict=True)
    grid = _grid(part.shape, result.shape)
    inside = all(0 <= index < count for index, count in zip(cell, grid, strict=True))
    return flatten(cell, grid) if inside and not any(local) else None


@dataclass(frozen=True, slots=True)
class Step:
    """An op that only renames registers, and the layout of its results.

    `tt.join` pairs value `i` of `n` with value `i + n / 2`. `tt.split` undoes that: every first
    result comes before every second one. The others apply to each value.
    """

    op: str
    layout: LinearLayout
    order: tuple[int, ...] = ()  # Of a `tt.trans`.


def join_steps(
    source: LinearLayout, result: LinearLayout, dim: int, *, interleaved: bool = False
) -> tuple[Step, ...]:
    """A concat or an interleaving along `dim`, in ops that every vendor has.

    The layouts are worked out back from `result`, so that each join puts its registers in their
    final order. A conversion comes first only if `source` has its own in another order.
    """
    count = math.prod(_grid(source.shape, result.shape))
    _check_stretch(source.shape, result.shape, dim, count)
    operands, whole = [Distributed("", source)] * count, Distributed("", result)
    mapping = map_interleave(operands, whole, dim) if interleaved else map_concat(operands, whole)
    choosing = [(operand, register) for operand, register in mapping.bases if operand]
    rank, joins = len(source.shape), count.bit_length() - 1
    if sorted(choosing) != [(1 << bit, 0) for bit in range(joins)]:
        raise UnsupportedError(
            "concat: to be joined, each bit of the operand's number needs one register basis that "
            f"does nothing else, but the result has {result}"
        )

    at = dim + interleaved
    layout = result.reshape(_inserted(source.shape, at, *[2] * joins))
    backward = [Step("tt.reshape", result)] if joins else []
    if joins and at < rank:
        order = _inserted(range(rank), at, *range(rank, rank + joins))
        backward.append(Step("tt.trans", layout, order))
        layout = layout.transpose(_inverse(order))
    for _ in range(joins):
        backward.append(Step("tt.join", layout))
        layout = _half(layout)
    if layout != source:
        backward.append(Step("ttg.convert_layout", layout))
    return tuple(reversed(backward))


def split_steps(
    whole: LinearLayout, part: LinearLayout, dim: int, *, interleaved: bool = False
) -> tuple[Step, ...]:
    """The inverse of `join_steps`: consecutive parts of `whole`, or its every n-th element."""
    joining = (Step("", part), *join_steps(part, whole, dim, interleaved=interleaved))
    backward = [
        Step("tt.split" if step.op == "tt.join" else step.op, before.layout, _inverse(step.order))
        for before, step in pairwise(joining)
    ]
    return tuple(reversed(backward))


def _half(layout: LinearLayout) -> LinearLayout:
    """Without the last dimension, which one register basis spans."""
    levels = (tuple(basis[:-1] for basis in bases if not basis[-1]) for bases in layout.levels)
    return LinearLayout(layout.shape[:-1], *levels)


def _inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(map(order.index, range(len(order))))
