"""Which of a loop nest's iterators reduce, and so in which direction the reduction runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum


class Direction(StrEnum):
    X = "x"  # Along the innermost iterator: rows.
    Y = "y"  # Across it: columns.
    ALL = "all"  # Along every iterator.


@dataclass(frozen=True)
class Mark:
    axes: tuple[int, ...]  # Positions among the iterators, ascending.
    direction: Direction


def mark_reduction(reduces: Sequence[bool]) -> Mark | None:
    """`reduces` has a flag for each iterator, outermost first. None if no iterator reduces."""
    axes = tuple(position for position, flag in enumerate(reduces) if flag)
    if not axes:
        return None
    return Mark(
        axes, Direction.ALL if all(reduces) else Direction.X if reduces[-1] else Direction.Y
    )
