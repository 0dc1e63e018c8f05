"""Estimates the time of a section with products: its matrix unit, its vector work and its feed."""

import math

from ....ir.expr import product
from ....ir.kernel import Constant, Dot, Fill, Load, Loop, Reduce, Section, Store, axes_of
from ..cost import Cost, typical, with_trips
from ..machine import Machine, MatrixUnit

_MASKED_SHARE = 0.55  # Of a loop's trips, how many run if some can be skipped.
_UNHIDDEN_VECTOR = 0.4  # Vector work overlaps the matrix unit only in part.
_UNHIDDEN_FEED = 0.12
_TRIP_US = 0.03  # Barriers and waits around each product.
_START_US = 2.0  # Filling the pipeline, and draining it.
_CORE_BURST = 2  # A core alone can draw this many times its share of the bandwidth.


def estimate_matrix(section: Section, machine: Machine, unit: MatrixUnit) -> Cost:
    blocks = typical(section.blocks, section)
    lengths = {axis.name: typical(axis.extent, section) for axis in section.axes}
    matrix_us = least_us = lanes = fed = moved = 0.0
    for op, trips, _ in with_trips(section.body, section, 1):
        axes = op.operand.axes if isinstance(op, Reduce) else axes_of(op)
        if isinstance(op, Dot):
            rows, columns, depth = section.shape((op.row, op.column, op.depth))
            rate = unit.flops_per_us[op.left.dtype]
            # A narrow product spends its time reading the left operand.
            busy = 2 * rows * max(columns + 2, 32 + columns // 2) * depth / rate
            matrix_us += trips * (busy + _TRIP_US)
            least_us += 2 * math.prod(map(lengths.__getitem__, {*axes, *op.left.axes})) / rate
        elif isinstance(op, Load | Store):
            itemsize = op.access.buffer.type.dtype.itemsize
            # Padding takes longer to fill in than data takes to arrive.
            present = math.prod(min(lengths[axis], section.axis[axis].tile) for axis in axes)
            fed += trips * (2 * math.prod(section.shape(axes)) - present) * itemsize
            moved += typical(product(section.axis[a].extent for a in axes), section) * itemsize
        elif not isinstance(op, Constant | Fill):
            lanes += trips * math.prod(section.shape(axes))
    vector_us, feed_us = lanes / machine.lane_ops_per_us, fed / unit.feed_bytes_per_us
    block_us = max(matrix_us, vector_us, feed_us)
    block_us += _UNHIDDEN_VECTOR * min(matrix_us, vector_us) + _UNHIDDEN_FEED * feed_us
    if any(isinstance(op, Loop) and op.margins for op in section.body):
        block_us, least_us = block_us * _MASKED_SHARE, least_us * _MASKED_SHARE
    memory_us = moved / machine.bytes_per_us
    busy_us = -(-blocks // unit.cores) * block_us
    drawn_us = memory_us * max(1, unit.cores / blocks / _CORE_BURST)
    total_us = _START_US + max(busy_us, drawn_us) + 0.1 * min(busy_us, drawn_us)
    return Cost(int(moved), max(memory_us, least_us / unit.cores), total_us, total_us, block_us)
