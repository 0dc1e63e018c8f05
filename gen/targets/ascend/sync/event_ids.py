"""Maps flags onto the few event ids that the queues leave over."""

from collections.abc import Sequence

from .....ir.errors import UnsupportedError
from ..hardware import EVENT_IDS, Pipe
from ..program.statements import Flag, SetFlag, Statement, WaitFlag, rewrite, walk
from ..program.values import Queue

# CreateVecIndex fetches an id for itself, and a cube core's TPipe keeps three.
_TAKEN = {(Pipe.S, Pipe.V): 1, (Pipe.M, Pipe.MTE1): 3}


def spare_ids(setter: Pipe, waiter: Pipe, queues: Sequence[Queue]) -> int:
    """A queued tensor holds an id, and so does each freed buffer until it is used again."""
    routes = [((queue.route.producer, queue.route.consumer), queue.slots) for queue in queues]
    queued = sum(pipes == (setter, waiter) for pipes, _ in routes)
    freed = sum(slots for pipes, slots in routes if pipes == (waiter, setter))
    return EVENT_IDS - queued - freed - _TAKEN.get((setter, waiter), 0)


def share_event_ids(body: tuple[Statement, ...], queues: Sequence[Queue]) -> tuple[Statement, ...]:
    """Flags whose stretches of the program are disjoint share an id.

    When none is free, a flag is instead set just before each of its waits, with an id kept for
    that purpose. This orders no less, and costs only some overlap between the pipes.
    """
    for route in dict.fromkeys(queue.route for queue in queues):
        if (spare := spare_ids(route.consumer, route.producer, queues)) < 0:
            raise UnsupportedError(
                f"each free buffer of a queue holds a {route.consumer}_{route.producer} event id, "
                f"and the queues have {-spare} too many"
            )
    stretches: dict[Flag, tuple[int, int]] = {}
    for position, statement in enumerate(walk(body)):
        if isinstance(statement, SetFlag | WaitFlag):
            stretches[statement.flag] = stretches.get(statement.flag, (position,))[0], position
    shared: dict[Flag, Flag] = {}
    late: set[Flag] = set()
    for event in dict.fromkeys((flag.setter, flag.waiter) for flag in stretches):
        spare = spare_ids(*event, queues)
        if spare < 1:
            raise UnsupportedError(
                f"the queues hold all {EVENT_IDS} {event[0]}_{event[1]} event ids, and a flag "
                "needs one; use fewer queue buffers"
            )
        own = {
            flag: ends for flag, ends in stretches.items() if (flag.setter, flag.waiter) == event
        }
        numbers = _colour(own)
        crowded = max(numbers.values()) >= spare
        for flag, number in numbers.items():
            shared[flag] = Flag(*event, min(number, spare - 1))
            if crowded and number >= spare - 1:
                late.add(flag)

    def renumber(statement: Statement) -> list[Statement]:
        if not isinstance(statement, SetFlag | WaitFlag):
            return [statement]
        flag = shared[statement.flag]
        if statement.flag not in late:
            return [type(statement)(flag)]
        return [SetFlag(flag), WaitFlag(flag)] if isinstance(statement, WaitFlag) else []

    return rewrite(body, renumber)


def _colour(stretches: dict[Flag, tuple[int, int]]) -> dict[Flag, int]:
    busy_until: dict[int, int] = {}
    numbers = {}
    for flag, (start, end) in stretches.items():
        free = (number for number, until in busy_until.items() if until < start)
        numbers[flag] = next(free, len(busy_until))
        busy_until[numbers[flag]] = end
    return numbers
