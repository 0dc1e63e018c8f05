"""Staggers two groups, so that one multiplies while the other does the work between products.

Left alone they stay in step, and the tensor cores and the ordinary ones each idle in turn.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .....ir.kernel import Dot, Loop, Op, operands
from ..sections import is_innermost


@dataclass(frozen=True)
class Turns:
    """In each trip, the groups run the ops from `first` to just before `after` one at a time."""

    loop: Loop
    first: Op
    after: Op


def find_turns(loops: Sequence[Loop]) -> Turns | None:
    """The work between a chain's products, or else the products before a reduction."""
    for loop in filter(is_innermost, loops):
        body, results = loop.body, {op.result for op in loop.body if isinstance(op, Dot)}
        dots = [op for op in body if isinstance(op, Dot)]
        users = (op for op in body if op not in dots and not results.isdisjoint(operands(op)))
        if user := next(users, None):
            is_chain = body.index(dots[-1]) > body.index(user)
            return Turns(loop, user, dots[-1]) if is_chain else Turns(loop, dots[0], user)
    return None
