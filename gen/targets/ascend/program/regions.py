"""The bytes that each statement reads and writes, and the pipe that it does so on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from .....ir.expr import ZERO, Expr
from ..hardware import BLOCK_BYTES, Pipe
from .instructions import TABLE, Span, spanned_views
from .statements import Count, Instruction, Let, Repeats, Runs, Shape, Statement, Write
from .values import LocalTensor, Read, Scalar, Tensor, View, parts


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


class Touch(NamedTuple):
    """An effect whose bytes are not worked out. The scalar pipe's have no span."""

    pipe: Pipe
    view: View
    writes: bool
    span: Span | None = None
    position: int = 0  # Among the instruction's views.


def touches(statement: Statement) -> Iterator[Touch]:
    """Those of the statement itself, not of its bodies."""
    scalars: Iterable[Scalar] = ()
    if isinstance(statement, Instruction):
        row = TABLE[statement.name]
        scalars = (source for source in statement.sources if not isinstance(source, View))
        if row.starts_on_scalar:
            yield Touch(Pipe.S, statement.target, True, Span.FIRST_BLOCK)
        for position, (view, span) in enumerate(spanned_views(statement)):
            yield Touch(row.pipe, view, position == 0, span, position)
    elif isinstance(statement, Let | Write):
        scalars = (statement.value,)
        if isinstance(statement, Write):
            yield Touch(Pipe.S, statement.target, True)
    for scalar in scalars:
        yield from (Touch(Pipe.S, p.view, False) for p in parts(scalar) if isinstance(p, Read))


def effects(statement: Statement) -> Iterator[Effect]:
    for pipe, view, writes, span, position in touches(statement):
        if span and isinstance(statement, Instruction):
            for region in _regions(view, span, statement.shape, position):
                yield Effect(pipe, region, writes)
        else:
            size = view.element.size
            yield Effect(pipe, Region(view.tensor, view.offset * size, Expr.of(size)), writes)


def whole(tensor: LocalTensor) -> Region:
    return Region(tensor, ZERO, Expr.of(tensor.nbytes))


def _regions(view: View, span: Span, shape: Shape, position: int) -> Iterator[Region]:
    size = view.element.size

    def region(length: Expr | int, *steps: tuple[Expr | int, Expr | int], skip: int = 0) -> Region:
        repeated = tuple((Expr.of(n), Expr.of(stride)) for n, stride in steps if n != 1)
        return Region(view.tensor, view.offset * size + skip, Expr.of(length), repeated)

    match shape:
        case _ if span is Span.ANY:
            assert isinstance(view.tensor, LocalTensor)
            yield whole(view.tensor)
        case _ if span is Span.FIRST_BLOCK:
            yield region(BLOCK_BYTES)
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
