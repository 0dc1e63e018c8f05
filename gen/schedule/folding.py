"""Rewrites a nest's reductions for a tiling: padding is filled, and looped axes are folded."""

from collections.abc import Mapping
from dataclasses import replace

from ...ir.kernel import COMBINING_OP, Axis, Combiner, Reduce, Role, Store, Tile, identity
from .nest import Nest
from .running import Lanes, Running, find_running
from .terms import Substitution, Terms, reduced_axes


def fold_reductions(nest: Nest, axes: Mapping[str, Axis]) -> list[Store]:
    """Each lane accumulates alone inside a loop; lanes are combined once, after it."""
    pool, unchanged = nest.pool, Substitution()
    running = find_running(nest) if any(a.role is Role.LOOP for a in axes.values()) else {}
    tiles: dict[str, Tile] = {}
    folded: dict[Running, list[Tile]] = {}
    for term in nest.terms:
        name = term.result.name
        if not isinstance(term, Reduce):
            tiles[name] = pool.rebuild(term, tiles, unchanged)
            continue
        over = reduced_axes(term)
        looped = frozenset(axis for axis in over if axes[axis].role is Role.LOOP)
        lanes = Lanes(
            looped=looped,
            ragged=frozenset(axis for axis in over if axes[axis].is_ragged),
            local=over & {nest.vector_axis} if looped else frozenset(),
        )
        pair = running.get(name) if lanes.looped else None
        if pair is None:
            pool.origin = pool.origin_of(term.result)
            value = _accumulate(pool, term.combiner, tiles[term.operand.name], over, lanes)
        elif term is pair.lead:
            pool.origin = pool.origin_of(pair.follower.result)
            folded[pair] = pair.fold(pool, [tiles.get(t.name, t) for t in pair.inputs], lanes)
            value = folded[pair][0]
        else:
            pool.origin = pool.origin_of(term.result)
            lead, local, count = folded[pair]
            value = pair.correct(pool, lead, local, count, tiles[pair.centre.name])
        pool.origin = pool.origin_of(term.result)
        tiles[name] = pool.reduce(term.combiner, value, over - lanes.local)
    return [replace(store, value=tiles[store.value.name]) for store in nest.stores]


def _accumulate(
    pool: Terms, combiner: Combiner, value: Tile, over: frozenset[str], lanes: Lanes
) -> Tile:
    start = pool.constant(identity(combiner, value.dtype), value.dtype)
    value = lanes.gather(pool, combiner, value)
    if not lanes.looped:
        return value
    (total,) = pool.fold(
        lanes.looped,
        [(start, over.union(value.axes) - lanes.local)],
        lambda total: [pool.apply(COMBINING_OP[combiner], total, value)],
    )
    return total
