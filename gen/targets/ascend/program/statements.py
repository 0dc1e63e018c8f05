"""A kernel for one core, as a tree of statements."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import reduce
from operator import or_

from .....ir.expr import ONE, ZERO, Expr, ExprLike
from ..hardware import BLOCK_BYTES, Core, Element, Memory, Pipe, round_up
from .values import Buffer, GlobalTensor, LocalTensor, Queue, Scalar, Variable, View, parts

CORE = Expr.of("GetBlockIdx()")
CORES = Expr.of("GetBlockNum()")


@dataclass(frozen=True, slots=True)
class Count:
    """So many consecutive elements of every operand."""

    count: Expr


@dataclass(frozen=True, slots=True)
class Repeats:
    """`lanes` elements, `times` over. Each view has a stride of each kind, counted in blocks."""

    lanes: int
    times: int
    block_strides: tuple[int, ...]
    repeat_strides: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Runs:
    """`count` runs of `length` elements, a pitch apart. A load puts `lead` elements before each."""

    length: Expr
    count: Expr = ONE
    global_pitch: Expr = ZERO
    local_pitch: int = 0
    lead: Expr = ZERO


@dataclass(frozen=True, slots=True)
class Matrix:
    """Rows `pitch` elements apart in global memory; on the chip, strips of `strip` rows each.

    A strip is one block wide in L1, and 16 sums wide in L0C.
    """

    rows: ExprLike
    columns: ExprLike
    pitch: ExprLike
    strip: ExprLike


@dataclass(frozen=True, slots=True)
class Fractals:
    """`count` fractals. Strides are from start to start, in fractals."""

    count: ExprLike
    source_stride: ExprLike = 1
    target_stride: ExprLike = 1


@dataclass(frozen=True, slots=True)
class Squares:
    """`count` squares, transposed. One of 8- or 32-bit elements is two fractals.

    They are consecutive in the source, whose stride counts squares, and land `split` apart.
    """

    count: ExprLike
    source_stride: ExprLike = 1
    target_stride: ExprLike = 1
    split: ExprLike = 1


@dataclass(frozen=True, slots=True)
class Product:
    """An m by k matrix times a k by n one. The sums start from zero where `done` is 0."""

    m: ExprLike
    n: ExprLike
    k: ExprLike
    done: ExprLike = 0
    paired: bool = False  # Whether the left matrix has its fractals along k in twos.
    fewest: int = 0  # A promise that (m // 16) * (n // 16) is never less.


Shape = Count | Repeats | Runs | Matrix | Fractals | Squares | Product


@dataclass(frozen=True, slots=True)
class Instruction:
    """A row of `instructions.TABLE`. It writes `target` and reads the views among `sources`."""

    name: str
    target: View
    sources: tuple[View | Scalar, ...]
    shape: Shape
    mode: str = ""

    @property
    def views(self) -> tuple[View, ...]:
        return self.target, *(source for source in self.sources if isinstance(source, View))


@dataclass(frozen=True, slots=True)
class Let:
    """Names a scalar. The name of an integer is also a symbol in later expressions."""

    name: str
    element: Element
    value: Scalar


@dataclass(frozen=True, slots=True)
class Write:
    """The scalar pipe sets the first element of a view."""

    target: View
    value: Scalar


@dataclass(frozen=True, slots=True)
class Declare:
    """Puts a tensor `start` bytes into `home`. With no home, `memory.place` finds it one."""

    tensor: LocalTensor
    home: Buffer | None = None
    start: int = 0


@dataclass(frozen=True, slots=True)
class _QueueStep:
    tensor: LocalTensor
    queue: Queue


class Allocate(_QueueStep):
    """Declares a tensor in the queue's next buffer. The same block frees it."""


class Free(_QueueStep):
    pass


class Enqueue(_QueueStep):
    pass


class Dequeue(_QueueStep):
    pass


@dataclass(frozen=True, slots=True)
class Barrier:
    """Completes a pipe's earlier work before its later work starts. None stands for every pipe."""

    pipe: Pipe | None


@dataclass(frozen=True, slots=True)
class Flag:
    """One event id, by which `waiter` waits for `setter`."""

    setter: Pipe
    waiter: Pipe
    number: int


@dataclass(frozen=True, slots=True)
class SetFlag:
    flag: Flag


@dataclass(frozen=True, slots=True)
class WaitFlag:
    flag: Flag


@dataclass(frozen=True, slots=True)
class Comment:
    text: str


@dataclass(frozen=True, slots=True)
class For:
    """Counts up from `start` to below `stop`, by a positive `step`."""

    variable: str
    start: Expr
    stop: Expr
    step: Expr
    body: tuple[Statement, ...]


@dataclass(frozen=True, slots=True)
class If:
    """Runs `body` if no guard is negative."""

    guards: tuple[Expr, ...]
    body: tuple[Statement, ...]
    otherwise: tuple[Statement, ...] = ()


Sync = Enqueue | Dequeue | Barrier | SetFlag | WaitFlag
Statement = Instruction | Let | Write | Declare | Allocate | Free | Sync | Comment | For | If


