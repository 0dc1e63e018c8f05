"""One block of a matrix product: into L1, on to L0A and L0B, summed in L0C, and out.

Every tensor comes from a queue of two buffers, so each pipe works a step ahead of the next.
"""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass

from .....ir import kernel as k
from .....ir.expr import ZERO, Expr, ExprLike, product
from ..hardware import FRACTAL_LINES, IN_MEMORY, MAX_MATRIX_PITCH, Element, Memory, Route, round_up
from ..program.statements import Fractals, Matrix, Product, Squares
from ..program.values import Queue, View
from .contraction import Contraction, Factor
from .workspace import Workspace, in_lanes, lane_symbol

_MAX_STORE_PITCH = 2**32 - 1


@dataclass(frozen=True)
class _Operand:
    """It moves from L1 in pieces: fractals, or squares where it has to be transposed."""

    factor: Factor
    element: Element
    is_left: bool
    lanes: int  # What a buffer holds along its side.
    depth: int  # What a buffer in L1 holds.

    @property
    def piece(self) -> tuple[int, int]:
        """Along its side, and along the depth."""
        line, square = self.element.per_block, _square(self.element)
        return (square, square) if self.factor.is_transposed else (FRACTAL_LINES, line)

    @property
    def is_banded(self) -> bool:
        """A square of f32 is two fractals side by side, so L1 takes 16 rows at a time."""
        return self.factor.is_transposed and self.element is Element.FLOAT

    @property
    def strides(self) -> tuple[int, int]:
        """In L1, in pieces: along its side, and along the depth."""
        wide, deep = self.piece
        if self.factor.is_transposed and not self.is_banded:
            return self.depth // deep, 1
        return 1, self.lanes // wide


def _square(element: Element) -> int:
    return max(FRACTAL_LINES, element.per_block)


