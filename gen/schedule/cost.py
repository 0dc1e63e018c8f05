"""Estimates a section's time from its bytes, its arithmetic and how well it fills the machine."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ...ir.kernel import Access, Load, Loop, Op, Reduce, Section, Step, Store
from .machine import Machine
from .nest import Nest, Stream

_MEMORY_LATENCY_US = 0.7
_REDUCTION_LATENCY_US = 0.1
_EXPOSED_SHARE = 0.6  # Of those waits; the rest overlap with the next trip or block.
_SECTOR_BYTES = 32  # Memory moves no less than this.
_CACHED_SHARE = 0.15  # The cost of a byte from the cache, against one from memory.
_CORE_BURST = 3  # A core alone can draw this many times its share of the bandwidth.
_NARROW_ACCESS_OPS = 8  # Per lane, where an access cannot be a whole vector.


@dataclass(frozen=True)
class Cost:
    bytes: int  # To and from memory.
    shared_us: float  # Time on what sections side by side compete for: bandwidth and arithmetic.
    alone_us: float  # Time that it needs even on an idle machine.
    floor_us: float  # Its time if memory were met once and kept busy.
    block_us: float  # One block's share of `shared_us`.


def launch_time(costs: Iterable[Cost], machine: Machine) -> float:
    shared, alone = zip(*((cost.shared_us, cost.alone_us) for cost in costs), strict=True)
    return machine.launch_us + float(max(sum(shared), *alone))


def estimate(section: Section, nest: Nest, machine: Machine) -> Cost:
    blocks = max(1, nest.estimate(section.blocks))
    ops = list(_with_trips(section.body, section, nest, 1))
    widest = max(math.prod(section.shape(tuple(span))) for span in nest.spans)
    lanes_per_core = machine.blocks_per_core * machine.tile_elements
    resident = machine.cores * max(1, lanes_per_core // max(widest, machine.min_tile_elements))

    fresh = again = cached = work = 0.0
    waits: dict[int, float] = {}  # Loads in the same trip wait together.
    seen: set[Access] = set()
    for op, trips, loop in ops:
        axes = op.axes if isinstance(op, Store) else op.result.axes
        lanes = trips * math.prod(
            section.shape(op.operand.axes if isinstance(op, Reduce) else axes)
        )
        work += lanes
        if isinstance(op, Reduce):
            waits[id(op)] = trips * _REDUCTION_LATENCY_US
        if isinstance(op, Load | Store):
            stream = Stream(op.access, axes, isinstance(op, Store))
            waits[loop] = trips * _MEMORY_LATENCY_US
            moved = nest.elements(axes) * stream.itemsize * _waste(stream, section, nest)
            fresh, again = (fresh, again + moved) if op.access in seen else (fresh + moved, again)
            cached += max(0, blocks * lanes * stream.itemsize - moved) * (moved > 2**16)
            work += lanes * _NARROW_ACCESS_OPS * (not _is_wide(stream, nest, machine))
            seen.add(op.access)
    if again * min(1, resident / blocks) <= machine.cache_bytes:
        cached, again = cached + again, 0
    memory_us = (fresh + again + cached * _CACHED_SHARE) / machine.bytes_per_us
    work_us = blocks * work / (machine.cores * machine.lane_ops_per_us)
    idle = machine.cores / min(blocks, machine.cores)
    waiting_us = max(1, blocks / resident) * sum(waits.values()) * _EXPOSED_SHARE
    shared_us = max(memory_us, work_us) + 0.1 * min(memory_us, work_us)
    return Cost(
        bytes=int(fresh + again),
        shared_us=shared_us,
        floor_us=fresh / machine.bytes_per_us,
        block_us=shared_us / blocks,
        alone_us=max(memory_us * idle / _CORE_BURST, work_us * idle, waiting_us),
    )


def _with_trips(
    body: Sequence[Op], section: Section, nest: Nest, trips: int
) -> Iterator[tuple[Step, int, int]]:
    """Each op but loops, how often a block runs it, and a number for the body that holds it."""
    for op in body:
        if isinstance(op, Loop):
            steps = max(1, nest.estimate(section.axis[op.axis].steps))
            yield from _with_trips(op.body, section, nest, trips * steps)
        else:
            yield op, trips, id(body)


def _waste(stream: Stream, section: Section, nest: Nest) -> float:
    """How many bytes move for each one that is used."""
    run = 1
    while axis := next((a for a in stream.axes if nest.pitch(stream, a) == run), None):
        run *= min(section.axis[axis].tile, nest.length(axis))
        if section.axis[axis].tile < nest.length(axis) or nest.length(axis) == 1:
            break
    gap = min((p for a in stream.axes if (p := nest.pitch(stream, a)) >= run), default=run)
    return max(1, min(_SECTOR_BYTES / stream.itemsize, gap) / run)


def _is_wide(stream: Stream, nest: Nest, machine: Machine) -> bool:
    axis = stream.contiguous_axis
    if not machine.vector_bytes or not stream.axes:
        return True
    if axis is None:
        return False
    aligned = math.gcd((stream.access.offset - axis).divisor, nest.extent(axis).divisor)
    return 2 * math.gcd(aligned, machine.vector_bytes) * stream.itemsize >= machine.vector_bytes
