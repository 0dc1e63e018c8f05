"""A nest: stores that one grid can compute together, with the axes that they run over."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ...ir.expr import Expr
from ...ir.kernel import Access, Load, Reduce, Store, Tile
from ...ir.marks import Direction, Mark, mark_reduction
from .terms import Substitution, Term, Terms, reduced_axes

# What the cost model takes a run-time size to be, unless it is told.
TYPICAL_SIZE = 4096


def estimate_size(size: Expr, typical: Mapping[str, int], axes: Container[str] = ()) -> int:
    """Its value for `typical` run-time sizes, at the start of each of the `axes`."""
    if size.constant is not None:
        return size.constant
    values = {name: 0 if name in axes else typical.get(name, TYPICAL_SIZE) for name in size.symbols}
    return int(size.evaluate(values))


@dataclass(frozen=True)
class Stream:
    """A load or a store, as the memory system sees it."""

    access: Access
    axes: tuple[str, ...]
    is_store: bool

    @property
    def itemsize(self) -> int:
        return self.access.buffer.type.dtype.itemsize

    @cached_property
    def contiguous_axis(self) -> str | None:
        offset = self.access.offset
        return next((axis for axis in self.axes if offset.stride(axis) in (1, -1)), None)

    def pitch(self, axis: str, estimate: Callable[[Expr], int]) -> float:
        """Elements between neighbours along `axis`. A division counts as nearly none."""
        stride = self.access.offset.stride(axis)
        return 1.5 if stride is None else abs(estimate(stride)) or float("inf")


@dataclass(frozen=True)
class Nest:
    pool: Terms
    stores: tuple[Store, ...]
    vector_axis: str | None = None  # Lies within one access, so reducing along it is nearly free.

    @cached_property
    def terms(self) -> list[Term]:
        return self.pool.closure(store.value for store in self.stores)

    @cached_property
    def reductions(self) -> list[Reduce]:
        return [term for term in self.terms if isinstance(term, Reduce)]

    @cached_property
    def reduced(self) -> frozenset[str]:
        return frozenset().union(*map(reduced_axes, self.reductions))

    @cached_property
    def marks(self) -> dict[str, Mark]:
        """Each reduction's axes and direction, among its operand's axes in memory order."""
        return {
            term.result.name: mark
            for term in self.reductions
            if (
                mark := mark_reduction(
                    [a not in term.result.axes for a in self.axes if a in term.operand.axes]
                )
            )
        }

    def direction(self, axis: str) -> Direction:
        """Of the first reduction along `axis`."""
        first = next(term for term in self.reductions if axis in reduced_axes(term))
        return self.marks[first.result.name].direction

    @cached_property
    def streams(self) -> list[Stream]:
        """The largest first."""
        streams = [Stream(store.access, store.axes, True) for store in self.stores]
        streams += [
            Stream(t.access, t.result.axes, False) for t in self.terms if isinstance(t, Load)
        ]
        return sorted(streams, key=lambda stream: -self.elements(stream.axes))

    @cached_property
    def spans(self) -> list[frozenset[str]]:
        """The sets of axes that some tile has, and no other tile has more than."""
        found = {frozenset(term.result.axes) for term in self.terms}
        found.update(frozenset(store.axes) for store in self.stores)
        return [span for span in found if not any(span < other for other in found)]

    @cached_property
    def pinned(self) -> frozenset[str]:
        """Axes on which another's extent depends. They go on the grid, one position a block."""
        used = frozenset().union(*self.spans)
        return frozenset(self.pool.axes_of(*(self.pool.extents[axis] for axis in used)))

    @cached_property
    def axes(self) -> tuple[str, ...]:
        """In memory order, outermost first, as the largest streams have it."""
        order: list[str] = []
        for stream in self.streams:
            before = len(order)
            for axis in sorted(stream.axes, key=lambda axis: stream.pitch(axis, self.estimate)):
                if axis not in order:
                    order.insert(before, axis)
                before = order.index(axis)
        order += sorted(frozenset[str]().union(*self.spans).difference(order))
        return (*sorted(self.pinned), *(axis for axis in order if axis not in self.pinned))

    def extent(self, axis: str) -> Expr:
        return self.pool.extents[axis]

    def estimate(self, size: Expr) -> int:
        return estimate_size(size, self.pool.typical, self.pool.extents)

    def is_told(self, axis: str) -> bool:
        """Whether its extent turns on run-time sizes, and the scheduler was told them all."""
        sizes = self.extent(axis).symbols.difference(self.pool.extents)
        return bool(sizes) and sizes.issubset(self.pool.typical)

    def length(self, axis: str) -> int:
        return max(1, self.estimate(self.extent(axis)))

    def elements(self, axes: Iterable[str]) -> int:
        return max(1, math.prod(self.estimate(self.extent(axis)) for axis in axes))

    @cached_property
    def bytes(self) -> int:
        return sum(self.elements(stream.axes) * stream.itemsize for stream in self.streams)

    def substitute(self, change: Substitution) -> Nest:
        tiles: dict[str, Tile] = {}
        for term in self.terms:
            tiles[term.result.name] = self.pool.rebuild(term, tiles, change)
        return Nest(
            self.pool, tuple(self.move_store(store, tiles, change) for store in self.stores)
        )

    def move_store(self, store: Store, tiles: dict[str, Tile], change: Substitution) -> Store:
        access = self.pool.move_access(store.access, tiles, change)
        return make_store(self.pool, access, tiles[store.value.name], store.source)


def make_store(pool: Terms, access: Access, value: Tile, source: str) -> Store:
    return Store(access, value, tuple(sorted(pool.axes_of(access.offset))), source=source)


def group_stores(pool: Terms, stores: Sequence[Store]) -> list[Nest]:
    """Stores share a nest if they run over the same axes, or need the same reduction."""
    groups: list[tuple[set[object], list[int]]] = []
    for position, store in enumerate(stores):
        alone = Nest(pool, (store,))
        marks: set[object] = {frozenset().union(*alone.spans)}
        marks.update(term.result.name for term in alone.reductions)
        members = [position]
        for group in [group for group in groups if not marks.isdisjoint(group[0])]:
            groups.remove(group)
            marks |= group[0]
            members += group[1]
        groups.append((marks, sorted(members)))
    ordered = sorted(members for _, members in groups)
    return [Nest(pool, tuple(stores[position] for position in members)) for members in ordered]
