"""Places EnQue and DeQue wherever a queue's tensor passes from its producer to its consumer."""

from ..program.statements import Allocate, Dequeue, Enqueue
from ..program.values import Queue
from .outline import Access, Node, Outline, siblings


def place_queue_steps(outline: Outline) -> None:
    """Both steps of a pair go into one block, so every path through the program is balanced."""
    accesses: dict[str, list[Access]] = {}
    for access in outline.accesses:
        if not access.is_handover:
            accesses.setdefault(access.memory, []).append(access)
    handovers: list[tuple[Allocate, Node, Node]] = []
    for node in outline.nodes:
        if isinstance(allocation := node.statement, Allocate):
            pairs = _handovers(allocation.queue, accesses.get(allocation.tensor.name, []))
            handovers += [(allocation, *pair) for pair in pairs]
    order = {node: position for position, node in enumerate(outline.nodes)}
    handovers.sort(key=lambda handover: (order[handover[2]], order[handover[1]]))
    for allocation, writer, reader in handovers:
        # One tensor is in a queue at a time, which keeps first-in-first-out order and depth 1.
        rivals = [
            other.path[len(reader.ancestors)]
            for rival, _, other in handovers
            if rival.queue == allocation.queue
            and other is not reader
            and len(other.path) > len(reader.ancestors)
        ]
        between = [
            other
            for other in rivals
            if other.block is reader.block and writer.index < other.index < reader.index
        ]
        enqueue = Enqueue(allocation.tensor, allocation.queue)
        if any(isinstance(s, Dequeue) and s.queue == allocation.queue for s in reader.before):
            reader.before.append(enqueue)
        else:
            max([writer, *between], key=lambda node: node.index).after.append(enqueue)
        reader.before.append(Dequeue(allocation.tensor, allocation.queue))


def _handovers(queue: Queue, accesses: list[Access]) -> list[tuple[Node, Node]]:
    """Pairs of siblings: the last in which the producer works on it, and the next to consume it."""
    pairs: list[tuple[Node, Node]] = []
    writers: list[Node] = []
    for access in accesses:
        if access.pipe is queue.route.producer and (access.writes or writers):
            writers.append(access.node)
        elif access.pipe is queue.route.consumer:
            pair = next(filter(None, (siblings(w, access.node) for w in reversed(writers))), None)
            if pair and not any(pair[0] is writer for writer, _ in pairs):
                pairs.append(pair)
    return pairs
