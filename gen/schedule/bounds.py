"""The range of an index expression, given the extents of its axes."""

from collections.abc import Mapping

from ...ir.expr import ZERO, Call, Expr, Factor

ANY_SIZE = 2**62 - 1


def highest(expr: Expr, extents: Mapping[str, Expr]) -> Expr | None:
    """An upper bound that mentions none of the axes, or None if none is known."""
    varying, total = expr.partition(extents)
    for monomial, coefficient in varying.terms:
        term = Expr.of(coefficient) if coefficient > 0 else ZERO
        for factor in monomial if coefficient > 0 else ():
            top = _highest_factor(factor, extents)
            if top is None:
                return None
            term *= top
        total += term
    return total


def _highest_factor(factor: Factor, extents: Mapping[str, Expr]) -> Expr | None:
    if not isinstance(factor, Call):
        return highest(extents[factor] - 1, extents) if factor in extents else Expr.of(factor)
    left, right = highest(factor.left, extents), highest(factor.right, extents)
    if factor.kind == "min":
        known = [side for side in (left, right) if side is not None]
        return known[0].min(known[-1]) if known else None
    if factor.kind == "mod":
        return None if right is None else right - 1
    return None if left is None or right != factor.right else left // factor.right


def always_holds(margin: Expr, extents: Mapping[str, Expr]) -> bool:
    """Whether `margin` is not negative at any position."""
    top = highest(-margin, extents)
    return top is not None and (-top).is_nonnegative


def divide(dividend: Expr, divisor: Expr, extents: Mapping[str, Expr]) -> Expr:
    """Floor division, without a division where the remainder provably stays below the divisor."""
    quotient, rest = dividend.split_multiples(divisor)
    if dividend.constant is None and divisor.constant:
        carried = (rest - rest.partition(rest.symbols)[0]) // divisor
        quotient, rest = quotient + carried, rest - carried * divisor
    if always_holds(rest, extents) and always_holds(divisor - 1 - rest, extents):
        return quotient
    return dividend // divisor


def static_limit(extent: Expr, extents: Mapping[str, Expr], most: int = ANY_SIZE) -> int | None:
    """A number that `extent` never exceeds, if no run-time size is above `most`."""
    unbounded = {name: Expr.of(most + 1) for name in extent.symbols}
    top = highest(extent, {**unbounded, **extents})
    if top is not None and top.symbols:
        top = highest(top, dict.fromkeys(top.symbols, Expr.of(most + 1)))
    return top.constant if top is not None and int(top) < 2**48 else None
