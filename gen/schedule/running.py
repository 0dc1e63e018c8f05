"""Reductions that depend on an earlier one over the same elements, done in the same pass.

`sum(exp(x - max(x)) * w)`, `sum((x - mean(x))^2)` and the position of `max(x)` seem to need a
second pass over x. Each can instead be kept about a local centre, for one lane or one chunk, and
be corrected once the true centre is known.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

from ...ir.dtypes import DType
from ...ir.expr import product
from ...ir.kernel import COMBINING_OP, Combiner, Constant, Index, Reduce, Tile, identity
from .lanes import Lanes
from .nest import Nest
from .rescaling import Step, apply_steps, can_rescale, extremes_in, read_weighted, weights_of
from .terms import Terms, reduced_axes

_LOWEST_F32 = -3.4028234663852886e38


@dataclass(frozen=True)
class Running:
    """`follower` reduces a function of `inputs` and of `centre`, which comes from `lead`."""

    lead: Reduce
    follower: Reduce
    centre: Tile
    inputs: tuple[Tile, ...]  # The first is what `lead` reduces.

    takes_tiles: ClassVar[bool] = True  # Whether a trip may first reduce a whole, ragged tile.

    def about(self, pool: Terms, inputs: list[Tile], lead: Tile, count: Tile) -> Tile:
        """What the follower reduces, about the centre of `count` elements with this `lead`."""
        raise NotImplementedError

    def correct(self, pool: Terms, lead: Tile, local: Tile, count: Tile, centre: Tile) -> Tile:
        """A local result, as it would have been about `centre`."""
        raise NotImplementedError

    def fold(self, pool: Terms, inputs: list[Tile], lanes: Lanes) -> list[Tile]:
        """Each lane's lead, local result and count."""
        raise NotImplementedError

    def fold_together(
        self, pool: Terms, inputs: Mapping[Running, list[Tile]], lanes: Lanes
    ) -> list[list[Tile]]:
        """The same for each pair that shares this one's lead."""
        return [self.fold(pool, inputs[self], lanes)]

    def settled(self, pool: Terms, lead: Tile, local: Tile) -> Tile:
        """The result, where the local centre is already the true one."""
        return local


@dataclass(frozen=True)
class _SumOfExps(Running):
    """No power is positive and their sum is at least 1, so fast exponentials do it no harm.

    The inputs after the first are the weights of the `steps`.
    """

    steps: tuple[Step, ...] = ()

    def about(self, pool: Terms, inputs: list[Tile], lead: Tile, count: Tile) -> Tile:
        return apply_steps(pool, _power(pool, inputs[0], lead), self.steps, inputs[1:])

    def correct(self, pool: Terms, lead: Tile, local: Tile, count: Tile, centre: Tile) -> Tile:
        pool.origin = replace(pool.origin, approximate=True)
        weight = pool.apply("where", pool.apply("equal", lead, -math.inf), 1, local)
        return pool.apply("mul", weight, _power(pool, lead, centre))

    def fold_together(
        self, pool: Terms, inputs: Mapping[Running, list[Tile]], lanes: Lanes
    ) -> list[list[Tile]]:
        pool.origin = replace(pool.origin, approximate=True)
        x = inputs[self][0]
        weighted = {pair: tiles for pair, tiles in inputs.items() if tiles != [x]}
        # Between two products every op counts, and an exponential multiplies its operand anyway.
        x, factor = _unscaled(pool, x) if lanes.matrices and weighted else (x, 1)
        if lanes.matrices:  # One fill then serves the maximum, the sum and the product.
            x = pool.fill(x, lanes.ragged, pool.constant(-math.inf, x.dtype))
            pool.assume_filled(x, lanes.ragged, -math.inf)
        highest = lanes.gather(pool, "max", x)

        def step(peak: Tile, *totals: Tile) -> list[Tile]:
            higher = pool.apply("maximum", peak, highest)
            scale, power = (_power(pool, tile, higher, factor) for tile in (peak, x))
            added = [power]
            for dtype in (DType.F32, DType.F16, DType.BF16) if lanes.matrices else ():
                pool.assume_filled(pool.cast(power, dtype), lanes.ragged, 0)
            for pair, tiles in weighted.items():
                assert isinstance(pair, _SumOfExps)
                added.append(apply_steps(pool, power, pair.steps, tiles[1:]))
            pairs = zip(totals, added, strict=True)
            return [higher, *(lanes.add(pool, "sum", *pair, scale) for pair in pairs)]

        # A finite start keeps -inf minus -inf out of the loop.
        lowest, zero = (pool.constant(value, DType.F32) for value in (_LOWEST_F32, 0))
        starts = [(lowest, {*highest.axes}), (zero, {*highest.axes})]
        starts += ((zero, {*highest.axes, *pair.follower.result.axes}) for pair in weighted)
        peak, plain, *others = pool.fold(lanes.looped, starts, step)
        peak = peak if factor == 1 else pool.apply("mul", peak, factor)
        lead = pool.apply("where", pool.apply("equal", plain, 0), -math.inf, peak)
        totals = dict(zip(weighted, others, strict=True))
        return [[lead, totals.get(pair, plain), plain] for pair in inputs]

    def settled(self, pool: Terms, lead: Tile, local: Tile) -> Tile:
        return pool.apply("where", pool.apply("equal", lead, -math.inf), math.nan, local)


