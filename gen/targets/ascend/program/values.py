"""What instructions work on: memory, views of it, and scalars."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from .....ir.expr import ZERO, Expr, ExprLike
from ..hardware import Element, Memory, Route


@dataclass(frozen=True, slots=True)
class Buffer:
    """A stretch of on-chip memory that synchronises nothing: a TBuf."""

    name: str
    nbytes: int
    memory: Memory = Memory.UB


@dataclass(frozen=True, slots=True)
class Queue:
    """`slots` buffers of `nbytes` each, handed out in turn: a TQue."""

    name: str
    route: Route
    nbytes: int
    slots: int = 2


@dataclass(frozen=True, slots=True)
class LocalTensor:
    """Elements on the chip. The statement that declares it says where."""

    name: str
    element: Element
    length: int
    memory: Memory = Memory.UB

    @property
    def nbytes(self) -> int:
        return self.length * self.element.size


@dataclass(frozen=True, slots=True)
class GlobalTensor:
    """The memory behind the kernel parameter `pointer`. No two of them overlap."""

    name: str
    element: Element
    pointer: str
    written_once: bool = False  # A promise that no two accesses to it conflict.


Tensor = LocalTensor | GlobalTensor


@dataclass(frozen=True, slots=True)
class View:
    """A tensor read as `element`s, from the one at `offset` onward."""

    tensor: Tensor
    element: Element
    offset: Expr = ZERO

    def __getitem__(self, offset: ExprLike) -> View:
        return View(self.tensor, self.element, self.offset + offset) if offset != 0 else self

    def reinterpret(self, element: Element) -> View:
        offset = (self.offset * self.element.size).exact_div(element.size)
        if offset is None:
            raise ValueError(f"{self.tensor.name}[{self.offset}] is not aligned for {element}")
        return View(self.tensor, element, offset)


@dataclass(frozen=True, slots=True)
class Number:
    value: bool | int | float
    element: Element


@dataclass(frozen=True, slots=True)
class Variable:
    name: str


@dataclass(frozen=True, slots=True)
class Read:
    """The first element of a view, fetched by the scalar pipe."""

    view: View


@dataclass(frozen=True, slots=True)
class Apply:
    """A pointwise op of the kernel level on the scalar pipe; `element` is the result's type."""

    op: str
    element: Element
    operands: tuple[Scalar, ...]


Scalar = Expr | Number | Variable | Read | Apply  # An Expr is an int64_t.


def parts(value: Scalar | View) -> Iterator[Scalar | View]:
    """`value` and all that it is made of."""
    yield value
    match value:
        case View():
            yield value.offset
        case Read():
            yield from parts(value.view)
        case Apply():
            for operand in value.operands:
                yield from parts(operand)
