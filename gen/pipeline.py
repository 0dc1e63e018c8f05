"""The whole path from a graph to a plan of tiled kernels."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from ..ir.condition import Condition, either, holds
from ..ir.errors import UnsupportedError
from ..ir.graph import Graph, Node
from ..ir.kernel import Buffer, Kernel, Load, Store, walk
from ..ir.kernel_checks import sizes_used, verify_kernel
from ..ir.names import Namer
from ..ir.ops.sources import Tensor
from ..ir.plan import Plan, Requirement, Size
from .alternatives.stretches import Alternative, Regrouping, alternatives, regrouped
from .fusion.driver import FusedArea, Partition
from .fusion.profit import FusionOptions, fuse, imports
from .garbage import without_full_collections
from .passes.precision import Precision, choose_precision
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

    way: Alternative
    work: Work  # That its code was made for, which may be an earlier twin's.
    parts: tuple[Scheduled, ...]

    @property
    def area(self) -> FusedArea:
        return self.way.area


@dataclass(frozen=True)
class Compilation:
    primitives: Graph
    partition: Partition  # At the typical sizes.
    launches: tuple[Launch, ...]
    plan: Plan

    @property
    def distinct_work(self) -> list[Launch]:
        """A launch of each area, but for twins."""
        return list({id(launch.work): launch for launch in self.launches}.values())

    def at(self, sizes: Mapping[str, int]) -> Compilation:
        """What runs at these sizes."""
        launches = tuple(launch for launch in self.launches if holds(launch.way.when, sizes))
        partition = regrouped(self.partition, (launch.way.regrouping for launch in launches))
        return Compilation(self.primitives, partition, launches, self.plan.at(sizes))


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
    fusion = fusion or FusionOptions()
    usual = partition or fuse(primitives, scheduler, fusion)
    ways = alternatives(primitives, usual, scheduler, fusion)
    memory = _Memory(graph, primitives, [way.area for way in ways], names)

    @cache
    def precision(regrouping: Regrouping | None) -> Precision:
        return choose_precision(primitives, memory.stored(regrouped(usual, [regrouping]).areas))

    def work(way: Alternative) -> Work:
        exports, rounding = memory.exports(way.area), precision(way.regrouping)
        return Work(primitives, way.area.nodes, exports, memory.buffers, rounding)

    scheduled: list[Launch] = []
    starts: dict[int, int] = {}
    originals: list[int] = []  # For each launch, the first one that runs the same code.
    schedules = _schedules(ways, list(map(work, ways)), scheduler, names, replay)
    for way, (first, schedule) in zip(ways, schedules, strict=True):
        memory.scratch += schedule.scratch
        start = starts.setdefault(id(first), len(scheduled))
        for number, parts in enumerate(schedule.launches(scheduler.machine), start):
            scheduled.append(Launch(way, first, parts))
            originals.append(number)
    if replay:
        replay.warn_of_unused()

    stem = Namer().identifier(graph.name)
    kernels: list[Kernel] = []
    for number, (launch, original) in enumerate(zip(scheduled, originals, strict=True)):
        twin = kernels[original] if original < number else None
        suffix = f"_{number}" * (len(scheduled) > 1)
        name = twin.name if twin else names.unique(f"{stem}_kernel{suffix}")
        kernel = make_kernel(name, launch.parts, launch.area.nodes, primitives, twin)
        kernels.append(replace(kernel, when=launch.way.when))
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
    return Compilation(primitives, usual, tuple(scheduled), plan)


def _schedules(
    ways: Sequence[Alternative],
    works: Sequence[Work],
    scheduler: Scheduler,
    names: Namer,
    replay: Replay | None,
) -> Iterator[tuple[Work, Schedule]]:
    """For each way, the first work that the same kernels compute, and its own schedule."""
    twins: dict[Hashable, list[int]] = {}
    for number, (way, work) in enumerate(zip(ways, works, strict=True)):
        twins.setdefault((structure(work), *way.typical.items()), []).append(number)
    groups = {number: group for group in twins.values() for number in group}
    made: dict[int, Schedule] = {}
    for number, (way, work) in enumerate(zip(ways, works, strict=True)):
        if (first := groups[number][0]) < number:
            yield works[first], for_twin(made[first], works[first], work, names)
            continue
        when = either(ways[twin].when for twin in groups[number])
        asked = replace(scheduler, typical=way.typical or scheduler.typical)
        made[number] = _schedule(work, when, asked, names, replay)
        yield work, made[number]


def _schedule(
    work: Work, when: Condition | None, scheduler: Scheduler, names: Namer, replay: Replay | None
) -> Schedule:
    try:
        tuned = replay.schedule(work, when, scheduler, names) if replay else None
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

    def __init__(
        self, graph: Graph, primitives: Graph, areas: Sequence[FusedArea], names: Namer
    ) -> None:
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
        self._always = set(self.buffers)
        read = (name for area in areas for name in imports(area.nodes))
        self.scratch = [allocate(name, name) for name in read if name not in self.buffers]

    def stored(self, areas: Sequence[FusedArea]) -> set[str]:
        return self._always.union(*(imports(area.nodes) for area in areas))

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
