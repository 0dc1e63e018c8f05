"""Happens-before as a forward dataflow analysis, which finds conflicts that nothing orders.

The state maps each pipe to the accesses that may be unfinished when its next instruction starts.
A raised flag or a queued tensor has such a set too, which it passes on to the pipe that waits.
A set is an integer with one plane of bits for the current trip, then one for the earlier trips of
each enclosing loop, outermost first.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from ..hardware import Pipe
from ..program.statements import (
    Allocate,
    Barrier,
    Dequeue,
    Enqueue,
    For,
    Free,
    If,
    SetFlag,
    Statement,
    WaitFlag,
)
from .outline import Access, Node, Outline
from .overlap import Overlaps

State = dict[Hashable, int]
_EVERYTHING = -1


@dataclass(frozen=True)
class Hazard:
    """`second` may start before `first` ends. `first` ran in an earlier trip of any `across`."""

    first: Access
    second: Access
    across: Node | None


# Given the hazards that end at one node, returns whether it mended them with a barrier just there.
Mender = Callable[[list[Hazard]], bool]


class _Stop(Exception):
    pass


class Flow:
    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._overlaps = Overlaps(outline)
        self._width = len(outline.accesses)
        planes = 1 + max((len(node.loops) for node in outline.nodes), default=0)
        self._every_plane = sum(1 << (plane * self._width) for plane in range(planes))
        self._on_pipe = {pipe: bits * self._every_plane for pipe, bits in outline.on_pipe.items()}
        self._rivals = [self._rivals_of(access) for access in outline.accesses]
        self._mend: Mender = lambda _: False
        self._within_pipes = True

    def run(self, mend: Mender = lambda _: False, *, within_pipes: bool = True) -> bool:
        """Whether the program is free of hazards. It stops at the first that is not mended."""
        self._mend, self._within_pipes = mend, within_pipes
        try:
            self._block(self._outline.root, dict.fromkeys(self._on_pipe, 0))
        except _Stop:
            return False
        return True

    def _rivals_of(self, access: Access) -> int:
        outline = self._outline
        rivals = outline.in_memory[access.memory]
        if not access.writes:
            rivals &= outline.written
        if access.is_handover or access.pipe is Pipe.S:
            rivals &= ~outline.on_pipe[access.pipe]
        if outline.in_turn >> access.number & 1:
            rivals &= ~outline.in_turn
        return rivals * self._every_plane

    def _block(self, block: list[Node], state: State) -> State:
        for node in block:
            for sync in node.before:
                self._step(sync, state)
            if node.accesses:
                self._access(node, state)
            if isinstance(node.statement, For):
                state = self._loop(node, node.statement, state)
            elif isinstance(node.statement, If):
                state = _join(*(self._block(arm, dict(state)) for arm in node.bodies))
            else:
                self._step(node.statement, state)
            for sync in node.after:
                self._step(sync, state)
        return state

    def _loop(self, node: Node, loop: For, entry: State) -> State:
        shift = (len(node.loops) + 1) * self._width
        now, earlier = node.inside, node.inside << shift
        head = entry
        while True:
            end = self._block(node.bodies[0], dict(head))
            if (loop.start + loop.step - loop.stop).is_nonnegative:
                break
            aged = {key: bits & ~now | (bits & now) << shift for key, bits in end.items()}
            widened = _join(head, aged)
            if widened == head:
                break
            head = widened
        end = {key: bits & ~earlier | (bits & earlier) >> shift for key, bits in end.items()}
        surely_runs = ((loop.stop - loop.start).constant or 0) > 0
        return end if surely_runs else _join(entry, end)

    def _access(self, node: Node, state: State) -> None:
        while hazards := self._hazards(node, state):
            if not self._mend(hazards):
                raise _Stop
            self._step(node.before[-1], state)
        for access in node.accesses:
            bit = 1 << access.number
            for key in state:
                state[key] |= bit
            if access.is_handover:
                state[access.pipe] &= ~bit
        if node.starts_on_scalar:
            state[Pipe.V] &= self._beyond(state, Pipe.S)

    def _hazards(self, node: Node, state: State) -> list[Hazard]:
        found = []
        for second in node.accesses:
            suspects = state[second.pipe] & self._rivals[second.number]
            if second.pipe is Pipe.V and node.starts_on_scalar:
                suspects &= self._beyond(state, Pipe.S)
            if not self._within_pipes:
                suspects &= ~self._on_pipe[second.pipe]
            while suspects:
                position = suspects.bit_length() - 1
                suspects ^= 1 << position
                plane, number = divmod(position, self._width)
                first = self._outline.accesses[number]
                across = first.node.loops[plane - 1] if plane else None
                if self._overlaps(first, second, across):
                    found.append(Hazard(first, second, across))
        return found

    def _step(self, statement: Statement, state: State) -> None:
        match statement:
            case Barrier(pipe=None):
                state.update(dict.fromkeys(self._on_pipe, 0))
            case Barrier(pipe=Pipe() as pipe):
                state[pipe] = self._beyond(state, pipe)
            case SetFlag(flag):
                state[flag] = self._beyond(state, flag.setter)
            case WaitFlag(flag):
                state[flag.waiter] &= state.pop(flag, _EVERYTHING)
            case Enqueue(tensor, queue):
                state[tensor.name] = self._beyond(state, queue.route.producer)
            case Dequeue(tensor, queue):
                state[queue.route.consumer] &= state.pop(tensor.name, _EVERYTHING)
            case Allocate(tensor, queue) if queue.slots == 1:
                state[queue.route.producer] &= state.pop(queue.name, _EVERYTHING)
            case Free(tensor, queue):
                gone = self._outline.in_memory.get(tensor.name, 0) * self._every_plane
                for key in state:
                    state[key] &= ~gone
                if queue.slots == 1:  # With more, the next allocation waits for an older release.
                    state[queue.name] = self._beyond(state, queue.route.consumer)

    def _beyond(self, state: State, pipe: Pipe) -> int:
        """What may still be unfinished once `pipe` has completed its own work."""
        return state[pipe] & ~self._on_pipe[pipe]


def _join(left: State, right: State) -> State:
    """A token that only one path raised is kept only by what is ordered on that path."""
    joined = {key: bits | right[key] for key, bits in left.items() if key in right}
    for own, other in ((left, right), (right, left)):
        unordered = 0
        for pipe in Pipe:
            unordered |= other.get(pipe, 0)
        joined.update({key: bits | unordered for key, bits in own.items() if key not in other})
    return joined
