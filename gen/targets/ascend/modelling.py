"""Runs a plan's emitted kernels on the CPU model."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ....ir.errors import CheckError
from ....ir.plan import Plan
from ..base import Sources
from .hardware import VECTOR_CORES
from .simulator import Launch, Report, build

if TYPE_CHECKING:
    from numpy.typing import NDArray


class ModelledPlan:
    """A `Simulator`. `run` does the same, and returns the modelled time and pipe shares."""

    def __init__(self, plan: Plan, sources: Sources, arch: str) -> None:
        self._plan = plan
        self._arch = arch
        files = {kernel.file: kernel.text for kernel in sources.kernels}
        self._executable = build(files) if files else None
        for kernel, source in zip(plan.kernels, sources.kernels, strict=True):
            if self._executable and kernel.name not in self._executable.kernels:
                raise CheckError(f"{source.file} does not define the kernel {kernel.name}")

    def __call__(self, buffers: Mapping[str, NDArray[Any]], sizes: Mapping[str, int]) -> None:
        self.run(buffers, sizes)

    def time(self, sizes: Mapping[str, int], trace: Path | None = None) -> Report | None:
        """Runs on zeros, since the modelled time does not depend on the values."""
        import numpy as np

        plan = self._plan
        buffers = {
            buffer.name: np.zeros(buffer.type.concrete_shape(sizes), buffer.type.dtype.numpy)
            for buffer in (*plan.inputs, *plan.constants, *plan.outputs, *plan.scratch)
        }
        return self.run(buffers, sizes, trace)

    def run(
        self,
        buffers: Mapping[str, NDArray[Any]],
        sizes: Mapping[str, int],
        trace: Path | None = None,
    ) -> Report | None:
        """None if there is no kernel to run."""
        if self._executable is None:
            return None
        plan, cores = self._plan, self._executable.kernels
        launches = [
            Launch(
                kernel.name,
                min(kernel.blocks.evaluate(sizes), cores[kernel.name].how_many(self._arch)),
                (*(buffer.name for buffer in kernel.buffers), *(sizes[s] for s in kernel.sizes)),
            )
            for kernel in plan.kernels
        ]
        return self._executable.run(
            [launch for launch in launches if launch.blocks > 0],
            buffers,
            outputs=[buffer.name for buffer in plan.outputs],
            scratch=[buffer.name for buffer in plan.scratch],
            cores=VECTOR_CORES[self._arch],
            trace=trace,
        )
