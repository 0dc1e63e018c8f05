"""Sums of weighted exponentials, such as a softmax times values, seen as linear in the exponential.

What multiplies every element alike, as a softmax's divisor does, moves out of the sum. The rest
can then be kept about a running maximum. A rounding on the way moves with it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...ir.dtypes import DType
from ...ir.kernel import COMBINING_OP, Combiner, Pointwise, Reduce, Tile
from .nest import Nest
from .terms import Substitution, Terms, reduced_axes

_MOST_STEPS = 12


@dataclass(frozen=True)
class Step:
    """A cast, or a multiplication or division by `weight`."""

    term: Pointwise
    weight: Tile | None


@dataclass(frozen=True)
class Weighted:
    """`exp(x - centre)`, and then each of the steps."""

    power: Tile
    x: Tile
    centre: Tile
    steps: tuple[Step, ...]


def read_weighted(pool: Terms, tile: Tile) -> list[Weighted]:
    """Each way to see the tile as weights on an exponential."""
    found = []
    pending: list[tuple[Tile, tuple[Step, ...]]] = [(tile, ())]
    while pending:
        tile, steps = pending.pop()
        term = pool[tile]
        if not isinstance(term, Pointwise) or not tile.dtype.is_float or len(steps) > _MOST_STEPS:
            continue
        first, last = term.operands[0], term.operands[-1]
        if term.op == "exp" and (gap := pool.operands_of(first, "sub")):
            found.append(Weighted(tile, gap[0], gap[1], steps))
        elif term.op == "cast" and tile.dtype.itemsize > 1:
            pending.append((first, (Step(term, None), *steps)))
        elif term.op in ("mul", "div") and first != last:
            pending.append((first, (Step(term, last), *steps)))
            if term.op == "mul":
                pending.append((last, (Step(term, first), *steps)))
    return found


def apply_steps(pool: Terms, tile: Tile, steps: Sequence[Step], weights: Sequence[Tile]) -> Tile:
    """`weights` stand in for those of the steps that have one."""
    remaining = iter(weights)
    for step in steps:
        if step.weight is None:
            tile = pool.cast(tile, step.term.result.dtype)
        else:
            tile = pool.apply(step.term.op, tile, next(remaining))
    return tile


def weights_of(steps: Sequence[Step]) -> list[Tile]:
    return [step.weight for step in steps if step.weight]


def can_rescale(pool: Terms, steps: Sequence[Step], over: frozenset[str]) -> bool:
    """The weights must be known before the sum starts, and overflow no rounding on the way."""
    earlier = pool.closure(weights_of(steps))
    if any(isinstance(term, Reduce) and over & reduced_axes(term) for term in earlier):
        return False
    last = max((at for at, s in enumerate(steps) if s.term.result.dtype is DType.F16), default=0)
    return all(
        step.term.op == "mul" and _is_flag(pool, step.weight)
        for step in steps[:last]
        if step.weight
    )


def _is_flag(pool: Terms, tile: Tile) -> bool:
    return any(source.dtype is DType.BOOL for source in pool.operands_of(tile, "cast"))


def extremes_in(pool: Terms, centre: Tile, combiner: Combiner) -> Iterator[Reduce]:
    """The reductions that the centre is, or combines with other pieces of the row."""
    pending = [centre]
    while pending:
        term = pool[pending.pop()]
        if isinstance(term, Reduce):
            yield term
        elif isinstance(term, Pointwise) and term.op == COMBINING_OP[combiner]:
            pending += term.operands


def hoist_divisors(nest: Nest) -> Nest:
    pool, unchanged = nest.pool, Substitution()
    plans = {term.result.name: plan for term in nest.reductions if (plan := _plan(pool, term))}
    if not plans:
        return nest
    tiles: dict[str, Tile] = {}
    for term in nest.terms:
        name = term.result.name
        if name not in plans:
            tiles[name] = pool.rebuild(term, tiles, unchanged)
            continue
        pool.origin = pool.origin_of(term.result)
        power, over, *parts = plans[name]
        inside, outside = ((steps, [tiles[w.name] for w in weights_of(steps)]) for steps in parts)
        total = pool.reduce("sum", apply_steps(pool, tiles[power.name], *inside), over)
        tiles[name] = apply_steps(pool, total, *outside)
    return Nest(pool, tuple(nest.move_store(store, tiles, unchanged) for store in nest.stores))


def _plan(pool: Terms, term: Reduce) -> tuple[Tile, frozenset[str], list[Step], list[Step]] | None:
    over = reduced_axes(term)
    for weighted in read_weighted(pool, term.operand) if term.combiner == "sum" else ():
        is_peak = any(
            (peak.combiner, peak.operand) == ("max", weighted.x) and reduced_axes(peak) == over
            for peak in extremes_in(pool, weighted.centre, "max")
        )
        if not is_peak or set(weighted.x.axes) - set(weighted.centre.axes) != over:
            continue
        outside = [s for s in weighted.steps if s.weight and over.isdisjoint(s.weight.axes)]
        inside = [step for step in weighted.steps if step not in outside]
        if outside and can_rescale(pool, inside, over):
            return weighted.power, over, inside, outside
    return None
