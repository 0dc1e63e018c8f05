"""A program's tree with its accesses numbered, and room for syncs around each statement."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from .....ir.expr import Expr
from ..hardware import Pipe
from ..program.instructions import TABLE, takes_its_turn
from ..program.regions import Effect, Region, effects, whole
from ..program.statements import (
    Allocate,
    Declare,
    For,
    Free,
    Instruction,
    Let,
    Program,
    Statement,
    Sync,
    blocks,
    with_blocks,
)
from ..program.values import GlobalTensor, Queue


@dataclass(eq=False)
class Node:
    statement: Statement
    block: list[Node]  # The node and its siblings.
    index: int
    ancestors: tuple[Node, ...]  # Outermost first.
    bodies: list[list[Node]] = field(default_factory=list)
    accesses: list[Access] = field(default_factory=list)
    inside: int = 0  # The accesses of the node and of its bodies, one bit each.
    before: list[Sync] = field(default_factory=list)
    after: list[Sync] = field(default_factory=list)

    @property
    def path(self) -> tuple[Node, ...]:
        return *self.ancestors, self

    @property
    def starts_on_scalar(self) -> bool:
        statement = self.statement
        return isinstance(statement, Instruction) and TABLE[statement.name].starts_on_scalar

    @property
    def loops(self) -> list[Node]:
        return [node for node in self.ancestors if isinstance(node.statement, For)]


@dataclass(eq=False)
class Access:
    """`region` lies `base` bytes into `memory`. A queue's tensor is a memory of its own."""

    number: int
    node: Node
    pipe: Pipe
    region: Region
    writes: bool
    memory: str
    base: int

    @property
    def is_handover(self) -> bool:
        """Whether it stands for a queue's buffer changing hands, rather than for real work."""
        return isinstance(self.node.statement, Allocate | Free)


class Outline:
    def __init__(self, program: Program) -> None:
        self.nodes: list[Node] = []
        self.accesses: list[Access] = []
        self.definitions: dict[str, Expr] = {}
        self.on_pipe = dict.fromkeys(program.core.pipes, 0)
        self.in_turn = 0  # The hardware orders these among themselves.
        self.in_memory: dict[str, int] = {}
        self.written = 0
        self._homes: dict[str, tuple[str, int]] = {}
        self.root = self._build(program.body, ())
        recycled = self._recycled_queues()
        for node in self.nodes:
            for effect in [*effects(node.statement), *_handover(node.statement, recycled)]:
                self._record(node, effect)

    def _build(self, body: Iterable[Statement], ancestors: tuple[Node, ...]) -> list[Node]:
        block: list[Node] = []
        for statement in body:
            node = Node(statement, block, len(block), ancestors)
            block.append(node)
            self.nodes.append(node)
            node.bodies = [self._build(inner, node.path) for inner in blocks(statement)]
            if isinstance(statement, Declare) and statement.home:
                self._homes[statement.tensor.name] = statement.home.name, statement.start
            if isinstance(statement, Let) and isinstance(statement.value, Expr):
                self.definitions[statement.name] = statement.value.substitute(self.definitions)
        return block

    def _recycled_queues(self) -> set[Queue]:
        """Those that may hand out a buffer for a second time."""
        uses: dict[Queue, int] = {}
        for node in self.nodes:
            if isinstance(node.statement, Allocate):
                queue = node.statement.queue
                uses[queue] = uses.get(queue, 0) + (queue.slots + 1 if node.loops else 1)
        return {queue for queue, count in uses.items() if count > queue.slots}

    def _record(self, node: Node, effect: Effect) -> None:
        tensor = effect.region.tensor
        if isinstance(tensor, GlobalTensor) and tensor.written_once:
            return
        memory, base = self._homes.get(tensor.name, (tensor.name, 0))
        number = len(self.accesses)
        access = Access(number, node, effect.pipe, effect.region, effect.writes, memory, base)
        self.accesses.append(access)
        node.accesses.append(access)
        bit = 1 << number
        for holder in node.path:
            holder.inside |= bit
        self.on_pipe[effect.pipe] |= bit
        self.in_memory[memory] = self.in_memory.get(memory, 0) | bit
        self.written |= bit if effect.writes else 0
        if isinstance(node.statement, Instruction) and takes_its_turn(node.statement):
            self.in_turn |= bit


def _handover(statement: Statement, recycled: set[Queue]) -> Iterator[Effect]:
    """A queue orders its consumer before its producer's next use of a buffer, and no other pipe.

    So all other work on a tensor must follow the producer's view of its allocation, and precede
    the consumer's view of its release. Counting both as writes has that effect.
    """
    if isinstance(statement, Allocate | Free) and statement.queue in recycled:
        route = statement.queue.route
        pipe = route.producer if isinstance(statement, Allocate) else route.consumer
        yield Effect(pipe, whole(statement.tensor), writes=True)


def statements(block: list[Node]) -> Iterator[Statement]:
    """The block with its syncs in place."""
    for node in block:
        yield from node.before
        yield with_blocks(node.statement, [statements(body) for body in node.bodies])
        yield from node.after


def siblings(first: Node, second: Node) -> tuple[Node, Node] | None:
    """Their ancestors in the nearest block that holds both; None for the two arms of a branch."""
    for left, right in zip(first.path, second.path, strict=False):
        if left is not right:
            return (left, right) if left.block is right.block else None
    return None
