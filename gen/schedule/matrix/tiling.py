"""Chooses each axis's role and tile, for a nest that is seen as matrices."""

from collections.abc import Iterator

from ....ir.kernel import Axis, Role
from ..machine import Machine, MatrixUnit
from ..nest import Nest
from ..tiling import grids, usual_tile, whole_tile
from .products import Matrices


def matrix_tilings(
    nest: Nest, matrices: Matrices, machine: Machine, unit: MatrixUnit
) -> Iterator[tuple[Axis, ...]]:
    products = matrices.products.values()
    columns = {product.column for product in products}
    itemsize = min(product.left.dtype.itemsize for product in products)
    stored = {axis for store in nest.stores for axis in store.axes}
    least_rows, least_columns, least_depth = unit.least_tile
    least = dict.fromkeys(columns, least_columns) | {matrices.row: least_rows}
    least |= {p.depth: max(least.get(p.depth, 1), least_depth // itemsize) for p in products}
    covering = {axis: whole_tile(nest, axis, machine, least[axis]) for axis in matrices.tiled}
    usual = {axis: usual_tile(nest, axis, machine, least[axis]) for axis in matrices.tiled}
    holdable = {axis for axis, tile in covering.items() if 0 < tile <= unit.most_held}

    def choose(name: str, grid: frozenset[str], tile: int, holds: bool) -> Axis:
        if name not in matrices.tiled:
            tile = 1
        elif holds and name in holdable and name not in grid:
            tile = covering[name]
        else:
            tile = min(max(tile, least[name]), usual[name] or tile + least[name])
        role = Role.GRID if name in grid else Role.HELD if tile == covering.get(name) else Role.LOOP
        return Axis(name, nest.extent(name), tile, role)

    for grid in grids(nest):
        if matrices.row not in grid:
            continue
        # A left operand that is held is loaded once, however many columns go by.
        streams_columns = bool(columns - grid - (stored & holdable))
        for rows, wide, deep in unit.tiles:
            wishes = dict.fromkeys(nest.axes, (deep // itemsize, streams_columns))
            wishes |= {axis: (wide, axis in stored) for axis in columns}
            wishes[matrices.row] = (rows, False)
            yield tuple(choose(name, grid, *wishes[name]) for name in nest.axes)
