"""The warps that compute: they wait for tiles, multiply them, and do the work around that."""

from __future__ import annotations

from collections.abc import Sequence

from .....ir.expr import Expr
from .....ir.kernel import Dot, Fill, Load, Loop, Op, Pointwise, Reduce, Store, Tile, operands
from .....ir.layouts import Blocked, DotOperand
from .. import program
from ..memory import stored_type
from ..program import ELEMENTS, Frame, Kind, Type, Value
from ..sections import Scope, is_direct_load
from .block import Ring
from .budget import loads_vectors_early
from .cores import COARSE_DEPTH
from .frames import own_frame
from .shared import I32, Shared, dims_in_memory, for_tensor_cores, swizzled
from .walking import Walk


class Group(Walk):
    def __init__(self, scope: Scope, shared: Shared, group: int) -> None:
        super().__init__(shared.block.section, scope, shared, group)
        self._loads_early = loads_vectors_early(shared.block)
        self._slots: dict[Tile, tuple[Load, Value]] = {}
        self._deferred: dict[Tile, Load | Pointwise | Fill] = {}
        self._running: list[Tile] = []  # Products that have started, and are not yet waited for.
        self._spent: list[Ring] = []  # Rings that only those products still read.
        self._trips_made: Value  # In all, of the loop in which the groups take turns.

    def lower(self, block: Value) -> None:
        super().lower(block)
        if any(isinstance(op, Store) for op in self._block.windows):
            self._writer.effect("ttng.async_tma_store_wait")

    def _goes_first(self, op: Op) -> bool:
        return isinstance(op, Load) and is_direct_load(op) and not self._block.frames.is_matrix(op)

    def _is_eager(self, op: Op) -> bool:
        return is_direct_load(op) and (self._loads_early or not self._goes_first(op))

    def _prefetched(self, loop: Loop) -> dict[Load, Pointwise | None]:
        return dict.fromkeys(self._block.prefetched(loop))

    def _body(self, body: Sequence[Op]) -> None:
        super()._body(body)
        self._finish_products()

    def _step(self, op: Op) -> None:
        block = self._block
        if isinstance(op, Loop | Store) or not {*self._running}.isdisjoint(operands(op)):
            self._finish_products()
        if block.turns and op is block.turns.first:
            self._shared.take_turn(self._group, self._trips_made)
        if block.turns and op is block.turns.after:
            self._shared.pass_turn(self._group)
        if block.is_deferred(op):
            self._deferred[op.result] = op
        if isinstance(op, Dot):
            self._multiply(op)
        elif isinstance(op, Load) and op.result in block.ring_of:
            self._await(op)
        elif isinstance(op, Store) and op in block.windows:
            self._store_box(op)
        elif isinstance(op, Loop | Store) or op.result not in self._deferred or self._is_eager(op):
            super()._step(op)
        if isinstance(op, Load | Pointwise | Fill) and op.result in block.reused:
            self._operand(block.reused[op.result], 0)  # Staged once, outside any loop that uses it.
        self._spent += (ring for ring in self._shared.empty if ring.last_user is op)
        if not self._running:
            self._finish_products()

    def _in_frame(self, tile: Tile, frame: Frame) -> Value:
        if tile.name in self._cheap:
            return super()._in_frame(tile, frame)
        writer, own = self._writer, own_frame(frame, tile.axes)
        value = writer.once((tile, own), lambda: self._make(tile, own))
        if own == frame:
            return value
        type, lacking = frame.type(value.type.element, tile.axes), int(own.dims[0] == frame.dims[0])
        return writer.op("tt.expand_dims", type, value, name=value.name, axis=lacking)

    def _make(self, tile: Tile, frame: Frame) -> Value:
        type, op = frame.type(ELEMENTS[tile.dtype], tile.axes), self._deferred.get(tile)
        if tile in self._slots:
            view = self._shared.matrix(*self._slots[tile], frame.dims)
            return self._writer.op("ttg.local_load", type, view, name=tile.name)
        if isinstance(op, Pointwise | Fill):
            return self._compute(op, frame)
        home = self._frames.home(tile)
        if op and (tile.name not in self._values or (home != frame and len(frame.dims) == 1)):
            return self.memory.load(op, frame)[tile.name]
        value = self._values[tile.name]
        if len(home.dims) == 2 and home.dims != frame.dims:
            value = self._transposed(value)
        return self._converted(value, type)

    def _transposed(self, value: Value) -> Value:
        layout = value.type.layout
        assert isinstance(layout, Blocked)
        parts = (layout.size_per_thread, layout.threads_per_warp, layout.warps, layout.order)
        type = Type(value.type.element, value.type.shape[::-1], Blocked(*(p[::-1] for p in parts)))
        return self._writer.op("tt.trans", type, value, name=f"{value.name}.t", order="1, 0")

    def _reduce(self, op: Reduce) -> Value:
        frame, home = self._block.frames.natural(op.operand.axes), self._frames.home(op.result)
        value = self._in_frame(op.operand, frame)
        if len(frame.dims) > len(home.dims):
            value = self._reduce_along(op, value, 1)
        return self._converted(value, home.type(value.type.element, op.result.axes))

    def _multiply(self, op: Dot) -> None:
        writer, frame = self._writer, self._block.frames.accumulator(op.column)
        # A barrier follows each tile that is staged. What was read before it would fill registers.
        right, left = self._operand(op, 1), self._operand(op, 0)
        left, right = (self._fragments(x, side, frame) for side, x in enumerate((left, right)))
        type = frame.type(ELEMENTS[op.result.dtype], frame.dims)
        start = self._spread(op.accumulator, frame, frame.dims) if op.accumulator else None
        instruction, name = self._block.instruction, op.result.name
        if wide := instruction.widens_to:
            left, right = (
                self._arithmetic.widen_fp8(x, op.left.dtype, wide) for x in (left, right)
            )
        self._start_product(op, left, right, None if instruction.is_coarse else start, type)
        if start and instruction.is_coarse:
            self._finish_products()
            self._values[name] = writer.binary("arith.addf", start, self._values[name], name)

    def _start_product(
        self, op: Dot, left: Value, right: Value, start: Value | None, type: Type
    ) -> None:
        writer, name = self._writer, op.result.name
        coarse = COARSE_DEPTH if self._block.instruction.is_coarse else 0
        args = [left, right, start or writer.constant(0, type)]
        if self._block.instruction.family != "wgmma":
            self._values[name] = writer.op("tt.dot", type, *args, name=name, coarse=coarse)
            return
        # The compiler frees its own buffers once a product has started, so that must also end.
        own = [x for x, t in ((left, op.left), (right, op.right)) if t not in self._slots]
        waits = any(value.type.kind is Kind.SHARED for value in own)
        if waits:
            writer.effect("ttng.fence_async_shared")
        else:
            self._running.append(op.result)
        args.append(writer.constant(start is not None, Type("i1")))
        self._values[name] = writer.op(
            "ttng.warp_group_dot", type, *args, name=name, waits=waits, coarse=coarse
        )

    def _operand(self, op: Dot, side: int) -> Value:
        """In shared memory, unless it is a left operand that is laid out as a result."""
        tile, dims = [(op.left, (op.row, op.depth)), (op.right, (op.depth, op.column))][side]
        if tile in self._slots:
            return self._shared.matrix(*self._slots[tile], dims)
        is_result = not isinstance(self._frames.home(tile).layout, Blocked)
        if side == 0 and is_result and tile not in self._block.reused:
            return self._spread(tile, self._frames.home(tile), dims)
        return self._writer.once((tile, dims), lambda: self._staged(tile, dims, 1 - side))

    def _fragments(self, operand: Value, side: int, result: Frame) -> Value:
        """An operand where the instruction reads it."""
        instruction = self._block.instruction
        layout = DotOperand(side, result.layout, instruction.depth_per_thread)
        type = Type(operand.type.element, operand.type.shape, layout)
        if operand.type.kind is not Kind.SHARED:
            return self._converted(operand, type)
        if instruction.family == "wgmma":
            return operand
        return self._writer.op("ttg.local_load", type, operand, name=f"{operand.name}.operand")

    def _staged(self, tile: Tile, dims: tuple[str, str], depth: int) -> Value:
        """A tile in registers, put in shared memory."""
        frames, itemsize = self._block.frames, tile.dtype.itemsize
        frame = frames.coalesced(self._main_load(tile), dims) if depth == 0 else frames.home(tile)
        value = self._spread(tile, frame, dims)
        layout = frame.layout
        fastest = layout.order[0] if isinstance(layout, Blocked) and itemsize > 1 else depth
        encode = for_tensor_cores if self._block.instruction.family == "wgmma" else swizzled
        encoding = encode(frame.tiles, itemsize, fastest)
        type = Type(value.type.element, frame.tiles, encoding, Kind.SHARED)
        return self._writer.op("ttg.local_alloc", type, value, name=f"{tile.name}.shared")

    def _main_load(self, tile: Tile) -> Load | None:
        """The first whole matrix that a right operand is made from."""
        pending = [tile]
        while pending:
            op = self._deferred.get(pending.pop())
            if isinstance(op, Load) and self._block.frames.is_matrix(op):
                return op
            pending += reversed(operands(op)) if op else ()
        return None

    def _finish_products(self) -> None:
        """Waits for them, and then gives back the slots that they read."""
        writer = self._writer
        if names := [tile.name for tile in self._running]:
            started = tuple(self._values[name] for name in names)
            done = tuple(writer.value(f"{value.name}.done", value.type) for value in started)
            writer.append(program.Op("ttng.warp_group_dot_wait", done, started))
            self._values |= zip(names, done, strict=True)
        for ring in self._spent:
            if not ring.lent_to:
                self._give_back(ring)
            self._advance(ring)
        self._running, self._spent = [], []

    def _give_back(self, ring: Ring) -> None:
        shared, count = self._shared, self._values[self._counter(ring)]
        self._writer.effect("ttng.arrive_barrier", shared.barrier(shared.empty, ring, count))

    def _give_back_lent(self, trip: Expr) -> None:
        writer = self._writer
        if lent := [ring for ring in self._block.rings if ring.lent_to]:
            writer.comment("Once the last tile's result has left, its slot can be filled again.")
            first = writer.compare("eq", self.indexer.scalar(trip, "i32"), 0, "is_first_trip")
            with writer.region() as ops:
                writer.effect("ttng.async_tma_store_wait")
                for ring in lent:
                    self._give_back(ring)
            writer.nest("scf.if", (), [first], program.Region((), tuple(ops)))

    def _await(self, op: Load) -> None:
        shared, ring = self._shared, self._block.ring_of[op.result]
        count = self._values[self._counter(ring)]
        self._writer.stem = op.access.buffer.name
        if op is ring.loads[0] and ring in shared.full:
            shared.wait(shared.full, ring, count, laps=0)
        self._slots[op.result] = op, shared.slot(op, shared.position(ring, count), self._group)

    def _store_box(self, op: Store) -> None:
        writer, shared = self._writer, self._shared
        frame = self._block.frames.natural(op.axes)
        value = self.memory.stored(op, frame)
        writer.stem = op.access.buffer.name
        slot = shared.slot(op, writer.constant(0, I32), self._group)
        writer.effect("ttng.async_tma_store_wait")
        writer.effect("gpu.barrier")
        writer.effect("ttg.local_store", value, shared.matrix(op, slot, frame.dims))
        writer.effect("ttng.fence_async_shared")
        at = self._coordinates(self._block.windows[op].coordinates)
        writer.effect("ttng.async_tma_copy_local_to_global", shared.descriptors[op], *at, slot)

    def _copied(self, loop: Loop) -> Ring | None:
        """The loop's ring, if its threads fill it themselves."""
        rings = () if self._block.windows else self._block.rings
        return next((ring for ring in rings if ring.loop is loop), None)

    def _loop(self, loop: Loop) -> None:
        ring = self._copied(loop)
        for ahead in range(ring.stages - 1 if ring else 0):
            self._start_copies(loop, self._trips(loop)[0] + ahead)
        super()._loop(loop)
        if ring:
            self._writer.effect("ttg.async_wait", count=0)
            self._writer.effect("gpu.barrier")

    def _trip(self, loop: Loop, trip: Expr) -> None:
        if ring := self._copied(loop):
            self._writer.effect("ttg.async_wait", count=ring.stages - 2)
            self._writer.effect("gpu.barrier")
            self._start_copies(loop, trip + (ring.stages - 1))
            self._values[self._counter(ring)] = self.indexer.scalar(trip, "i32")
        if (turns := self._block.turns) and loop is turns.loop:
            self._trips_made = self._values[self._counters(loop)[0]]
        super()._trip(loop, trip)
        if loop is self._block.first_loop:
            self._give_back_lent(trip)

    def _start_copies(self, loop: Loop, trip: Expr) -> None:
        ring, shared = self._copied(loop), self._shared
        assert ring is not None
        self._go_to(loop, trip)
        position = shared.position(ring, self.indexer.scalar(trip, "i32"))
        for op in ring.loads:
            frame = self._block.frames.coalesced(op, dims_in_memory(self._block, op))
            exists = [self._trips(loop)[1] - 1 - trip]
            pointers, mask = self.memory.address(op, frame, stored_type(op, frame), exists)
            slot = shared.slot(op, position, 0)
            self._writer.effect("ttg.async_copy_global_to_local", pointers, slot, *mask)
        self._writer.effect("ttg.async_commit_group")
