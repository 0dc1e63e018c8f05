"""Finds the sums of products in a nest, and which axes are their rows, columns and depths."""

from __future__ import annotations

from collections.abc import Iterator, Set
from dataclasses import dataclass

from ....ir.kernel import Reduce, Tile
from ..machine import MatrixUnit
from ..nest import Nest
from ..terms import Terms, operands, reduced_axes


@dataclass(frozen=True)
class Product:
    left: Tile
    right: Tile
    column: str
    depth: str


@dataclass(frozen=True)
class Matrices:
    """One way to see a nest as matrices that share their rows. Other axes get tiles of 1."""

    row: str
    tiled: frozenset[str]
    products: dict[str, Product]  # Under the name of the multiplication's result.

    def dot(self, pool: Terms, tile: Tile, over: Set[str]) -> Product | None:
        """The sum of `tile` as a product, whether it is one of the nest's or is rebuilt."""
        for left, right in _both_ways(factors(pool, tile)):
            ours, theirs = (self.tiled.intersection(side.axes) for side in (left, right))
            if len(ours) == len(theirs) == 2 and ours - theirs == {self.row}:
                (column,), (depth,) = theirs - ours, theirs & ours
                if depth in over and column not in over:
                    return Product(left, right, column, depth)
        return None


def factors(pool: Terms, tile: Tile) -> tuple[Tile, ...]:
    """Of a multiplication, as they were before both were widened from one type."""
    wide = pool.operands_of(tile, "mul")
    narrow = tuple(x for factor in wide for x in pool.operands_of(factor, "cast"))
    is_exact = len(narrow) == 2 and narrow[0].dtype is narrow[1].dtype
    return narrow if is_exact and narrow[0].dtype.compute is tile.dtype else wide


def _both_ways(pair: tuple[Tile, ...]) -> list[tuple[Tile, ...]]:
    return [pair, pair[::-1]] if pair else []


def _product(nest: Nest, term: Reduce, left: Tile, right: Tile) -> Product | None:
    over = reduced_axes(term)
    columns = set(right.axes).difference(left.axes, over, nest.pinned)
    depths = over.intersection(left.axes, right.axes)
    if not columns or not depths:
        return None
    return Product(left, right, _best_axis(nest, columns), _best_axis(nest, depths))


def _best_axis(nest: Nest, axes: Set[str]) -> str:
    """The innermost of those that can fill a tile, or else the longest."""
    return max(axes, key=lambda axis: (min(nest.length(axis), 64), nest.axes.index(axis)))


def orientations(nest: Nest, unit: MatrixUnit) -> Iterator[Matrices]:
    """The best first: it leaves the stores contiguous along columns."""
    sums = [
        (term, left, right)
        for term in nest.reductions
        if term.combiner == "sum"
        for left, right in _both_ways(factors(nest.pool, term.operand))
        if left.dtype in unit.flops_per_us
    ]
    kept = [term.result.axes for term in nest.reductions] + [store.axes for store in nest.stores]
    free = set(nest.axes).intersection(*kept) - nest.reduced - nest.pinned
    owns = (free.intersection(left.axes).difference(right.axes) for _, left, right in sums)
    rows = dict.fromkeys(_best_axis(nest, own) for own in owns if own)
    stored = next(stream for stream in nest.streams if stream.is_store)
    for row in sorted(rows, key=lambda row: row == stored.contiguous_axis):
        products = {
            term.operand.name: product
            for term, left, right in sums
            if row in left.axes
            and row not in right.axes
            and (product := _product(nest, term, left, right))
        }
        tiled = frozenset([row, *(a for p in products.values() for a in (p.column, p.depth))])
        matrices = Matrices(row, tiled, products)
        if products and _is_planar(nest, matrices):
            yield matrices


def _is_planar(nest: Nest, matrices: Matrices) -> bool:
    """Whether every tile that must exist has at most two tiled axes."""
    for term in nest.terms:
        if term.result.name in matrices.products:
            continue
        if isinstance(term, Reduce) and term.operand.name in matrices.products:
            if not matrices.dot(nest.pool, term.operand, reduced_axes(term)):
                return False
        elif any(
            len(matrices.tiled.intersection(t.axes)) > 2 for t in (term.result, *operands(term))
        ):
            return False
    return all(len(matrices.tiled.intersection(store.axes)) <= 2 for store in nest.stores)
