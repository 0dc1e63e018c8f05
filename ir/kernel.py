"""The kernel level, which every target shares: tile ops over named axes.

A section cuts each of its axes into tiles. A tile value has one lane per position of the tiles of
its axes. In an index expression, an axis's name stands for the lane's position along the whole
axis. Lanes at or past an axis's extent are padding: they are never loaded or stored, and hold
anything until a `Fill` sets them. Operands broadcast by axis name.

Arithmetic is on f32, i32, i64 and bool alone. Other types only pass through loads, stores, fills,
a `Dot`'s operands, and casts to or from their `DType.compute`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Literal

from .condition import Condition
from .dtypes import DType, Scalar
from .expr import ZERO, Expr, product
from .types import TensorType

Combiner = Literal["sum", "prod", "max", "min"]

COMBINING_OP: dict[Combiner, str] = {
    "sum": "add",
    "prod": "mul",
    "max": "maximum",
    "min": "minimum",
}


def identity(combiner: Combiner, dtype: DType) -> Scalar:
    lowest, highest = dtype.limits
    value = {"sum": 0, "prod": 1, "max": lowest, "min": highest}[combiner]
    return float(value) if dtype.is_float else value


@dataclass(frozen=True, slots=True)
class Buffer:
    """A dense row-major tensor in global memory, aligned to 16 bytes. A bool takes one byte."""

    name: str
    type: TensorType
    label: str  # The graph's own name for it, which may be any text.


class Role(StrEnum):
    GRID = "grid"  # Each tile goes to its own block.
    LOOP = "loop"  # A `Loop` visits the tiles in turn.
    HELD = "held"  # One tile covers the axis.
    WHOLE = "whole"  # One tile is exactly as long as the axis; `tile` is only its typical length.


@dataclass(frozen=True, slots=True)
class Axis:
    """The extent of an axis off the grid may mention grid axes whose tile is 1."""

    name: str
    extent: Expr
    tile: int
    role: Role
    pieces: int = 1  # The body repeats its ops along this axis for so many pieces of a longer one.

    @property
    def steps(self) -> Expr:
        return self.extent.ceil_div(self.tile)

    @property
    def is_ragged(self) -> bool:
        """Whether some tile may have padding lanes."""
        if self.role is Role.HELD:
            return self.extent != self.tile
        return self.role is not Role.WHOLE and self.extent.divisor % self.tile != 0


@dataclass(frozen=True, slots=True)
class Tile:
    """A value. Its name is unique in the section, and its axes are in the section's order."""

    name: str
    dtype: DType
    axes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Access:
    """The element at `offset`, for each lane where no guard is negative.

    Besides axes and sizes, the expressions may name the integer tiles in `indices`.
    """

    buffer: Buffer
    offset: Expr
    guards: tuple[Expr, ...] = ()
    indices: tuple[Tile, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class _Op:
    source: str = ""  # Which op of the graph this helps to compute, for comments. Any text.


@dataclass(frozen=True, slots=True)
class Constant(_Op):
    """Its result has no axes."""

    result: Tile
    value: Scalar


@dataclass(frozen=True, slots=True)
class Index(_Op):
    """The value of an expression in axes and sizes at each lane, as i32 or i64."""

    result: Tile
    value: Expr


@dataclass(frozen=True, slots=True)
class Load(_Op):
    """Lanes that a guard turns off hold anything."""

    result: Tile
    access: Access
    last_use: bool = True  # False where the block will read the same memory again.


@dataclass(frozen=True, slots=True)
class Pointwise(_Op):
    """A primitive pointwise op of the graph, or `cast`, or `fma`.

    `copy` spreads its operand over further axes. `fma` is a * b + c, rounded once or twice as long
    as a target always does the same. Where `approximate` is set the result is rounded to 16 bits
    before anyone sees it, so a few more units of f32 error are harmless.
    """

    result: Tile
    op: str
    operands: tuple[Tile, ...]
    approximate: bool = False


@dataclass(frozen=True, slots=True)
class Fill(_Op):
    """`operand` in lanes that are inside every axis of `along`, and `padding` in the others."""

    result: Tile
    operand: Tile
    along: tuple[str, ...]
    padding: Tile


@dataclass(frozen=True, slots=True)
class Reduce(_Op):
    """Combines every lane, padding too, along the operand's axes that the result lacks.

    The type is f32, i32 or i64. A NaN wins a max or a min.
    """

    result: Tile
    combiner: Combiner
    operand: Tile


@dataclass(frozen=True, slots=True)
class Dot(_Op):
    """`accumulator` plus the products of every lane, padding too, summed along `depth`.

    `left` runs along `row` and `depth`, and `right` along `depth` and `column`; any other axes
    have tiles of 1. The two have one type, and the result has that type's `compute`.
    """

    result: Tile
    left: Tile
    right: Tile
    accumulator: Tile | None
    row: str
    column: str
    depth: str


@dataclass(frozen=True, slots=True)
class Store(_Op):
    """Writes one element for each lane of `axes`, which include the value's own."""

    access: Access
    value: Tile
    axes: tuple[str, ...]
    first_of: tuple[str, ...] = ()  # Only blocks in the first tile of these grid axes write.


@dataclass(frozen=True, slots=True)
class Carry:
    """`inside` is `initial`, then the last trip's `next`; `result` is its value after the loop."""

    inside: Tile
    initial: Tile
    next: Tile
    result: Tile


@dataclass(frozen=True, slots=True)
class Loop(_Op):
    """Runs `body` for each tile of an axis, which may have none. Only carries outlive a trip."""

    axis: str
    carries: tuple[Carry, ...]
    body: tuple[Op, ...]
    backward: bool = False  # A hint: the last tiles are likelier to be in a cache.
    # A hint: a trip changes nothing if one of these linear expressions is negative in all lanes.
    margins: tuple[Expr, ...] = ()


Step = Constant | Index | Load | Pointwise | Fill | Reduce | Dot | Store
Op = Step | Loop


def operands(op: Op) -> tuple[Tile, ...]:
    """What `op` itself reads; the ops in a loop's body have their own."""
    match op:
        case Load():
            return op.access.indices
        case Pointwise():
            return op.operands
        case Fill():
            return op.operand, op.padding
        case Reduce():
            return (op.operand,)
        case Dot():
            return op.left, op.right, *filter(None, [op.accumulator])
        case Store():
            return op.value, *op.access.indices
        case Loop():
            return tuple(tile for carry in op.carries for tile in (carry.initial, carry.next))
    return ()


def axes_of(step: Step) -> tuple[str, ...]:
    """Those of its result, or of what it stores."""
    return step.axes if isinstance(step, Store) else step.result.axes


def walk(body: Sequence[Op]) -> Iterator[Op]:
    """Every op in order, a loop before its body."""
    for op in body:
        yield op
        if isinstance(op, Loop):
            yield from walk(op.body)


@dataclass(frozen=True)
class Section:
    """A body that each block of a grid runs. Axes are outermost first; blocks count row-major."""

    axes: tuple[Axis, ...]
    body: tuple[Op, ...]
    # The run-time sizes that its tiles suit. It is right for any.
    typical: Mapping[str, int] = field(default_factory=dict, compare=False)

    @cached_property
    def axis(self) -> dict[str, Axis]:
        return {axis.name: axis for axis in self.axes}

    @property
    def grid(self) -> tuple[Axis, ...]:
        return tuple(axis for axis in self.axes if axis.role is Role.GRID)

    @property
    def blocks(self) -> Expr:
        return product(axis.steps for axis in self.grid)

    @cached_property
    def widest(self) -> int:
        """The lanes of its largest tile, in all its pieces."""
        spans = {axes_of(op) for op in walk(self.body) if not isinstance(op, Loop)}
        lanes = {axis.name: axis.tile * axis.pieces for axis in self.axes}
        return max(math.prod(map(lanes.__getitem__, axes)) for axes in spans)

    @cached_property
    def dots(self) -> tuple[Dot, ...]:
        """They share one `row`, which is on the grid, and which every reduction's result has."""
        return tuple(op for op in walk(self.body) if isinstance(op, Dot))

    def shape(self, axes: Sequence[str]) -> tuple[int, ...]:
        return tuple(self.axis[name].tile for name in axes)


@dataclass(frozen=True)
class Kernel:
    """One launch. Its sections are independent, and share the blocks side by side."""

    name: str
    reads: tuple[Buffer, ...]
    writes: tuple[Buffer, ...]
    sizes: tuple[str, ...]  # The run-time sizes that it takes, after the buffers.
    sections: tuple[Section, ...]
    ops: tuple[str, ...]  # The graph's nodes that it computes.
    twin_of: Kernel | None = None  # An earlier one whose code, and name, it shares.
    when: Condition | None = None  # At other sizes, other kernels do its work.

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.reads + self.writes

    def passed_for(self, buffer: Buffer) -> Buffer:
        """What this launch passes where its code, which may be a twin's, names `buffer`."""
        return self.buffers[(self.twin_of or self).buffers.index(buffer)]

    @property
    def blocks(self) -> Expr:
        return sum((section.blocks for section in self.sections), ZERO)