class Multiplier:
    def __init__(self, space: Workspace, contraction: Contraction) -> None:
        self._space, self._code, self._contraction = space, space.code, contraction
        axes, dot = space.section.axis, contraction.dot
        element = IN_MEMORY[dot.left.dtype]
        square = _square(element)
        depth = round_up(axes[dot.depth].tile, square)
        self._left, self._right = self._operands = [
            _Operand(factor, element, is_left, round_up(axes[factor.side].tile, square), depth)
            for factor, is_left in ((contraction.left, True), (contraction.right, False))
        ]
        widest = max(operand.lanes for operand in self._operands) * element.size
        self._step = min(depth, max(1, Memory.L0A.nbytes // 2 // widest // square) * square)
        self._sums = IN_MEMORY[dot.result.dtype]
        self._queues: dict[Route, Queue] = {}

    def block(self) -> None:
        space, code, contraction = self._space, self._code, self._contraction
        code.comment(contraction.dot.source)
        length = self._left.lanes * self._right.lanes
        sums = self._allocate("sums", Route.CO1, self._sums, length)
        summed = dict.fromkeys([*contraction.loops, contraction.dot.depth])
        terms = product(space.at_lanes(space.section.axis[a].extent, ()) for a in summed)
        may_be_empty = not (space.expanded(terms) - 1).is_nonnegative
        with code.branch(*[terms - 1] * may_be_empty), ExitStack() as loops:
            done = sum((loops.enter_context(space.tiles_of(a)) for a in contraction.loops), ZERO)
            self._accumulate(sums, done)
        if may_be_empty:
            with code.otherwise():
                self._clear(sums)
        rows = space.valid[self._left.factor.side]
        strip = rows.ceil_div(FRACTAL_LINES) * FRACTAL_LINES
        axes = self._left.factor.side, self._right.factor.side
        for store in contraction.stores:
            self._copy(sums, strip, store, axes, ZERO, rows)
        code.free(sums)

    def _allocate(self, name: str, route: Route, element: Element, length: int) -> View:
        if route not in self._queues:
            self._queues[route] = self._code.queue(f"{name}_queue", route, length * element.size)
        return self._code.allocate(name, self._queues[route], element)

    def _tensor(self, operand: _Operand, level: int) -> View:
        """In L1 or in L0."""
        routes = (Route.A2, Route.A1) if operand.is_left else (Route.B2, Route.B1)
        route, depth = routes[level], operand.depth if level else self._step
        name = f"{operand.factor.load.access.buffer.name}_{route.memory.name}"
        return self._allocate(name, route, operand.element, operand.lanes * depth)

    def _accumulate(self, sums: View, done: Expr) -> None:
        space, code, axis = self._space, self._code, self._contraction.dot.depth
        staged = [self._stage(operand) for operand in self._operands]
        depth = space.valid[axis]
        with ExitStack() as loop:
            first = ZERO
            if self._step < space.section.axis[axis].tile:
                first = loop.enter_context(code.loop(f"{axis}_part", depth, step=self._step))
                is_whole = space.expanded(depth).divisor % self._step == 0
                taken = Expr.of(self._step) if is_whole else (depth - first).min(self._step)
                depth = space.named(f"{axis}_part_count", taken)
            fed = [
                self._feed(operand, source, first, depth)
                for operand, source in zip(self._operands, staged, strict=True)
            ]
            self._multiply(sums, fed, depth, done + first)
        for tensor in staged:
            code.free(tensor)

    def _clear(self, sums: View) -> None:
        """Nothing writes L0C but Mmad, and that does nothing with no depth."""
        self._code.comment("A sum of no products")
        fed = [self._tensor(operand, level=0) for operand in self._operands]
        for operand, tensor in zip(self._operands, fed, strict=True):
            count = operand.lanes * self._step // (FRACTAL_LINES * operand.element.per_block)
            self._code.call("Zero", tensor.reinterpret(Element.INT16), over=Fractals(count))
        self._multiply(sums, fed, Expr.of(1), ZERO)

    def _multiply(self, sums: View, fed: list[View], depth: Expr, done: Expr) -> None:
        space, left, right = self._space, self._left, self._right
        rows, columns = (space.valid[operand.factor.side] for operand in self._operands)
        if (wide := right.piece[0]) > FRACTAL_LINES:  # Mmad finds the fractals by this width.
            columns = columns.ceil_div(wide) * wide
        down, across = (_last_tile(space.section.axis[o.factor.side]) for o in self._operands)
        across = round_up(across, wide) if wide > FRACTAL_LINES else across
        fewest = (down // FRACTAL_LINES) * (across // FRACTAL_LINES)
        over = Product(rows, columns, depth, done, left.is_banded, fewest)
        self._code.call("Mmad", sums, *fed, over=over)
        for tensor in fed:
            self._code.free(tensor)

    def _stage(self, operand: _Operand) -> View:
        """From global memory to L1."""
        space, code, factor = self._space, self._code, operand.factor
        staged = self._tensor(operand, level=1)
        axes, strip = (factor.side, self._contraction.dot.depth), operand.lanes
        if factor.is_transposed:
            axes, strip = (axes[1], axes[0]), operand.depth
        first, rows = ZERO, space.valid[axes[0]]
        with ExitStack() as loop:
            if operand.is_banded:
                strip = FRACTAL_LINES
                first = loop.enter_context(code.loop("band", rows, step=strip))
                rows = Expr.of(strip) if rows.divisor % strip == 0 else (rows - first).min(strip)
            self._copy(staged[first * operand.lanes], strip, factor.load, axes, first, rows)
        return staged

    def _copy(
        self,
        local: View,
        strip: ExprLike,
        op: k.Load | k.Store,
        axes: tuple[str, str],
        first: Expr,
        count: Expr,
    ) -> None:
        """`count` rows of a tile from its `first`: at once, if one copy can step between them."""
        space, code, access = self._space, self._code, op.access
        offset, columns = space.at_lanes(access.offset, axes), space.valid[axes[1]]
        most = MAX_MATRIX_PITCH if isinstance(op, k.Load) else _MAX_STORE_PITCH

        def copy(row: Expr, rows: ExprLike, pitch: Expr) -> None:
            lanes = {axes[0]: first + row, axes[1]: ZERO}
            memory = space.memory[access.buffer.name][in_lanes(offset, lanes)]
            over = Matrix(rows, columns, pitch, strip)
            if isinstance(op, k.Load):
                code.load(local[row * local.element.per_block], memory, over)
            else:
                code.store(memory, local[row * FRACTAL_LINES], over)

        def one_by_one() -> None:
            with code.loop("row", count) as row:
                copy(row, 1, columns)

        pitch = offset.stride(lane_symbol(axes[0]))
        if pitch is None or (-pitch).is_nonnegative or (pitch - most - 1).is_nonnegative:
            one_by_one()
            return
        guards = [guard for guard in (pitch - 1, most - pitch) if not guard.is_nonnegative]
        with code.branch(*guards):
            copy(ZERO, count, pitch)
        if guards:
            with code.otherwise():
                one_by_one()

    def _feed(self, operand: _Operand, staged: View, first: Expr, depth: Expr) -> View:
        """From L1 to L0. L0A has its fractals in rows along the depth, and L0B along its side."""
        space, element = self._space, operand.element
        fed, (wide, deep) = self._tensor(operand, level=0), operand.piece
        counts = [space.valid[operand.factor.side].ceil_div(wide), depth.ceil_div(deep)]
        fractals = [wide // FRACTAL_LINES, deep // element.per_block]  # In a piece.
        outer, inner = (0, 1) if operand.is_left else (1, 0)
        count = space.named(f"{fed.tensor.name}_pieces", counts[inner])
        pitch, strides = count * fractals[inner], operand.strides
        source = staged[first * (strides[1] * wide)]
        rows = counts[outer]
        if count == strides[outer] and strides[inner] == 1 == fractals[outer]:
            rows, count = Expr.of(1), rows * count  # Both sides are in the same order.
        over: Fractals | Squares = Fractals(count, strides[inner])
        if operand.factor.is_transposed:
            split = pitch if fractals[outer] > 1 else 1
            over = Squares(count, strides[inner], fractals[inner], split)
        with ExitStack() as loop:
            row = ZERO if rows == 1 else loop.enter_context(self._code.loop("row", rows))
            target = fed[row * pitch * (fractals[outer] * FRACTAL_LINES * element.per_block)]
            source = source[row * (strides[outer] * wide * deep)]
            self._code.call("LoadData", target, source, over=over)
        return fed


def _last_tile(axis: k.Axis) -> int:
    """The fewest lanes that a tile of the axis may have."""
    if not axis.is_ragged:
        return axis.tile
    return (axis.extent.constant or 0) % axis.tile
