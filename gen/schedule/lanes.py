"""What one trip of a loop adds to a reduction."""

from __future__ import annotations

from dataclasses import dataclass

from ...ir.kernel import COMBINING_OP, Combiner, Tile, identity
from .matrix.products import Matrices
from .terms import Terms


@dataclass(frozen=True)
class Lanes:
    """Where a fold runs: each set is some of the reduced axes."""

    looped: frozenset[str]
    ragged: frozenset[str]
    local: frozenset[str]  # Reduced within each trip, before the fold.
    matrices: Matrices | None

    def gather(self, pool: Terms, combiner: Combiner, tile: Tile) -> Tile:
        """What a trip adds to each lane."""
        if combiner == "sum" and (dot := self._dot(pool, tile, None)):
            return dot
        padding = pool.constant(identity(combiner, tile.dtype), tile.dtype)
        tile = pool.reduce(combiner, pool.fill(tile, self.ragged & self.local, padding), self.local)
        return pool.fill(tile, self.ragged - self.local, padding)

    def add(
        self, pool: Terms, combiner: Combiner, total: Tile, tile: Tile, scale: Tile | None = None
    ) -> Tile:
        """`total`, times `scale` if there is one, combined with what a trip adds."""
        start = pool.apply("mul", total, scale) if scale else total
        if combiner == "sum" and (dot := self._dot(pool, tile, start)):
            return dot
        added = self.gather(pool, combiner, tile)
        if scale:
            return pool.apply("fma", total, scale, added)
        return pool.apply(COMBINING_OP[combiner], total, added)

    def _dot(self, pool: Terms, tile: Tile, start: Tile | None) -> Tile | None:
        product = self.matrices and self.matrices.dot(pool, tile, self.local)
        if not self.matrices or not product:
            return None
        zero = pool.constant(0, product.left.dtype)
        left, right = (pool.fill(side, self.ragged, zero) for side in (product.left, product.right))
        axes = (self.matrices.row, product.column, product.depth)
        return pool.dot(left, right, start, axes, self.local)
