"""Sends the tensors that a loop copies in or out through double-buffered queues."""

from collections.abc import Sequence

from .....ir.names import Namer
from ..hardware import Pipe, Route
from ..program.values import Queue
from .lifetimes import Lifetime

# Each buffer holds an event id while it is free. These limits leave two of eight for flags, and
# keep VECIN, which THROUGH shares, within its eight buffers.
_MOST_QUEUES = {Route.IN: 3, Route.OUT: 3, Route.THROUGH: 1}


def assign_queues(
    lives: Sequence[Lifetime], names: Namer, *, sparing: bool
) -> dict[Lifetime, Queue]:
    """A tensor that finds every queue in use is left out, and flags will guard it instead.

    Sharing a queue within one loop saves memory, but shortens how far the copies can run ahead.
    """
    users: dict[Route, list[list[Lifetime]]] = {route: [] for route in _MOST_QUEUES}
    for life in lives:
        route = _route(life)
        if route is None:
            continue
        idle = [sharers for sharers in users[route] if sharers[-1].end < life.start]
        if len(users[route]) < _MOST_QUEUES[route]:
            idle = [
                sharers
                for sharers in idle
                if sharers[-1].loop is not life.loop or (sparing and _are_alike(sharers, life))
            ]
            if not idle:
                users[route].append([life])
        if idle:
            min(idle, key=lambda sharers: _misfit(sharers, life)).append(life)
    assigned: dict[Lifetime, Queue] = {}
    for route, groups in users.items():
        for sharers in groups:
            stem = sharers[0].tensor.name if len(sharers) == 1 else route.name
            queue = Queue(names.identifier(f"{stem}_queue"), route, _nbytes(sharers))
            assigned |= dict.fromkeys(sharers, queue)
    return assigned


def _route(life: Lifetime) -> Route | None:
    if life.loop is None:
        return None
    if Pipe.MTE2 in life.writers and Pipe.MTE3 in life.readers:
        return Route.THROUGH
    fitting = (r for r in _MOST_QUEUES if r.producer in life.writers and r.consumer in life.readers)
    return next(fitting, None)


def _nbytes(sharers: Sequence[Lifetime]) -> int:
    return max(life.tensor.nbytes for life in sharers)


def _are_alike(sharers: Sequence[Lifetime], life: Lifetime) -> bool:
    smaller, larger = sorted((_nbytes(sharers), life.tensor.nbytes))
    return 4 * smaller > larger


def _misfit(sharers: Sequence[Lifetime], life: Lifetime) -> tuple[int, int]:
    """The least growth first, then the queue that has been idle longest."""
    return max(0, life.tensor.nbytes - _nbytes(sharers)), sharers[-1].end
