"""Lowers a kernel to a Triton function: tiles become tensors in the layouts chosen for them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from ....ir.dtypes import DType
from ....ir.expr import ZERO, Expr
from ....ir.kernel import (
    COMBINING_OP,
    Access,
    Constant,
    Fill,
    Index,
    Kernel,
    Load,
    Loop,
    Op,
    Pointwise,
    Reduce,
    Role,
    Section,
    Store,
    Tile,
)
from ....ir.kernel_text import show_axis
from ....ir.layouts import Blocked, Sliced
from . import program
from .architectures import Architecture
from .arithmetic import FLOAT_OPS, INTEGER_OPS, Arithmetic
from .indexing import MAX_SIZE, Indexer, lane_of
from .layouts import Layouts, choose_warps
from .program import ELEMENTS, STORED_ELEMENTS, Function, Region, Type, Value, without_dead_ops
from .writer import Writer

_I32 = Type("i32")


def lower_kernel(kernel: Kernel, architecture: Architecture) -> Function:
    writer = Writer()
    buffers = {
        buffer.name: writer.value(
            buffer.name, Type(STORED_ELEMENTS[buffer.type.dtype], is_pointer=True)
        )
        for buffer in kernel.buffers
    }
    sizes = {size: writer.value(size, _I32) for size in kernel.sizes}
    warps = choose_warps(kernel.sections, architecture)
    block = writer.op("tt.get_program_id", _I32, name="block")
    for section in kernel.sections:
        indexer = Indexer(writer, sizes)
        layouts = Layouts(section, warps, architecture.warp_size)
        lowering = _SectionLowering(section, architecture, writer, indexer, layouts, buffers)
        if len(kernel.sections) == 1:
            lowering.lower(block)
            continue
        writer.stem = "section"
        count = indexer.scalar(section.blocks, "i32")
        with writer.region() as ops:
            lowering.lower(block)
        # A block of an earlier section has a negative number by now, which is large if unsigned.
        chosen = writer.compare("ult", block, count, "section.chosen")
        writer.nest("scf.if", (), [chosen], Region((), tuple(ops)))
        if section is not kernel.sections[-1]:
            block = writer.binary("arith.subi", block, count, "block")
    body = Region((*buffers.values(), *sizes.values()), tuple(writer.ops))
    return Function(kernel.name, warps, without_dead_ops(body, set()))


class _SectionLowering:
    def __init__(
        self,
        section: Section,
        architecture: Architecture,
        writer: Writer,
        indexer: Indexer,
        layouts: Layouts,
        buffers: Mapping[str, Value],
    ) -> None:
        self._section = section
        self._arithmetic = Arithmetic(writer, architecture.vendor)
        self._writer = writer
        self._indexer = indexer
        self._layouts = layouts
        self._buffers = buffers
        self._values: dict[str, Value] = {}
        self._cheap: dict[str, Constant | Index] = {}  # Made again in whichever layout is wanted.
        self._steps: dict[str, Expr] = {axis.name: ZERO for axis in section.axes}
        self._kept: set[Access] = set()
        self._source = ""

    def lower(self, block: Value) -> None:
        section = self._section
        for axis in section.axes:
            self._writer.comment(show_axis(axis))
        self._writer.stem = "block"
        split = [axis for axis in section.grid if axis.steps != 1]
        names = [f"{axis.name}.tile" for axis in split]
        self._indexer.unflatten(block, names, [axis.steps for axis in split])
        self._steps |= {axis.name: Expr.of(name) for axis, name in zip(split, names, strict=True)}
        for dim, name in enumerate(self._layouts.dims):
            if name:
                self._indexer.bind_lanes(name, dim, section.axis[name].tile)
        self._body(section.body, {})

    def _placed(self, expr: Expr) -> Expr:
        """With each axis as the start of the current tile, plus a lane."""
        return expr.substitute(
            {
                axis.name: self._steps[axis.name] * axis.tile
                + (lane_of(axis.name) if axis.tile > 1 else 0)
                for axis in self._section.axes
                if axis.name in expr.symbols
            }
        )

    def _inside(self, axes: Iterable[str]) -> list[Expr]:
        ragged = (self._section.axis[name] for name in axes)
        return [self._placed(axis.extent - 1 - axis.name) for axis in ragged if axis.is_ragged]

    def _type(self, tile: Tile, layout: Blocked | None = None) -> Type:
        shape = self._layouts.shape(tile.axes)
        return Type(ELEMENTS[tile.dtype], shape, layout or self._layouts.home(tile))

    def _get(self, tile: Tile, like: Type) -> Value:
        """The tile in the layout and at the shape of `like`."""
        assert isinstance(like.layout, Blocked)
        cheap = self._cheap.get(tile.name)
        if isinstance(cheap, Constant):
            return self._writer.constant(cheap.value, like.of(ELEMENTS[tile.dtype]))
        return self._writer.spread(self._in_layout(tile, like.layout), like)

    def _in_layout(self, tile: Tile, layout: Blocked) -> Value:
        type, cheap = self._type(tile, layout), self._cheap.get(tile.name)
        if isinstance(cheap, Constant):
            return self._writer.constant(cheap.value, type)
        if isinstance(cheap, Index):
            value = self._indexer.value(self._placed(cheap.value), layout, type.element)
            return self._writer.spread(value, type)
        value = self._values[tile.name]
        if value.type == type:
            return value
        return self._writer.op("ttg.convert_layout", type, value, name=f"{value.name}.moved")

    def _body(self, body: Sequence[Op], loaded: Mapping[str, Value]) -> None:
        """Loads go first: the compiler will not move one up past a reduction's barrier."""
        writer = self._writer
        self._values |= loaded
        for op in sorted(body, key=lambda op: not _is_direct_load(op)):
            if isinstance(op, Constant | Index):
                self._cheap[op.result.name] = op
                continue
            if isinstance(op, Load) and op.result.name in loaded:
                continue
            if op.source != self._source and not _is_direct_load(op):
                self._source = op.source
                writer.comment(op.source)
            if isinstance(op, Loop):
                self._loop(op)
            elif isinstance(op, Store):
                self._store(op)
            else:
                writer.stem = op.result.name
                self._values[op.result.name] = self._compute(op)

    def _compute(self, op: Load | Pointwise | Fill | Reduce) -> Value:
        writer, type = self._writer, self._type(op.result)
        if isinstance(op, Load):
            return self._load(op)
        if isinstance(op, Reduce):
            return self._reduce(op)
        if isinstance(op, Pointwise):
            layout = self._layouts.home(op.result)
            # A constant costs nothing at any shape, but a shared divisor is inverted at its own.
            args = [
                self._get(tile, type)
                if not tile.axes and op.op != "div"
                else self._in_layout(tile, layout)
                for tile in op.operands
            ]
            return self._arithmetic.lower(op, args, type)
        inside = self._indexer.mask(self._inside(op.along), type)
        value, padding = self._get(op.operand, type), self._get(op.padding, type)
        if inside is None:
            return value
        return writer.op("arith.select", type, inside, value, padding, name=op.result.name)

    def _address(
        self, op: Load | Store, axes: Sequence[str], type: Type, only_if: Sequence[Expr]
    ) -> tuple[Value, list[Value]]:
        """The pointers, and the mask if one is needed."""
        access = op.access
        for index in access.indices:
            limit = MAX_SIZE if index.dtype is DType.I32 else 2**62
            self._indexer.bind_tensor(index.name, partial(self._in_layout, index), limit)
        self._writer.stem = access.buffer.name
        base = self._buffers[access.buffer.name]
        pointers = self._indexer.pointers(base, self._placed(access.offset), type)
        margins = [*self._inside(axes), *map(self._placed, access.guards), *only_if]
        mask = self._indexer.mask(margins, type)
        return pointers, [mask] if mask else []

    def _load(self, op: Load, only_if: Sequence[Expr] = ()) -> Value:
        tile, writer = op.result, self._writer
        type = self._type(tile).of(STORED_ELEMENTS[tile.dtype])
        pointers, mask = self._address(op, tile.axes, type, only_if)
        value = writer.op(
            "tt.load",
            type,
            pointers,
            *mask,
            name=f"{op.access.buffer.name}.tile",
            eviction=self._eviction(op),
        )
        return writer.compare("ne", value, 0, tile.name) if tile.dtype is DType.BOOL else value

    def _eviction(self, op: Load) -> str:
        """What will be read again stays in the cache, until it has been."""
        if not op.last_use:
            self._kept.add(op.access)
            return "evict_last"
        return "evict_first" if op.access in self._kept else ""

    def _store(self, op: Store) -> None:
        shape = self._layouts.shape(op.axes)
        type = Type(ELEMENTS[op.value.dtype], shape, self._layouts.of_store(op))
        value = self._get(op.value, type)
        if op.value.dtype is DType.BOOL:
            value = self._writer.resize(value, "i8", signed=False)
        first = [-self._steps[axis] for axis in op.first_of]
        pointers, mask = self._address(op, op.axes, type, first)
        self._writer.append(program.Op("tt.store", (), (pointers, value, *mask)))

    def _reduce(self, op: Reduce) -> Value:
        writer, layout = self._writer, self._layouts.home(op.result)
        value = self._in_layout(op.operand, layout)
        scalar = Type(value.type.element)
        combine = (FLOAT_OPS if scalar.is_float else INTEGER_OPS)[COMBINING_OP[op.combiner]]
        kept = self._layouts.shape(op.result.axes)
        dims = [dim for dim, size in enumerate(value.type.shape) if size != kept[dim]]
        # An axis that lies within each thread goes first, which leaves less to exchange.
        for dim in sorted(dims, key=lambda d: (layout.warps[d], layout.threads_per_warp[d])):
            shape = value.type.shape
            rest = (*shape[:dim], *shape[dim + 1 :])
            type = Type(scalar.element, rest, Sliced(dim, layout) if rest else None)
            with writer.region() as ops:
                pair = (writer.value("a", scalar), writer.value("b", scalar))
                combined = writer.binary(combine, *pair, "ab")
            result = writer.value(f"{op.result.name}.reduced", type)
            region = Region(pair, tuple(ops), (combined,))
            writer.append(program.Op("tt.reduce", (result,), (value,), {"axis": dim}, region))
            whole = replace(value.type, shape=(*shape[:dim], 1, *shape[dim + 1 :]))
            value = (
                writer.op("tt.expand_dims", whole, result, name=op.result.name, axis=dim)
                if rest
                else writer.op("tt.splat", whole, result, name=op.result.name)
            )
        return value

    def _loop(self, loop: Loop) -> None:
        """Each trip loads the next one's tiles, so that memory is busy while this one computes."""
        writer, axis = self._writer, self._section.axis[loop.axis]
        assert axis.role is Role.LOOP
        writer.stem = axis.name
        steps = self._placed(axis.steps)
        count = self._indexer.scalar(steps)
        early = _prefetched(loop)

        def prefetch(trip: Expr) -> list[Value]:
            self._steps[axis.name] = steps - 1 - trip if loop.backward else trip
            return [self._load(op, [steps - 1 - trip]) for op in early]

        initial = [self._get(carry.initial, self._type(carry.inside)) for carry in loop.carries]
        initial += prefetch(ZERO)
        tiles = [*(carry.inside for carry in loop.carries), *(op.result for op in early)]
        bounds = (writer.constant(0, count.type), count, writer.constant(1, count.type))
        with writer.region() as ops:
            counter = writer.value(f"{axis.name}.trip", count.type)
            self._indexer.bind_scalar(counter.name, counter, steps)
            entering = {tile.name: writer.value(tile.name, self._type(tile)) for tile in tiles}
            trip = Expr.of(counter.name)
            following = prefetch(trip + 1)
            self._steps[axis.name] = steps - 1 - trip if loop.backward else trip
            self._source = ""
            self._body(loop.body, entering)
            carried = [self._get(carry.next, self._type(carry.inside)) for carry in loop.carries]
        names = [
            *(c.result.name for c in loop.carries),
            *(f"{op.result.name}.unused" for op in early),
        ]
        results = [
            writer.value(name, value.type) for name, value in zip(names, initial, strict=True)
        ]
        region = Region((counter, *entering.values()), tuple(ops), (*carried, *following))
        writer.nest("scf.for", results, [*bounds, *initial], region)
        self._values |= zip(names, results, strict=True)
        self._source = ""


def _is_direct_load(op: Op) -> bool:
    return isinstance(op, Load) and not op.access.indices


def _prefetched(loop: Loop) -> list[Load]:
    if any(isinstance(op, Loop) for op in loop.body):
        return []
    return [op for op in loop.body if isinstance(op, Load) and _is_direct_load(op)]
