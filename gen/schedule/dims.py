"""Works out which dimensions of an area's values are the same axis.

A reshape makes a dimension the product of two, and a concat or a set of slices cuts it into
pieces. This only guides the choice of axes: tracing is right with any choice, but with these the
loads coincide and the indices need no division.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Hashable, Iterable, Sequence

from ...ir.expr import ZERO, Expr
from ...ir.graph import Graph, Node
from ...ir.ops.assembly import Concat, Gather
from ...ir.ops.contractions import Einsum
from ...ir.ops.reductions import Reduce
from ...ir.ops.views import Reshape, Slice, View, broadcast_dims, regroup
from .terms import Terms

MAX_PIECES = 64


class _Dim:
    def __init__(self, size: Expr) -> None:
        self.size = size
        self.same: _Dim = self
        self.factors: tuple[_Dim, _Dim] | None = None
        self.pieces: list[_Dim] = []
        self.axes: list[str] = []  # More than one where a value has this dimension twice.

    def find(self) -> _Dim:
        dim = self
        while dim.same is not dim:
            dim.same = dim.same.same
            dim = dim.same
        return dim

    def join(self, other: _Dim) -> None:
        other.find().same = self.find()

    @property
    def is_whole(self) -> bool:
        return self.factors is None and not self.pieces


class Dims:
    def __init__(self, graph: Graph, nodes: Sequence[Node], pool: Terms) -> None:
        self._graph = graph
        self._pool = pool
        self._dims: dict[str, list[_Dim]] = {}
        for node in nodes:
            self._join_shared(node)
        for node in nodes:
            if isinstance(node.op, Reshape):
                self._align_reshape(node)
        self._join_siblings([node for node in nodes if isinstance(node.op, Einsum)])
        self._cut_pieces(nodes)

    def _of(self, value: str) -> list[_Dim]:
        if value not in self._dims:
            self._dims[value] = [_Dim(size) for size in self._graph.types[value].shape]
        return self._dims[value]

    def _join_shared(self, node: Node) -> None:
        op, shape = node.op, node.type.shape
        if isinstance(op, Einsum):
            letters: dict[str, _Dim] = {}
            subscripts = op.subscripts(*(self._graph.types[name] for name in node.operands))
            for term, value in zip(subscripts, (*node.operands, node.name), strict=True):
                for letter, named in zip(term, self._of(value), strict=True):
                    letters.setdefault(letter, named).join(named)
            return
        for position, operand in enumerate(node.operands):
            theirs = self._graph.types[operand].shape
            if isinstance(op, View):
                pairs = op.shared_dims(shape, theirs)
            elif isinstance(op, Reduce):
                over = op.axes(len(theirs))
                kept = [dim for dim in range(len(theirs)) if dim not in over]
                pairs = [(dim if op.keepdims else at, dim) for at, dim in enumerate(kept)]
            elif isinstance(op, Concat) or (isinstance(op, Gather) and position == 0):
                others = (dim for dim in range(len(shape)) if dim != op.axis % len(shape))
                pairs = [(dim, dim) for dim in others if shape[dim] == theirs[dim]]
            else:
                pairs = broadcast_dims(shape, theirs)
            for ours, dim in pairs:
                self._of(node.name)[ours].join(self._of(operand)[dim])

    def _join_siblings(self, products: Sequence[Node]) -> None:
        """Products of one operand, with results of one shape, share a grid and so load it once."""
        first: dict[Hashable, Node] = {}
        for node in products:
            for position, operand in enumerate(node.operands):
                dims = frozenset(dim.find() for dim in self._of(operand))
                sibling = first.setdefault((position, dims, node.op, node.type.shape), node)
                for ours, theirs in zip(self._of(node.name), self._of(sibling.name), strict=True):
                    if ours.find().is_whole and theirs.find().is_whole:
                        theirs.join(ours)

    def _align_reshape(self, node: Node) -> None:
        (operand,) = node.operands
        for ours, theirs in regroup(node.type.shape, self._graph.types[operand].shape):
            left = [self._of(node.name)[dim] for dim in ours]
            right = [self._of(operand)[dim] for dim in theirs]
            while left and right:
                a, b = _pop_innermost(left), _pop_innermost(right)
                if a.size.exact_div(b.size) is None:
                    a, b, left, right = b, a, right, left
                outer = a.size.exact_div(b.size)
                if outer is None:
                    break
                if outer == 1:
                    a.join(b)
                else:
                    a.factors = (_Dim(outer), b)
                    left.append(a.factors[0])

    def _cut_pieces(self, nodes: Sequence[Node]) -> None:
        cuts: list[tuple[_Dim, list[_Dim]]] = []
        slices: dict[_Dim, dict[tuple[int, int], list[_Dim]]] = {}
        for node in nodes:
            op = node.op
            if isinstance(op, Concat):
                parts = [self._of(operand)[op.axis] for operand in node.operands]
                cuts.append((self._of(node.name)[op.axis], parts))
            elif isinstance(op, Slice) and op.step == 1:
                (operand,) = node.operands
                start, stop = (b.constant for b in op.bounds(self._graph.types[operand].shape))
                if start is not None and stop is not None:
                    ranges = slices.setdefault(self._of(operand)[op.axis].find(), {})
                    ranges.setdefault((start, stop), []).append(self._of(node.name)[op.axis])
        for whole, ranges in slices.items():
            starts, stops = zip(*sorted(ranges), strict=True)
            if starts == (0, *stops[:-1]) and whole.size == stops[-1]:
                cuts.append((whole, [ranges[bounds][0] for bounds in sorted(ranges)]))
                _join_equals(dim for dims in ranges.values() for dim in dims)
        # Pieces of one size share an axis, so that one block computes them all.
        for _, parts in cuts:
            _join_equals(parts)
        for whole, parts in cuts:
            if whole.find().is_whole:
                whole.find().pieces = parts

    def cover(
        self, value: str, dims: Iterable[int], in_use: Collection[str] = ()
    ) -> list[tuple[Expr, ...]]:
        """Positions that between them visit those dimensions once, by axes not `in_use`."""
        return self.cover_dims([(value, dim) for dim in dims], in_use)

    def cover_dims(
        self, dims: Iterable[tuple[str, int]], in_use: Collection[str]
    ) -> list[tuple[Expr, ...]]:
        """The same, for dimensions of several values."""
        wanted = [self._of(value)[dim] for value, dim in dims]
        cut = math.prod(map(_count_pieces, wanted)) <= MAX_PIECES
        taken = set(in_use)
        return list(itertools.product(*(self._cover(dim, taken, cut) for dim in wanted)))

    def _cover(self, dim: _Dim, taken: set[str], cut: bool) -> list[Expr]:
        dim = dim.find()
        if dim.size == 1:
            return [ZERO]
        if dim.factors:
            outer, inner = (self._cover(factor, taken, cut) for factor in dim.factors)
            return [i * dim.factors[1].size + j for i in outer for j in inner]
        if dim.pieces and cut:
            positions, start, before = [], ZERO, set(taken)
            for piece in dim.pieces:
                used = set(before)
                positions += [start + at for at in self._cover(piece, used, cut)]
                taken |= used
                start += piece.size
            return positions
        axis = next((axis for axis in dim.axes if axis not in taken), None)
        if axis is None:
            axis = self._pool.new_axis(dim.size)
            dim.axes.append(axis)
        taken.add(axis)
        return [Expr.of(axis)]


def _pop_innermost(dims: list[_Dim]) -> _Dim:
    while factors := dims[-1].find().factors:
        dims[-1:] = factors
    return dims.pop().find()


def _join_equals(dims: Iterable[_Dim]) -> None:
    first: dict[Expr, _Dim] = {}
    for dim in dims:
        if dim.find().is_whole:
            first.setdefault(dim.size, dim).join(dim)


def _count_pieces(dim: _Dim) -> int:
    count, pending = 0, [dim]
    while pending and count <= MAX_PIECES:
        dim = pending.pop().find()
        pending += dim.pieces
        if not dim.pieces:
            count += math.prod(map(_count_pieces, dim.factors or ()))
    return count
