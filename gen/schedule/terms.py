"""Tile ops before any tiling: a shared pool of them, in which equal work is one term."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import reduce

from ...ir import kernel
from ...ir.dtypes import DType, Scalar
from ...ir.expr import Expr
from ...ir.kernel import (
    COMBINING_OP,
    Access,
    Carry,
    Combiner,
    Constant,
    Dot,
    Fill,
    Index,
    Load,
    Pointwise,
    Reduce,
    Tile,
)
from ...ir.names import Namer
from ...ir.ops.pointwise import DEFINITIONS, Rule


class Refusal(Exception):
    """An area cannot be scheduled in this way; the message says why."""


@dataclass(frozen=True, eq=False)
class Fold:
    """Values that each lane carries together through every tile of the looped `axes`."""

    axes: frozenset[str]
    carries: tuple[Carry, ...]


@dataclass(frozen=True)
class State:
    """A carry's value at the start of a trip."""

    result: Tile
    axes: frozenset[str]
    source: str


@dataclass(frozen=True)
class Folded:
    """A carry's value after the last trip."""

    result: Tile
    fold: Fold
    source: str


Term = Constant | Index | Load | Pointwise | Fill | Reduce | Dot | State | Folded


def operands(term: Term) -> tuple[Tile, ...]:
    if isinstance(term, Folded):
        return tuple(t for c in term.fold.carries for t in (c.initial, c.inside, c.next))
    return () if isinstance(term, State) else kernel.operands(term)


def reduced_axes(term: Reduce) -> frozenset[str]:
    return frozenset(term.operand.axes).difference(term.result.axes)


def _holds(wide: DType, narrow: DType) -> bool:
    """Whether a cast from `narrow` to `wide` and back changes nothing."""
    return narrow.compute is wide or (narrow, wide) == (DType.I32, DType.I64)


@dataclass(frozen=True)
class Origin:
    """What new terms are for: the graph's value, its source op, and whether it may approximate."""

    name: str = "t"
    source: str = ""
    approximate: bool = False


@dataclass(frozen=True)
class Substitution:
    """Axes replaced by expressions. A reduction over one of them moves to its `heirs`.

    Where an axis's `guard` is negative, its expression has passed the axis's end.
    """

    positions: Mapping[str, Expr] = field(default_factory=dict)
    heirs: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    guards: Mapping[str, Expr] = field(default_factory=dict)

    def axes(self, axes: Iterable[str]) -> set[str]:
        return {heir for axis in axes for heir in self.heirs.get(axis, (axis,))}