def _power(pool: Terms, x: Tile, centre: Tile, factor: float = 1) -> Tile:
    gap = pool.apply("sub", x, centre)
    if factor == 1:
        return pool.apply("exp", gap)
    return pool.apply("exp2", pool.apply("mul", gap, factor * math.log2(math.e)))


def _unscaled(pool: Terms, x: Tile) -> tuple[Tile, float]:
    """`x` as a tile times a modest positive number, which masking with -inf leaves alone."""

    def number(tile: Tile) -> float:
        return term.value if isinstance(term := pool[tile], Constant) else math.nan

    mask, *ways = pool.operands_of(x, "where") or (None, x)
    kept = [way for way in ways if number(way) != -math.inf]
    factors = pool.operands_of(kept[0], "mul") if len(kept) == 1 else ()
    for tile, other in (factors, factors[::-1]) if factors else ():
        if 2**-20 < number(other) < 2**20:
            ways = [tile if way in kept else way for way in ways]
            return (pool.apply("where", mask, *ways) if mask else tile), number(other)
    return x, 1


class _SumOfSquares(Running):
    """Youngs and Cramer's update, and Chan's rule for merging."""

    takes_tiles = False

    def about(self, pool: Terms, inputs: list[Tile], lead: Tile, count: Tile) -> Tile:
        return _square(pool, inputs[0], _mean(pool, lead, count))

    def correct(self, pool: Terms, lead: Tile, local: Tile, count: Tile, centre: Tile) -> Tile:
        shift = pool.apply("sub", _mean(pool, lead, count), centre)
        return pool.apply("fma", pool.apply("mul", count, shift), shift, local)

    def fold(self, pool: Terms, inputs: list[Tile], lanes: Lanes) -> list[Tile]:
        zero, one = (pool.constant(value, DType.F32) for value in (0, 1))
        size = pool.constant(int(product(pool.extents[axis] for axis in lanes.local)), DType.F32)
        added, present = lanes.gather(pool, "sum", inputs[0]), pool.fill(size, lanes.ragged, zero)
        mean = _mean(pool, added, size) if lanes.local else added
        # In a single loop every lane has seen the same number, which saves dividing in each.
        tick = size if len(lanes.looped) == 1 else present
        pool.origin = replace(pool.origin, approximate=True)

        def step(total: Tile, squares: Tile, seen: Tile, *count: Tile) -> list[Tile]:
            following = pool.apply("add", seen, tick)
            weight = pool.apply("mul", present, _mean(pool, seen, following))
            shift = pool.apply("fma", total, pool.apply("neg", _mean(pool, one, seen)), mean)
            if lanes.local:
                inside = lanes.gather(pool, "sum", _square(pool, inputs[0], mean))
                squares = pool.apply("add", squares, inside)
            return [
                pool.apply("add", total, added),
                pool.apply("fma", pool.apply("mul", shift, weight), shift, squares),
                following,
                *(pool.apply("add", lane, present) for lane in count),
            ]

        carried = [added, added, *dict.fromkeys([tick, present])]
        total, squares, *counts = pool.fold(lanes.looped, [(zero, t.axes) for t in carried], step)
        return [total, squares, counts[-1]]


def _square(pool: Terms, x: Tile, centre: Tile) -> Tile:
    deviation = pool.apply("sub", x, centre)
    return pool.apply("mul", deviation, deviation)


def _mean(pool: Terms, total: Tile, count: Tile) -> Tile:
    known = pool[count]
    if isinstance(known, Constant) and math.frexp(known.value)[0] == 0.5:
        return pool.apply("mul", total, 1 / known.value)
    return pool.apply("div", total, pool.apply("maximum", count, 1))


