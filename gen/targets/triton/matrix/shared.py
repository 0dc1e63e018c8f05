"""A block's buffers in shared memory, and the ops that fill, wait for and release their slots."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from .....ir.kernel import Load, Store, axes_of
from .....ir.layouts import NvmmaShared, SharedLayout, SwizzledShared
from ..descriptors import ProgramBuilder, choose_encodings, fallback_encoding
from ..program import STORED_ELEMENTS, Kind, TensorMap, Type, Value
from ..writer import Writer
from .block import Block, Ring

I32 = Type("i32")
_BARRIER = SwizzledShared(1, 1, 1, (0,))
_BANK_ROW_BYTES = 128


def swizzled(shape: Sequence[int], itemsize: int, fastest: int) -> SwizzledShared:
    """Eight rows of 16-byte runs then fall in different banks."""
    row_bytes = shape[fastest] * itemsize
    rows_per_phase = max(1, _BANK_ROW_BYTES // row_bytes)
    phases = min(8, row_bytes // 16)
    return SwizzledShared(16 // itemsize, rows_per_phase, phases, (fastest, 1 - fastest))


def for_tensor_cores(shape: Sequence[int], itemsize: int, fastest: int) -> NvmmaShared:
    """Rows as wide as the swizzle allows, so that one copy moves the most."""
    encoding = fallback_encoding((shape[1 - fastest], shape[fastest]), 8 * itemsize)
    return replace(encoding, transposed=not fastest)


def encode_windows(block: Block, writer: Writer) -> dict[Load | Store, TensorMap]:
    """Shows the descriptor analysis how each box is used, and takes its encodings."""
    uses = ProgramBuilder("kernel")
    multiplied = {tile for dot in block.whole.dots for tile in (dot.left, dot.right)}
    boxes = {}
    for op, window in block.windows.items():
        dtype, shape = op.access.buffer.type.dtype, block.section.shape(window.dims)
        box = (1,) * (len(window.extents) - 2) + shape
        name = writer.value(f"{op.access.buffer.name}.map", I32).name
        descriptor = uses.argument(name, box, STORED_ELEMENTS[dtype])
        boxes[op] = name, box
        if isinstance(op, Store):
            uses.store(descriptor)
            continue
        tile = uses.load(descriptor, shape)
        if op.result in multiplied:
            uses.local_alloc(tile, for_tensor_cores(shape, dtype.itemsize, 1))
    choices = choose_encodings([uses.function()])["kernel"]
    maps = {}
    for op, (name, box) in boxes.items():
        window, choice = block.windows[op], choices[name]
        writer.notes.append(f"{name} moves boxes of {list(box)}: {choice.reason}")
        maps[op] = TensorMap(
            name,
            op.access.buffer,
            window.start,
            window.extents,
            window.strides,
            box,
            choice.encoding,
        )
    return maps


@dataclass(frozen=True)
class Shared:
    writer: Writer
    block: Block
    descriptors: Mapping[Load | Store, Value]
    buffers: Mapping[Load | Store, Value]
    full: Mapping[Ring, Value]  # A slot's barrier flips when its copies have arrived,
    empty: Mapping[Ring, Value]  # and this one when every group has finished with them.
    turns: Value | None  # A group's barrier flips when its turn has come.

    @staticmethod
    def allocate(writer: Writer, block: Block, maps: Mapping[Load | Store, TensorMap]) -> Shared:
        def buffer(name: str, element: str, shape: tuple[int, ...], layout: SharedLayout) -> Value:
            return writer.op(
                "ttg.local_alloc", Type(element, shape, layout, Kind.SHARED), name=name
            )

        def barriers(name: str, count: int, arrivals: int) -> Value:
            made = buffer(name, "i64", (count, 1), _BARRIER)
            for slot in range(count):
                writer.effect("ttng.init_barrier", _slot(writer, made, slot), count=arrivals)
            return made

        descriptors = {}
        buffers: dict[Load | Store, Value] = {}
        stages: dict[Load | Store, int] = {op: r.stages for r in block.rings for op in r.loads}
        lenders: dict[Load | Store, Load] = {
            r.lent_to: r.loads[0] for r in block.rings if r.lent_to
        }
        for op in dict.fromkeys([*stages, *maps]):
            dtype, name = op.access.buffer.type.dtype, op.access.buffer.name
            element = STORED_ELEMENTS[dtype]
            layout: SharedLayout
            if tensor_map := maps.get(op):
                box, layout = tensor_map.box, tensor_map.encoding
                descriptors[op] = Value(
                    tensor_map.name, Type(element, box, layout, Kind.DESCRIPTOR)
                )
            else:
                box = block.section.shape(dims_in_memory(block, op))
                layout = swizzled(box, dtype.itemsize, 1)
            slots = stages.get(op, 1) * (block.groups if block.row.name in axes_of(op) else 1)
            if op in lenders:
                buffers[op] = buffers[lenders[op]]
            else:
                buffers[op] = buffer(f"{name}.slots", element, (slots, *box), layout)
        guarded = block.rings if maps else []
        full = {ring: barriers(f"{ring.name}.full", ring.stages, 1) for ring in guarded}
        empty = {r: barriers(f"{r.name}.empty", r.stages, block.groups) for r in guarded}
        turns = barriers("turn", block.groups, 1) if block.turns else None
        return Shared(writer, block, descriptors, buffers, full, empty, turns)

    @property
    def values(self) -> list[Value]:
        groups = (self.descriptors, self.buffers, self.full, self.empty)
        values = dict.fromkeys(value for group in groups for value in group.values())
        return [*values, *filter(None, [self.turns])]

    def renamed(self, names: Mapping[Value, Value]) -> Shared:
        return replace(
            self,
            descriptors={op: names[value] for op, value in self.descriptors.items()},
            buffers={op: names[value] for op, value in self.buffers.items()},
            full={ring: names[value] for ring, value in self.full.items()},
            empty={ring: names[value] for ring, value in self.empty.items()},
            turns=self.turns and names[self.turns],
        )

    def position(self, ring: Ring, count: Value) -> Value:
        """The slot for the ring's `count`-th use."""
        return self.writer.binary("arith.remui", count, ring.stages, f"{ring.name}.slot")

    def barrier(self, barriers: Mapping[Ring, Value], ring: Ring, count: Value) -> Value:
        return _slot(self.writer, barriers[ring], self.position(ring, count))

    def wait(self, barriers: Mapping[Ring, Value], ring: Ring, count: Value, laps: int) -> None:
        """Until the barrier of this use's slot has flipped in the lap `laps` before this one."""
        writer = self.writer
        lap = writer.binary("arith.divui", count, ring.stages, f"{ring.name}.lap")
        lap = writer.binary("arith.addi", lap, laps, f"{ring.name}.lap") if laps else lap
        phase = writer.binary("arith.andi", lap, 1, f"{ring.name}.phase")
        writer.effect("ttng.wait_barrier", self.barrier(barriers, ring, count), phase)

    def take_turn(self, group: int, trips: Value) -> None:
        """After that many trips in all. The first group's first turn is there for the taking."""
        assert self.turns
        writer = self.writer
        lap = trips if group else writer.binary("arith.addi", trips, 1, "turn.lap")
        phase = writer.binary("arith.andi", lap, 1, "turn.phase")
        writer.effect("ttng.wait_barrier", _slot(writer, self.turns, group), phase)

    def pass_turn(self, group: int) -> None:
        assert self.turns
        following = _slot(self.writer, self.turns, (group + 1) % self.block.groups)
        self.writer.effect("ttng.arrive_barrier", following)

    def slot(self, op: Load | Store, position: Value, group: int) -> Value:
        writer, groups = self.writer, self.block.groups
        if groups > 1 and self.block.row.name in axes_of(op):
            position = writer.binary("arith.muli", position, groups)
            position = writer.binary("arith.addi", position, group) if group else position
        return _slot(writer, self.buffers[op], position)

    def matrix(self, op: Load | Store, slot: Value, dims: Iterable[str]) -> Value:
        """A slot with just the dimensions `dims`, in that order."""
        writer, type, layout = self.writer, slot.type, slot.type.layout
        if isinstance(layout, NvmmaShared) and layout.rank > 2:
            layout = replace(layout, rank=2)
            type = replace(type, shape=type.shape[-2:], layout=layout)
            slot = writer.op("ttg.memdesc_reshape", type, slot, name=slot.name)
        if tuple(dims) == dims_in_memory(self.block, op):
            return slot
        if isinstance(layout, NvmmaShared):
            layout = replace(layout, transposed=True)
        elif isinstance(layout, SwizzledShared):
            layout = replace(layout, order=layout.order[::-1])
        type = replace(type, shape=type.shape[::-1], layout=layout)
        return writer.op("ttg.memdesc_trans", type, slot, name=f"{slot.name}.t", order="1, 0")


def dims_in_memory(block: Block, op: Load | Store) -> tuple[str, ...]:
    if op in block.windows:
        return block.windows[op].dims
    dims = block.frames.tiled(axes_of(op))
    return tuple(sorted(dims, key=lambda dim: op.access.offset.stride(dim) == 1))


def _slot(writer: Writer, buffer: Value, position: Value | int) -> Value:
    index = position if isinstance(position, Value) else writer.constant(position, I32)
    type = replace(buffer.type, shape=buffer.type.shape[1:])
    name = buffer.name.replace("slots", "slot")
    return writer.op("ttg.memdesc_index", type, buffer, index, name=f"{name}.at")
