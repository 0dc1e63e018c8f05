"""Lowers a kernel to a Triton function: tiles become tensors in the layouts chosen for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ....ir.expr import ZERO, Expr
from ....ir.kernel import (
    COMBINING_OP,
    Constant,
    Fill,
    Index,
    Kernel,
    Load,
    Loop,
    Op,
    Pointwise,
    Reduce,
    Section,
    Store,
    Tile,
    operands,
)
from ....ir.kernel_text import show_axis
from ....ir.layouts import Blocked, Sliced
from ....ir.plan import Plan
from . import program
from .architectures import Architecture
from .arithmetic import FLOAT_OPS, INTEGER_OPS, Arithmetic
from .indexing import Indexer
from .layouts import Layouts, choose_warps
from .memory import Memory, Positions
from .program import (
    ELEMENTS,
    STORED_ELEMENTS,
    Function,
    Kind,
    Region,
    Type,
    Value,
    without_dead_ops,
)
from .writer import Writer

_I32 = Type("i32")


def lower_plan(plan: Plan, architecture: Architecture) -> list[Function]:
    last = len(plan.kernels) - 1 if architecture.overlaps_launches else 0
    return [
        _lower_kernel(
            kernel, architecture, starts_early=0 < number <= last, lets_next=number < last
        )
        for number, kernel in enumerate(plan.kernels)
    ]


def _lower_kernel(
    kernel: Kernel, architecture: Architecture, *, starts_early: bool, lets_next: bool
) -> Function:
    writer = Writer()
    buffers = {
        buffer.name: writer.value(
            buffer.name, Type(STORED_ELEMENTS[buffer.type.dtype], kind=Kind.POINTER)
        )
        for buffer in kernel.buffers
    }
    sizes = {size: writer.value(size, _I32) for size in kernel.sizes}
    warps = choose_warps(kernel.sections, architecture)
    if lets_next:
        _signal(writer, "griddepcontrol.launch_dependents;", "The next kernel may start, and wait.")
    if starts_early:
        _signal(writer, "griddepcontrol.wait;", "Wait until the kernel before has finished.")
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
    return Function(
        kernel.name, warps, without_dead_ops(body, set()), starts_early, tuple(writer.notes)
    )


def _signal(writer: Writer, instruction: str, comment: str) -> None:
    writer.comment(comment)
    writer.append(program.Op("tt.elementwise_inline_asm", (), (), {"text": instruction}))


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
        self._positions = Positions(section, indexer, layouts.dims)
        self._memory = Memory(
            writer, architecture.vendor, indexer, layouts, self._positions, buffers, self._in_layout
        )
        self._values: dict[str, Value] = {}
        self._cheap: dict[str, Constant | Index] = {}  # Made again in whichever layout is wanted.
        self._source = ""

    def lower(self, block: Value) -> None:
        section = self._section
        for axis in section.axes:
            self._writer.comment(show_axis(axis))
        self._writer.stem = "block"
        split = [axis for axis in section.grid if axis.steps != 1]
        names = [f"{axis.name}.tile" for axis in split]
        self._indexer.unflatten(block, names, [axis.steps for axis in split])
        self._positions.steps |= zip((a.name for a in split), map(Expr.of, names), strict=True)
        self._body(section.body)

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
            value = self._indexer.value(self._positions.place(cheap.value), layout, type.element)
            return self._writer.spread(value, type)
        value = self._values[tile.name]
        if value.type == type:
            return value
        return self._writer.op("ttg.convert_layout", type, value, name=f"{value.name}.moved")

    def _body(self, body: Sequence[Op]) -> None:
        """Loads go first: the compiler will not move one up past a reduction's barrier."""
        writer = self._writer
        for op in sorted(body, key=lambda op: not _is_direct_load(op)):
            if isinstance(op, Constant | Index):
                self._cheap[op.result.name] = op
                continue
            if not isinstance(op, Loop | Store) and op.result.name in self._values:
                continue  # It came with another load, or from the trip before.
            if op.source != self._source and not _is_direct_load(op):
                self._source = op.source
                writer.comment(op.source)
            if isinstance(op, Loop):
                self._loop(op)
            elif isinstance(op, Store):
                self._memory.store(op)
            elif isinstance(op, Load):
                self._values |= self._memory.load(op)
            elif isinstance(op, Pointwise | Fill | Reduce):
                self._values[op.result.name] = self._compute(op)

    def _compute(self, op: Pointwise | Fill | Reduce) -> Value:
        writer, type = self._writer, self._type(op.result)
        writer.stem = op.result.name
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
        inside = self._indexer.mask(self._positions.inside(op.along), type)
        value, padding = self._get(op.operand, type), self._get(op.padding, type)
        if inside is None:
            return value
        return writer.op("arith.select", type, inside, value, padding, name=op.result.name)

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
            writer.append(program.Op("tt.reduce", (result,), (value,), {"axis": dim}, (region,)))
            whole = replace(value.type, shape=(*shape[:dim], 1, *shape[dim + 1 :]))
            value = (
                writer.op("tt.expand_dims", whole, result, name=op.result.name, axis=dim)
                if rest
                else writer.op("tt.splat", whole, result, name=op.result.name)
            )
        return value

    def _loop(self, loop: Loop) -> None:
        """Each trip loads the next one's tiles, so that memory is busy while this one computes."""
        writer, positions = self._writer, self._positions
        writer.stem = loop.axis
        steps = positions.place(self._section.axis[loop.axis].steps)
        count = self._indexer.scalar(steps)
        early = _prefetched(loop)

        def go_to(trip: Expr) -> None:
            positions.steps[loop.axis] = steps - 1 - trip if loop.backward else trip

        def load(trip: Expr) -> dict[str, Value]:
            go_to(trip)
            loaded: dict[str, Value] = {}
            for op in early:
                if op.result.name not in loaded:
                    loaded |= self._memory.load(op, [steps - 1 - trip])
            return loaded

        # Carried as they were loaded, 16-bit elements would each be repacked on every trip.
        def widen(loaded: dict[str, Value]) -> list[Value]:
            self._values |= loaded
            return [self._compute(c) if c else loaded[op.result.name] for op, c in early.items()]

        initial = [self._get(carry.initial, self._type(carry.inside)) for carry in loop.carries]
        initial += widen(load(ZERO))
        names = [carry.inside.name for carry in loop.carries]
        names += [(cast or op).result.name for op, cast in early.items()]
        bounds = (writer.constant(0, count.type), count, writer.constant(1, count.type))
        with writer.region() as ops:
            counter = writer.value(f"{loop.axis}.trip", count.type)
            self._indexer.bind_scalar(counter.name, counter, steps)
            entering = [writer.value(n, v.type) for n, v in zip(names, initial, strict=True)]
            loaded = load(Expr.of(counter.name) + 1)
            go_to(Expr.of(counter.name))
            self._values |= zip(names, entering, strict=True)
            self._source = ""
            self._body(loop.body)
            carried = [self._get(carry.next, self._type(carry.inside)) for carry in loop.carries]
            carried += widen(loaded)
        names = [carry.result.name for carry in loop.carries] + ["unused"] * len(early)
        results = [writer.value(n, v.type) for n, v in zip(names, initial, strict=True)]
        region = Region((counter, *entering), tuple(ops), tuple(carried))
        writer.nest("scf.for", results, [*bounds, *initial], region)
        self._values |= zip((carry.result.name for carry in loop.carries), results, strict=False)
        self._source = ""


def _is_direct_load(op: Op) -> bool:
    return isinstance(op, Load) and not op.access.indices


def _prefetched(loop: Loop) -> dict[Load, Pointwise | None]:
    """The loads to make a trip early, each with the cast that is its only user, if it has one."""
    if any(isinstance(op, Loop) for op in loop.body):
        return {}
    users: dict[Tile, list[Op]] = {}
    for op in (*loop.body, loop):
        for tile in operands(op):
            users.setdefault(tile, []).append(op)
    early: dict[Load, Pointwise | None] = {}
    for op in loop.body:
        if isinstance(op, Load) and _is_direct_load(op):
            user, *others = users[op.result]
            is_narrow = op.result.dtype.compute is not op.result.dtype
            early[op] = user if is_narrow and isinstance(user, Pointwise) and not others else None
    return early
