"""The run-time sizes at which a kernel runs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from .expr import Expr

Range = tuple[int, int | None]  # The first value and the last, if there is one.


@dataclass(frozen=True, slots=True)
class Condition:
    """Holds where `size` is in one of the `ranges`, which rise and do not touch."""

    size: Expr
    ranges: tuple[Range, ...]

    @staticmethod
    def of(size: Expr, ranges: Iterable[Range]) -> Condition | None:
        """None if the ranges leave nothing out."""
        joined: list[Range] = []
        for first, last in sorted(ranges, key=lambda found: found[0]):
            if not joined or _end(joined[-1][1]) + 1 < first:
                joined.append((first, last))
            else:
                joined[-1] = joined[-1][0], max(joined[-1][1], last, key=_end)
        return None if joined == [(0, None)] else Condition(size, tuple(joined))

    def includes(self, value: int) -> bool:
        return any(first <= value <= _end(last) for first, last in self.ranges)

    def excludes(self, other: Condition) -> bool:
        """Whether the two are sure never to hold together."""
        return self.size == other.size and not any(
            one.includes(first)
            for one, another in ((self, other), (other, self))
            for first, _ in another.ranges
        )

    def __str__(self) -> str:
        """As Python."""
        return " or ".join(
            f"{self.size} > {first - 1}"
            if last is None
            else f"{first - 1} < " * (first > 0) + f"{self.size} <= {last}"
            for first, last in self.ranges
        )


def _end(last: int | None) -> float:
    return math.inf if last is None else last


def holds(when: Condition | None, sizes: Mapping[str, int]) -> bool:
    return when is None or when.includes(when.size.evaluate(sizes))


def either(conditions: Iterable[Condition | None]) -> Condition | None:
    """One that holds wherever any of them does. None always holds."""
    first, *others = conditions = list(conditions)
    if first is None or any(other is None or other.size != first.size for other in others):
        return None
    return Condition.of(first.size, (r for when in conditions if when for r in when.ranges))