@dataclass(frozen=True)
class Program:
    """Its parameters are the pointers of `tensors`, then `sizes` as int64_t."""

    name: str
    tensors: tuple[GlobalTensor, ...]
    sizes: tuple[str, ...]
    body: tuple[Statement, ...]

    @property
    def queues(self) -> list[Queue]:
        return list(dict.fromkeys(s.queue for s in walk(self.body) if isinstance(s, Allocate)))

    @property
    def buffers(self) -> list[Buffer]:
        homes = (s.home for s in walk(self.body) if isinstance(s, Declare))
        return list(dict.fromkeys(home for home in homes if home))

    @property
    def flags(self) -> list[Flag]:
        return list(dict.fromkeys(s.flag for s in walk(self.body) if isinstance(s, SetFlag)))

    @property
    def names(self) -> set[str]:
        names = {self.name, *self.sizes}
        names |= {name for tensor in self.tensors for name in (tensor.name, tensor.pointer)}
        names |= {queue.name for queue in self.queues} | {buffer.name for buffer in self.buffers}
        for statement in walk(self.body):
            match statement:
                case Declare(tensor) | Allocate(tensor):
                    names.add(tensor.name)
                case Let(name) | For(name):
                    names.add(name)
        return names

    @property
    def reserved(self) -> dict[Memory, int]:
        """The bytes of each memory that it uses at all."""
        homes = [(queue.route.memory, queue.nbytes, queue.slots) for queue in self.queues]
        homes += [(buffer.memory, buffer.nbytes, 1) for buffer in self.buffers]
        totals = dict.fromkeys(Memory, 0)
        for memory, nbytes, slots in homes:
            totals[memory] += round_up(nbytes, BLOCK_BYTES) * slots
        return {memory: total for memory, total in totals.items() if total}

    @property
    def fits(self) -> bool:
        return all(total <= memory.nbytes for memory, total in self.reserved.items())

    @property
    def core(self) -> Core:
        return next((memory.core for memory in self.reserved), Core.VECTOR)

    def __str__(self) -> str:
        from ..printing.statements import listing

        return listing(self)


@dataclass(frozen=True)
class KernelProgram:
    """One launch. Its parts are independent, and each in turn has the whole of a core's memory."""

    name: str
    tensors: tuple[GlobalTensor, ...]
    sizes: tuple[str, ...]
    parts: tuple[Program, ...]

    @staticmethod
    def of(*parts: Program) -> KernelProgram:
        """The parts have the same parameters. Of several, each keeps only those that it uses."""
        first = parts[0]
        if len(parts) > 1:
            parts = tuple(_with_own_parameters(part, n) for n, part in enumerate(parts))
        return KernelProgram(first.name, first.tensors, first.sizes, parts)

    @property
    def core(self) -> Core:
        return self.parts[0].core

    @property
    def reserved(self) -> dict[Memory, int]:
        return dict(reduce(or_, (Counter(part.reserved) for part in self.parts)))


def _with_own_parameters(part: Program, number: int) -> Program:
    used = set().union(*map(names_used, walk(part.body)))
    tensors = tuple(tensor for tensor in part.tensors if tensor.name in used)
    return Program(f"Part{number}", tensors, tuple(s for s in part.sizes if s in used), part.body)


def blocks(statement: Statement) -> tuple[tuple[Statement, ...], ...]:
    if isinstance(statement, For):
        return (statement.body,)
    return (statement.body, statement.otherwise) if isinstance(statement, If) else ()


def with_blocks(statement: Statement, bodies: Sequence[Iterable[Statement]]) -> Statement:
    if isinstance(statement, For):
        return replace(statement, body=tuple(bodies[0]))
    if isinstance(statement, If):
        return If(statement.guards, tuple(bodies[0]), tuple(bodies[1]))
    return statement


def walk(body: Iterable[Statement]) -> Iterator[Statement]:
    """Every statement in order, a loop or a branch before its bodies."""
    for statement in body:
        yield statement
        for block in blocks(statement):
            yield from walk(block)


def rewrite(
    body: Iterable[Statement], change: Callable[[Statement], Iterable[Statement]]
) -> tuple[Statement, ...]:
    """Replaces each statement, innermost first, by what `change` makes of it."""
    return tuple(
        changed
        for statement in body
        for changed in change(
            with_blocks(statement, [rewrite(block, change) for block in blocks(statement)])
        )
    )


def mentions(statement: Statement) -> Iterator[Scalar | View]:
    """The views and scalars in a statement itself; those in its bodies are not included."""
    match statement:
        case Instruction(shape=shape):
            for operand in (statement.target, *statement.sources):
                yield from parts(operand)
            sizes = (getattr(shape, field.name) for field in fields(shape))
            yield from (size for size in sizes if isinstance(size, Expr))
        case Let():
            yield from parts(statement.value)
        case Write():
            yield from (*parts(statement.target), *parts(statement.value))
        case For():
            yield from (statement.start, statement.stop, statement.step)
        case If():
            yield from statement.guards


def names_used(statement: Statement) -> set[str]:
    """The tensors, variables and symbols that `mentions` finds."""
    names: set[str] = set()
    for part in mentions(statement):
        if isinstance(part, Expr):
            names |= part.symbols
        elif isinstance(part, View | Variable):
            names.add(part.tensor.name if isinstance(part, View) else part.name)
    return names
