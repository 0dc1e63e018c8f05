"""Loads and stores as Triton ops: where a tile is, which lanes are on, and how it is cached."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial

from ....ir.dtypes import DType
from ....ir.expr import ZERO, Expr
from ....ir.kernel import Access, Axis, Load, Section, Store, Tile, axes_of
from ....ir.layouts import Blocked
from .architectures import Vendor
from .concat_mapping import interleave_blocked, stays_blocked
from .indexing import MAX_SIZE, Indexer
from .joins import Join
from .layouts import Layouts
from .program import STORED_ELEMENTS, Op, Type, Value
from .renaming import join_values, split_value
from .writer import Writer


class Positions:
    """Where the current tile is along each axis."""

    def __init__(self, section: Section, indexer: Indexer, dims: Sequence[str]) -> None:
        self.steps: dict[str, Expr] = {axis.name: ZERO for axis in section.axes}
        self._axes: Mapping[str, Axis] = section.axis
        self._indexer = indexer
        self._dims = dims

    def stretched(self, name: str, count: int) -> Positions:
        """The same place, along an axis with `count` elements for each of this one's."""
        axis, other = self._axes[name], copy(self)
        longer = replace(axis, extent=axis.extent * count, tile=axis.tile * count)
        other._axes = {**self._axes, name: longer}
        return other

    def place(self, expr: Expr) -> Expr:
        """With each axis as the start of the current tile, plus a lane."""
        places = {}
        for name in expr.symbols & self._axes.keys():
            tile = self._axes[name].tile
            places[name] = self.steps[name] * tile
            if tile > 1:
                places[name] += self._indexer.lanes(name, self._dims.index(name), tile)
        return expr.substitute(places)

    def inside(self, names: Iterable[str]) -> list[Expr]:
        """Margins that are negative in padding lanes."""
        axes = (self._axes[name] for name in names)
        return [self.place(axis.extent - 1 - axis.name) for axis in axes if axis.is_ragged]


class Memory:
    def __init__(
        self,
        writer: Writer,
        vendor: Vendor,
        indexer: Indexer,
        layouts: Layouts,
        positions: Positions,
        buffers: Mapping[str, Value],
        in_layout: Callable[[Tile, Blocked], Value],
    ) -> None:
        self._writer = writer
        self._vendor = vendor
        self._indexer = indexer
        self._layouts = layouts
        self._positions = positions
        self._buffers = buffers
        self._in_layout = in_layout
        self._kept: set[Access] = set()  # What was loaded to stay in the cache for a second pass.
        self._waiting: set[Store] = set()

    def load(self, op: Load, only_if: Sequence[Expr] = ()) -> dict[str, Value]:
        """The op's tile, and those of any loads that are joined with it."""
        writer, join = self._writer, self._layouts.joins.get(op)
        part = self._type(op, self._layouts.home(op.result))
        whole = self._whole(part, join)
        pointers, mask = self._address(op, join, whole, only_if)
        name = f"{op.access.buffer.name}.tile"
        value = writer.op("tt.load", whole, pointers, *mask, name=name, eviction=self._eviction(op))
        if op.result.dtype is DType.BOOL:
            value = writer.compare("ne", value, 0, op.result.name)
        if join is None:
            return {op.result.name: value}
        values = split_value(writer, value, part, self._layouts.dims.index(join.axis))
        names = (load.result.name for load in join.parts if isinstance(load, Load))
        return dict(zip(names, values, strict=True))

    def _eviction(self, op: Load) -> str:
        if not op.last_use:
            self._kept.add(op.access)
            return "evict_last"
        return "evict_first" if op.access in self._kept else ""

    def store(self, op: Store) -> None:
        """Stores that are joined are written when the last of them is reached."""
        layout = self._layouts.of_store(op)
        part, join = self._type(op, layout), self._layouts.joins.get(op)
        whole = self._whole(part, join)
        if join is None or not (join.interleaved or stays_blocked(layout, part.shape, whole.shape)):
            self._write(op, None, self._stored(op, part))
            return
        self._waiting.add(op)
        if self._waiting.issuperset(join.parts):
            values = [self._stored(store, part) for store in join.parts if isinstance(store, Store)]
            self._writer.stem = op.access.buffer.name
            dim = self._layouts.dims.index(join.axis)
            joined = join_values(self._writer, self._vendor, values, whole, dim, join.interleaved)
            self._write(op, join, joined)

    def _stored(self, op: Store, like: Type) -> Value:
        assert isinstance(like.layout, Blocked)
        value = self._writer.spread(self._in_layout(op.value, like.layout), like)
        return (
            self._writer.resize(value, "i8", signed=False)
            if op.value.dtype is DType.BOOL
            else value
        )

    def _write(self, op: Store, join: Join | None, value: Value) -> None:
        first = [-self._positions.steps[axis] for axis in op.first_of]
        pointers, mask = self._address(op, join, value.type, first)
        # Streaming stores do not push out of the cache what is being kept there.
        cache = {"cache": "cs" if self._kept else ""}
        self._writer.append(Op("tt.store", (), (pointers, value, *mask), cache))

    def _type(self, op: Load | Store, layout: Blocked) -> Type:
        element = STORED_ELEMENTS[op.access.buffer.type.dtype]
        return Type(element, self._layouts.shape(axes_of(op)), layout)

    def _whole(self, part: Type, join: Join | None) -> Type:
        if join is None:
            return part
        assert isinstance(part.layout, Blocked)
        dim, count = self._layouts.dims.index(join.axis), len(join.parts)
        shape = (*part.shape[:dim], part.shape[dim] * count, *part.shape[dim + 1 :])
        layout = interleave_blocked(part.layout, dim, count) if join.interleaved else part.layout
        return Type(part.element, shape, layout)

    def _address(
        self, op: Load | Store, join: Join | None, type: Type, only_if: Sequence[Expr]
    ) -> tuple[Value, list[Value]]:
        """The pointers, and the mask if one is needed."""
        access, positions = op.access, self._positions
        if join:
            access, positions = join.access, positions.stretched(join.axis, len(join.parts))
        for index in access.indices:
            limit = MAX_SIZE if index.dtype is DType.I32 else 2**62
            self._indexer.bind_tensor(index.name, partial(self._in_layout, index), limit)
        self._writer.stem = access.buffer.name
        base = self._buffers[access.buffer.name]
        pointers = self._indexer.pointers(base, positions.place(access.offset), type)
        margins = [*positions.inside(axes_of(op)), *map(positions.place, access.guards), *only_if]
        mask = self._indexer.mask(margins, type)
        return pointers, [mask] if mask else []
