"""Turns an area of the graph into terms, by asking what each stored element needs.

Views cost nothing here: they only change the position that is asked for.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

from ...ir import kernel
from ...ir.dtypes import DType
from ...ir.expr import ZERO, Call, Expr
from ...ir.graph import Graph, Node
from ...ir.kernel import Access, Buffer, Combiner, Store, Tile
from ...ir.ops.assembly import Concat, Gather
from ...ir.ops.contractions import Einsum
from ...ir.ops.pointwise import Pointwise, Rule
from ...ir.ops.reductions import Reduce
from ...ir.ops.sources import Full, Iota, SizeOf
from ...ir.ops.views import Position, View, broadcast_source
from ...ir.types import strides
from ..passes.precision import Precision
from .bounds import ANY_SIZE, always_holds, divide, static_limit
from .dims import MAX_PIECES, Dims
from .nest import make_store
from .terms import Origin, Refusal, Terms

_AND, _OR = "bitwise_and", "bitwise_or"
_ON_BOOLS = {"add": _OR, "maximum": _OR, "mul": _AND, "minimum": _AND}
_CALLS = {"floordiv": "trunc_divide", "mod": "fmod", "min": "minimum"}
_LONGEST_INDEX = 8000  # In names and numbers. Each reshape that does not simplify can double it.


@dataclass(frozen=True)
class Work:
    """What one area computes. `buffers` holds every value that it reads from memory."""

    graph: Graph
    nodes: Sequence[Node]
    exports: Sequence[tuple[str, Buffer]]
    buffers: Mapping[str, Buffer]
    precision: Precision


class _Want(NamedTuple):
    """An element of a value, which matters only where no guard is negative."""

    value: str
    at: Position
    guards: tuple[Expr, ...] = ()


# Yields what it needs and is sent the tile, so that a deep graph needs no deep recursion.
_Steps = Generator[_Want, Tile, Tile]


def trace(work: Work, pool: Terms, most_size: int) -> list[Store]:
    return _Tracer(work, pool, most_size).stores()


def flat_offset(at: Position, buffer: Buffer) -> Expr:
    return sum((i * step for i, step in zip(at, strides(buffer.type.shape), strict=True)), ZERO)


class _Tracer:
    def __init__(self, work: Work, pool: Terms, most_size: int) -> None:
        self._most_size = most_size
        self._work = work
        self._types = work.graph.types
        self._nodes = {node.name: node for node in work.nodes}
        self._pool = pool
        self._dims = Dims(work.graph, work.nodes, pool)
        self._tiles: dict[_Want, Tile] = {}
        self._gathered: dict[str, Tile] = {}
        self._reduced_along: dict[str, set[str]] = {}
        self._multiplied: set[str] = set()  # What depends on a matrix product made here.
        for node in work.nodes:
            if isinstance(node.op, Einsum) or not self._multiplied.isdisjoint(node.operands):
                self._multiplied.add(node.name)
        concats = sum(len(node.args) for node in work.nodes if isinstance(node.op, Concat))
        self._budget = 2 * MAX_PIECES * (len(work.nodes) + concats)

    def stores(self) -> list[Store]:
        roots = [
            (_Want(value, at), buffer)
            for value, buffer in self._work.exports
            for at in self._dims.cover(value, range(buffer.type.rank))
        ]
        stores = []
        for want, buffer in roots:
            tile = self._resolve(want)
            self._pool.origin = self._origin(self._nodes[want.value])
            value = self._pool.cast(tile, buffer.type.dtype)
            access = Access(buffer, flat_offset(want.at, buffer))
            stores.append(make_store(self._pool, access, value, self._pool.origin.source))
        return stores

    def _resolve(self, root: _Want) -> Tile:
        stack: list[tuple[_Want, _Steps]] = []
        want = root
        while root not in self._tiles:
            tile = self._tiles.get(want)
            if tile is None and want.value not in self._nodes:
                tile = self._tiles[want] = self._load(want)
            if tile is None:
                stack.append((want, self._evaluate(want)))
            if len(self._tiles) > self._budget:
                raise Refusal("its views would have values computed at too many positions")
            asker, steps = stack[-1]
            self._pool.origin = self._origin(self._nodes[asker.value])
            try:
                want = next(steps) if tile is None else steps.send(tile)
            except StopIteration as finished:
                want = stack.pop()[0]
                self._tiles[want] = finished.value
        return self._tiles[root]

    def _origin(self, node: Node) -> Origin:
        return Origin(node.name, node.source, node.name in self._work.precision.approximate)

    def _axes(self, *expressions: Expr) -> set[str]:
        return self._pool.axes_of(*expressions).union(
            *(index.axes for index in self._indices(*expressions))
        )

    def _indices(self, *expressions: Expr) -> tuple[Tile, ...]:
        used = self._gathered.items()
        return tuple(tile for name, tile in used if any(name in e.symbols for e in expressions))

    def _load(self, want: _Want) -> Tile:
        pool, buffer = self._pool, self._work.buffers[want.value]
        pool.origin = Origin(buffer.name, pool.origin.source)
        offset = flat_offset(want.at, buffer)
        tile = pool.load(Access(buffer, offset, want.guards, self._indices(offset, *want.guards)))
        return pool.cast(tile, tile.dtype.compute)

    def _evaluate(self, want: _Want) -> _Steps:
        pool, node = self._pool, self._nodes[want.value]
        op, dtype = node.op, node.type.dtype
        match op:
            case Full():
                return pool.constant(op.fill_value, dtype.compute)
            case Iota():
                tile = self._index(want.at[op.axis], dtype.compute)
            case SizeOf():
                tile = self._index(op.value, dtype)
            case View():
                (name,) = node.operands
                if op.op == "reshape" and sum(index.length for index in want.at) > _LONGEST_INDEX:
                    raise Refusal("its reshapes would make an index too long")
                at = op.source(
                    want.at,
                    node.type.shape,
                    self._types[name].shape,
                    lambda dividend, divisor: divide(dividend, divisor, pool.extents),
                )
                return (yield _Want(name, at, want.guards))
            case Pointwise():
                tile = yield from self._pointwise(node, op, want)
            case Reduce():
                tile = yield from self._reduce(node, op, want)
            case Einsum():
                tile = yield from self._contract(node, op, want)
            case Concat():
                tile = yield from self._concat(node, op, want)
            case Gather():
                tile = yield from self._gather(node, op, want)
            case _:  # A cast.
                tile = yield want._replace(value=str(node.args[0]))
        if node.name in self._work.precision.rounded or dtype in (DType.I8, DType.U8):
            tile = pool.cast(tile, dtype)
        return pool.cast(tile, dtype.compute)

    def _pointwise(self, node: Node, op: Pointwise, want: _Want) -> _Steps:
        pool, operands = self._pool, []
        dtypes = op.operand_dtypes(*self._work.graph.operand_types(node))
        for arg, dtype in zip(node.args, dtypes, strict=True):
            if isinstance(arg, str):
                at = broadcast_source(want.at, self._types[arg].shape)
                operands.append(pool.cast((yield _Want(arg, at, want.guards)), dtype.compute))
            else:
                operands.append(pool.constant(op.literal(arg, dtype), dtype.compute))
        if op.op == "copy":
            return operands[0]
        if dtypes[-1] is DType.BOOL and not op.op.startswith("bitwise") and op.op != "where":
            if op.op in _ON_BOOLS:
                return pool.apply(_ON_BOOLS[op.op], *operands)
            operands = [pool.cast(operand, DType.I32) for operand in operands]
        if op.definition.rule is Rule.TEST:
            operands = self._narrowed(operands)
        return pool.apply(op.op, *operands)

    def _narrowed(self, sides: list[Tile]) -> list[Tile]:
        """A position is compared in 32 bits, by clamping a wider operand that has fewer lanes."""
        pool = self._pool

        def is_position(tile: Tile) -> bool:
            narrow = pool.operands_of(tile, "cast")
            return tile.dtype is DType.I64 and any(
                isinstance(pool[t], kernel.Index) for t in narrow
            )

        if all(map(is_position, sides)):
            return [pool.cast(side, DType.I32) for side in sides]
        for side, other in (sides, sides[::-1]):
            if is_position(side) and set(side.axes) - set(other.axes):
                lowest, highest = DType.I32.limits
                clamped = pool.apply("minimum", pool.apply("maximum", other, lowest), highest)
                return [pool.cast(side if tile is side else clamped, DType.I32) for tile in sides]
        return sides

    def _outer_axes(self, node: Node, want: _Want) -> set[str]:
        outer = self._axes(*want.at, *want.guards)
        if self._indices(*want.at):
            raise Refusal(f"the reduction {node.source} is a gather's table")
        # Computing a sum a second time could order it differently, and so change its bits.
        if self._reduced_along.setdefault(node.name, outer) != outer:
            raise Refusal(f"the reduction {node.source} is used along different axes")
        return outer

    def _contract(self, node: Node, op: Einsum, want: _Want) -> _Steps:
        pool, outer = self._pool, self._outer_axes(node, want)
        subscripts = op.subscripts(*(self._types[name] for name in node.operands))
        terms = list(zip(node.operands, subscripts, strict=False))
        places = {letter: (name, dim) for name, term in terms for dim, letter in enumerate(term)}
        parts = []
        for piece in self._dims.cover_dims(map(places.__getitem__, subscripts.summed), outer):
            at = dict(zip(subscripts.result + subscripts.summed, want.at + piece, strict=True))
            factors = []
            for name, term in terms:
                tile = yield _Want(name, tuple(at[letter] for letter in term), want.guards)
                # It is exact in its own type, and the cast shows a matrix unit which that is.
                factors.append(pool.cast(pool.cast(tile, self._types[name].dtype), tile.dtype))
            parts.append((pool.apply("mul", *factors), pool.axes_of(*piece)))
        return pool.combine_apart("sum", parts)

    def _reduce(self, node: Node, op: Reduce, want: _Want) -> _Steps:
        outer = self._outer_axes(node, want)
        (name,) = node.operands
        over = op.axes(self._types[name].rank)
        dtype = DType.I32 if node.type.dtype is DType.BOOL else node.type.dtype.compute
        parts = []
        for piece in self._dims.cover(name, over, outer):
            at = [i for dim, i in enumerate(want.at) if not op.keepdims or dim not in over]
            for dim, index in zip(over, piece, strict=True):
                at.insert(dim, index)
            tile = yield _Want(name, tuple(at), want.guards)
            parts.append((self._pool.cast(tile, dtype), self._pool.axes_of(*piece)))
        return self._pool.combine(cast(Combiner, op.op), parts)

    def _concat(self, node: Node, op: Concat, want: _Want) -> _Steps:
        pool, at, result = self._pool, list(want.at), None
        for name in node.operands:
            index, size = at[op.axis], self._types[name].shape[op.axis]
            margins = [index, size - 1 - index]
            if not any(always_holds(-1 - margin, pool.extents) for margin in margins):
                guards = [margin for margin in margins if not always_holds(margin, pool.extents)]
                tile = yield _Want(name, tuple(at), tuple(dict.fromkeys((*want.guards, *guards))))
                if result is not None:
                    reached = pool.apply("greater_equal", self._index(index), 0)
                    tile = pool.apply("where", reached, tile, result)
                result = tile
            at[op.axis] -= size
        return result or pool.constant(0, node.type.dtype.compute)

    def _gather(self, node: Node, op: Gather, want: _Want) -> _Steps:
        pool, dtype = self._pool, node.type.dtype.compute
        table, indices = node.operands
        index = yield want._replace(value=indices)
        size = self._types[table].shape[op.axis]
        index = index if (size.constant or 2**31) < 2**31 else pool.cast(index, DType.I64)
        count, last = (self._index(value, index.dtype) for value in (size, size - 1))
        index = pool.apply(
            "where", pool.apply("less", index, 0), pool.apply("add", index, count), index
        )
        clamped = pool.apply("minimum", pool.apply("maximum", index, 0), last)
        at = list(want.at)
        if table in self._multiplied and dtype.is_float and node.type.shape[op.axis] == 1:
            value = yield from self._pick(node, op, want, clamped)
        else:
            self._gathered[clamped.name] = clamped
            at[op.axis] = Expr.of(clamped.name)
            value = yield _Want(table, tuple(at), want.guards)
        missing = pool.constant(math.nan if dtype.is_float else 0, dtype)
        return pool.apply("where", pool.apply("equal", index, clamped), value, missing)

    def _pick(self, node: Node, op: Gather, want: _Want, index: Tile) -> _Steps:
        """One element of a row that never reaches memory, caught as the row goes by."""
        pool, table = self._pool, str(node.args[0])
        if self._types[table].shape[op.axis].constant is not None:
            index = pool.cast(index, self._index(self._types[table].shape[op.axis]).dtype)
        at, parts = list(want.at), []
        for (position,) in self._dims.cover(table, [op.axis], self._outer_axes(node, want)):
            at[op.axis] = position
            value = yield _Want(table, tuple(at), want.guards)
            hit = pool.apply("equal", self._index(position, index.dtype), index)
            parts.append((pool.apply("where", hit, value, -math.inf), pool.axes_of(position)))
        return pool.combine("max", parts)

    def _index(self, value: Expr, dtype: DType | None = None) -> Tile:
        """With no `dtype`, the narrowest integer that holds it."""
        pool = self._pool
        most = self._most_size if value.symbols.isdisjoint(self._gathered) else ANY_SIZE
        limits = (static_limit(side, pool.extents, most) for side in (value, -value))
        narrow = all(limit is not None and limit < 2**31 - 1 for limit in limits)
        width = DType.I32 if narrow or dtype is DType.I32 else DType.I64
        indirect, direct = value.partition(self._gathered)
        tile = pool.index(direct, width)
        for monomial, coefficient in indirect.terms:
            term = pool.constant(coefficient, width)
            for factor in monomial:
                if isinstance(factor, Call):
                    sides = (self._index(side, DType.I64) for side in (factor.left, factor.right))
                    scale = pool.apply(_CALLS[factor.kind], *sides)
                else:
                    scale = self._gathered.get(factor) or pool.index(Expr.of(factor), width)
                term = pool.apply("mul", term, pool.cast(scale, width))
            tile = pool.apply("add", tile, term)
        return pool.cast(tile, dtype or width)
