"""Copies operands with odd rows into aligned scratch, from where the unit is fed much faster."""

from __future__ import annotations

from ....ir.expr import ONE, Expr
from ....ir.kernel import Access, Buffer, Load, Store, Tile
from ....ir.types import TensorType
from ..machine import MatrixUnit
from ..nest import Nest, group_stores, make_store
from ..splitting import Split
from ..terms import Substitution
from ..trace import flat_offset

_LEAST_REUSE = 64  # How often each element must be used, for a copy to be worth trying.


def is_misaligned(load: Load, unit: MatrixUnit) -> bool:
    """Whether it is a matrix of narrow elements, and its rows may start anywhere."""
    access, axes, itemsize = load.access, load.result.axes, load.result.dtype.itemsize
    strides = [stride for axis in axes if (stride := access.offset.stride(axis)) is not None]
    is_plain = len(strides) == len(axes) > 1 and not (access.guards or access.indices)
    return (
        is_plain
        and itemsize <= 2
        and ONE in strides
        and any(
            step.divisor * itemsize % unit.row_alignment
            for step in (*strides, access.offset.partition(axes)[1])
            if step != ONE
        )
    )


def aligned(nest: Nest, unit: MatrixUnit) -> Split | None:
    pool, uses = nest.pool, nest.elements(nest.axes)
    copies: list[Store] = []
    tiles: dict[str, Tile] = {}
    for term in () if nest.pinned else nest.terms:
        if (
            isinstance(term, Load)
            and not nest.reduced.isdisjoint(term.result.axes)
            and uses >= _LEAST_REUSE * nest.elements(term.result.axes)
            and is_misaligned(term, unit)
        ):
            pool.origin = pool.origin_of(term.result)
            place = _aligned_place(nest, term, unit)
            copies.append(make_store(pool, place, term.result, term.source))
            tiles[term.result.name] = pool.load(place)
        else:
            tiles[term.result.name] = pool.rebuild(term, tiles, Substitution())
    if not copies:
        return None
    stores = tuple(nest.move_store(store, tiles, Substitution()) for store in nest.stores)
    scratch = [copy.access.buffer for copy in copies]
    return Split(group_stores(pool, copies), [Nest(pool, stores)], scratch)


def _aligned_place(nest: Nest, load: Load, unit: MatrixUnit) -> Access:
    offset, dtype = load.access.offset, load.result.dtype
    axes = sorted(load.result.axes, key=lambda a: (offset.stride(a) == ONE, nest.axes.index(a)))
    run = unit.row_alignment // dtype.itemsize
    shape = (*map(nest.extent, axes[:-1]), nest.extent(axes[-1]).ceil_div(run) * run)
    name = nest.pool.names.identifier(f"{load.access.buffer.name}_aligned")
    buffer = Buffer(name, TensorType(dtype, shape), name)
    return Access(buffer, flat_offset(tuple(map(Expr.of, axes)), buffer))
