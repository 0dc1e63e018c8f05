"""The whole path from a graph to a plan of tiled kernels."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from ..ir.errors import UnsupportedError
from ..ir.graph import Graph, Node
from ..ir.kernel import Buffer, Kernel, Load, Store, walk
from ..ir.kernel_checks import sizes_used, verify_kernel
from ..ir.names import Namer
from ..ir.ops.sources import Tensor
from ..ir.plan import Plan, Requirement, Size
from .fusion.driver import FusedArea, Partition
from .fusion.profit import FusionOptions, fuse, imports
from .garbage import without_full_collections
from .passes.precision import choose_precision
from .passes.simplify import live_nodes, simplify
from .schedule.schedules import Schedule, Scheduled
from .schedule.search import Scheduler
from .schedule.terms import Refusal
from .schedule.trace import Work
from .targets.base import Target
from .tuning.file import TuningSource
from .tuning.replay import Replay
from .twins import for_twin, structure


@dataclass(frozen=True)
class Launch:
    """Where one of the plan's kernels came from."""

    area: FusedArea
    parts: tuple[Scheduled, ...]


@dataclass(frozen=True)
class Compilation:
    primitives: Graph
    partition: Partition
    launches: tuple[Launch, ...]
    plan: Plan
    distinct_work: tuple[Work, ...]  # Of each area that is no earlier one's twin.


@without_full_collections()
def lower(
    graph: Graph,
    target: Target,
    fusion: FusionOptions | None = None,
    scheduler: Scheduler | None = None,
    tuning: TuningSource | None = None,
    partition: Partition | None = None,  # From an earlier call, to schedule the same areas again.
) -> Compilation:
    scheduler = scheduler or Scheduler(target.machine, target.fits)
    replay = None if tuning is None else Replay(tuning, graph.name, target.arch)
    _refuse_missing_dtypes(graph, target)
    names = Namer()
    sizes = {size: names.identifier(size) for size in graph.sizes}
    primitives = simplify(graph, scheduler.machine.native_ops, sizes)
    partition = partition or fuse(primitives, scheduler, fusion or FusionOptions())
    memory = _Memory(graph, primitives, partition, names)
    precision = choose_precision(primitives, memory.buffers.keys())

    scheduled: list[Launch] = []
    firsts: dict[Hashable, tuple[Work, Schedule, int]] = {}
    originals: list[int] = []  # For each launch, the first one that runs the same code.
    for area in partition.areas:
        work = Work(primitives, area.nodes, memory.exports(area), memory.buffers, precision)
        if (key := structure(work)) in firsts:
            first, schedule, start = firsts[key]
            schedule = for_twin(schedule, first, work, names)
        else:
            schedule, start = _schedule(work, scheduler, names, replay), len(scheduled)
            firsts[key] = work, schedule, start
        memory.scratch += schedule.scratch
        for number, parts in enumerate(schedule.launches(scheduler.machine), start):
            scheduled.append(Launch(area, parts))
            originals.append(number)
    if replay:
        replay.warn_of_unused()

    stem = Namer().identifier(graph.name)
    kernels: list[Kernel] = []
    for number, (launch, original) in enumerate(zip(scheduled, originals, strict=True)):
        twin = kernels[original] if original < number else None
        suffix = f"_{number}" * (len(scheduled) > 1)
        name = twin.name if twin else names.unique(f"{stem}_kernel{suffix}")
        kernels.append(make_kernel(name, launch.parts, launch.area.nodes, primitives, twin))
    plan = Plan(
        name=stem,
        inputs=memory.inputs,
        outputs=memory.outputs,
        scratch=tuple(memory.scratch),
        constants=memory.constants,
        sizes=tuple(
            Size(size, memory.buffers[name], dim) for size, (name, dim) in primitives.sizes.items()
        ),
        requirements=requirements(graph, sizes),
        kernels=tuple(kernels),
    )
    distinct = tuple(work for work, _, _ in firsts.values())
    return Compilation(primitives, partition, tuple(scheduled), plan, distinct)


def _schedule(work: Work, scheduler: Scheduler, names: Namer, replay: Replay | None) -> Schedule:
    try:
        tuned = replay.schedule(work, scheduler, names) if replay else None
        schedule = tuned or scheduler.schedule(work, names)
    except Refusal as refusal:
        node = work.nodes[-1].source
        raise UnsupportedError(f"node {node!r} cannot be scheduled: {refusal}") from None
    for buffer in schedule.scratch:
        names.reserve(buffer.name)
    return schedule


def _refuse_missing_dtypes(graph: Graph, target: Target) -> None:
    missing = target.machine.missing_dtypes
    if not missing:
        return
    places = [
        (f"node {node.name!r} ({node.op.op})", name)
        for node in live_nodes(graph)
        for name in (*node.operands, node.name)
    ]
    for place, name in (*places, *((f"input {name!r}", name) for name in graph.inputs)):
        if (dtype := graph.types[name].dtype) in missing:
            raise UnsupportedError(f"{place}: {target.name} has no {dtype}: {missing[dtype]}")


class _Memory:
    """Gives a buffer to every value that is an input, an output, a constant or an export."""

    def __init__(self, graph: Graph, primitives: Graph, partition: Partition, names: Namer) -> None:
        self.buffers: dict[str, Buffer] = {}
        self._written: dict[str, list[Buffer]] = {}

        def allocate(value: str, label: str) -> Buffer:
            buffer = Buffer(names.identifier(label), primitives.types[value], label)
            self.buffers.setdefault(value, buffer)
            self._written.setdefault(value, []).append(buffer)
            return buffer

        self.inputs = tuple(allocate(name, name) for name in primitives.inputs)
        self.outputs = tuple(map(allocate, primitives.outputs, graph.outputs))
        self.constants = {
            allocate(node.name, node.source): node.op.data
            for node in primitives.nodes
            if isinstance(node.op, Tensor)
        }
        read = (name for area in partition.areas for name in imports(area.nodes))
        self.scratch = [allocate(name, name) for name in read if name not in self.buffers]

    def exports(self, area: FusedArea) -> list[tuple[str, Buffer]]:
        written = ((name, buffer) for name in area.exports for buffer in self._written[name])
        return [(name, buffer) for name, buffer in written if buffer.type.numel != 0]


def requirements(graph: Graph, sizes: dict[str, str]) -> tuple[Requirement, ...]:
    found = {
        margin.substitute(sizes): f"node {node.name!r} ({node.op.op}): {reason}"
        for node in live_nodes(graph)
        for margin, reason in (
            *node.op.requirements(*graph.operand_types(node)),
            *((size, f"its size {size} is negative") for size in node.type.shape if size.symbols),
        )
        if not margin.is_nonnegative
    }
    return tuple(Requirement(margin, reason) for margin, reason in found.items())


def make_kernel(
    name: str,
    parts: Sequence[Scheduled],
    nodes: Sequence[Node],
    primitives: Graph,
    twin: Kernel | None = None,
) -> Kernel:
    sections = tuple(part.section for part in parts)
    ops = [op for section in sections for op in walk(section.body)]
    used = sizes_used(sections)
    kernel = Kernel(
        name=name,
        reads=tuple(dict.fromkeys(op.access.buffer for op in ops if isinstance(op, Load))),
        writes=tuple(dict.fromkeys(op.access.buffer for op in ops if isinstance(op, Store))),
        sizes=tuple(size for size in primitives.sizes if size in used),
        sections=sections,
        ops=tuple(dict.fromkeys(node.source for node in nodes)),
        twin_of=twin,
    )
    verify_kernel(kernel)
    return kernel
