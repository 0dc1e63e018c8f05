"""Turns regions into functions: once for each that is distinct, and all at the same time."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import torch

from ...ir.errors import CodegenError
from ...ir.graph import Graph
from ..bundle import KernelInfo, make_bundle
from ..pipeline import lower
from ..running.device import Launcher, require_gpu, start_launcher
from ..running.simulation import Simulation
from ..targets import find_target
from ..targets.base import Target
from .host import Runner
from .options import Options


@dataclass(frozen=True)
class _Built:
    kernels: list[KernelInfo]
    digest: str
    launcher: Launcher


# Shared by every graph of the process: a model's layers, and its recompilations, repeat regions.
_BUILT: dict[tuple[str, str, bool, str], _Built | CodegenError] = {}


class Workshop:
    def __init__(self, options: Options, device: torch.device, sizes: Mapping[str, int]) -> None:
        """`sizes` are the run-time sizes of the call that is being compiled."""
        self._sizes = sizes
        self._options = options
        self._device = device

    @cached_property
    def target(self) -> Target:
        if self._options.simulate:
            return find_target(self._options.simulate, self._options.arch)
        vendor = "amd" if torch.version.hip else "nvidia"
        with torch.cuda.device(self._device):
            return find_target(vendor, require_gpu(vendor), triton="installed")

    def start(self, graph: Graph) -> _Built:
        """Returns while the kernels compile. Raises at once if the graph cannot be scheduled."""
        target, simulated = self.target, bool(self._options.simulate)
        if (key := (target.name, target.arch, simulated, str(graph))) not in _BUILT:
            try:
                plan = lower(graph, target).plan
                bundle = make_bundle(plan, target)
                if simulated:
                    launcher = Launcher(Simulation(plan, target), wait=lambda: None)
                else:
                    launcher = start_launcher(bundle, self._sizes)
                digest = hashlib.sha256("".join(bundle.files.values()).encode()).hexdigest()
                _BUILT[key] = _Built(bundle.kernels, digest, launcher)
            except CodegenError as error:
                _BUILT[key] = error
        if isinstance(built := _BUILT[key], CodegenError):
            raise built.with_traceback(None)
        return built

    def launches(self, graph: Graph) -> list[KernelInfo]:
        return [kernel for kernel in self.start(graph).kernels if kernel.runs_at(self._sizes)]

    def finish(self, graph: Graph) -> Runner:
        return self.start(graph).launcher.ready()
