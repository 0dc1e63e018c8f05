"""Integer polynomials over named symbols: run-time sizes, indices and grid shapes.

Every symbol stands for an integer that is not negative. Expressions are kept in a normal form,
so `==` compares them as polynomials.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

CallKind = Literal["floordiv", "mod", "min"]


@dataclass(frozen=True, slots=True)
class Call:
    """A factor that is not polynomial. Division sees no negative operand whose result is used."""

    kind: CallKind
    left: Expr
    right: Expr

    def __str__(self) -> str:
        return _spell_factor(self, PYTHON, str)


Factor = str | Call
Monomial = tuple[Factor, ...]
Spelling = Mapping[CallKind, str]

PYTHON: Spelling = {"floordiv": "({} // {})", "mod": "({} % {})", "min": "min({}, {})"}
_APPLY: dict[CallKind, Callable[[Any, Any], Any]] = {
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "min": lambda left, right: left + (right - left) * (right < left),  # Serves arrays too.
}
_MAX_CASE_SPLITS = 8  # Each doubles the work of a proof.


class Expr:
    """A sum of `terms`, each a product of factors with an integer coefficient."""

    __slots__ = ("_hash", "constant", "symbols", "terms")

    terms: tuple[tuple[Monomial, int], ...]
    symbols: frozenset[str]
    constant: int | None

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        kept = [term for term in terms.items() if term[1]]
        if len(kept) > 1:
            kept.sort(key=lambda term: (not term[0], [str(factor) for factor in term[0]]))
        self.terms = tuple(kept)
        names: set[str] = set()
        for monomial, _ in kept:
            names |= _symbols_of(monomial)
        self.symbols = frozenset(names)
        self.constant = None if names else kept[0][1] if kept else 0
        self._hash = hash(self.terms if names else self.constant)

    @staticmethod
    def of(value: ExprLike) -> Expr:
        """An integer as a constant, or a name as a symbol."""
        return value if isinstance(value, Expr) else _atom(value)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Expr):
            return self._hash == other._hash and self.terms == other.terms
        return isinstance(other, int) and self.constant == other

    def __int__(self) -> int:
        if self.constant is None:
            raise ValueError(f"{self} is only known at run time")
        return self.constant

    def __add__(self, other: ExprLike) -> Expr:
        other = Expr.of(other)
        if not self.terms or not other.terms:
            return self if self.terms else other
        if self.constant is not None and other.constant is not None:
            return _atom(self.constant + other.constant)
        terms = dict(self.terms)
        for monomial, coefficient in other.terms:
            terms[monomial] = terms.get(monomial, 0) + coefficient
        return Expr(terms)

    def __mul__(self, other: ExprLike) -> Expr:
        other = Expr.of(other)
        if self.constant is not None and other.constant is not None:
            return _atom(self.constant * other.constant)
        return other if self.constant == 1 else self._times(other)

    @lru_cache(1 << 14)  # noqa: B019  A search forms the same few products again and again.
    def _times(self, other: Expr) -> Expr:
        terms: dict[Monomial, int] = {}
        for right, scale in other.terms:
            for left, coefficient in self.terms:
                monomial = tuple(sorted(left + right, key=str)) if left and right else left or right
                terms[monomial] = terms.get(monomial, 0) + coefficient * scale
        return Expr(terms)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Expr:
        return self * -1

    def __sub__(self, other: ExprLike) -> Expr:
        return self + -Expr.of(other)

    def __rsub__(self, other: ExprLike) -> Expr:
        return -self + other

    def __floordiv__(self, other: ExprLike) -> Expr:
        return self._divide("floordiv", Expr.of(other))

    def __mod__(self, other: ExprLike) -> Expr:
        return self._divide("mod", Expr.of(other))

    def _divide(self, kind: CallKind, divisor: Expr) -> Expr:
        if self.constant is not None and divisor.constant:
            return Expr.of(_APPLY[kind](self.constant, divisor.constant))
        quotient, rest = self.split_multiples(divisor)
        if not rest.is_nonnegative:  # Machine division truncates, so keep the dividend whole.
            quotient, rest = ZERO, self
        if rest == 0 or (rest.constant is not None and divisor.constant):
            call = Expr.of(_APPLY[kind](rest.constant, divisor.constant or 1))
        else:
            call = Expr({(Call(kind, rest, divisor),): 1})
        return quotient + call if kind == "floordiv" else call

    def split_multiples(self, divisor: ExprLike) -> tuple[Expr, Expr]:
        """`(q, r)` with `self == q * divisor + r`; q takes what the divisor plainly divides."""
        divisor = Expr.of(divisor)
        if not divisor.terms:
            return ZERO, self
        return self._split_multiples(divisor)

    @lru_cache(1 << 14)  # noqa: B019
    def _split_multiples(self, divisor: Expr) -> tuple[Expr, Expr]:
        lead, scale = max(divisor.terms, key=lambda term: len(term[0]))
        terms: dict[Monomial, int] = {}
        for monomial, coefficient in self.terms:
            remaining = _without(monomial, lead)
            if remaining is not None and coefficient % scale == 0:
                terms[remaining] = coefficient // scale
        quotient = Expr(terms)
        return quotient, self - quotient * divisor

    def exact_div(self, divisor: ExprLike) -> Expr | None:
        """The quotient, if it is whole for every value of the symbols."""
        quotient, rest = self.split_multiples(divisor)
        return quotient if rest == 0 and divisor != 0 else None

    @lru_cache(1 << 12)  # noqa: B019  Each tiling of an axis asks for its steps.
    def ceil_div(self, divisor: int) -> Expr:
        if self.constant is not None:
            return _atom(-(-self.constant // divisor))
        exact = self.exact_div(divisor)
        return (self + (divisor - 1)) // divisor if exact is None else exact

    def min(self, other: ExprLike) -> Expr:
        other = Expr.of(other)
        if (other - self).is_nonnegative:
            return self
        if (self - other).is_nonnegative:
            return other
        if self.constant is not None:
            return other.min(self)
        if other.constant is not None and (flat := self._unnested_min(other)) is not None:
            return flat
        shared = math.gcd(self.divisor, other.divisor)  # Kept outside, where alignment can see it.
        return Expr({(Call("min", self // shared, other // shared),): shared})

    def _unnested_min(self, limit: Expr) -> Expr | None:
        """Slices of slices would otherwise nest minima, and double in length each time."""
        for monomial, coefficient in self.terms:
            match monomial:
                case (Call("min", left, right),) if right.constant is not None:
                    scale = abs(coefficient)
                    whole, cut, least = left * scale, right * scale, Expr({monomial: scale})
                    if self == least:
                        return whole.min(cut.min(limit))
                    if self == whole - least and limit.is_nonnegative:
                        return whole.min(cut + limit) - least
        return None

    def max(self, other: ExprLike) -> Expr:
        return self + other - self.min(other)

    @property
    def is_nonnegative(self) -> bool:
        """True only if that holds for every value of the symbols."""
        return self._is_nonnegative(_MAX_CASE_SPLITS)

    def _is_nonnegative(self, splits: int) -> bool:
        for monomial, coefficient in self.terms:
            least = next((f for f in monomial if isinstance(f, Call) and f.kind == "min"), None)
            if least is None:
                continue
            if not splits:
                return False
            # A minimum is one of its operands, and above neither.
            scale = Expr({_without(monomial, (least,)) or (): coefficient})
            rest = self - Expr({monomial: coefficient})
            cases = (
                (rest + scale * side)._is_nonnegative(splits - 1)
                for side in (least.left, least.right)
            )
            return any(cases) if (-scale)._is_nonnegative(0) else all(cases)
        return all(coefficient > 0 for _, coefficient in self.terms)

    @property
    def length(self) -> int:
        """How many names and numbers it takes to write."""
        return sum(
            sum(1 if isinstance(f, str) else f.left.length + f.right.length for f in monomial) or 1
            for monomial, _ in self.terms
        )

    @property
    def divisor(self) -> int:
        """An integer that divides every value of the expression; 0 for zero."""
        return math.gcd(*(coefficient for _, coefficient in self.terms))

    def stride(self, symbol: str) -> Expr | None:
        """The coefficient of `symbol`, or None where the expression is not linear in it."""
        if symbol not in self.symbols:
            return ZERO
        return _stride(self, symbol)

    def partition(self, symbols: Iterable[str]) -> tuple[Expr, Expr]:
        """The terms that mention any of `symbols`, and the others."""
        wanted = set(symbols)
        using = Expr({m: c for m, c in self.terms if not wanted.isdisjoint(_symbols_of(m))})
        return using, self - using

    def substitute(self, values: Mapping[str, ExprLike]) -> Expr:
        if self.symbols.isdisjoint(values):
            return self
        return self._substitute(
            tuple((name, values[name]) for name in self.symbols & values.keys())
        )

    @lru_cache(1 << 14)  # noqa: B019  A search binds the same few expressions again and again.
    def _substitute(self, pairs: tuple[tuple[str, ExprLike], ...]) -> Expr:
        result, values = ZERO, dict(pairs)
        for monomial, coefficient in self.terms:
            term = Expr.of(coefficient)
            for factor in monomial:
                if isinstance(factor, str):
                    term *= values.get(factor, factor)
                    continue
                left, right = factor.left.substitute(values), factor.right.substitute(values)
                term *= (
                    left.min(right) if factor.kind == "min" else left._divide(factor.kind, right)
                )
            result += term
        return result

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        """The value for integers, or for NumPy arrays of them."""
        return sum(
            coefficient
            * math.prod(
                values[factor]
                if isinstance(factor, str)
                else _APPLY[factor.kind](
                    factor.left.evaluate(values), factor.right.evaluate(values)
                )
                for factor in monomial
            )
            for monomial, coefficient in self.terms
        )

    def spell(self, calls: Spelling = PYTHON, name: Callable[[str], str] = str) -> str:
        """Infix text, with a language's spelling of calls and of symbols."""
        text = ""
        for monomial, coefficient in sorted(self.terms, key=lambda term: term[1] < 0):
            factors = [_spell_factor(factor, calls, name) for factor in monomial]
            if abs(coefficient) != 1 or not factors:
                factors.append(str(abs(coefficient)))
            text += (" - " if coefficient < 0 else " + ") + " * ".join(factors)
        return "-" + text[3:] if text.startswith(" - ") else text[3:] or "0"

    def __str__(self) -> str:
        return self.spell() if self.constant is None else f"{self.constant:d}"

    __repr__ = __str__


