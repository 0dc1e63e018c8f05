"""Lowers a kernel to a Triton function, whose blocks each run one of its sections."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ....ir.kernel import Kernel, Load, walk
from ....ir.plan import Plan
from ...schedule.nest import estimate_size
from .architectures import Architecture
from .indexing import MAX_SIZE
from .layouts import Layouts, choose_warps
from .matrix.kernel import lower_matrix_kernel
from .program import STORED_ELEMENTS, Function, Kind, Region, Type, without_dead_ops
from .sections import Scope, SectionLowering
from .sharing import alike_sections, choose_buffers
from .writer import Writer

_I32 = Type("i32")


def lower_plan(plan: Plan, architecture: Architecture) -> list[Function]:
    def lower(kernel: Kernel) -> Function:
        overlaps = architecture.overlaps_launches and _has_company(kernel, plan)
        return _lower_kernel(kernel, architecture, overlaps)

    return plan.for_each_kernel(lower)


def _has_company(kernel: Kernel, plan: Plan) -> bool:
    """Whether a call that launches it may launch another."""
    when = kernel.when
    return sum(not (when and k.when and when.excludes(k.when)) for k in plan.kernels) > 1


def _lower_kernel(kernel: Kernel, architecture: Architecture, overlaps: bool) -> Function:
    writer = Writer()
    buffers = {
        buffer.name: writer.value(
            buffer.name, Type(STORED_ELEMENTS[buffer.type.dtype], kind=Kind.POINTER)
        )
        for buffer in kernel.buffers
    }
    sizes = {size: writer.value(size, _I32) for size in kernel.sizes}
    if overlaps:
        _signal(writer, "griddepcontrol.launch_dependents;", "The next kernel may start, and wait.")
    lower = lower_matrix_kernel if kernel.sections[0].dots else _lower_streams

    def await_inputs() -> None:
        if overlaps:
            _signal(writer, "griddepcontrol.wait;", "Wait until the kernel before has finished.")

    function = lower(
        kernel, Scope(writer, architecture, buffers, sizes), architecture, await_inputs
    )
    arguments = (*function.body.arguments, *buffers.values(), *sizes.values())
    body = without_dead_ops(Region(arguments, function.body.ops), set())
    return replace(function, body=body, starts_early=overlaps, notes=tuple(writer.notes))


def _lower_streams(
    kernel: Kernel, scope: Scope, architecture: Architecture, await_inputs: Callable[[], None]
) -> Function:
    await_inputs()
    writer, warps = scope.writer, choose_warps(kernel.sections, architecture)
    block = writer.op("tt.get_program_id", _I32, name="block")
    transient = _transient_loads(kernel, architecture)
    groups = alike_sections(kernel.sections)
    for group in groups:
        section, buffers = group[0], dict(scope.buffers)
        layouts = Layouts(section, warps, architecture.warp_size)
        lowering = SectionLowering(section, replace(scope, buffers=buffers), layouts)
        lowering.memory.transient = transient
        if len(kernel.sections) == 1:
            lowering.lower(block)
            continue
        writer.stem = "section"
        count = lowering.indexer.scalar(section.blocks * len(group), "i32")
        with writer.region() as ops:
            own = block
            if len(group) > 1:
                writer.comment(f"{len(group)} sections run this code, each on its own buffers.")
                each = lowering.indexer.scalar(section.blocks, "i32")
                member = writer.binary("arith.divui", block, each, "section.number")
                own = writer.binary("arith.remui", block, each, "block")
                buffers |= choose_buffers(writer, group, member, scope.buffers)
            lowering.lower(own)
        # A block of an earlier section has a negative number by now, which is large if unsigned.
        chosen = writer.compare("ult", block, count, "section.chosen")
        writer.nest("scf.if", (), [chosen], Region((), tuple(ops)))
        if group is not groups[-1]:
            block = writer.binary("arith.subi", block, count, "block")
    return Function(kernel.name, warps, Region((), tuple(writer.ops)))


def _transient_loads(kernel: Kernel, architecture: Architecture) -> set[Load]:
    """A kernel that only reads, and enough to fill the cache, need not evict what is there."""
    read, written = (
        sum(estimate_size(buffer.type.nbytes, kernel.sections[0].typical) for buffer in buffers)
        for buffers in (kernel.reads, kernel.writes)
    )
    if read * _growth(kernel) < architecture.cache_megabytes * 3 // 4 << 20 or read < 16 * written:
        return set()
    return {
        op
        for section in kernel.sections
        for op in walk(section.body)
        if isinstance(op, Load) and len(op.result.axes) == len(section.axes)
    }


def _growth(kernel: Kernel) -> float:
    """From the sizes that it was tiled for to the largest that it runs at."""
    if kernel.when is None:
        return 1
    most = kernel.when.ranges[-1][1] or MAX_SIZE
    return most / estimate_size(kernel.when.size, kernel.sections[0].typical)


def _signal(writer: Writer, instruction: str, comment: str) -> None:
    writer.comment(comment)
    writer.effect("tt.elementwise_inline_asm", text=instruction)
