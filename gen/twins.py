"""Areas that differ only in their buffers, such as a model's layers, are scheduled once."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from ..ir.kernel import Buffer, Load, Loop, Op, Store
from ..ir.names import Namer
from .fusion.profit import imports
from .schedule.schedules import Schedule
from .schedule.trace import Work


def structure(work: Work) -> Hashable:
    """Equal for two areas that the same kernels can compute."""
    read, precision = imports(work.nodes), work.precision
    number = {name: n for n, name in enumerate([*read, *(node.name for node in work.nodes)])}
    nodes = (
        (
            node.op,
            repr(node.op.attributes()) if node.op.op == "full" else "",  # 0.0 equals -0.0.
            tuple(number[arg] if isinstance(arg, str) else repr(arg) for arg in node.args),
            node.name in precision.rounded,
            node.name in precision.approximate,
        )
        for node in work.nodes
    )
    exports = (number[name] for name, _ in work.exports)
    return tuple(work.buffers[name].type for name in read), tuple(nodes), tuple(exports)


def for_twin(schedule: Schedule, first: Work, twin: Work, names: Namer) -> Schedule:
    """`first`'s schedule, on the twin's buffers and on scratch memory of its own."""
    buffers = dict(zip(_buffers(first), _buffers(twin), strict=True))
    for buffer in schedule.scratch:
        name = names.identifier(buffer.name)
        buffers[buffer] = Buffer(name, buffer.type, name)
    sources = {
        ours.source: theirs.source for ours, theirs in zip(first.nodes, twin.nodes, strict=True)
    }
    phases = (
        tuple(
            replace(
                part,
                section=replace(part.section, body=_moved(part.section.body, buffers, sources)),
            )
            for part in phase
        )
        for phase in schedule.phases
    )
    return Schedule(tuple(phases), tuple(buffers[buffer] for buffer in schedule.scratch))


def _buffers(work: Work) -> list[Buffer]:
    return [*(work.buffers[name] for name in imports(work.nodes)), *(b for _, b in work.exports)]


def _moved(
    body: Sequence[Op], buffers: Mapping[Buffer, Buffer], sources: Mapping[str, str]
) -> tuple[Op, ...]:
    ops = []
    for op in body:
        if isinstance(op, Loop):
            op = replace(op, body=_moved(op.body, buffers, sources))
        elif isinstance(op, Load | Store):
            op = replace(op, access=replace(op.access, buffer=buffers[op.access.buffer]))
        ops.append(replace(op, source=sources.get(op.source, op.source)))
    return tuple(ops)
