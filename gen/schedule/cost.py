"""Estimates a section's time from its bytes, its arithmetic and how well it fills the machine."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from ...ir.expr import ZERO, Expr, product
from ...ir.kernel import Access, Buffer, Load, Loop, Op, Reduce, Section, Step, Store, axes_of
from .liveness import exchanges, held_bytes
from .machine import Machine
from .nest import Stream, estimate_size

_MEMORY_LATENCY_US = 1.1  # Under load.
_TRIP_LATENCY_US = 1.5  # A loop's trip also computes, with no load of its own under way.
_EXPOSED_WAIT = 0.01  # Even with enough blocks, this share of one's waiting is not hidden.
_EXCHANGE_LATENCY_US = 0.1
_SECTOR_BYTES = 32  # Memory moves no less than this.
_LINE_BYTES = 128
_SHORT_RUN_PENALTY = 0.4  # Memory is this much slower in scattered sectors than in whole lines.
_LONE_BLOCK_PENALTY = 0.25  # A block that fills its core, with no loop, loads and computes in turn.
_CACHED_SHARE = 0.15  # The cost of a byte from the cache, against one from memory.
_KEPT_SHARE = 0.8  # Of the cache, what keeps tiles for a second pass while others stream by.
_CORE_CACHE_BYTES = 1 << 16  # Less than this stays in each core, and is free to read again.
_CORE_BURST = 3  # A core alone can draw this many times its share of the bandwidth.
_SPARE_BYTES_PER_LANE = 3  # Of registers, for addresses and values in passing.
_NARROW_BYTES_PER_LANE = (
    6  # More of them, where elements under way have a register and a mask each.
)
_COLUMN_EXCHANGE_OPS = 8  # Per lane, to gather each column in one thread.
_NARROW_ACCESS_OPS = 8  # Per lane, where an access cannot be a whole vector.


@dataclass(frozen=True)
class Cost:
    bytes: int  # To and from memory.
    floor_us: float  # The time to move each element once, at full bandwidth.
    shared_us: float  # Time on what sections side by side compete for: bandwidth and arithmetic.
    alone_us: float  # Time that it needs even on an idle machine.
    block_us: float  # One block's share of `shared_us`.

    def is_at_floor(self, beside_us: float) -> bool:
        hidden_us = max(self.shared_us + beside_us, 2 * _MEMORY_LATENCY_US)
        return self.shared_us <= 1.12 * self.floor_us + 0.01 and self.alone_us <= hidden_us


def launch_time(costs: Sequence[Cost], machine: Machine, beside_us: float = 0.0) -> float:
    shared_us = beside_us + sum(cost.shared_us for cost in costs)
    return machine.launch_us + max(shared_us, *(cost.alone_us for cost in costs))


def estimate(section: Section, machine: Machine) -> Cost:
    blocks = typical(section.blocks, section)
    steps = list(with_trips(section.body, section, 1))
    per_core, most_per_core = _blocks_per_core(section, machine)
    resident = machine.cores * per_core

    least = fresh = again = cached = work = 0.0
    waits: dict[int, float] = {}  # Accesses in the same trip wait together.
    seen: dict[Buffer, list[Access]] = {}
    for op, trips, body in steps:
        axes = axes_of(op)
        lanes = trips * math.prod(
            section.shape(op.operand.axes if isinstance(op, Reduce) else axes)
        )
        work += lanes
        if isinstance(op, Reduce) and exchanges(section, op):
            waits[id(op)] = trips * _EXCHANGE_LATENCY_US
            if machine.register_bytes and op.operand.axes[-1] in axes:
                work += lanes * _COLUMN_EXCHANGE_OPS
        if isinstance(op, Load | Store):
            stream = Stream(op.access, axes, isinstance(op, Store))
            waits[body] = trips * (_MEMORY_LATENCY_US if trips == 1 else _TRIP_LATENCY_US)
            used = typical(product(section.axis[a].extent for a in axes), section) * stream.itemsize
            moved, buffer = used * _waste(stream, section), op.access.buffer
            earlier = seen.setdefault(buffer, [])
            if op.access in earlier:
                again += moved
            elif not machine.cache_bytes:
                least, fresh = least + used, fresh + moved
            elif earlier and (share := _beyond(stream, earlier[-1], section)) is not None:
                least, cached = least + used * (share == 0), cached + share * moved
            else:
                new = min(1, typical(buffer.type.nbytes, section) / used)
                least, fresh = least + new * used, fresh + new * moved
                cached += (1 - new) * moved * (new * moved > _CORE_CACHE_BYTES)
            cached += max(0, blocks * lanes * stream.itemsize - moved) * (moved > _CORE_CACHE_BYTES)
            work += lanes * _NARROW_ACCESS_OPS * (not _is_wide(stream, section, machine))
            earlier.append(op.access)
    # A second pass goes backwards, and so finds as much as the cache could keep.
    waiting = again * min(1, machine.cores * most_per_core / blocks)
    found = again * min(1, _KEPT_SHARE * machine.cache_bytes / max(1, waiting))
    cached, again = cached + found, again - found
    memory_us = (fresh + again + cached * _CACHED_SHARE) / machine.bytes_per_us
    is_lone = per_core == 1 and all(trips == 1 for _, trips, _ in steps)
    if is_lone and not machine.register_bytes:
        memory_us *= 1 + _LONE_BLOCK_PENALTY
    work_us = blocks * work / (machine.cores * machine.lane_ops_per_us)
    shared_us = max(memory_us, work_us) + 0.1 * min(memory_us, work_us)
    idle = machine.cores / min(blocks, machine.cores)
    waves, wave_us = max(1, blocks / resident), sum(waits.values())
    waiting_us = waves * wave_us
    if is_lone and machine.register_bytes:  # It loads, waits and computes in turn.
        waiting_us += (memory_us / _CORE_BURST + work_us) * idle
    if _loops(section):  # A last wave that is nearly empty takes its time, and leaves memory idle.
        waiting_us = math.ceil(waves) * wave_us
        shared_us += max(0, wave_us - shared_us * (waves % 1 or 1) / waves) * (1 < waves < 4)
        exposed_us = waiting_us if machine.register_bytes else wave_us
        shared_us += _EXPOSED_WAIT * exposed_us * min(1, blocks / machine.cores)
    return Cost(
        bytes=int(fresh + again),
        floor_us=least / machine.bytes_per_us,
        shared_us=shared_us,
        alone_us=max(memory_us * idle / _CORE_BURST, work_us * idle, waiting_us),
        block_us=shared_us / blocks,
    )


def _loops(section: Section) -> bool:
    return any(isinstance(op, Loop) for op in section.body)


def _blocks_per_core(section: Section, machine: Machine) -> tuple[int, int]:
    """As many as are sure to run at once, and as many as may if they need few registers."""
    lanes = max(section.widest, machine.min_tile_elements)
    usual = machine.blocks_per_core * machine.tile_elements / lanes
    if not machine.register_bytes:
        return max(1, int(usual)), max(1, int(usual))
    spare = _SPARE_BYTES_PER_LANE + _NARROW_BYTES_PER_LANE * _loops_narrowly(section, machine)
    room = machine.register_bytes // (held_bytes(section) + spare * lanes)
    most = max(1, min(int(2 * usual), room))
    return (max(1, min(int(usual), most)) if _loops(section) else most), most


def _loops_narrowly(section: Section, machine: Machine) -> bool:
    """Whether a loop loads its largest tile an element at a time."""
    return any(
        math.prod(section.shape(op.result.axes)) == section.widest
        and not _is_wide(Stream(op.access, op.result.axes, False), section, machine)
        for loop in section.body
        if isinstance(loop, Loop)
        for op in loop.body
        if isinstance(op, Load)
    )


def typical(size: Expr, section: Section) -> int:
    return max(1, estimate_size(size, section.typical, section.axis))


def with_trips(body: Sequence[Op], section: Section, trips: int) -> Iterator[tuple[Step, int, int]]:
    """Each op but loops, how often a block runs it, and a number for the body that holds it."""
    for op in body:
        if isinstance(op, Loop):
            steps = typical(section.axis[op.axis].steps, section)
            yield from with_trips(op.body, section, trips * steps)
        else:
            yield op, trips, id(body)


def _waste(stream: Stream, section: Section) -> float:
    """How many bytes' worth of time each byte that is used costs."""
    offset = stream.access.offset
    spanned = (a for a in stream.axes if section.axis[a].tile > 1 or offset.stride(a) is not None)
    value = partial(estimate_size, typical=section.typical, axes=section.axis)
    pitches = {stream.pitch(axis, value): section.axis[axis] for axis in spanned}
    run = 1
    while axis := pitches.pop(run, None):
        length = typical(axis.extent, section)
        run *= min(axis.tile, length)
        if axis.tile < length:
            break
    gap = min((pitch for pitch in pitches if pitch >= run), default=run)
    if gap < 2:
        return 1
    shortfall = max(0, 1 - run * stream.itemsize / _LINE_BYTES) * (gap > run)
    return max(1, min(_SECTOR_BYTES / stream.itemsize, gap) / run) + _SHORT_RUN_PENALTY * shortfall


def _beyond(stream: Stream, before: Access, section: Section) -> float | None:
    """For an access that is one `before` it but for a small shift, the share that is new to the
    block. Other blocks bring that share into the cache.
    """
    offset = stream.access.offset
    if not (gap := abs((offset - before.offset).constant or 0)):
        return None
    for axis in map(section.axis.__getitem__, stream.axes):
        stride = abs((offset.stride(axis.name) or ZERO).constant or 0)
        if gap < stride <= _SECTOR_BYTES // stream.itemsize:
            return 0  # The two alternate.
        if stride and gap % stride == 0 and gap // stride < typical(axis.extent, section):
            return min(1, gap // stride / axis.tile)
    return None


def _is_wide(stream: Stream, section: Section, machine: Machine) -> bool:
    axis = stream.contiguous_axis
    if not machine.vector_bytes or not stream.axes:
        return True
    if axis is None:
        return False
    aligned = math.gcd((stream.access.offset - axis).divisor, section.axis[axis].extent.divisor)
    return 2 * math.gcd(aligned, machine.vector_bytes) * stream.itemsize >= machine.vector_bytes
