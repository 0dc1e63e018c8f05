"""Reshapes a nest's axes so that memory is met in long, aligned runs."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

from ...ir.dtypes import DType
from ...ir.expr import ZERO, Expr, product
from ...ir.kernel import Index, Reduce, Store, Tile, identity
from .nest import Nest, group_stores
from .terms import Substitution, Terms, reduced_axes

# A shorter row gains less from wide accesses than it loses by taking a block to itself.
_SHORTEST_PEELED_ROW = 256
_ROWS_TOGETHER = 4


def coalesce(nest: Nest) -> Nest:
    """Joins neighbouring axes that every access walks as one."""
    runs = [[axis] for axis in nest.axes[:1]]
    for outer, inner in pairwise(nest.axes):
        if _walked_as_one(nest, outer, inner):
            runs[-1].append(inner)
        else:
            runs.append([inner])
    positions: dict[str, Expr] = {}
    heirs: dict[str, tuple[str, ...]] = {}
    for run in runs:
        if len(run) > 1:
            joined = nest.pool.new_axis(product(map(nest.extent, run)))
            positions |= dict.fromkeys(run[:-1], ZERO) | {run[-1]: Expr.of(joined)}
            heirs |= dict.fromkeys(run, (joined,))
    return nest.substitute(Substitution(positions, heirs)) if positions else nest


def _walked_as_one(nest: Nest, outer: str, inner: str) -> bool:
    tiles = [*(term.result.axes for term in nest.terms), *(store.axes for store in nest.stores)]
    if any((outer in axes) != (inner in axes) for axes in tiles):
        return False
    expressions = [term.value for term in nest.terms if isinstance(term, Index)]
    for stream in nest.streams:
        expressions += [stream.access.offset, *stream.access.guards]
    return all(
        (step := expr.stride(inner)) is not None and expr.stride(outer) == step * nest.extent(inner)
        for expr in expressions
    )


def flatten(nest: Nest, vector_bytes: int) -> Nest | None:
    """Joins odd rows end to end, so that the largest streams are aligned. The others divide."""
    if nest.reductions or len(nest.axes) < 2 or (lanes := _vector_lanes(nest, vector_bytes)) < 2:
        return None
    outer, inner = nest.axes[-2:]
    length, main = nest.extent(inner).constant, nest.streams[0]
    large = (s.access.offset for s in nest.streams if s.axes == main.axes)
    if not length or length % lanes == 0:
        return None
    if any(offset.stride(outer) != length or offset.stride(inner) != 1 for offset in large):
        return None
    joined = Expr.of(name := nest.pool.new_axis(nest.extent(outer) * length))
    positions = {outer: joined // length, inner: joined - joined // length * length}
    return nest.substitute(Substitution(positions, dict.fromkeys(positions, (name,))))


def _vector_lanes(nest: Nest, vector_bytes: int) -> int:
    """The elements in one access, for the narrowest of the largest streams."""
    main = nest.streams[0]
    large = (
        s for s in nest.streams if (s.contiguous_axis, s.axes) == (main.contiguous_axis, main.axes)
    )
    return vector_bytes // min(stream.itemsize for stream in large)


def expose_vectors(nest: Nest, vector_bytes: int) -> Nest | None:
    """Makes the elements of one access an axis, so that a loop can reduce them before it folds."""
    axis, lanes = nest.streams[0].contiguous_axis, _vector_lanes(nest, vector_bytes)
    if axis is None or axis not in nest.reduced or lanes < 2:
        return None
    vectors, start = nest.extent(axis).exact_div(lanes), nest.streams[0].access.offset - axis
    if vectors is None or vectors == 1 or start.divisor % lanes:
        return None
    return _expose(nest, axis, vectors, lanes)


def expose_rows(nest: Nest, axis: str) -> Nest | None:
    """The same for a few rows of a column reduction, which then needs fewer accumulators."""
    groups = nest.extent(axis).exact_div(_ROWS_TOGETHER)
    return _expose(nest, axis, groups, _ROWS_TOGETHER) if groups and groups != 1 else None


def _expose(nest: Nest, axis: str, vectors: Expr, lanes: int) -> Nest:
    outer = nest.pool.new_axis(vectors)
    inner = nest.pool.new_axis(Expr.of(lanes))
    change = Substitution({axis: Expr.of(outer) * lanes + inner}, {axis: (outer, inner)})
    return replace(nest.substitute(change), vector_axis=inner)


def peel(nest: Nest, vector_bytes: int) -> list[Nest] | None:
    """Parts each row into a body of whole aligned vectors, and the few elements at its two ends."""
    pool, main = nest.pool, nest.streams[0]
    axis, lanes = main.contiguous_axis, _vector_lanes(nest, vector_bytes)
    if lanes < 2 or axis is None or nest.length(axis) < _SHORTEST_PEELED_ROW:
        return None
    length, start = nest.extent(axis), main.access.offset - axis
    is_aligned = start.divisor % lanes == 0
    if (is_aligned and length.divisor % lanes == 0) or axis in start.symbols or main.access.indices:
        return None
    # Each row is cut at its own place, so a sum that the rows share would come to differ by row.
    sums = (term.operand.axes for term in nest.reductions if axis in reduced_axes(term))
    is_shared = any(not pool.axes_of(start).issubset(axes) for axes in sums)
    if not is_aligned and (is_shared or not start.is_nonnegative):
        return None
    head = ZERO if is_aligned else length.min(_lead_in(start, lanes))
    middle = (length - head) // lanes * lanes
    body = pool.new_axis(middle)
    ends = pool.new_axis(head + (length - head) % lanes)
    past_head = 1 if is_aligned else ((ends + (lanes - head)) // lanes).min(1)
    # Rounding the start up, and not adding `head` to it, lets the alignment show in the offset.
    pieces = {body: start.ceil_div(lanes) * lanes - start + body, ends: middle * past_head + ends}
    kept = {name: position for name, position in pieces.items() if pool.extents[name] != 0}
    stores = cut(nest, axis, [Substitution({axis: at}, {axis: (new,)}) for new, at in kept.items()])
    return group_stores(pool, stores) if is_aligned else [Nest(pool, tuple(stores))]


def _lead_in(start: Expr, lanes: int) -> Expr:
    """The elements from `start` up to the next whole vector."""
    return Expr({monomial: -coefficient % lanes for monomial, coefficient in start.terms}) % lanes


def cut(nest: Nest, axis: str, changes: list[Substitution]) -> list[Store]:
    """The nest's stores, with `axis` visited as several pieces, each along a new axis."""
    pool = nest.pool
    copies: list[dict[str, Tile]] = [{} for _ in changes]
    for term in nest.terms:
        if isinstance(term, Reduce) and axis in reduced_axes(term):
            pool.origin = pool.origin_of(term.result)
            parts = [
                (
                    _guarded(pool, tiles[term.operand.name], change.guards.get(axis), term),
                    change.axes(reduced_axes(term)),
                )
                for tiles, change in zip(copies, changes, strict=True)
            ]
            results = [pool.combine(term.combiner, parts)] * len(changes)
        else:
            results = [pool.rebuild(term, *pair) for pair in zip(copies, changes, strict=True)]
        for tiles, result in zip(copies, results, strict=True):
            tiles[term.result.name] = result
    moved = (
        nest.move_store(store, tiles, change)
        for store in nest.stores
        for tiles, change in zip(copies, changes, strict=True)
    )
    return list(dict.fromkeys(moved))


def _guarded(pool: Terms, operand: Tile, guard: Expr | None, term: Reduce) -> Tile:
    if guard is None:
        return operand
    inside = pool.apply("greater_equal", pool.index(guard, DType.I32), 0)
    return pool.apply("where", inside, operand, identity(term.combiner, operand.dtype))
