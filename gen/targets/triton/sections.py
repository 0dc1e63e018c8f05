"""Lowers one section: its tiles become tensors in the frames chosen for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ....ir.expr import ZERO, Expr
from ....ir.kernel import (
    COMBINING_OP,
    Constant,
    Fill,
    Index,
    Load,
    Loop,
    Op,
    Pointwise,
    Reduce,
    Section,
    Store,
    Tile,
    operands,
    walk,
)
from ....ir.kernel_text import show_axis
from ....ir.layouts import Blocked, Sliced
from ....ir.ops.pointwise import ROUNDINGS
from . import program
from .architectures import Architecture
from .arithmetic import FLOAT_OPS, INTEGER_OPS, Arithmetic
from .indexing import Indexer
from .layouts import Frames, within_warps
from .memory import Memory, Positions
from .prefetching import PREFETCH, runs_to_prefetch
from .program import ELEMENTS, Frame, Region, Type, Value
from .writer import Writer


@dataclass(frozen=True)
class Scope:
    """What a section's code can see: the kernel's arguments, by their names in the plan."""

    writer: Writer
    architecture: Architecture
    buffers: Mapping[str, Value]
    sizes: Mapping[str, Value]


class SectionLowering:
    def __init__(self, section: Section, scope: Scope, frames: Frames) -> None:
        self._section = section
        self._scope = scope
        self._writer = writer = scope.writer
        self._arithmetic = Arithmetic(writer, scope.architecture)
        self._arithmetic.become_integers = _become_integers(section)
        self._frames = frames
        self.indexer = indexer = Indexer(writer, scope.sizes)
        self._positions = Positions(section, indexer)
        self.memory = Memory(
            writer,
            scope.architecture.vendor,
            indexer,
            frames,
            self._positions,
            scope.buffers,
            self._in_frame,
        )
        self._values: dict[str, Value] = {}
        self._cheap: dict[str, Constant | Index] = {}  # Made again in whichever frame is wanted.
        self._source = ""

    def lower(self, block: Value) -> None:
        for axis in self._section.axes:
            self._writer.comment(show_axis(axis))
        self._writer.stem = "block"
        split = [axis for axis in self._section.grid if axis.steps != 1]
        names = [f"{axis.name}.tile" for axis in split]
        self.indexer.unflatten(block, names, [axis.steps for axis in split])
        self._positions.steps |= zip((a.name for a in split), map(Expr.of, names), strict=True)
        self._body(self._section.body)

    def _spread(self, tile: Tile, frame: Frame, axes: Sequence[str]) -> Value:
        """The tile in that frame, over all of `axes`."""
        like, cheap = frame.type(ELEMENTS[tile.dtype], axes), self._cheap.get(tile.name)
        if isinstance(cheap, Constant):
            return self._writer.constant(cheap.value, like)
        return self._writer.spread(self._in_frame(tile, frame), like)

    def _in_frame(self, tile: Tile, frame: Frame) -> Value:
        type, cheap = frame.type(ELEMENTS[tile.dtype], tile.axes), self._cheap.get(tile.name)
        if isinstance(cheap, Constant):
            return self._writer.constant(cheap.value, type)
        if isinstance(cheap, Index):
            value = self.indexer.value(self._positions.place(cheap.value), frame, type.element)
            return self._writer.spread(value, type)
        return self._converted(self._values[tile.name], type)

    def _converted(self, value: Value, type: Type) -> Value:
        if value.type == type:
            return value
        return self._writer.op("ttg.convert_layout", type, value, name=f"{value.name}.moved")

    def _goes_first(self, op: Op) -> bool:
        """The compiler will not move a load up past a reduction's barrier."""
        return is_direct_load(op)

    def _body(self, body: Sequence[Op]) -> None:
        for op in sorted(body, key=lambda op: not self._goes_first(op)):
            if isinstance(op, Constant | Index):
                self._cheap[op.result.name] = op
                continue
            if op.source != self._source and not is_direct_load(op):
                self._source = op.source
                self._writer.comment(op.source)
            self._step(op)

    def _step(self, op: Op) -> None:
        if isinstance(op, Loop):
            self._loop(op)
        elif isinstance(op, Store):
            self.memory.store(op)
        elif op.result.name in self._values:
            pass  # It came with another load, or from the trip before.
        elif isinstance(op, Load):
            self._values |= self.memory.load(op, self._frames.home(op.result))
        elif isinstance(op, Reduce):
            self._values[op.result.name] = self._reduce(op)
        else:
            assert isinstance(op, Pointwise | Fill)
            self._values[op.result.name] = self._compute(op, self._frames.home(op.result))

    def _compute(self, op: Pointwise | Fill, frame: Frame) -> Value:
        writer, axes = self._writer, op.result.axes
        type = frame.type(ELEMENTS[op.result.dtype], axes)
        if isinstance(op, Pointwise):
            # A constant costs nothing at any shape, but a shared divisor is inverted at its own.
            args = [
                self._spread(tile, frame, axes)
                if not tile.axes and op.op != "div"
                else self._in_frame(tile, frame)
                for tile in op.operands
            ]
            writer.stem = op.result.name
            return self._arithmetic.lower(op, args, type)
        value, padding = (self._spread(tile, frame, axes) for tile in (op.operand, op.padding))
        writer.stem = op.result.name
        inside = self.indexer.mask(self._positions.inside(op.along), frame, type)
        if inside is None:
            return value
        return writer.op("arith.select", type, inside, value, padding, name=op.result.name)

    def _reduce(self, op: Reduce) -> Value:
        frame = self._frames.home(op.result)
        value, layout = self._in_frame(op.operand, frame), frame.layout
        assert isinstance(layout, Blocked)
        kept = frame.shape(op.result.axes)
        dims = [dim for dim, size in enumerate(value.type.shape) if size != kept[dim]]
        # Axes within a thread or a warp go first, and then the longest, to leave less to exchange.
        within = (dim for dim in dims if layout.warps[dim] == 1)
        across = (dim for dim in dims if layout.warps[dim] > 1)
        dims = [
            *sorted(within, key=layout.threads_per_warp.__getitem__),
            *sorted(across, key=lambda dim: -value.type.shape[dim]),
        ]
        for done, dim in enumerate(dims):
            shape = value.type.shape
            crosses_warps = value.type.layout == layout and layout.warps[dim] > 1
            if crosses_warps and (moved := within_warps(layout, shape, dims[done:])):
                value = self._converted(value, replace(value.type, layout=moved))
            whole = replace(value.type, shape=(*shape[:dim], 1, *shape[dim + 1 :]))
            value = self._reduce_along(op, value, dim)
            value = (
                self._writer.op("tt.expand_dims", whole, value, name=op.result.name, axis=dim)
                if value.type.shape
                else self._writer.op("tt.splat", whole, value, name=op.result.name)
            )
        return self._converted(value, replace(value.type, layout=layout))

    def _reduce_along(self, op: Reduce, value: Value, dim: int) -> Value:
        writer, scalar, layout = self._writer, Type(value.type.element), value.type.layout
        combine = (FLOAT_OPS if scalar.is_float else INTEGER_OPS)[COMBINING_OP[op.combiner]]
        rest = (*value.type.shape[:dim], *value.type.shape[dim + 1 :])
        assert isinstance(layout, program.DISTRIBUTED)
        with writer.region() as ops:
            pair = (writer.value("a", scalar), writer.value("b", scalar))
            combined = writer.binary(combine, *pair, "ab")
        type = Type(scalar.element, rest, Sliced(dim, layout) if rest else None)
        result = writer.value(f"{op.result.name}.reduced", type)
        region = Region(pair, tuple(ops), (combined,))
        writer.append(program.Op("tt.reduce", (result,), (value,), {"axis": dim}, (region,)))
        return result

    def _trips(self, loop: Loop) -> tuple[Expr, Expr]:
        """The first, and the one after the last."""
        return ZERO, self._positions.place(self._section.axis[loop.axis].steps)

    def _go_to(self, loop: Loop, trip: Expr) -> None:
        self._positions.steps[loop.axis] = (
            self._trips(loop)[1] - 1 - trip if loop.backward else trip
        )

    def _counters(self, loop: Loop) -> list[str]:
        """Values besides the section's own that the loop changes."""
        return []

    def _prefetched(self, loop: Loop) -> dict[Load, Pointwise | None]:
        """The loads to make a trip early, each with the cast that is its only user, if any."""
        if not is_innermost(loop):
            return {}
        users: dict[Tile, list[Op]] = {}
        for op in (*loop.body, loop):
            for tile in operands(op):
                users.setdefault(tile, []).append(op)
        early: dict[Load, Pointwise | None] = {}
        for op in loop.body:
            if isinstance(op, Load) and is_direct_load(op):
                user, *others = users[op.result]
                is_narrow = op.result.dtype.compute is not op.result.dtype
                early[op] = (
                    user if is_narrow and isinstance(user, Pointwise) and not others else None
                )
        return early

    def _trip(self, loop: Loop, trip: Expr) -> None:
        self._prefetch(loop, trip + 2)
        self._go_to(loop, trip)
        self._body(loop.body)

    def _prefetch(self, loop: Loop, trip: Expr) -> None:
        if not self._scope.architecture.prefetches or not is_innermost(loop):
            return
        self._go_to(loop, trip)
        for access, start, nbytes in runs_to_prefetch(self._section, loop, self._positions):
            writer, base = self._writer, self._scope.buffers[access.buffer.name]
            offset = self.indexer.scalar(start)
            at = writer.op("tt.addptr", base.type, base, offset, name=f"{base.name}.ahead")
            count = self.indexer.scalar(nbytes, "i32")
            writer.effect("tt.elementwise_inline_asm", at, count, text=PREFETCH, constraints="l,r")

    def _loop(self, loop: Loop) -> None:
        """Each trip loads the next one's tiles, so that memory is busy while this one computes."""
        writer, home = self._writer, self._frames.home
        self._prefetch(loop, Expr.of(1))
        writer.stem = loop.axis
        start, stop = self._trips(loop)
        last = self.indexer.scalar(stop)
        early, counters = self._prefetched(loop), self._counters(loop)

        def load(trip: Expr) -> dict[str, Value]:
            self._go_to(loop, trip)
            loaded: dict[str, Value] = {}
            for op in early:
                if op.result.name not in loaded:
                    loaded |= self.memory.load(op, home(op.result), [stop - 1 - trip])
            return loaded

        # Carried as they were loaded, 16-bit elements would each be repacked on every trip.
        def widen(loaded: dict[str, Value]) -> dict[str, Value]:
            self._values |= loaded
            return {
                (cast or op).result.name: (
                    self._compute(cast, home(cast.result)) if cast else loaded[op.result.name]
                )
                for op, cast in early.items()
            }

        def carried(tiles: Sequence[Tile]) -> dict[str, Value]:
            insides = (carry.inside for carry in loop.carries)
            pairs = zip(insides, tiles, strict=True)
            values = {at.name: self._spread(tile, home(at), at.axes) for at, tile in pairs}
            return values | {name: self._values[name] for name in counters}

        def body(counter: Value, entering: dict[str, Value]) -> list[Value]:
            self.indexer.bind_scalar(counter.name, counter, stop)
            loaded = load(Expr.of(counter.name) + 1)
            self._values |= entering
            self._source = ""
            self._trip(loop, Expr.of(counter.name))
            return [*(carried([carry.next for carry in loop.carries]) | widen(loaded)).values()]

        initial = carried([carry.initial for carry in loop.carries]) | (ahead := widen(load(start)))
        renamed = {carry.inside.name: carry.result.name for carry in loop.carries}
        bounds = (
            self.indexer.scalar(start, last.type.element),
            last,
            writer.constant(1, last.type),
        )
        names = renamed | dict.fromkeys(ahead, "unused")
        results = writer.loop(f"{loop.axis}.trip", bounds, initial, body, names)
        self._values |= {renamed.get(name, name): value for name, value in results.items()}
        self._source = ""


def _become_integers(section: Section) -> set[Tile]:
    found: dict[Tile, bool] = {}
    for op in reversed(list(walk(section.body))):
        ends = isinstance(op, Pointwise) and (
            op.result.dtype.is_integer
            if op.op == "cast"
            else op.op in ROUNDINGS and found.get(op.result)
        )
        for tile in operands(op):
            found[tile] = found.get(tile, True) and bool(ends)
    return {tile for tile, only in found.items() if only}


def is_direct_load(op: Op) -> bool:
    return isinstance(op, Load) and not op.access.indices


def is_innermost(loop: Loop) -> bool:
    return not any(isinstance(op, Loop) for op in loop.body)
