"""Mends hazards one at a time with flags and barriers, then drops what others made needless."""

from dataclasses import dataclass, replace

from ..program.statements import (
    Allocate,
    Barrier,
    Flag,
    Program,
    SetFlag,
    Sync,
    WaitFlag,
    rewrite,
)
from .event_ids import share_event_ids
from .flow import Flow, Hazard
from .outline import Node, Outline, siblings, statements
from .queues import place_queue_steps


@dataclass
class _Remedy:
    """Syncs that stand or fall together, each with the list that it is in."""

    hazard: Hazard
    syncs: list[tuple[list[Sync], Sync]]


def synchronise(program: Program, *, drained: bool = True) -> Program:
    """`program` with all the synchronisation that it needs, in place of any that it had.

    If `drained`, it ends by waiting for every pipe. The end of a TPipe does that too.
    """
    bare = rewrite(
        program.body, lambda statement: [] if isinstance(statement, Sync) else [statement]
    )
    outline = Outline(replace(program, body=bare))
    place_queue_steps(outline)
    flow = Flow(outline)
    remedies: list[_Remedy] = []

    def mend(hazards: list[Hazard]) -> bool:
        hazard = max(hazards, key=_recency)
        same_pipe = hazard.first.pipe is hazard.second.pipe
        syncs = _barrier(hazard) if same_pipe else _flag(hazard, len(remedies))
        for gap, sync in syncs:
            gap.append(sync)
        remedies.append(_Remedy(hazard, syncs))
        return same_pipe and syncs[0][0] is hazard.second.node.before

    # A flag can make a barrier needless but never the reverse, so flags come first.
    for within_pipes in (False, True):
        while not flow.run(mend, within_pipes=within_pipes):
            pass
        for remedy in remedies:
            if not _is_plainly_needed(remedy):
                _drop_if_needless(remedy, flow, within_pipes)
        remedies.clear()
    body = share_event_ids(tuple(statements(outline.root)), program.queues)
    return replace(program, body=(*body, *[Barrier(None)] * drained))


def _recency(hazard: Hazard) -> tuple[int, int]:
    """Ordering the latest access also orders the earlier ones of its pipe."""
    depth = len(hazard.across.path) if hazard.across else len(hazard.second.node.path) + 1
    return depth, hazard.first.number


def _ends(hazard: Hazard) -> tuple[Node, Node]:
    """The statements that hold the two accesses, in the outermost block that can order them."""
    first, second = hazard.first.node, hazard.second.node
    if hazard.across:
        depth = len(hazard.across.path)
        return first.path[depth], second.path[depth]
    pair = siblings(first, second)
    assert pair, "the arms of a branch never run in the same trip"
    return pair


def _barrier(hazard: Hazard) -> list[tuple[list[Sync], Sync]]:
    return [(_ends(hazard)[1].before, Barrier(hazard.second.pipe))]


def _flag(hazard: Hazard, number: int) -> list[tuple[list[Sync], Sync]]:
    """Set just after the first access and awaited just before the second."""
    flag = Flag(hazard.first.pipe, hazard.second.pipe, number)
    source, sink = _ends(hazard)
    syncs: list[tuple[list[Sync], Sync]] = [
        (source.after, SetFlag(flag)),
        (sink.before, WaitFlag(flag)),
    ]
    if hazard.across and source.index >= sink.index:
        # Each trip waits for the one before. The first wait and the last set need partners.
        syncs += [(hazard.across.before, SetFlag(flag)), (hazard.across.after, WaitFlag(flag))]
    return syncs


def _is_plainly_needed(remedy: _Remedy) -> bool:
    """Whether it is the only sync that could order its hazard. This spares most of the pruning."""
    first, second = remedy.hazard.first.node, remedy.hazard.second.node
    if remedy.hazard.across or first.block is not second.block:
        return False
    between = first.block[first.index + 1 : second.index]
    for node in (first, *between, second):
        if node.bodies or node.starts_on_scalar or isinstance(node.statement, Allocate):
            return False
    gaps = [first.after, second.before, *(n.before + n.after for n in between)]
    return sum(map(len, gaps)) == len(remedy.syncs)


def _drop_if_needless(remedy: _Remedy, flow: Flow, within_pipes: bool) -> None:
    positions = []
    for gap, sync in remedy.syncs:
        positions.append(gap.index(sync))
        del gap[positions[-1]]
    if not flow.run(within_pipes=within_pipes):
        for (gap, sync), position in zip(remedy.syncs[::-1], positions[::-1], strict=True):
            gap.insert(position, sync)