class _FirstPosition(Running):
    """The inputs are the values and their positions."""

    def about(self, pool: Terms, inputs: list[Tile], lead: Tile, count: Tile) -> Tile:
        x, position = inputs
        hit = pool.apply("equal", x, lead)
        if x.dtype.is_float:
            hit = pool.apply("bitwise_or", hit, pool.apply("not_equal", x, x))
        return pool.apply("where", hit, position, position.dtype.limits[1])

    def correct(self, pool: Terms, lead: Tile, local: Tile, count: Tile, centre: Tile) -> Tile:
        return self.about(pool, [lead, local], centre, count)

    def fold(self, pool: Terms, inputs: list[Tile], lanes: Lanes) -> list[Tile]:
        combiners: tuple[Combiner, ...] = (self.lead.combiner, "min")
        starts = [
            pool.constant(identity(combiner, tile.dtype), tile.dtype)
            for combiner, tile in zip(combiners, inputs, strict=True)
        ]
        extreme = lanes.gather(pool, self.lead.combiner, inputs[0])
        position = self.about(pool, inputs, extreme, extreme) if lanes.local else inputs[1]
        seen = [extreme, lanes.gather(pool, "min", position)]

        def step(best: Tile, first: Tile) -> tuple[Tile, Tile]:
            better = pool.apply(COMBINING_OP[self.lead.combiner], best, seen[0])
            old, new = (self.about(pool, pair, better, better) for pair in ([best, first], seen))
            return better, pool.apply("minimum", old, new)

        axes = set(self.follower.operand.axes) - lanes.local
        best, first = pool.fold(lanes.looped, [(start, axes) for start in starts], step)
        return [best, first, first]


def find_running(nest: Nest) -> dict[str, Running]:
    """Each pair, under the name of its follower's result, and a lead's first under the lead's."""
    found: dict[str, Running] = {}
    leads = {(r.combiner, r.operand.name, reduced_axes(r)): r for r in nest.reductions}
    for follower in nest.reductions:
        over = reduced_axes(follower)
        for make, combiners, centre, inputs in _readings(nest.pool, follower):
            for combiner in combiners:
                lead = leads.get((combiner, inputs[0].name, over))
                if (
                    lead is not None
                    and follower.result.name not in found
                    and over.isdisjoint(centre.axes)
                    and (combiner == "sum" or lead in extremes_in(nest.pool, centre, combiner))
                    and lead in nest.pool.closure([centre])
                ):
                    pair = make(lead, follower, centre, inputs)
                    first = found.get(lead.result.name, pair)
                    if (first is pair and lead.result.axes == follower.result.axes) or (
                        isinstance(first, _SumOfExps) and isinstance(pair, _SumOfExps)
                    ):
                        found[lead.result.name], found[follower.result.name] = first, pair
    return found


_Reading = tuple[Callable[..., Running], tuple[Combiner, ...], Tile, tuple[Tile, ...]]


def _readings(pool: Terms, follower: Reduce) -> Iterable[_Reading]:
    """The follower as one of the known forms: its kind, its possible leads, centre and inputs."""
    operand, split = follower.operand, pool.operands_of
    if follower.combiner == "sum" and operand.dtype.is_float:
        for weighted in read_weighted(pool, operand):
            if can_rescale(pool, weighted.steps, reduced_axes(follower)):
                inputs = (weighted.x, *weights_of(weighted.steps))
                yield partial(_SumOfExps, steps=weighted.steps), ("max",), weighted.centre, inputs
        factors = split(operand, "mul")
        if factors and factors[0] == factors[1] and (gap := split(factors[0], "sub")):
            yield _SumOfSquares, ("sum",), gap[1], gap[:1]
    if follower.combiner == "min" and (choice := split(operand, "where")):
        hit, position, otherwise = choice[0], choice[1], pool[choice[2]]
        either = split(hit, "bitwise_or")
        equal = split(either[0] if either else hit, "equal")
        if (
            equal
            and isinstance(pool[position], Index)
            and isinstance(otherwise, Constant)
            and otherwise.value == position.dtype.limits[1]
            and (split(either[1], "not_equal") if either else ())
            == (equal[:1] * 2 if equal[0].dtype.is_float else ())
            and bool(either) == equal[0].dtype.is_float
        ):
            yield _FirstPosition, ("max", "min"), equal[1], (equal[0], position)
