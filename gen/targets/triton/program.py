"""The Triton level: a kernel as the MLIR ops that are printed, and that the emulator runs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from ....ir.dtypes import DType, Scalar
from ....ir.layouts import Layout

# MLIR's integers have no sign, and a bool in memory is a byte.
ELEMENTS = {dtype: dtype.value for dtype in DType} | {DType.BOOL: "i1", DType.U8: "i8"}
STORED_ELEMENTS = ELEMENTS | {DType.BOOL: "i8"}


@dataclass(frozen=True, slots=True)
class Type:
    """A scalar, or with a layout a tensor, of `element` or of pointers to it."""

    element: str
    shape: tuple[int, ...] = ()
    layout: Layout | None = None
    is_pointer: bool = False

    def of(self, element: str) -> Type:
        return replace(self, element=element, is_pointer=False)

    @property
    def is_float(self) -> bool:
        return not self.element.startswith("i")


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
    region: Region | None = None
    comments: tuple[str, ...] = ()  # Printed above it.


@dataclass(frozen=True)
class Function:
    name: str
    warps: int
    body: Region
    starts_early: bool = False  # It may be launched before the kernel ahead of it has finished.
    notes: tuple[str, ...] = ()


def walk(region: Region) -> Iterator[Op]:
    for op in region.ops:
        yield op
        if op.region:
            yield from walk(op.region)


def without_dead_ops(region: Region, used: set[str]) -> Region:
    """Adds the names that the region reads to `used`."""
    kept: list[Op] = []
    used.update(value.name for value in region.yields)
    for op in reversed(region.ops):
        if op.results and not op.region and used.isdisjoint(r.name for r in op.results):
            if op.comments and kept:
                kept[-1] = replace(kept[-1], comments=kept[-1].comments or op.comments)
            continue
        used.update(value.name for value in op.operands)
        kept.append(replace(op, region=without_dead_ops(op.region, used)) if op.region else op)
    return replace(region, ops=tuple(reversed(kept)))
