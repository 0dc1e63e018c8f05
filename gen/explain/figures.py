"""The cost model's bytes and times for finished kernels, at the run-time sizes asked for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ...ir.expr import product
from ...ir.kernel import Axis, Buffer, Kernel, Load, Loop, Op, Role, Section, Store, axes_of, walk
from ..schedule.cost import launch_time
from ..schedule.machine import Machine
from ..schedule.nest import estimate_size
from ..schedule.schedules import Scheduled
from .model import Modelled


class Figures:
    def __init__(self, machine: Machine, sizes: Mapping[str, int]) -> None:
        self._machine = machine
        self._sizes = sizes

    def of_kernel(self, kernel: Kernel) -> Modelled:
        costs = [Scheduled.of(self._sized(s), self._machine).cost for s in kernel.sections]
        return Modelled(
            bytes=sum(cost.bytes for cost in costs),
            floor_bytes=self.floor([kernel], kernel.buffers),
            time_us=launch_time(costs, self._machine),
        )

    def floor(self, kernels: Iterable[Kernel], buffers: Iterable[Buffer]) -> int:
        """Each buffer once, or as much of it as the kernels touch: a gather needs few rows."""
        touched: Counter[Buffer] = Counter()
        for section in (section for kernel in kernels for section in kernel.sections):
            steps = (op for op in walk(section.body) if isinstance(op, Load | Store))
            for access, axes in {(op.access, axes_of(op)) for op in steps}:
                count = product(section.axis[axis].extent for axis in axes)
                touched[access.buffer] += estimate_size(count, self._sizes, section.axis)
        return sum(
            min(touched[b], b.type.numel.evaluate(self._sizes)) * b.type.dtype.itemsize
            for b in buffers
        )

    def _sized(self, section: Section) -> Section:
        return Section(tuple(map(self._sized_axis, section.axes)), self._sized_body(section.body))

    def _sized_axis(self, axis: Axis) -> Axis:
        extent = axis.extent.substitute(self._sizes)
        tile = extent.constant if axis.role is Role.WHOLE else None
        return replace(axis, extent=extent, tile=tile or axis.tile)

    def _sized_body(self, body: Sequence[Op]) -> tuple[Op, ...]:
        def sized(op: Op) -> Op:
            if isinstance(op, Loop):
                return replace(op, body=self._sized_body(op.body))
            if isinstance(op, Load | Store):
                offset = op.access.offset.substitute(self._sizes)
                return replace(op, access=replace(op.access, offset=offset))
            return op

        return tuple(map(sized, body))
