"""Places a plan's scratch buffers in one allocation."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..ir.condition import Condition, either
from ..ir.expr import ZERO, Expr
from ..ir.kernel import Buffer
from ..ir.plan import Plan

_ALIGNMENT = 256


@dataclass(frozen=True)
class Workspace:
    offsets: dict[Buffer, Expr]
    nbytes: Expr


def plan_workspaces(plan: Plan) -> dict[Condition | None, Workspace]:
    """One for the buffers that every call needs, and one for each set that only some sizes do."""
    writers: dict[Buffer, list[Condition | None]] = {buffer: [] for buffer in plan.scratch}
    for kernel in plan.kernels:
        for buffer in filter(writers.__contains__, kernel.writes):
            writers[buffer].append(kernel.when)
    groups: dict[Condition | None, list[Buffer]] = {None: []}
    for buffer, conditions in writers.items():
        groups.setdefault(either(conditions or [None]), []).append(buffer)
    return {when: _place(buffers, plan) for when, buffers in groups.items()}


def _place(buffers: Iterable[Buffer], plan: Plan) -> Workspace:
    """A buffer takes over the place of one of its size that no later kernel reads."""
    last_use = {b: number for number, kernel in enumerate(plan.kernels) for b in kernel.buffers}
    sizes = {b: b.type.nbytes.ceil_div(_ALIGNMENT) * _ALIGNMENT for b in buffers}
    offsets: dict[Buffer, Expr] = {}
    vacant: dict[Expr, list[Expr]] = {}
    end = ZERO
    for number, kernel in enumerate(plan.kernels):
        scratch = [buffer for buffer in kernel.buffers if buffer in sizes]
        for buffer in (buffer for buffer in scratch if buffer not in offsets):
            if places := vacant.get(sizes[buffer]):
                offsets[buffer] = places.pop()
            else:
                offsets[buffer], end = end, end + sizes[buffer]
        for buffer in (buffer for buffer in scratch if last_use[buffer] == number):
            vacant.setdefault(sizes[buffer], []).append(offsets[buffer])
    return Workspace(offsets, end)
