"""Runs a graph's kernels on random inputs, and judges the results against the reference."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...ir.errors import CheckError, MissingToolError
from ...ir.graph import Graph
from .. import api
from ..bundle import Bundle
from ..fusion.profit import FusionOptions
from ..targets import find_target
from ..tuning.file import TuningSource
from .accuracy import Verdict, judge
from .arrays import Array, to_array, to_tensor
from .as_it_stands import graph_and_plan, sources
from .device import find_gpu, load_launcher
from .samples import choose_sizes, random_inputs
from .simulation import Simulation

# A prime, so that it leaves every tile ragged.
DEFAULT_SIZE = 37


@dataclass(frozen=True)
class Verification:
    ran_on: str  # "on ..." for hardware, or "simulated by ...".
    sizes: Mapping[str, int]
    verdicts: Sequence[Verdict]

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
    """Uses the device if this machine has the right one, unless `simulated` is set."""
    api.require_graph(graph)
    chosen = find_target(target, arch)
    bound = choose_sizes(graph, sizes or {}, DEFAULT_SIZE)
    inputs = random_inputs(graph, bound, seed)
    gpu = None if simulated else find_gpu(target)
    if gpu is not None and (arch is None or gpu == chosen.arch):
        outputs = run_on_device(api.compile(graph, target, fusion=fusion, tuning=tuning), inputs)
        ran_on = f"on this machine's GPU ({gpu})"
    else:
        outputs = api.simulate(graph, target, arch, fusion=fusion, tuning=tuning).run(inputs)
        ran_on = f"simulated by {chosen.simulated_by} ({chosen.arch})"
    return Verification(ran_on, bound, judge(graph, inputs, outputs))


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
    return Verification(ran_on, bound, [replace(v, output=b.label) for v, b in verdicts])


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
