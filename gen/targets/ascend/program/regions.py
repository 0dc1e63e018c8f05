"""The bytes that each statement reads and writes, and the pipe that it does so on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from .....ir.expr import ZERO, Expr, ExprLike
from ..hardware import BLOCK_BYTES, FRACTAL_BYTES, FRACTAL_LINES, Pipe
from .instructions import TABLE, Span, spanned_views
from .statements import (
    Count,
    Fractals,
    Instruction,
    Let,
    Matrix,
    Product,
    Repeats,
    Runs,
    Shape,
    Squares,
    Statement,
    Write,
)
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

    def region(length: ExprLike, *steps: tuple[ExprLike, ExprLike], skip: int = 0) -> Region:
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
        case Matrix() | Fractals() | Squares() | Product():
            length, steps = _on_cube(shape, span, size)
            yield region(length, *steps)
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


def _on_cube(
    shape: Matrix | Fractals | Squares | Product, span: Span, size: int
) -> tuple[Expr, list[tuple[ExprLike, ExprLike]]]:
    """A region's length and steps."""
    of, fractal = Expr.of, Expr.of(FRACTAL_BYTES)
    if isinstance(shape, Matrix):
        rows, columns = of(shape.rows), of(shape.columns)
        if span is Span.GLOBAL_ROWS:
            return columns * size, [(rows, of(shape.pitch) * size)]
        line = BLOCK_BYTES if span is Span.STRIPS else FRACTAL_LINES * size
        return rows * line, [(columns.ceil_div(line // size), of(shape.strip) * line)]
    if isinstance(shape, Product):
        down, across = (of(side).ceil_div(FRACTAL_LINES) for side in (shape.m, shape.n))
        if span is Span.SUMS:
            return fractal * down * across * 2, []
        together = 2 if shape.paired and span is Span.LEFT else 1
        along = of(shape.k).ceil_div(together * BLOCK_BYTES // size) * together
        return fractal * along * (down if span is Span.LEFT else across), []
    parts = 2 if isinstance(shape, Squares) and size != 2 else 1
    if span is Span.FRACTALS_READ:
        return fractal * parts, [(shape.count, fractal * parts * shape.source_stride)]
    split = shape.split if isinstance(shape, Squares) else 0
    return fractal, [(shape.count, fractal * shape.target_stride), (parts, fractal * split)]
