"""The bytes that each statement reads and writes, and the pipe that it does so on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from .....ir.expr import ZERO, Expr
from ..hardware import BLOCK_BYTES, Pipe
from .instructions import TABLE, Span, spanned_views
from .statements import Count, Instruction, Repeats, Runs, Shape, Statement, Write, mentions
from .values import LocalTensor, Read, Tensor, View


@dataclass(frozen=True, slots=True)
class Region:
    """`length` bytes from `start`, repeated along each (count, stride in bytes) of `steps`."""

    tensor: Tensor
    start: Expr
    length: Expr
    steps: tuple[tuple[Expr, Expr], ...] = ()


@dataclass(frozen=True, slots=True)
class Effect:
    pipe: Pipe
    region: Region
    writes: bool


def effects(statement: Statement) -> Iterator[Effect]:
    """Those of the statement itself, not of its bodies."""
    for part in mentions(statement):
        if isinstance(part, Read):
            yield Effect(Pipe.S, _element(part.view), writes=False)
    if isinstance(statement, Write):
        yield Effect(Pipe.S, _element(statement.target), writes=True)
    if isinstance(statement, Instruction):
        if TABLE[statement.name].starts_on_scalar:
            first_block = replace(_element(statement.target), length=Expr.of(BLOCK_BYTES))
            yield Effect(Pipe.S, first_block, writes=True)
        for position, (view, span) in enumerate(spanned_views(statement)):
            for region in _regions(view, span, statement.shape, position):
                yield Effect(TABLE[statement.name].pipe, region, writes=position == 0)


def whole(tensor: LocalTensor) -> Region:
    return Region(tensor, ZERO, Expr.of(tensor.nbytes))


def _element(view: View) -> Region:
    return Region(view.tensor, view.offset * view.element.size, Expr.of(view.element.size))


def _regions(view: View, span: Span, shape: Shape, position: int) -> Iterator[Region]:
    size = view.element.size

    def region(length: Expr | int, *steps: tuple[Expr | int, Expr | int], skip: int = 0) -> Region:
        repeated = tuple((Expr.of(n), Expr.of(stride)) for n, stride in steps if n != 1)
        return Region(view.tensor, view.offset * size + skip, Expr.of(length), repeated)

    match shape:
        case _ if span is Span.ANY:
            assert isinstance(view.tensor, LocalTensor)
            yield whole(view.tensor)
        case Count(count):
            yield region(count.ceil_div(8) if span is Span.BITS else count * size)
        case Runs() if span is Span.GLOBAL_RUNS:
            yield region(shape.length * size, (shape.count, shape.global_pitch * size))
        case Runs():
            length = (shape.lead + shape.length) * size
            if position == 0:  # A load fills its last block.
                length = length.ceil_div(BLOCK_BYTES) * BLOCK_BYTES
            yield region(length, (shape.count, shape.local_pitch * size))
        case Repeats() if span is Span.RESULTS:
            yield region(size, (shape.times, shape.repeat_strides[position] * size))
        case Repeats() if span is Span.EIGHTS:
            yield region(shape.times * 8 * size)
        case Repeats():
            repeats = shape.times, shape.repeat_strides[position] * BLOCK_BYTES
            stride = shape.block_strides[position] * BLOCK_BYTES
            full, rest = divmod(shape.lanes * size, BLOCK_BYTES)
            if stride == BLOCK_BYTES:
                yield region(shape.lanes * size, repeats)
                return
            if full:
                yield region(BLOCK_BYTES, (full, stride), repeats)
            if rest:
                yield region(rest, repeats, skip=full * stride)
