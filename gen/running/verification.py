"""Runs a graph's kernels on random inputs, and judges the results against the reference."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...ir.graph import Graph
from .. import api
from ..fusion.profit import FusionOptions
from ..targets import find_target
from .accuracy import Verdict, judge
from .arrays import Array, to_array, to_tensor
from .device import find_gpu
from .samples import choose_sizes, random_inputs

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
) -> Verification:
    """Uses the device if this machine has the right one, unless `simulated` is set."""
    api.require_graph(graph)
    chosen = find_target(target, arch)
    bound = choose_sizes(graph, sizes or {}, DEFAULT_SIZE)
    inputs = random_inputs(graph, bound, seed)
    gpu = None if simulated else find_gpu(target)
    if gpu is not None and (arch is None or gpu == chosen.arch):
        outputs = run_on_device(api.compile(graph, target, fusion=fusion), inputs)
        ran_on = f"on this machine's GPU ({gpu})"
    else:
        outputs = api.simulate(graph, target, arch, fusion=fusion).run(inputs)
        ran_on = f"simulated by {chosen.simulated_by} ({chosen.arch})"
    return Verification(ran_on, bound, judge(graph, inputs, outputs))
