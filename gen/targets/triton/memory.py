"""Loads and stores as Triton ops: where a tile is, which lanes are on, and how it is cached."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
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
from .layouts import Frames
from .program import STORED_ELEMENTS, Frame, Type, Value
from .renaming import join_values, split_value
from .writer import Writer


class Positions:
    """Where the current tile is along each axis."""

    def __init__(self, section: Section, indexer: Indexer) -> None:
        self.steps: dict[str, Expr] = {axis.name: ZERO for axis in section.axes}
        self.ragged = {axis.name for axis in section.axes if axis.is_ragged}
        self._axes: Mapping[str, Axis] = section.axis
        self._indexer = indexer

    def stretched(self, name: str, count: int) -> Positions:
        """The same place, along an axis with `count` elements for each of this one's."""
        axis, other = self._axes[name], copy(self)
        longer = replace(axis, extent=axis.extent * count, tile=axis.tile * count)
        other._axes = {**self._axes, name: longer}
        return other

    def corner(self, expr: Expr) -> Expr:
        """With each axis at the start of the current tile."""
        return expr.substitute({name: self.steps[name] * a.tile for name, a in self._axes.items()})

    def place(self, expr: Expr) -> Expr:
        """With each axis as the start of the current tile, plus a lane."""
        places = {}
        for name in expr.symbols & self._axes.keys():
            tile = self._axes[name].tile
            places[name] = self.steps[name] * tile
            if tile > 1:
                places[name] += self._indexer.lanes(name, tile)
        return expr.substitute(places)

    def inside(self, names: Iterable[str]) -> list[Expr]:
        """Margins that are negative in padding lanes."""
        axes = (self._axes[name] for name in names if name in self.ragged)
        return [self.place(axis.extent - 1 - axis.name) for axis in axes]


class Memory:
    def __init__(
        self,
        writer: Writer,
        vendor: Vendor,
        indexer: Indexer,
        frames: Frames,
        positions: Positions,
        buffers: Mapping[str, Value],
        in_frame: Callable[[Tile, Frame], Value],
    ) -> None:
        self._writer = writer
        self._vendor = vendor
        self._indexer = indexer
        self._frames = frames
        self._positions = positions
        self._buffers = buffers
        self._in_frame = in_frame
        self._kept: set[Access] = set()  # What was loaded to stay in the cache for a second pass.
        self._waiting: set[Store] = set()
        self.pads_with_zeros = False
        self.transient: Container[Load] = ()  # What should not displace anything in the cache.

    def load(self, op: Load, frame: Frame, only_if: Sequence[Expr] = ()) -> dict[str, Value]:
        """The op's tile, and those of any loads that are joined with it."""
        writer, join = self._writer, self._frames.joins.get(op)
        wide, whole = _whole(op, frame, join)
        pointers, mask = self.address(op, wide, whole, only_if, join)
        if mask and self.pads_with_zeros:
            mask.append(writer.constant(0, whole))
        name = f"{op.access.buffer.name}.tile"
        value = writer.op("tt.load", whole, pointers, *mask, name=name, eviction=self._eviction(op))
        if op.result.dtype is DType.BOOL:
            value = writer.compare("ne", value, 0, op.result.name)
        if join is None:
            return {op.result.name: value}
        values = split_value(writer, value, stored_type(op, frame), frame.dims.index(join.axis))
        names = (load.result.name for load in join.parts if isinstance(load, Load))
        return dict(zip(names, values, strict=True))

    def _eviction(self, op: Load) -> str:
        if not op.last_use:
            self._kept.add(op.access)
            return "evict_last"
        return "evict_first" if op.access in self._kept or op in self.transient else ""

    def store(self, op: Store) -> None:
        """Stores that are joined are written when the last of them is reached."""
        frame, join = self._frames.of_store(op), self._frames.joins.get(op)
        part, (wide, whole) = stored_type(op, frame), _whole(op, frame, join)
        if join is None or not (join.interleaved or _stays_blocked(part, whole)):
            self._write(op, frame, None, self.stored(op, frame))
            return
        self._waiting.add(op)
        if self._waiting.issuperset(join.parts):
            values = [self.stored(store, frame) for store in join.parts if isinstance(store, Store)]
            self._writer.stem = op.access.buffer.name
            dim = frame.dims.index(join.axis)
            joined = join_values(self._writer, self._vendor, values, whole, dim, join.interleaved)
            self._write(op, wide, join, joined)

    def stored(self, op: Store, frame: Frame) -> Value:
        value = self._writer.spread(self._in_frame(op.value, frame), stored_type(op, frame))
        is_flag = op.value.dtype is DType.BOOL
        return self._writer.resize(value, "i8", signed=False) if is_flag else value

    def _write(self, op: Store, frame: Frame, join: Join | None, value: Value) -> None:
        first = [-self._positions.steps[axis] for axis in op.first_of]
        pointers, mask = self.address(op, frame, value.type, first, join)
        # Streaming stores do not push out of the cache what is being kept there.
        self._writer.effect("tt.store", pointers, value, *mask, cache="cs" if self._kept else "")

    def address(
        self,
        op: Load | Store,
        frame: Frame,
        type: Type,
        only_if: Sequence[Expr],
        join: Join | None = None,
    ) -> tuple[Value, list[Value]]:
        """The pointers, and the mask if one is needed."""
        access, positions = op.access, self._positions
        if join:
            access, positions = join.access, positions.stretched(join.axis, len(join.parts))
        for index in access.indices:
            limit = MAX_SIZE if index.dtype is DType.I32 else 2**62
            self._indexer.bind_tensor(index.name, partial(self._in_frame, index), limit)
        self._writer.stem = access.buffer.name
        base = self._buffers[access.buffer.name]
        pointers = self._indexer.pointers(base, positions.place(access.offset), frame, type)
        margins = [*positions.inside(axes_of(op)), *map(positions.place, access.guards), *only_if]
        mask = self._indexer.mask(margins, frame, type)
        return pointers, [mask] if mask else []


def stored_type(op: Load | Store, frame: Frame) -> Type:
    return frame.type(STORED_ELEMENTS[op.access.buffer.type.dtype], axes_of(op))


def _stays_blocked(part: Type, whole: Type) -> bool:
    assert isinstance(part.layout, Blocked)
    return stays_blocked(part.layout, part.shape, whole.shape)


def _whole(op: Load | Store, frame: Frame, join: Join | None) -> tuple[Frame, Type]:
    """The frame and type of the access that is really made."""
    if join is not None:
        assert isinstance(frame.layout, Blocked)
        dim, count = frame.dims.index(join.axis), len(join.parts)
        tiles = (*frame.tiles[:dim], frame.tiles[dim] * count, *frame.tiles[dim + 1 :])
        layout = interleave_blocked(frame.layout, dim, count) if join.interleaved else frame.layout
        frame = Frame(frame.dims, tiles, layout)
    return frame, stored_type(op, frame)
