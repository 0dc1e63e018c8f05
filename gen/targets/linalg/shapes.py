"""Recovers one index for each dimension of a buffer from the kernel level's flat offset."""

from collections.abc import Mapping

from ....ir.expr import ZERO, Expr
from ....ir.kernel import Access, Buffer
from ...schedule.bounds import always_holds
from .arithmetic import ELEMENTS
from .program import MemRef


def memref_of(buffer: Buffer) -> MemRef:
    return MemRef(buffer.name, ELEMENTS[buffer.type.dtype], buffer.type.shape)


def unflatten(access: Access, extents: Mapping[str, Expr]) -> tuple[Expr, ...] | None:
    """None unless each index provably stays inside its dimension, with no new division."""
    shape = access.buffer.type.shape
    offset, inner = access.offset, list[Expr]()
    for size in reversed(shape[1:]):
        found = _last_index(offset, size, access.guards, extents)
        if found is None:
            return None
        offset, index = found
        inner.insert(0, index)
    return (offset, *inner) if shape else ()


def _last_index(
    offset: Expr, size: Expr, guards: tuple[Expr, ...], extents: Mapping[str, Expr]
) -> tuple[Expr, Expr] | None:
    """The quotient and the remainder of `offset` by `size`."""

    def holds(margin: Expr) -> bool:
        return any(always_holds(margin - guard, extents) for guard in (ZERO, *guards))

    rest = offset.split_multiples(size)[1]
    if size.constant:
        varying, fixed = rest.partition(rest.symbols)
        rest = varying + fixed % size
    # A flip borrows a row from the quotient. A concat's guards are its index, from either end.
    for index in (rest, rest + size, rest - size, *guards, *(size - 1 - g for g in guards)):
        quotient = (offset - index).exact_div(size)
        if quotient is not None and holds(index) and holds(size - 1 - index):
            return quotient, index
    return None
