"""Whether a block's tiles fit a core's registers and shared memory, and suit its instruction."""

import math
from collections.abc import Sequence

from .....ir.kernel import Dot, Load, Loop, Op, Reduce, Store, Tile, operands, walk
from .....ir.layouts import Blocked
from ..layouts import VECTOR_BYTES, vector_length
from .block import Block
from .cores import COARSE_DEPTH

# For each count of computing groups: a thread's registers at launch, in a group, and in the loader.
REGISTERS = {1: (None, 255, 255), 2: (168, 232, 40), 3: (128, 160, 32)}
_WORKING_REGISTERS = 44  # For addresses, counters and values in passing.
_COPIED_REGISTERS = 80  # More for WMMA, where each half of a warp holds all of an operand.
_MMA_STEP_BYTES = 32  # The depth of one instruction.
_MOST_FMA_READS = 512  # Of one thread in one product. With more, ptxas spills nearly all of them.


def _spare_register_bytes(block: Block) -> int:
    working = _WORKING_REGISTERS + _COPIED_REGISTERS * (block.instruction.family == "wmma")
    room = (REGISTERS[block.groups][1] - working) * 4 * block.threads
    if block.instruction.family == "mma":  # Each row of warps holds a step of the right operand.
        columns = max(block.whole.axis[dot.column].tile for dot in block.whole.dots)
        room -= block.warps[0] * columns * _MMA_STEP_BYTES
    return room - _most_held(block, block.whole.body, set())


def loads_vectors_early(block: Block) -> bool:
    """Whether there is room to hold them during a product. Every four threads have a copy."""
    loads = (op for op in block.ops if isinstance(op, Load) and not block.frames.is_matrix(op))
    columns = (block.bytes_of(op) for op in loads if block.row.name not in op.result.axes)
    return sum(columns) * block.threads // 4 <= _spare_register_bytes(block)


def fits(block: Block) -> bool:
    instructions = block.architecture.matrix.instructions
    rows = block.section.axis[block.row.name].tile
    return (
        all(instructions[dot.left.dtype] == block.instruction for dot in block.whole.dots)
        and all(block.whole.axis[d.depth].tile >= block.instruction.depth for d in block.whole.dots)
        and not (
            block.instruction.is_coarse and any(_is_deep(block, dot) for dot in block.whole.dots)
        )
        and all(_fma_reads(block, dot) <= _MOST_FMA_READS for dot in block.whole.dots)
        and rows.bit_count() == 1
        and block.shared_bytes <= block.architecture.shared_kilobytes * 1024
        and _spare_register_bytes(block) >= 0
    )


def _is_deep(block: Block, dot: Dot) -> bool:
    """For a coarse sum. Triton splits a deep wgmma, but serially, with a third accumulator."""
    depth, columns = block.whole.axis[dot.depth], block.whole.axis[dot.column].tile
    if block.instruction.family == "wgmma" and columns <= 64:
        return False
    return depth.tile > COARSE_DEPTH * (2 if depth.steps == 1 else 1)


def _fma_reads(block: Block, dot: Dot) -> int:
    frame = block.frames.accumulator(dot.column)
    if not isinstance(layout := frame.layout, Blocked):
        return 0
    sides = zip(frame.tiles, layout.threads_per_warp, layout.warps, strict=True)
    return block.whole.axis[dot.depth].tile * sum(n // (t * w) for n, t, w in sides)


def _most_held(block: Block, body: Sequence[Op], live_after: set[Tile]) -> int:
    """The bytes of one group's tiles that wait in registers at a product or reduction."""
    live, most = set(live_after), 0
    for op in reversed(body):
        if isinstance(op, Loop):
            live -= {carry.result for carry in op.carries}
            outer = {tile for step in walk(op.body) for tile in operands(step)}
            outer -= {s.result for s in walk(op.body) if not isinstance(s, Loop | Store)}
            outer -= {c.inside for s in walk([op]) if isinstance(s, Loop) for c in s.carries}
            outer -= {c.result for s in walk([op]) if isinstance(s, Loop) for c in s.carries}
            inside = _most_held(block, op.body, live | outer | {c.next for c in op.carries})
            # Narrow loads each need an address, and a register of their own.
            early = sum(_prefetch_bytes(block, load) for load in block.prefetched(op))
            most = max(most, inside + early)
            live |= outer | {carry.initial for carry in op.carries}
            continue
        if isinstance(op, Dot | Reduce):
            held = live | ({op.left} if isinstance(op, Dot) else set())
            if isinstance(op, Dot) and op.accumulator and block.instruction.is_coarse:
                held.add(op.accumulator)
            most = max(most, sum(_held_bytes(block, tile) for tile in held))
        if not isinstance(op, Store):
            live.discard(op.result)
        live.update(operands(op))
    return most


def _held_bytes(block: Block, tile: Tile) -> int:
    in_registers = block.row.name in tile.axes and tile not in block.ring_of
    return block.tile_bytes(tile) * in_registers


def _prefetch_bytes(block: Block, load: Load) -> int:
    run = max(vector_length(load.access, a, block.whole.axis[a].extent) for a in load.result.axes)
    lanes = math.prod(block.section.shape(load.result.axes))
    size = run * load.result.dtype.itemsize
    return lanes // run * (max(4, size) + (4 if size == VECTOR_BYTES else 12))
