"""The Triton level: a kernel as the MLIR ops that are printed, and that the emulator runs."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum

from ....ir.dtypes import DType, Scalar
from ....ir.expr import Expr
from ....ir.kernel import Buffer
from ....ir.layouts import Accumulator, Blocked, Layout, NvmmaShared, SharedLayout
from ..fp8 import FP8_ELEMENTS

# MLIR's integers have no sign, and a bool in memory is a byte.
ELEMENTS = {dtype: dtype.value for dtype in DType} | {DType.BOOL: "i1", DType.U8: "i8"}
ELEMENTS |= FP8_ELEMENTS
STORED_ELEMENTS = ELEMENTS | {DType.BOOL: "i8"}
DISTRIBUTED = Blocked | Accumulator  # The layouts that tiles are computed in.


class Kind(Enum):
    VALUE = "value"  # A scalar, or with a layout a tensor in registers.
    POINTER = "pointer"  # The same, of pointers.
    SHARED = "shared"  # A buffer in shared memory.
    DESCRIPTOR = "descriptor"  # A tensor in global memory, moved a block of this shape at a time.


@dataclass(frozen=True, slots=True)
class Type:
    element: str
    shape: tuple[int, ...] = ()
    layout: Layout | SharedLayout | None = None
    kind: Kind = Kind.VALUE

    def of(self, element: str) -> Type:
        return replace(self, element=element, kind=Kind.VALUE)

    @property
    def is_pointer(self) -> bool:
        return self.kind is Kind.POINTER

    @property
    def is_float(self) -> bool:
        return not self.element.startswith("i")


@dataclass(frozen=True, slots=True)
class Frame:
    """A layout, and the axis and tile for which each of its dimensions stands."""

    dims: tuple[str, ...]
    tiles: tuple[int, ...]
    layout: Layout

    def shape(self, axes: Container[str]) -> tuple[int, ...]:
        return tuple(n if dim in axes else 1 for dim, n in zip(self.dims, self.tiles, strict=True))

    def type(self, element: str, axes: Container[str]) -> Type:
        return Type(element, self.shape(axes), self.layout)


@dataclass(frozen=True, slots=True)
class Value:
    name: str
    type: Type


@dataclass(frozen=True, slots=True)
class Region:
    arguments: tuple[Value, ...]
    ops: tuple[Op, ...]
    yields: tuple[Value, ...] = ()


@dataclass(frozen=True, slots=True)
class Op:
    name: str
    results: tuple[Value, ...]
    operands: tuple[Value, ...]
    attributes: Mapping[str, Scalar | str] = field(default_factory=dict)
    regions: tuple[Region, ...] = ()
    comments: tuple[str, ...] = ()  # Printed above it.


@dataclass(frozen=True)
class TensorMap:
    """What the host encodes for a descriptor. Counts are in elements, outermost dimension first."""

    name: str
    buffer: Buffer
    start: Expr
    extents: tuple[Expr, ...]
    strides: tuple[Expr, ...]
    box: tuple[int, ...]
    encoding: NvmmaShared


@dataclass(frozen=True)
class Function:
    name: str
    warps: int
    body: Region
    starts_early: bool = False  # It may be launched before the kernel ahead of it has finished.
    notes: tuple[str, ...] = ()
    public: bool = True  # A kernel. Any other function is only called.
    tensor_maps: tuple[TensorMap, ...] = ()  # For its first arguments.
    extra_warps: int = 0  # Those of its partitions.
    max_registers: int | None = None
    # If set, each block takes this many tiles at a time until none is left, so one a core will do.
    tiles_per_turn: int | None = None

    def blocks(self, tiles: Expr, cores: Expr) -> Expr:
        return tiles.ceil_div(self.tiles_per_turn).min(cores) if self.tiles_per_turn else tiles


def walk(region: Region) -> Iterator[Op]:
    for op in region.ops:
        yield op
        for inner in op.regions:
            yield from walk(inner)


def without_dead_ops(region: Region, used: set[str]) -> Region:
    """Adds the names that the region reads to `used`."""
    kept: list[Op] = []
    used.update(value.name for value in region.yields)
    for op in reversed(region.ops):
        if op.results and not op.regions and used.isdisjoint(r.name for r in op.results):
            if op.comments and kept:
                kept[-1] = replace(kept[-1], comments=kept[-1].comments or op.comments)
            continue
        used.update(value.name for value in op.operands)
        kept.append(replace(op, regions=tuple(without_dead_ops(r, used) for r in op.regions)))
    return replace(region, ops=tuple(reversed(kept)))
