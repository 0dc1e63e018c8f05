"""Computes a cheap value again in each area that needs it, where that beats storing it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from .areas import Area
from .dataflow import Dataflow, OpClass, op_class
from .driver import Decision

RECOMPUTE = "recompute"
_MOST_OPS = 12
_MOST_CONSUMERS = 8
_MOST_EXPORTS = 4  # Tried for one area, as each try schedules it and its consumers again.
_LEAST_BYTES = 1 << 22  # Storing less than this takes about a microsecond.

# The modelled time of an area with these members, and with copies of these other ops. It need not
# be exact if it is over the given time.
Timer = Callable[[Sequence[str], Sequence[str], float], float]


def recompute(dataflow: Dataflow, areas: Sequence[Area], time_us: Timer) -> list[Decision]:
    """Recomputed ops leave their area, which may end up empty, and join `dataflow.copied`."""
    owner = {name: area for area in areas for name in area.members}
    decisions: list[Decision] = []
    for area in reversed(areas):
        for ops in _candidates(dataflow, area):
            uses = [(name, reader) for name in ops for reader in dataflow.readers[name]]
            consumers = {owner[use[1]]: use for use in uses if owner[use[1]] is not area}
            if len(consumers) > _MOST_CONSUMERS or any(r in dataflow.copied for _, r in uses):
                continue
            rest = [name for name in area.members if name not in ops]
            others = [consumer.members for consumer in consumers]
            stored = sum(time_us(members, (), math.inf) for members in (area.members, *others))
            copied = 0.0
            for members in filter(None, (rest, *others)):
                copied += time_us(members, ops, stored - copied) if copied < stored else 0
            if copied < stored:
                area.members = rest
                dataflow.copied.update(ops)
                decisions += (Decision(RECOMPUTE, use) for use in consumers.values())
    return decisions


def _candidates(dataflow: Dataflow, area: Area) -> Iterator[list[str]]:
    """The whole area, which saves a launch; then each large export with the ops that make it."""
    if area.is_pointwise and not area.is_output and len(area) <= _MOST_OPS:
        yield area.members
    graph, exports = dataflow.graph, dataflow.exports(set(area.members))

    def is_cheap(name: str) -> bool:
        return name in area.members and op_class(graph.node[name]) <= OpClass.BROADCAST

    for export in reversed(exports[-_MOST_EXPORTS:]):
        size = dataflow.estimate(dataflow.elements(export)) * graph.types[export].dtype.itemsize
        if export in dataflow.outputs or size < _LEAST_BYTES or not is_cheap(export):
            continue
        ops = [export]
        for name in ops:
            sources = (s for s in dataflow.sources[name] if s not in exports and s not in ops)
            ops += [source for source in sources if is_cheap(source)]
        if len(ops) <= _MOST_OPS and len(ops) < len(area):
            yield ops
