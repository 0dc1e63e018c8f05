"""Compiles a graph, and gathers what each stage decided."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import groupby

from ...ir.condition import Condition, holds
from ...ir.errors import ArgumentError
from ...ir.graph import Graph
from ...ir.kernel import Buffer, Reduce, Section, walk
from ...ir.kernel_text import show_kernel
from ...ir.marks import mark_reduction
from ...ir.plan import Plan
from ..api import require_graph
from ..fusion.profit import FusionOptions
from ..pipeline import Compilation, lower
from ..running.samples import choose_sizes
from ..schedule.nest import TYPICAL_SIZE
from ..targets import find_target
from .decisions import Decisions
from .figures import Figures
from .model import (
    AlternativeReport,
    AxisReport,
    Explanation,
    KernelReport,
    Modelled,
    NodeReport,
    ReductionReport,
    SectionReport,
)


def explain(
    graph: Graph,
    target: str,
    arch: str | None = None,
    *,
    sizes: Mapping[str, int] | None = None,
    fusion: FusionOptions | None = None,
) -> Explanation:
    """Explains the kernels that `emit` writes. `sizes` choose among them, and set the figures."""
    require_graph(graph)
    chosen = find_target(target, arch)
    whole = lower(graph, chosen, fusion)
    given = _choose_sizes(graph, sizes or {})
    values = _plan_sizes(graph, whole.plan, given)
    compilation = whole.at(values)
    plan, primitives = compilation.plan, compilation.primitives
    figures = Figures(chosen.machine, values)
    passed = set(plan.scratch)

    def labels(buffers: tuple[Buffer, ...]) -> list[str]:
        """A value that is stored on the way to a node's result is marked as a part of it."""
        found = []
        for buffer in buffers:
            node = primitives.node.get(buffer.label) if buffer in passed else None
            is_step = node is not None and node.name != node.source
            found.append(f"part of {node.source}" if node and is_step else buffer.label)
        return list(dict.fromkeys(found))

    kernels = [
        KernelReport(
            name=kernel.name,
            ops=list(kernel.ops),
            reads=labels(kernel.reads),
            writes=labels(kernel.writes),
            modelled=figures.of_kernel(kernel),
            sections=[_section(section, values) for section in kernel.sections],
            notes=list(source.notes),
            program=show_kernel(kernel),
            when=str(launch.way.when) if launch.way.when else None,
        )
        for kernel, launch, source in zip(
            plan.kernels, compilation.launches, chosen.emit(plan).kernels, strict=True
        )
    ]
    decisions = Decisions(compilation)
    return Explanation(
        name=graph.name,
        target=chosen.name,
        arch=chosen.arch,
        sizes=given,
        modelled=Modelled(
            bytes=sum(kernel.modelled.bytes for kernel in kernels),
            floor_bytes=figures.floor(plan.kernels, (*plan.inputs, *plan.constants, *plan.outputs)),
            time_us=sum(kernel.modelled.time_us for kernel in kernels),
        ),
        kernels=kernels,
        at_other_sizes=list(_at_other_sizes(whole.plan, values)),
        merges=decisions.merges,
        refusals=decisions.refusals,
        nodes=list(_nodes(graph, compilation)),
        outputs=list(graph.outputs),
    )


def _choose_sizes(graph: Graph, given: Mapping[str, int]) -> dict[str, int]:
    sizes = choose_sizes(graph, given, TYPICAL_SIZE)
    for name, value in sizes.items():
        if value < 1:
            raise ArgumentError(f"the size {name!r} must be at least 1, or nothing runs")
    return sizes


def _plan_sizes(graph: Graph, plan: Plan, given: Mapping[str, int]) -> dict[str, int]:
    """The sizes by the plan's names for them, once its requirements are met."""
    values = {s.name: given[str(graph.inputs[s.buffer.label].shape[s.dim])] for s in plan.sizes}
    for requirement in plan.requirements:
        if requirement.margin.evaluate(values) < 0:
            listed = ", ".join(f"{name}={value}" for name, value in given.items())
            raise ArgumentError(f"with {listed}, {requirement.reason}; give other sizes")
    return values


def _at_other_sizes(plan: Plan, sizes: Mapping[str, int]) -> Iterator[AlternativeReport]:
    names: dict[Condition, dict[str, None]] = {}
    for kernel in plan.kernels:
        if kernel.when and not holds(kernel.when, sizes):
            names.setdefault(kernel.when, {})[kernel.name] = None
    for when, found in names.items():
        yield AlternativeReport(when=str(when), kernels=list(found))


def _section(section: Section, sizes: Mapping[str, int]) -> SectionReport:
    reductions = {}
    for op in (op for op in walk(section.body) if isinstance(op, Reduce)):
        axes = op.operand.axes
        if mark := mark_reduction([axis not in op.result.axes for axis in axes]):
            along = [axes[position] for position in mark.axes]
            reductions[op.source, op.combiner, *along] = ReductionReport(
                node=op.source, combiner=op.combiner, axes=along, direction=mark.direction
            )
    return SectionReport(
        blocks=section.blocks.evaluate(sizes),
        axes=[
            AxisReport(name=axis.name, extent=str(axis.extent), role=axis.role, tile=axis.tile)
            for axis in section.axes
        ],
        reductions=list(reductions.values()),
    )


def _nodes(graph: Graph, compilation: Compilation) -> Iterator[NodeReport]:
    """Of an area's kernels, a node is in those with a step of it; or in all, if none has one."""
    homes: dict[str, list[int]] = {}
    numbered = enumerate(compilation.plan.kernels)
    for _, group in groupby(numbered, lambda item: id(compilation.launches[item[0]].area)):
        kernels = dict(group)
        steps = {
            number: {op.source for section in kernel.sections for op in walk(section.body)}
            for number, kernel in kernels.items()
        }
        for name in dict.fromkeys(name for kernel in kernels.values() for name in kernel.ops):
            homes.setdefault(name, []).extend([n for n in kernels if name in steps[n]] or kernels)
    returned = set(compilation.plan.outputs)
    for number, kernel in enumerate(compilation.plan.kernels):
        for buffer in returned.intersection(kernel.writes):
            homes.setdefault(buffer.label, [number])  # It may only rename another node.
    for name, declared in graph.inputs.items():
        yield NodeReport(name=name, op="input", type=str(declared), operands=[], kernels=[])
    for node in graph.nodes:
        yield NodeReport(
            name=node.name,
            op=node.op.op,
            type=str(node.type),
            operands=list(dict.fromkeys(node.operands)),
            kernels=homes.get(node.name, []),
        )