class Terms:
    """Tiles and axes here are named by number, and listed in that order; staging mends both."""

    def __init__(self, names: Namer, typical: Mapping[str, int]) -> None:
        self.typical = typical
        self.extents: dict[str, Expr] = {}
        self.pieces: dict[str, int] = {}  # For each axis that several pieces of another share.
        self.origin = Origin()
        self._terms: dict[str, Term] = {}
        self._numbers: dict[str, int] = {}
        self._needs: dict[str, list[str]] = {}
        self._origins: dict[str, Origin] = {}
        self._known: dict[Hashable, Tile] = {}
        self.names = Namer(within=names)

    def __getitem__(self, tile: Tile) -> Term:
        return self._terms[tile.name]

    def operands_of(self, tile: Tile, op: str) -> tuple[Tile, ...]:
        """Nothing, unless the tile is the result of that pointwise op."""
        term = self[tile]
        return term.operands if isinstance(term, Pointwise) and term.op == op else ()

    def origin_of(self, tile: Tile) -> Origin:
        return self._origins[tile.name]

    def new_axis(self, extent: Expr) -> str:
        name = f"@{len(self.extents):04}"
        self.extents[name] = extent
        return name

    def axes_of(self, *expressions: Expr) -> set[str]:
        return {symbol for expr in expressions for symbol in expr.symbols if symbol in self.extents}

    def closure(self, roots: Iterable[Tile], without: Container[str] = ()) -> list[Term]:
        """The roots' terms and all that they need, operands first, stopping at `without`."""
        seen: set[str] = set()
        pending = [root.name for root in roots]
        while pending:
            name = pending.pop()
            if name not in seen and name not in without:
                seen.add(name)
                pending += self._needs[name]
        return [self._terms[name] for name in sorted(seen, key=self._numbers.__getitem__)]

    def _add(
        self, key: Hashable, dtype: DType, axes: Iterable[str], make: Callable[[Tile], Term]
    ) -> Tile:
        tile = self._known.get(key)
        if tile is None:
            name = f"%{len(self._terms)}"
            tile = self._known[key] = Tile(name, dtype, tuple(sorted(set(axes))))
            self._numbers[name] = len(self._terms)
            self._terms[name] = term = make(tile)
            self._needs[name] = [operand.name for operand in operands(term)]
            self._origins[name] = self.origin
        return tile

    def constant(self, value: Scalar, dtype: DType) -> Tile:
        value = dtype.round(value)
        return self._add((repr(value), dtype), dtype, (), lambda tile: Constant(tile, value))

    def index(self, value: Expr, dtype: DType) -> Tile:
        if value.constant is not None:
            return self.constant(value.constant, dtype)
        source = self.origin.source
        return self._add(
            (value, dtype), dtype, self.axes_of(value), lambda t: Index(t, value, source=source)
        )

    def load(self, access: Access) -> Tile:
        axes = self.axes_of(access.offset, *access.guards).union(*(i.axes for i in access.indices))
        source = self.origin.source
        return self._add(
            access, access.buffer.type.dtype, axes, lambda t: Load(t, access, source=source)
        )

    def apply(self, op: str, *tiles: Tile | Scalar) -> Tile:
        """A bare number takes the type of the last tile."""
        dtype = [tile for tile in tiles if isinstance(tile, Tile)][-1].dtype
        typed = tuple(t if isinstance(t, Tile) else self.constant(t, dtype) for t in tiles)
        return self._pointwise(
            op, typed, DType.BOOL if DEFINITIONS[op].rule is Rule.TEST else dtype
        )

    def _pointwise(
        self, op: str, tiles: tuple[Tile, ...], dtype: DType, spread: Iterable[str] = ()
    ) -> Tile:
        axes = frozenset(spread).union(*(tile.axes for tile in tiles))
        approximate, source = self.origin.approximate and dtype.is_float, self.origin.source
        return self._add(
            (op, tuple(tile.name for tile in tiles), dtype, axes, approximate),
            dtype,
            axes,
            lambda tile: Pointwise(tile, op, tiles, approximate, source=source),
        )

    def cast(self, tile: Tile, dtype: DType) -> Tile:
        """Goes by way of the types that arithmetic is done in."""
        for step in (tile.dtype.compute, dtype.compute, dtype):
            if tile.dtype is dtype:
                break
            made, widened = self[tile], next(iter(self.operands_of(tile, "cast")), None)
            if widened and widened.dtype is step and _holds(tile.dtype, step):
                tile = widened
            elif isinstance(made, Constant) and step.compute is step and not tile.dtype.is_float:
                tile = self.constant(made.value, step)
            elif tile.dtype is not step:
                tile = self._pointwise("cast", (tile,), step)
        return tile

    def fill(self, tile: Tile, along: Iterable[str], padding: Tile) -> Tile:
        ragged = tuple(sorted(along))
        if not ragged:
            return tile
        source = self.origin.source
        return self._add(
            ("fill", tile.name, ragged, padding.name),
            tile.dtype,
            (*tile.axes, *ragged, *padding.axes),
            lambda result: Fill(result, tile, ragged, padding, source=source),
        )

    def assume_filled(self, tile: Tile, along: Iterable[str], value: Scalar) -> None:
        """The tile has this value in its padding, so `fill` need not put it there."""
        padding = self.constant(value, tile.dtype)
        self._known["fill", tile.name, tuple(sorted(along)), padding.name] = tile

    def reduce(self, combiner: Combiner, tile: Tile, axes: Iterable[str]) -> Tile:
        over = frozenset(axes)
        if not over:
            return tile
        if not over.issubset(tile.axes):
            tile = self._pointwise("copy", (tile,), tile.dtype, over)
        source = self.origin.source
        return self._add(
            (combiner, tile.name, over),
            tile.dtype,
            set(tile.axes) - over,
            lambda result: Reduce(result, combiner, tile, source=source),
        )

    def combine(self, combiner: Combiner, parts: Iterable[tuple[Tile, Iterable[str]]]) -> Tile:
        """Reduces pieces, each over its own axes. Those that share axes are combined first."""

        def merge(left: Tile, right: Tile) -> Tile:
            return self.apply(COMBINING_OP[combiner], left, right)

        groups: dict[frozenset[str], list[Tile]] = {}
        for tile, axes in parts:
            groups.setdefault(frozenset(axes), []).append(tile)
        totals = [self.reduce(combiner, reduce(merge, g), over) for over, g in groups.items()]
        return reduce(merge, totals)

    def combine_apart(self, combiner: Combiner, parts: Iterable[tuple[Tile, set[str]]]) -> Tile:
        """Reduces each piece alone, so that a sum of products stays one."""
        return self.combine(combiner, [(self.reduce(combiner, *part), ()) for part in parts])

    def dot(
        self,
        left: Tile,
        right: Tile,
        start: Tile | None,
        axes: tuple[str, str, str],
        over: Set[str],
    ) -> Tile:
        """`axes` are the row, the column and the depth; `over` has all that are summed."""
        source = self.origin.source
        return self._add(
            ("dot", left.name, right.name, start, axes, frozenset(over)),
            left.dtype.compute,
            {*left.axes, *right.axes, *(start.axes if start else ())} - over,
            lambda result: Dot(result, left, right, start, *axes, source=source),
        )

    def fold(
        self,
        looped: frozenset[str],
        lanes: Sequence[tuple[Tile, Iterable[str]]],
        step: Callable[..., Sequence[Tile]],
    ) -> list[Tile]:
        """Carries, each with an initial value and axes, after `step` has met every tile."""
        source = self.origin.source
        states = [
            self._add(object(), initial.dtype, axes, lambda tile: State(tile, looped, source))
            for initial, axes in lanes
        ]
        following = step(*states)
        first = len(self._terms)
        carries = tuple(
            Carry(state, initial, value, replace(state, name=f"%{first + position}"))
            for position, (state, (initial, _), value) in enumerate(
                zip(states, lanes, following, strict=True)
            )
        )
        fold = Fold(looped, carries)
        return [
            self._add(object(), state.dtype, state.axes, lambda tile: Folded(tile, fold, source))
            for state in states
        ]

    def move_access(
        self, access: Access, tiles: Mapping[str, Tile], change: Substitution
    ) -> Access:
        indices = tuple(tiles[index.name] for index in access.indices)
        symbols: dict[str, Expr | str] = {i.name: tiles[i.name].name for i in access.indices}
        symbols.update(change.positions)
        guards = tuple(guard.substitute(symbols) for guard in access.guards)
        guards += tuple(g for axis, g in change.guards.items() if axis in access.offset.symbols)
        return Access(access.buffer, access.offset.substitute(symbols), guards, indices)

    def rebuild(self, term: Term, tiles: Mapping[str, Tile], change: Substitution) -> Tile:
        """`term` again, on the new operands in `tiles`."""
        self.origin = self.origin_of(term.result)
        dtype = term.result.dtype
        match term:
            case Index():
                return self.index(term.value.substitute(change.positions), dtype)
            case Load():
                return self.load(self.move_access(term.access, tiles, change))
            case Pointwise(op="copy"):
                return tiles[term.operands[0].name]  # A reduction spreads it again if it must.
            case Pointwise():
                return self._pointwise(term.op, tuple(tiles[t.name] for t in term.operands), dtype)
            case Reduce():
                over = change.axes(reduced_axes(term))
                return self.reduce(term.combiner, tiles[term.operand.name], over)
        return term.result
