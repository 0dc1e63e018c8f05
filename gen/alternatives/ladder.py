"""The values of the run-time sizes at which schedules are compared."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import takewhile

from ...ir.condition import Condition
from ...ir.expr import ZERO, product
from ...ir.graph import Graph
from ..schedule.nest import TYPICAL_SIZE, estimate_size

_MOST_DOUBLINGS = 22
_MOST_BYTES = 2 << 30  # Of inputs and outputs. Beyond this, time only grows in proportion.


class Ladder:
    """Its rungs are values of one product of sizes, so more sizes do not make more of them."""

    def __init__(self, graph: Graph, names: Sequence[str], a_doubling: int) -> None:
        """`names` come outermost first."""
        self._names = names
        extents = {size for t in graph.types.values() for size in t.shape if size.symbols}
        stored = (graph.types[name].nbytes for name in (*graph.inputs, *graph.outputs))
        growing = sum(stored, ZERO).partition(names)[0]
        rungs = {
            (steps << doublings) // a_doubling
            for doublings in range(_MOST_DOUBLINGS)
            for steps in range(a_doubling, 2 * a_doubling)
        }

        def exists(rung: int) -> bool:
            try:
                return all(estimate_size(extent, self.sizes(rung)) > 0 for extent in extents)
            except ZeroDivisionError:
                return False

        def is_modest(rung: int) -> bool:
            return estimate_size(growing, self.sizes(rung)) <= _MOST_BYTES

        self.rungs = list(takewhile(is_modest, filter(exists, sorted(rungs))))

    def sizes(self, rung: int) -> dict[str, int]:
        """The inner sizes grow first: one long sequence, and then a batch of them."""
        sizes = {}
        for name in self._names[:0:-1]:
            sizes[name] = min(rung, TYPICAL_SIZE)
            rung = -(-rung // sizes[name])
        return {self._names[0]: rung} | dict(reversed(sizes.items()))

    def even_sizes(self, rung: int) -> dict[str, int]:
        return dict.fromkeys(self._names, round(rung ** (1 / len(self._names))))

    def condition(self, rungs: Iterable[int]) -> Condition | None:
        """A rung stands for the values down to the one below, which need no more tiles."""
        firsts = dict(zip(self.rungs, [0, *(rung + 1 for rung in self.rungs)], strict=False))
        ranges = ((firsts[rung], None if rung == self.rungs[-1] else rung) for rung in rungs)
        return Condition.of(product(self._names), ranges)
