"""Writes a program one statement at a time. No synchronisation is written by hand."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from .....ir.errors import ArgumentError
from .....ir.expr import Expr, ExprLike
from .....ir.names import Namer
from ..hardware import Core, Element, Memory, Route, round_up
from .instructions import verify
from .regions import touches
from .statements import (
    Allocate,
    Comment,
    Count,
    Declare,
    For,
    Free,
    If,
    Instruction,
    Let,
    Matrix,
    Program,
    Runs,
    Shape,
    Statement,
    Write,
    walk,
)
from .values import Buffer, GlobalTensor, LocalTensor, Number, Queue, Read, Scalar, Variable, View

Operand = View | Scalar | int | float  # A bare number takes the type of the tensor beside it.


class ProgramBuilder:
    """Names are wishes: each becomes a distinct identifier, other than those in `taken`."""

    def __init__(self, name: str, taken: Iterable[str] = ()) -> None:
        self.name = name
        self.names = Namer([name, *taken])
        self.block: list[Statement] = []
        self._tensors: list[GlobalTensor] = []
        self.sizes: list[str] = []
        self._held: dict[str, tuple[Allocate, list[Statement]]] = {}

    def finish(self) -> Program:
        if self._held:
            raise ArgumentError(f"{', '.join(self._held)}: allocated but never freed")
        program = Program(self.name, tuple(self._tensors), tuple(self.sizes), tuple(self.block))
        if any(memory is not Memory.UB for memory in program.reserved):
            pipes = {touch.pipe for s in walk(program.body) for touch in touches(s)}
            if Memory.UB in program.reserved or not pipes <= set(Core.CUBE.pipes):
                raise ArgumentError(
                    f"{self.name}: a cube core has no unified buffer, vector unit or scalar "
                    "access; move that work to a kernel of its own"
                )
        return program

    # Parameters and memory.

    def size(self, name: str, *, exact: bool = False) -> Expr:
        """An int64_t parameter that is not negative. An `exact` name is used as it stands."""
        self.sizes.append(name if exact else self.names.identifier(name))
        return Expr.of(self.sizes[-1])

    def global_tensor(self, name: str, element: Element, *, written_once: bool = False) -> View:
        """A pointer parameter."""
        own, pointer = (self.names.identifier(f"{name}_{suffix}") for suffix in ("gm", "ptr"))
        tensor = GlobalTensor(own, element, pointer, written_once)
        self._tensors.append(tensor)
        return View(tensor, element)

    def buffer(self, name: str, element: Element, length: int, memory: Memory = Memory.UB) -> View:
        """A tensor with a TBuf of its own."""
        tensor = LocalTensor(self.names.identifier(name), element, length, memory)
        nbytes = round_up(tensor.nbytes, memory.alignment)
        home = Buffer(self.names.unique(f"{tensor.name}_buffer"), nbytes, memory)
        self.block.append(Declare(tensor, home))
        return View(tensor, element)

    def temporary(self, name: str, element: Element, length: int) -> View:
        """A tensor that lives until its last use in this block, wherever `memory.place` puts it."""
        tensor = LocalTensor(self.names.identifier(name), element, length)
        self.block.append(Declare(tensor))
        return View(tensor, element)

    def queue(self, name: str, route: Route, nbytes: int, slots: int = 2) -> Queue:
        if min(nbytes, slots) < 1:
            raise ArgumentError(f"{name}: a queue needs at least one buffer, of at least one byte")
        return Queue(
            self.names.identifier(name), route, round_up(nbytes, route.memory.alignment), slots
        )

    def allocate(self, name: str, queue: Queue, element: Element) -> View:
        if sum(held.queue == queue for held, _ in self._held.values()) == queue.slots:
            raise ArgumentError(f"{name}: every buffer of {queue.name} is in use; free one first")
        length = queue.nbytes // element.size
        tensor = LocalTensor(self.names.identifier(name), element, length, queue.route.memory)
        allocation = Allocate(tensor, queue)
        self._held[tensor.name] = allocation, self.block
        self.block.append(allocation)
        return View(tensor, element)

    def free(self, view: View) -> None:
        allocation, block = self._held.pop(view.tensor.name, (None, None))
        if allocation is None or block is not self.block:
            raise ArgumentError(f"{view.tensor.name}: free it once, in the block that allocates it")
        self.block.append(Free(allocation.tensor, allocation.queue))

    # Work.

    def call(
        self, name: str, target: View, *sources: Operand, over: Shape | ExprLike, mode: str = ""
    ) -> None:
        """An instruction, `over` a count of elements or over a shape that it has a form for."""
        shape = over if isinstance(over, Shape) else Count(Expr.of(over))
        self._issue(name, target, sources, shape, mode)

    def load(self, target: View, source: View, over: Runs | Matrix | ExprLike) -> None:
        self._issue(
            "LoadMatrix" if isinstance(over, Matrix) else "Load", target, [source], _runs(over)
        )

    def store(self, target: View, source: View, over: Runs | Matrix | ExprLike) -> None:
        self._issue(
            "Fixpipe" if isinstance(over, Matrix) else "Store", target, [source], _runs(over)
        )

    def _issue(
        self, name: str, target: View, sources: Iterable[Operand], shape: Shape, mode: str = ""
    ) -> None:
        typed: list[View | Scalar] = []
        element = target.element
        for source in sources:
            element = source.element if isinstance(source, View) else element
            typed.append(Number(source, element) if isinstance(source, int | float) else source)
        instruction = Instruction(name, target, tuple(typed), shape, mode)
        verify(instruction)
        self.block.append(instruction)

    def get(self, name: str, source: View) -> Variable:
        """The first element of `source`."""
        variable = Variable(self.names.identifier(name))
        self.block.append(Let(variable.name, source.element, Read(source)))
        return variable

    def let(self, name: str, value: Scalar) -> Expr:
        """An integer, as a symbol for offsets, counts, bounds and guards."""
        symbol = self.names.identifier(name)
        self.block.append(Let(symbol, Element.INT64, value))
        return Expr.of(symbol)

    def set(self, target: View, value: Scalar | int | float) -> None:
        if isinstance(target.tensor, GlobalTensor):
            # Scalar stores leave the core as whole cache lines, over other cores' results.
            raise ArgumentError(f"{target.tensor.name}: write global memory with store")
        scalar = Number(value, target.element) if isinstance(value, int | float) else value
        self.block.append(Write(target, scalar))

    def comment(self, text: str) -> None:
        self.block.append(Comment(text))

    # Control.

    @contextmanager
    def writing_to(self, block: list[Statement]) -> Iterator[list[Statement]]:
        outer, self.block = self.block, block
        try:
            yield block
        finally:
            self.block = outer

    @contextmanager
    def loop(
        self, name: str, stop: ExprLike, *, start: ExprLike = 0, step: ExprLike = 1
    ) -> Iterator[Expr]:
        variable = self.names.identifier(name)
        with self.writing_to([]) as body:
            yield Expr.of(variable)
        self.block.append(For(variable, Expr.of(start), Expr.of(stop), Expr.of(step), tuple(body)))

    @contextmanager
    def branch(self, *guards: Expr) -> Iterator[None]:
        """Its statements run if no guard is negative; with no guards, always."""
        with self.writing_to([]) as body:
            yield
        self.block.extend([If(guards, tuple(body))] if guards else body)

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        branch = self.block[-1] if self.block else None
        if not isinstance(branch, If) or branch.otherwise:
            raise ArgumentError("otherwise must directly follow a branch")
        with self.writing_to([]) as body:
            yield
        self.block[-1] = replace(branch, otherwise=tuple(body))


def _runs(over: Runs | Matrix | ExprLike) -> Runs | Matrix:
    return over if isinstance(over, Runs | Matrix) else Runs(Expr.of(over))
