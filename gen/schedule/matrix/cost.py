"""Estimates the time of a section with products: its matrix unit, its vector work and its feed."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ....ir import kernel
from ....ir.dtypes import DType
from ....ir.expr import Expr
from ....ir.kernel import (
    Constant,
    Dot,
    Fill,
    Load,
    Loop,
    Pointwise,
    Reduce,
    Role,
    Section,
    Step,
    Store,
    Tile,
    axes_of,
)
from ..cost import Cost, typical, with_trips
from ..machine import Machine, MatrixUnit
from ..nest import Nest
from ..terms import operands
from .aligning import is_misaligned
from .products import Matrices
from .skipping import live_steps

_SAMPLES = 4  # Of the blocks, to see how many trips they skip.
_UNHIDDEN_VECTOR = 0.4  # Vector work overlaps the matrix unit only in part.
_UNHIDDEN_FEED = 0.12
_TRIP_US = 0.03  # Barriers and waits around each product.
_REDUCTION_US = 0.04  # Nothing else runs while a row's lanes are combined.
_PROLOGUE = 1.3  # An operand that is computed from loads goes through registers, and stalls it.
_START_US = 2.0  # Filling the pipeline, and draining it.
_MISALIGNED = 3  # Threads then load each element, and put it in place.
_ONE_WAVE_FEED = 0.85  # Blocks that start together read the same tiles together.
_SHALLOW_FEED = 1.15  # With room for only two trips' tiles, loads wait for slots.
_CORE_BURST = 2  # A core alone can draw this many times its share of the bandwidth.


def estimate_matrix(section: Section, machine: Machine, unit: MatrixUnit) -> Cost:
    steps = [(op, trips) for op, trips, _ in with_trips(section.body, section, 1)]
    return _estimate(steps, section, machine, unit, live_shares(section, section))


def roles(section: Section) -> tuple[Role, ...]:
    return tuple(axis.role for axis in section.axes)


def retiled(staged: Section, outline: Section) -> Section:
    """Only for estimates. With the same roles, the steps differ just in how they treat padding."""
    pairs = zip(staged.axes, outline.axes, strict=True)
    return replace(staged, axes=tuple(replace(axis, tile=other.tile) for axis, other in pairs))


def live_shares(staged: Section, outline: Section) -> list[float]:
    """Of the trips of `staged`'s masked loop, how many some blocks would run in these tiles."""
    loop = next((op for op in staged.body if isinstance(op, Loop) and op.margins), None)
    if loop is None or roles(staged) != roles(outline):
        return [1]
    outline = retiled(staged, outline)
    grid = {axis.name for axis in outline.grid}
    counts = {axis.name: typical(axis.steps, outline) for axis in outline.axes}
    crossed = {name for margin in loop.margins for name in margin.symbols} & grid
    samples, shares = min(_SAMPLES, max((counts[name] for name in crossed), default=1)), []
    for n in range(samples):
        tiles = {name: Expr.of(counts[name] * (2 * n + 1) // (2 * samples)) for name in crossed}
        start, stop = live_steps(loop, outline, tiles)
        shares.append(typical(stop - start, outline) / counts[loop.axis])
    return shares


def rough_steps(nest: Nest, matrices: Matrices) -> Counter[Step]:
    """The nest's products and accesses, and how many other ops it has over each set of axes."""
    steps = Counter[Step](nest.stores)
    unmade = {x.name for t in nest.terms if t.result.name in matrices.products for x in operands(t)}
    for term in nest.terms:
        if isinstance(term, Reduce) and (made := matrices.products.get(term.operand.name)):
            axes = (matrices.row, made.column, made.depth)
            steps[Dot(term.result, made.left, made.right, None, *axes)] += 1
        elif isinstance(term, Load):
            steps[term] += 1
        elif term.result.name not in matrices.products and term.result.name not in unmade:
            spanned = term.operand if isinstance(term, Reduce) else term.result
            steps[Pointwise(Tile("", DType.F32, spanned.axes), "copy", ())] += 1
    return steps


def least_time_us(
    steps: Counter[Step],
    outline: Section,
    machine: Machine,
    unit: MatrixUnit,
    shares: Sequence[float] = (1,),
) -> float:
    """If no step had to be repeated, in a loop that it does not vary with."""
    trips = {a.name: typical(a.steps, outline) if a.role is Role.LOOP else 1 for a in outline.axes}
    counted = []
    for op, count in steps.items():
        axes = {*axes_of(op), *(op.left.axes if isinstance(op, Dot) else ())}
        counted.append((op, count * math.prod(trips[axis] for axis in axes)))
    return _estimate(counted, outline, machine, unit, shares).alone_us


def _prologues(steps: list[tuple[Step, int]]) -> dict[Tile, int]:
    """The tiles that are computed with no product before them, and how often."""
    multiplied: set[Tile] = set()
    found = {}
    for op, trips in steps:
        if isinstance(op, Dot | Pointwise | Fill | Reduce):
            if isinstance(op, Dot) or not multiplied.isdisjoint(kernel.operands(op)):
                multiplied.add(op.result)
            elif isinstance(op, Pointwise):
                found[op.result] = trips
    return found


def _leaves_shallow_rings(
    steps: list[tuple[Step, int]], section: Section, unit: MatrixUnit
) -> bool:
    most, needed = max(trips for _, trips in steps), 0
    for op, trips in steps:
        if isinstance(op, Store) or (isinstance(op, Load) and trips == most > 1):
            size = math.prod(section.shape(axes_of(op))) * op.access.buffer.type.dtype.itemsize
            needed += size * (3 if isinstance(op, Load) else 1)
    return needed > unit.staging_bytes


def _estimate(
    steps: list[tuple[Step, int]],
    section: Section,
    machine: Machine,
    unit: MatrixUnit,
    shares: Sequence[float],
) -> Cost:
    blocks = typical(section.blocks, section)
    lengths = {axis.name: typical(axis.extent, section) for axis in section.axes}
    matrix_us = waits_us = least_us = lanes = fed = moved = 0.0
    prologues = _prologues(steps)
    for op, trips in steps:
        axes = op.operand.axes if isinstance(op, Reduce) else axes_of(op)
        if isinstance(op, Dot):
            rows, columns, depth = section.shape((op.row, op.column, op.depth))
            rate = unit.flops_per_us[op.left.dtype]
            # A narrow product spends its time reading the left operand.
            busy = 2 * rows * max(columns + 2, 32 + columns // 2) * depth / rate
            stalls = trips in (prologues.get(op.left), prologues.get(op.right))
            matrix_us += trips * (busy * (_PROLOGUE if stalls else 1) + _TRIP_US)
            least_us += 2 * math.prod(map(lengths.__getitem__, {*axes, *op.left.axes})) / rate
        elif isinstance(op, Load | Store):
            itemsize = op.access.buffer.type.dtype.itemsize
            # Padding takes longer to fill in than data takes to arrive.
            present = math.prod(min(lengths[axis], section.axis[axis].tile) for axis in axes)
            slowness = _MISALIGNED if isinstance(op, Load) and is_misaligned(op, unit) else 1
            fed += trips * (2 * math.prod(section.shape(axes)) - present) * itemsize * slowness
            moved += math.prod(map(lengths.__getitem__, axes)) * itemsize
        elif not isinstance(op, Constant | Fill):
            lanes += trips * math.prod(section.shape(axes))
            waits_us += trips * _REDUCTION_US * isinstance(op, Reduce)
    vector_us, feed_us = lanes / machine.lane_ops_per_us, fed / unit.feed_bytes_per_us
    if _leaves_shallow_rings(steps, section, unit):
        feed_us *= _SHALLOW_FEED
    elif blocks <= unit.cores:
        feed_us *= _ONE_WAVE_FEED
    block_us = max(matrix_us, vector_us, feed_us)
    block_us += _UNHIDDEN_VECTOR * min(matrix_us, vector_us) + _UNHIDDEN_FEED * feed_us + waits_us
    share = sum(shares) / len(shares)
    longest_us, block_us, least_us = block_us * max(shares), block_us * share, least_us * share
    memory_us = moved / machine.bytes_per_us
    busy_us = max(-(-blocks // unit.cores) * block_us, longest_us)
    drawn_us = memory_us * max(1, unit.cores / blocks / _CORE_BURST)
    total_us = _START_US + max(busy_us, drawn_us) + 0.1 * min(busy_us, drawn_us)
    return Cost(int(moved), max(memory_us, least_us / unit.cores), total_us, total_us, block_us)