ExprLike = Expr | int | str


@lru_cache(1 << 12, typed=True)
def _atom(value: int | str) -> Expr:
    return Expr({(value,): 1} if isinstance(value, str) else {(): value})


@lru_cache(1 << 14)
def _stride(expr: Expr, symbol: str) -> Expr | None:
    slope, rest = expr.split_multiples(symbol)
    return None if symbol in slope.symbols or symbol in rest.symbols else slope


def _symbols_of(monomial: Monomial) -> set[str]:
    names: set[str] = set()
    for factor in monomial:
        names |= {factor} if isinstance(factor, str) else factor.left.symbols | factor.right.symbols
    return names


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    remaining = list(monomial)
    for factor in factors:
        if factor not in remaining:
            return None
        remaining.remove(factor)
    return tuple(remaining)


def _spell_factor(factor: Factor, calls: Spelling, name: Callable[[str], str]) -> str:
    if isinstance(factor, str):
        return name(factor)
    operands = [side.spell(calls, name) for side in (factor.left, factor.right)]
    if factor.kind != "min":
        operands = [text if text.replace("_", "").isalnum() else f"({text})" for text in operands]
    return calls[factor.kind].format(*operands)


ZERO = Expr.of(0)
ONE = Expr.of(1)


def product(factors: Iterable[ExprLike]) -> Expr:
    result = ONE
    for factor in factors:
        result *= factor
    return result
