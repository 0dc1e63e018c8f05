"""Shares long reductions among blocks, in two launches.

The first reduces each part of an axis into scratch memory. The second combines the parts, always
in the same order, and does whatever needed the totals.
"""

from __future__ import annotations

from dataclasses import dataclass

from ...ir.dtypes import DType
from ...ir.expr import Expr, product
from ...ir.kernel import Access, Buffer, Pointwise, Reduce, Store, Tile
from ...ir.marks import Direction
from ...ir.types import TensorType
from .nest import Nest, group_stores, make_store
from .running import Running, find_running
from .terms import Substitution, Term, operands, reduced_axes
from .trace import flat_offset


@dataclass(frozen=True)
class Split:
    first: list[Nest]
    second: list[Nest]
    scratch: list[Buffer]


def part_extent(total: Expr, chunk: Expr, part: str) -> Expr:
    """The length of each run, where the last are cut short."""
    return chunk.min(total - total.min(chunk * part))


def split(nest: Nest, chunks: dict[str, Expr], parts: int) -> Split:
    """Cuts each of the axes in `chunks` into `parts` runs of that length."""
    return _Splitter(nest, chunks, parts).split()


class _Splitter:
    def __init__(self, nest: Nest, chunks: dict[str, Expr], parts: int) -> None:
        self._nest = nest
        self._pool = pool = nest.pool
        self._part = pool.new_axis(Expr.of(parts))
        positions, heirs = {}, {}
        for axis, chunk in chunks.items():
            total, start = nest.extent(axis), chunk * self._part
            extent = chunk if chunk * parts == total else part_extent(total, chunk, self._part)
            heirs[axis] = (pool.new_axis(extent),)
            positions[axis] = start + heirs[axis][0]
        self._change = Substitution(positions, heirs)
        self._running = find_running(nest)
        self._early: dict[str, Tile] = {}  # Terms that the first launch can compute.
        self._partial: dict[str, Tile] = {}
        self._saved: dict[Access, Store] = {}

    def split(self) -> Split:
        nest, pool = self._nest, self._pool
        for term in nest.terms:
            self._compute_first(term)
        early = [
            store
            for store in nest.stores
            if store.value.name in self._early
            and not self._change.heirs.keys().isdisjoint(store.axes)
        ]
        late = [store for store in nest.stores if store not in early]
        first_roots = [store.value for store in early]
        first_roots += [r.operand for r in nest.reductions if r.result.name in self._partial]
        # A reduction that both launches need is passed on, so that it has the same bits in both.
        passed_on = {
            term.result.name
            for term in pool.closure(first_roots)
            if isinstance(term, Reduce) and term.result.name in self._early
        }
        tiles = self._compute_second(late, passed_on)
        first = [nest.move_store(store, self._early, self._change) for store in early]
        second = [nest.move_store(store, tiles, Substitution()) for store in late]
        needed = {stream.access for stream in Nest(pool, tuple(second)).streams}
        saved = [store for access, store in self._saved.items() if access in needed]
        return Split(
            group_stores(pool, first + saved),
            group_stores(pool, second),
            [store.access.buffer for store in saved],
        )

    def _compute_first(self, term: Term) -> None:
        pool, name = self._pool, term.result.name
        is_early = all(tile.name in self._early for tile in operands(term))
        if not isinstance(term, Reduce) or self._change.heirs.keys().isdisjoint(reduced_axes(term)):
            if is_early:
                self._early[name] = pool.rebuild(term, self._early, self._change)
        elif is_early:
            self._partial[name] = pool.rebuild(term, self._early, self._change)
        elif pair := self._corrected(term):
            pool.origin = pool.origin_of(term.result)
            inputs = [self._early[tile.name] for tile in pair.inputs]
            local = pair.about(
                pool, inputs, self._partial[pair.lead.result.name], self._count(term)
            )
            self._partial[name] = pool.reduce(
                term.combiner, local, self._change.axes(reduced_axes(term))
            )

    def _corrected(self, term: Reduce) -> Running | None:
        pair = self._running.get(term.result.name)
        return (
            pair
            if pair and pair.follower is term and pair.lead.result.name in self._partial
            else None
        )

    def _count(self, term: Reduce) -> Tile:
        count = product(self._pool.extents[axis] for axis in self._change.axes(reduced_axes(term)))
        return self._pool.cast(self._pool.index(count, DType.I64), DType.F32)

    def _compute_second(self, stores: list[Store], passed_on: set[str]) -> dict[str, Tile]:
        pool, tiles = self._pool, {}
        for term in pool.closure(store.value for store in stores):
            name = term.result.name
            pool.origin = pool.origin_of(term.result)
            if name in passed_on:
                tiles[name] = self._pass_on(self._early[name], term.result.axes, self._change)
            elif name in self._partial and isinstance(term, Reduce):
                tiles[name] = self._combine(term, tiles)
            else:
                tiles[name] = self._add_parts(term, tiles) or pool.rebuild(
                    term, tiles, Substitution()
                )
        return tiles

    def _combine(self, term: Reduce, tiles: dict[str, Tile]) -> Tile:
        pool, axes = self._pool, [self._part, *term.result.axes]
        value = self._pass_on(self._partial[term.result.name], axes, Substitution())
        if pair := self._corrected(term):
            lead = pool[tiles[pair.lead.result.name]]
            assert isinstance(lead, Reduce)
            value = pair.correct(
                pool, lead.operand, value, self._count(term), tiles[pair.centre.name]
            )
        return pool.reduce(term.combiner, value, [self._part])

    def _add_parts(self, term: Term, tiles: dict[str, Tile]) -> Tile | None:
        """A sum of split sums, as one sum over the parts."""
        if not isinstance(term, Pointwise) or term.op != "add":
            return None
        sums = [self._pool[tiles[tile.name]] for tile in term.operands]
        parts = [
            made.operand
            for made in sums
            if isinstance(made, Reduce)
            and made.combiner == "sum"
            and reduced_axes(made) == {self._part}
        ]
        if len(parts) < 2:
            return None
        return self._pool.reduce("sum", self._pool.apply("add", *parts), [self._part])

    def _pass_on(
        self, value: Tile, axes: list[str] | tuple[str, ...], written_at: Substitution
    ) -> Tile:
        """A value of the first launch, loaded in the second."""
        pool = self._pool
        order = [axis for axis in self._nest.axes if axis in axes]
        if self._part in axes:
            # Parts of a column reduction are rows themselves, and so stay contiguous.
            is_column = self._nest.direction(next(iter(self._change.heirs))) is Direction.Y
            made = pool[value]  # So are those of a matrix product, which a matrix unit stores.
            factors = pool.operands_of(made.operand, "mul") if isinstance(made, Reduce) else ()
            is_matrix = bool(factors) and not any(set(order) <= set(f.axes) for f in factors)
            order.insert(0 if is_column or is_matrix else len(order), self._part)
        name = pool.names.identifier(f"{pool.origin.name}_parts")
        shape = tuple(pool.extents[axis] for axis in order)
        buffer = Buffer(name, TensorType(value.dtype, shape), name)
        access = Access(buffer, flat_offset(tuple(map(Expr.of, order)), buffer))
        written = pool.move_access(access, {}, written_at)
        self._saved[access] = make_store(pool, written, value, pool.origin.source)
        return pool.load(access)
