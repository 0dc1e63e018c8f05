"""Estimates the time of a section with products: its matrix unit, its vector work and its feed."""

import math
from collections import Counter
from dataclasses import replace

from ....ir import kernel
from ....ir.dtypes import DType
from ....ir.kernel import (
    Constant,
    Dot,
    Fill,
    Index,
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
from .products import Matrices

_MASKED_SHARE = 0.55  # Of a loop's trips, how many run if some can be skipped.
_UNHIDDEN_VECTOR = 0.4  # Vector work overlaps the matrix unit only in part.
_UNHIDDEN_FEED = 0.12
_TRIP_US = 0.03  # Barriers and waits around each product.
_PROLOGUE = 1.3  # An operand that is computed from loads goes through registers, and stalls it.
_START_US = 2.0  # Filling the pipeline, and draining it.
_CORE_BURST = 2  # A core alone can draw this many times its share of the bandwidth.


def estimate_matrix(section: Section, machine: Machine, unit: MatrixUnit) -> Cost:
    steps = [(op, trips) for op, trips, _ in with_trips(section.body, section, 1)]
    cost = _estimate(steps, section, machine, unit, 1)
    if any(isinstance(op, Loop) and op.margins for op in section.body):
        return replace(
            _estimate(steps, section, machine, unit, _MASKED_SHARE), unmasked_us=cost.alone_us
        )
    return cost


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


def least_share(nest: Nest) -> float:
    """Of `least_time_us`, what is left if a comparison of positions masks out trips."""
    return _MASKED_SHARE if any(isinstance(term, Index) for term in nest.terms) else 1


def least_time_us(
    steps: Counter[Step], outline: Section, machine: Machine, unit: MatrixUnit
) -> float:
    """If no step had to be repeated, in a loop that it does not vary with."""
    trips = {a.name: typical(a.steps, outline) if a.role is Role.LOOP else 1 for a in outline.axes}
    counted = []
    for op, count in steps.items():
        axes = {*axes_of(op), *(op.left.axes if isinstance(op, Dot) else ())}
        counted.append((op, count * math.prod(trips[axis] for axis in axes)))
    return _estimate(counted, outline, machine, unit, 1).alone_us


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


def _estimate(
    steps: list[tuple[Step, int]],
    section: Section,
    machine: Machine,
    unit: MatrixUnit,
    share: float,
) -> Cost:
    blocks = typical(section.blocks, section)
    lengths = {axis.name: typical(axis.extent, section) for axis in section.axes}
    matrix_us = least_us = lanes = fed = moved = 0.0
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
            fed += trips * (2 * math.prod(section.shape(axes)) - present) * itemsize
            moved += math.prod(map(lengths.__getitem__, axes)) * itemsize
        elif not isinstance(op, Constant | Fill):
            lanes += trips * math.prod(section.shape(axes))
    vector_us, feed_us = lanes / machine.lane_ops_per_us, fed / unit.feed_bytes_per_us
    block_us = max(matrix_us, vector_us, feed_us)
    block_us += _UNHIDDEN_VECTOR * min(matrix_us, vector_us) + _UNHIDDEN_FEED * feed_us
    block_us, least_us = block_us * share, least_us * share
    memory_us = moved / machine.bytes_per_us
    busy_us = -(-blocks // unit.cores) * block_us
    drawn_us = memory_us * max(1, unit.cores / blocks / _CORE_BURST)
    total_us = _START_US + max(busy_us, drawn_us) + 0.1 * min(busy_us, drawn_us)
    return Cost(
        int(moved), max(memory_us, least_us / unit.cores), total_us, total_us, block_us, total_us
    )
