"""Rewrites a nest's reductions for a tiling: padding is filled, and looped axes are folded."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from ...ir.kernel import Axis, Combiner, Reduce, Role, Store, Tile, identity
from .lanes import Lanes
from .matrix.products import Matrices
from .nest import Nest
from .running import Running, find_running
from .terms import Substitution, Term, reduced_axes


def fold_reductions(nest: Nest, axes: Mapping[str, Axis], matrices: Matrices | None) -> list[Store]:
    folder = _Folder(nest, axes, matrices)
    folder.rebuild(nest.terms)
    return [replace(store, value=folder.tiles[store.value.name]) for store in nest.stores]


class _Folder:
    """Each lane accumulates alone inside a loop, and lanes are combined once, after it.

    Matrices leave no registers for that, so their rows are reduced on every trip.
    """

    def __init__(self, nest: Nest, axes: Mapping[str, Axis], matrices: Matrices | None) -> None:
        self._nest = nest
        self._pool = nest.pool
        self._axes = axes
        self._matrices = matrices
        loops = any(axis.role is Role.LOOP for axis in axes.values())
        found = find_running(nest) if loops else {}
        self._running = {name: pair for name, pair in found.items() if self._can_run(pair)}
        self._folded: dict[Running, list[Tile]] = {}
        self.tiles: dict[str, Tile] = {}

    def _can_run(self, pair: Running) -> bool:
        """A follower inside a loop of its own would take its lead in there too."""
        own = set(pair.follower.result.axes).difference(pair.lead.result.axes)
        is_nested = any(self._axes[axis].role is Role.LOOP for axis in own)
        return not is_nested and (pair.takes_tiles or not self._matrices)

    def rebuild(self, terms: Iterable[Term]) -> None:
        for term in terms:
            if term.result.name in self.tiles:
                continue
            self.tiles[term.result.name] = (
                self._reduce(term)
                if isinstance(term, Reduce)
                else self._pool.rebuild(term, self.tiles, Substitution())
            )

    def _reduce(self, term: Reduce) -> Tile:
        pool, over = self._pool, reduced_axes(term)
        looped = frozenset(axis for axis in over if self._axes[axis].role is Role.LOOP)
        within = over & {self._nest.vector_axis} if looped else frozenset()
        lanes = Lanes(
            looped=looped,
            ragged=frozenset(axis for axis in over if self._axes[axis].is_ragged),
            local=over if self._matrices else within,
            matrices=self._matrices,
        )
        pair = self._running.get(term.result.name) if looped else None
        pool.origin = pool.origin_of(term.result)
        if pair is None:
            value = self._accumulate(term.combiner, self.tiles[term.operand.name], over, lanes)
        elif term is pair.lead:
            value = self._fold_pairs(pair, lanes)
        else:
            lead, local, count = self._folded[pair]
            centre = self.tiles[pair.centre.name]
            if lead == centre:
                value = pair.settled(pool, lead, local)
            else:
                value = pair.correct(pool, lead, local, count, centre)
        pool.origin = pool.origin_of(term.result)
        return pool.reduce(term.combiner, value, over - lanes.local)

    def _fold_pairs(self, first: Running, lanes: Lanes) -> Tile:
        """Folds every follower of a lead, and gives each lane's lead."""
        pool = self._pool
        pairs = [p for p in dict.fromkeys(self._running.values()) if p.lead is first.lead]
        self.rebuild(pool.closure(tile for pair in pairs for tile in pair.inputs))
        inputs = {pair: [self.tiles[tile.name] for tile in pair.inputs] for pair in pairs}
        pool.origin = pool.origin_of(first.follower.result)
        self._folded |= zip(pairs, first.fold_together(pool, inputs, lanes), strict=True)
        return self._folded[first][0]

    def _accumulate(
        self, combiner: Combiner, value: Tile, over: frozenset[str], lanes: Lanes
    ) -> Tile:
        pool = self._pool
        if not lanes.looped:
            return lanes.gather(pool, combiner, value)
        start = pool.constant(identity(combiner, value.dtype), value.dtype)
        (total,) = pool.fold(
            lanes.looped,
            [(start, over.union(value.axes) - lanes.local)],
            lambda total: [lanes.add(pool, combiner, total, value)],
        )
        return total
