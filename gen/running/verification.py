"""Runs a graph's kernels on random inputs, and judges the results against the reference."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...ir.errors import CheckError, MissingToolError
from ...ir.graph import Graph
from ...ir.plan import Plan
from .. import api
from ..bundle import Bundle, make_bundle
from ..fusion.profit import FusionOptions
from ..pipeline import lower
from ..targets import find_target
from ..tuning.file import TuningSource
from .accuracy import Verdict, judge
from .arrays import Array, to_array, to_tensor
from .as_it_stands import graph_and_plan, sources
from .device import find_gpu, load_launcher, start_launcher
from .samples import choose_sizes, random_inputs
from .simulation import Simulation

# A prime, so that it leaves every tile ragged.
DEFAULT_SIZE = 37


@dataclass(frozen=True)
class Verification:
    ran_on: str  # "on ..." for hardware, or "simulated by ...".
    sizes: Mapping[str, int]
    verdicts: Sequence[Verdict]  # For each output, the worst of any alternative.
    not_run: Sequence[str] = ()  # The kernels that are for other sizes.

    @property
    def is_right(self) -> bool:
        return all(verdict.is_right for verdict in self.verdicts)


def run_on_device(function: Callable[..., Any], inputs: Sequence[Array]) -> list[Array]:
    results = function(*(to_tensor(array).cuda() for array in inputs))
    return [to_array(t) for t in (results if isinstance(results, tuple) else (results,))]


def verify(
    graph: Graph,
    target: str,
    arch: str | None = None,
    *,
    sizes: Mapping[str, int] | None = None,
    seed: int = 0,
    simulated: bool = False,
    fusion: FusionOptions | None = None,
    tuning: TuningSource | None = None,
) -> Verification:
    """Uses the device if this machine has the right one, unless `simulated` is set.

    Without `sizes`, the kernels that are meant for other sizes are run too.
    """
    api.require_graph(graph)
    chosen = find_target(target, arch)
    bound = choose_sizes(graph, sizes or {}, DEFAULT_SIZE)
    inputs = random_inputs(graph, bound, seed)
    gpu = None if simulated else find_gpu(target)
    on_gpu = gpu is not None and (arch is None or gpu == chosen.arch)
    chosen = find_target(target, gpu, triton="installed") if on_gpu else chosen
    plan = lower(graph, chosen, fusion, tuning=tuning).plan
    running = _names(plan.at(dict(zip((s.name for s in plan.sizes), bound.values(), strict=True))))
    plans = [plan, *(way for way in plan.each_way() if not sizes and _names(way) != running)]
    if on_gpu:
        launchers = [start_launcher(make_bundle(way, chosen)) for way in plans]
        results = (run_on_device(launcher.ready(), inputs) for launcher in launchers)
        ran_on = f"on this machine's GPU ({gpu})"
    else:
        results = (Simulation(way, chosen).run(inputs) for way in plans)
        ran_on = f"simulated by {chosen.simulated_by} ({chosen.arch})"
    verdicts = zip(*(judge(graph, inputs, outputs) for outputs in results), strict=True)
    worst = [
        max(own, key=lambda verdict: (not verdict.is_right, verdict.error)) for own in verdicts
    ]
    return Verification(ran_on, bound, worst, sorted(_names(plan) - running) if sizes else [])


def _names(plan: Plan) -> set[str]:
    return {kernel.name for kernel in plan.kernels}


def verify_bundle(
    bundle: Bundle,
    *,
    sizes: Mapping[str, int] | None = None,
    seed: int = 0,
    simulated: bool = False,
) -> Verification:
    """Runs a bundle's own text, edits included, against the graph that it holds."""
    api.require_bundle(bundle)
    chosen = find_target(bundle.manifest.target, bundle.manifest.arch)
    graph, plan = graph_and_plan(bundle)
    bound = choose_sizes(graph, sizes or {}, DEFAULT_SIZE)
    inputs = random_inputs(graph, bound, seed)
    if not simulated and find_gpu(chosen.name) == chosen.arch:
        outputs = _run_launcher(bundle, inputs)
        ran_on = f"on this machine's GPU ({chosen.arch})"
    else:
        outputs = Simulation(plan, chosen, sources(bundle)).run(inputs)
        ran_on = f"simulated by {chosen.simulated_by} ({chosen.arch})"
    verdicts = zip(judge(graph, inputs, outputs), plan.outputs, strict=True)
    values = dict(zip(bundle.manifest.sizes, bound.values(), strict=True))
    not_run = {k.name for k in bundle.kernels} - {
        k.name for k in bundle.kernels if k.runs_at(values)
    }
    labelled = [replace(verdict, output=buffer.label) for verdict, buffer in verdicts]
    return Verification(ran_on, bound, labelled, sorted(not_run))


def _run_launcher(bundle: Bundle, inputs: Sequence[Array]) -> list[Array]:
    try:
        if bundle.kernels:  # Bad text could abort this process, if the launcher met it first.
            api.check(bundle)
    except MissingToolError:
        if not bundle.manifest.binaries:
            raise
    try:
        return run_on_device(load_launcher(bundle), inputs)
    except Exception as error:  # The launcher may have been edited too.
        cause = str(error).partition("\n")[0]
        raise CheckError(f"the launcher failed: {type(error).__name__}: {cause}") from error
