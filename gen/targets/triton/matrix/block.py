"""Plans one block: its groups of warps, and its rings of shared memory."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeGuard

from .....ir.kernel import (
    Constant,
    Dot,
    Fill,
    Load,
    Loop,
    Op,
    Pointwise,
    Reduce,
    Section,
    Store,
    Tile,
    axes_of,
    operands,
    walk,
)
from ..architectures import Architecture
from ..layouts import vector_length
from ..sections import is_direct_load, is_innermost
from .frames import MatrixFrames
from .turns import find_turns
from .windows import Window, find_window

GROUP_WARPS = 4
_SPARE_BYTES = 2048  # For barriers, alignment and small exchanges.
_MOST_STAGES = 6
_FEW_TRIPS = 16
_TRIPS_TO_REFILL = 8  # That hide a store's leaving a slot, and the next load's arriving there.


@dataclass(eq=False)
class Ring:
    """Loads that take turns in the slots of their buffers, and are waited for together."""

    loads: list[Load]
    loop: Loop | None  # The one that they are directly inside.
    last_user: Op
    stages: int = 1
    lent_to: Store | None = None  # It leaves through the slot, which is free only in the next tile.

    @property
    def name(self) -> str:
        return self.loads[0].access.buffer.name


class Block:
    """With the copy engine, one warp loads while groups of four compute, each on its own rows."""

    def __init__(self, whole: Section, architecture: Architecture) -> None:
        self.architecture = architecture
        self.whole = whole = replace(whole, body=_without_zero_fills(whole.body, {}))
        self.row = whole.axis[whole.dots[0].row]
        self.instruction = architecture.matrix.instructions[whole.dots[0].left.dtype]
        self.ops = list(walk(whole.body))
        self.windows = self._find_windows() if self.instruction.family == "wgmma" else {}
        self.groups = {128: 2, 192: 3, 256: 2}.get(self.row.tile, 1) if self.windows else 1
        part = replace(self.row, tile=self.row.tile // self.groups)
        self.section = replace(whole, axes=tuple(part if a is self.row else a for a in whole.axes))
        self.warps = (GROUP_WARPS, 1) if self.windows else self._choose_warps()
        self.frames = MatrixFrames(
            self.section, self.instruction, self.warps, architecture.warp_size
        )
        loops = (op for op in self.ops if isinstance(op, Loop))
        self.rings = [ring for loop in (None, *loops) for ring in self._find_rings(loop)]
        self.ring_of = {load.result: ring for ring in self.rings for load in ring.loads}
        self.reused = self._find_reused() if self.instruction.family == "wgmma" else {}
        fed = [ring.loop for ring in self.rings if ring.loop]
        # Three groups hide each other's waits, and taking turns would only slow them.
        self.turns = find_turns(fed) if self.groups == 2 else None
        self._lend_slots()
        self._deepen_rings()

    @cached_property
    def first_loop(self) -> Loop | None:
        return next((op for op in self.whole.body if isinstance(op, Loop)), None)

    def _lend_slots(self) -> None:
        """A result takes the place of the residual that it consumed, which leaves deeper rings."""
        loop, body = self.first_loop, self.whole.body
        trips = loop and not loop.margins and self.whole.axis[loop.axis].steps.constant
        if not trips or trips < _TRIPS_TO_REFILL:
            return
        after = body[body.index(loop) + 1 :]
        rings = [r for r in self.rings if r.loads[0] in after and r.last_user in after]
        multiplied = {tile for dot in self.whole.dots for tile in operands(dot)}
        for store in (op for op in after if isinstance(op, Store) and op in self.windows):
            for ring in rings:
                if (
                    not ring.lent_to
                    and ring.loads[0].result not in multiplied
                    and list(map(self._box, ring.loads)) == [self._box(store)]
                    and after.index(ring.last_user) <= after.index(store)
                ):
                    ring.lent_to = store
                    break

    def _box(self, op: Load | Store) -> Hashable:
        return self.windows[op].dims, len(self.windows[op].extents), op.access.buffer.type.dtype

    def _find_reused(self) -> dict[Tile, Dot]:
        """Left operands in registers that outlive their product, and so go to shared memory.

        ptxas 12.8 may hand a wgmma's operand registers to other values while they are still needed.
        """
        uses = Counter(tile for op in self.ops for tile in operands(op))
        bodies = [self.whole.body, *(op.body for op in self.ops if isinstance(op, Loop))]
        found = {}
        for body in bodies:
            made = {op.result for op in body if not isinstance(op, Loop | Store)}
            for dot in (op for op in body if isinstance(op, Dot) and op.left not in self.ring_of):
                if dot.left not in made or uses[dot.left] > 1:
                    found[dot.left] = dot
        return found

    def _find_windows(self) -> dict[Load | Store, Window]:
        accesses = (op for op in self.ops if isinstance(op, Load | Store))
        found = {op: window for op in accesses if (window := find_window(op, self.whole))}
        # Eight-bit operands cannot be transposed on their way to the tensor cores.
        for dot in self.whole.dots:
            for op in [op for op in found if isinstance(op, Load) and op.result in operands(dot)]:
                if dot.left.dtype.itemsize == 1 and found[op].dims[1] != dot.depth:
                    del found[op]
        return found if any(isinstance(op, Load) for op in found) else {}

    def _choose_warps(self) -> tuple[int, int]:
        """Along rows alone where rows are reduced or multiplied again; else in a square."""
        rows, dots = self.row.tile, self.whole.dots
        columns = min(self.whole.axis[dot.column].tile for dot in dots)
        lanes = sum(rows * self.whole.axis[dot.column].tile for dot in dots)
        is_large = lanes >= (8192 if self.instruction.family in ("wgmma", "fma") else 32768)
        count = 8 if is_large else 4
        reduces = any(isinstance(op, Reduce) for op in self.ops)
        if len({dot.column for dot in dots}) > 1 or self.instruction.family in ("wgmma", "fma"):
            return min(count, rows // 16), 1
        if reduces:  # So wide a row would leave one warp no registers for the work on it.
            return (min(4, rows // 16), 2) if columns > 128 else (min(count, rows // 16), 1)
        across = min(count // 2 if columns > rows else 2, columns // 16)
        return min(count // across, rows // 16), across

    def _is_ringed(self, op: Op, loop: Loop | None) -> bool:
        if not isinstance(op, Load) or not is_direct_load(op) or not self.frames.is_matrix(op):
            return False
        if self.instruction.family == "wgmma" or self.architecture.matrix.copies == "registers":
            return op in self.windows
        runs = (vector_length(op.access, a, self.whole.axis[a].extent) for a in op.result.axes)
        dtype, tiles = op.result.dtype, self.section.shape(op.result.axes)
        return (
            loop is not None
            and is_innermost(loop)
            and not op.access.guards
            and any(op.result in (dot.left, dot.right) for dot in self.whole.dots)
            and min(max(runs), math.prod(tiles) // self.threads) * dtype.itemsize >= 4
        )

    def _find_rings(self, loop: Loop | None) -> Iterator[Ring]:
        """Loads for a run of products share a ring; with no barriers, all of a loop's do."""
        body = loop.body if loop else self.whole.body
        last_use = self._last_users(body)
        ring: Ring | None = None
        for op in body:
            if isinstance(op, Load) and self._is_ringed(op, loop):
                user = last_use[op.result]
                joins = isinstance(user, Dot) and ring and isinstance(ring.last_user, Dot)
                if ring and (joins or not self.windows):
                    ring.loads.append(op)
                    ring.last_user = max(user, ring.last_user, key=body.index)
                else:
                    yield (ring := Ring([op], loop, user))
            elif self.windows and not isinstance(op, Dot | Constant):
                ring = None

    def is_deferred(self, op: Op) -> TypeGuard[Load | Pointwise | Fill]:
        """A tile with no rows is made only when it is asked for, in the frame that asks."""
        return isinstance(op, Load | Pointwise | Fill) and self.row.name not in op.result.axes

    def _last_users(self, body: Sequence[Op]) -> dict[Tile, Op]:
        """A deferred op reads its operands as late as its own last user."""
        last: dict[Tile, int] = {}
        for at, op in reversed(list(enumerate(body))):
            when = last.get(op.result, len(body) - 1) if self.is_deferred(op) else at
            for tile in (tile for step in walk([op]) for tile in operands(step)):
                last[tile] = max(when, last.get(tile, 0))
        return {tile: body[at] for tile, at in last.items()}

    @property
    def threads(self) -> int:
        """Of one group."""
        return math.prod(self.warps) * self.architecture.warp_size

    def bytes_of(self, op: Load | Store) -> int:
        """For all the groups."""
        return math.prod(self.whole.shape(axes_of(op))) * op.access.buffer.type.dtype.itemsize

    def prefetched(self, loop: Loop) -> list[Load]:
        """What a loop loads into registers a trip early."""
        loads = (op for op in loop.body if isinstance(op, Load) and is_direct_load(op))
        plain = (op for op in loads if op.result not in self.ring_of and self.frames.is_matrix(op))
        return list(plain) if is_innermost(loop) else []

    @cached_property
    def _fixed_bytes(self) -> int:
        """Buffers for stores, and the compiler's own for tiles that pass through."""
        stores = [op for op in self.ops if isinstance(op, Store) and self.frames.is_matrix(op)]
        loads = [op for op in self.ops if isinstance(op, Load) and self.frames.is_matrix(op)]
        moved: list[Load | Store] = [op for op in loads if op.result not in self.ring_of]
        moved += (op for op in stores if self.frames.of_store(op) != self.frames.natural(op.axes))
        passing = [self.bytes_of(op) for op in moved if op not in self.windows]
        for dot in self.whole.dots:
            computed = (tile for tile in (dot.left, dot.right) if tile not in self.ring_of)
            passing.append(self.groups * sum(map(self.tile_bytes, computed)))
            if self.windows and dot.left.dtype.itemsize > 1 and dot.right in self.ring_of:
                passing.pop()  # A left operand stays in registers.
        kept = sum(self.bytes_of(op) for op in stores if op in self.windows)
        kept -= sum(self.bytes_of(ring.lent_to) for ring in self.rings if ring.lent_to)
        kept += self.groups * sum(map(self.tile_bytes, self.reused))
        return _SPARE_BYTES + kept + max(passing, default=0)

    def tile_bytes(self, tile: Tile) -> int:
        return math.prod(self.section.shape(tile.axes)) * tile.dtype.itemsize

    @property
    def shared_bytes(self) -> int:
        ringed = sum(ring.stages * self.bytes_of(op) for ring in self.rings for op in ring.loads)
        return self._fixed_bytes + ringed

    def _deepen_rings(self) -> None:
        inner = [ring for ring in self.rings if ring.loop and is_innermost(ring.loop)]
        outer = [ring for ring in self.rings if ring not in inner and not ring.lent_to]
        for ring in inner:
            ring.stages = 2
        # With few trips to a tile, waiting for the next tile's loads costs the most.
        trips = (self.whole.axis[ring.loop.axis].steps.constant for ring in inner if ring.loop)
        is_short = all(count and count <= _FEW_TRIPS for count in trips)
        wishes = [*outer, *inner] if is_short else [*inner, *outer]
        wishes += inner * (_MOST_STAGES - 3)
        for ring in wishes if self.windows else inner:
            ring.stages += 1
            if self.shared_bytes > self.architecture.shared_kilobytes * 1024:
                ring.stages -= 1


def _without_zero_fills(body: Sequence[Op], made: dict[Tile, Op]) -> tuple[Op, ...]:
    """Every load here pads with zeros, so a product's operand needs no fill after one."""

    def unfilled(tile: Tile) -> Tile:
        fill = made.get(tile)
        if isinstance(fill, Fill) and isinstance(made.get(fill.operand), Load):
            padding = made.get(fill.padding)
            is_zero = isinstance(padding, Constant) and padding.value == 0
            if is_zero and fill.operand.axes == tile.axes:
                return fill.operand
        return tile

    ops: list[Op] = []
    for op in body:
        if isinstance(op, Loop):
            op = replace(op, body=_without_zero_fills(op.body, made))
        elif not isinstance(op, Store):
            made[op.result] = op
        if isinstance(op, Dot):
            op = replace(op, left=unfilled(op.left), right=unfilled(op.right))
        ops.append(op)
    used = {tile for op in walk(ops) for tile in operands(op)}
    return tuple(
        op
        for op in ops
        if not isinstance(op, Fill) or op.result in used or unfilled(op.result) == op.result
    )
