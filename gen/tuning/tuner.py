"""Tunes each distinct area of a graph."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from ...ir.errors import ArgumentError, CheckError
from ...ir.graph import Graph
from ...ir.names import Namer
from ...ir.plan import Plan
from ..api import require_graph
from ..fusion.profit import FusionOptions
from ..pipeline import lower
from ..progress import progress
from ..running.samples import choose_sizes
from ..schedule.nest import TYPICAL_SIZE
from . import SECONDS
from .bench import Bench, Gpu
from .choices import area_hash
from .file import Entry, Tuning


def tune(
    graph: Graph,
    target: str = "nvidia",
    arch: str | None = None,
    *,
    output: str | os.PathLike[str] | None = None,
    sizes: Mapping[str, int] | None = None,
    fusion: FusionOptions | None = None,
    seconds: float = SECONDS,
    report: Callable[[Entry, float], None] | None = None,
    bench: Bench | None = None,
) -> Tuning:
    """Measures schedules on this machine's GPU, for at most `seconds` a kernel.

    `output` keeps what it has for other graphs and architectures. `report` is given each entry as
    it is made, with the seconds that it took.
    """
    require_graph(graph)
    if not 0 < seconds < math.inf:
        raise ArgumentError(f"the time for each kernel must be positive, not {seconds}")
    timed = choose_sizes(graph, sizes or {}, TYPICAL_SIZE)
    if output is not None:
        _earlier(Path(output))  # A bad file should fail now, and not after the measuring.
    bench = bench or Gpu(target, arch)

    from .contest import Contest

    compilation = lower(graph, bench.target, fusion)
    plan = compilation.plan
    cases = _sizes_to_check(plan, list(timed.values()))
    buffers = (*plan.inputs, *plan.outputs, *plan.scratch, *plan.constants)
    names = Namer([*(buffer.name for buffer in buffers), *cases[0]])
    launches = compilation.at(cases[-1]).distinct_work
    entries = []
    with progress("tuning", len(launches)) as advance:
        for launch in launches:
            work, typical = launch.work, dict(launch.way.typical)
            start, ops = time.monotonic(), list(dict.fromkeys(n.source for n in work.nodes))
            try:
                schedule, measured = Contest(work, typical, names, bench, seconds).run(cases)
            except RuntimeError as error:
                raise CheckError(
                    f"the device failed while {ops[-1]!r} was tuned: {error}"
                ) from None
            entry = Entry(
                graph=graph.name,
                ops=ops,
                arch=bench.target.arch,
                area=area_hash(work),
                schedule=schedule,
                tiled_for=typical,
                measured=measured,
            )
            entries.append(entry)
            report(entry, time.monotonic() - start) if report else advance()
    tuning = Tuning.of(entries)
    if output is not None:
        chosen = (launch.work for launch in compilation.distinct_work if launch.way.when)
        _earlier(Path(output)).updated(tuning, set(map(area_hash, chosen))).save(output)
    return tuning


def _earlier(file: Path) -> Tuning:
    if not file.parent.is_dir():
        raise ArgumentError(f"{file}: there is no folder {file.parent}")
    return Tuning.read(file) if file.exists() else Tuning.of([])


def _sizes_to_check(plan: Plan, values: list[int]) -> list[dict[str, int]]:
    """A schedule serves every size, so it is also checked where its tiles are ragged."""
    timed = {size.name: value for size, value in zip(plan.sizes, values, strict=True)}
    ragged = {name: value // 2 | 1 for name, value in timed.items()}

    def unmet(sizes: Mapping[str, int]) -> list[str]:
        return [r.reason for r in plan.requirements if r.margin.evaluate(sizes) < 0]

    for reason in unmet(timed):
        raise ArgumentError(f"{reason}; give sizes that suit the graph, with --size")
    return [timed] if ragged == timed or unmet(ragged) else [ragged, timed]
