"""linalg and affine as targets: the same structured ops, whole or tiled and lowered to loops."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ....ir.errors import CheckError
from ....ir.kernel import Kernel, Section
from ....ir.plan import Plan
from ...schedule.machine import Machine
from ..base import Compiled, KernelSource, Simulator, Sources
from .arithmetic import NATIVE_OPS
from .generics import to_generics
from .host import HOST_FILE, entry_name, print_host
from .loops import to_loops
from .marking import mark_reductions
from .operator_types import classify
from .printing import print_function
from .program import Function
from .views import add_views

if TYPE_CHECKING:
    from ...bundle import Manifest

# One CPU core. A streaming tile fits its first cache, and a held row its second.
_CORE = Machine(
    native_ops=NATIVE_OPS,
    cores=1,
    blocks_per_core=1,
    tile_elements=4096,
    max_tile_elements=16384,
    min_tile_elements=1024,
    run_bytes=128,
    vector_bytes=0,
    power_of_two_tiles=True,
    inner_tile_multiple=1,
    max_sections=64,
    bytes_per_us=10_000.0,
    launch_us=1.0,
    lane_ops_per_us=30_000.0,
    cache_bytes=1 << 20,
    flat_addresses=False,
)


def _marked_generics(kernel: Kernel) -> Function:
    return mark_reductions(classify(to_generics(kernel)), "linalg").function


def linalg_form(kernel: Kernel) -> Function:
    return add_views(_marked_generics(kernel))


def affine_form(kernel: Kernel) -> Function:
    return mark_reductions(to_loops(_marked_generics(kernel)), "affine").function


@dataclass(frozen=True)
class MlirTarget:
    name: str
    machine: Machine
    lower: Callable[[Kernel], Function]
    arch = "cpu"
    simulated_by = "mlir-runner"

    def fits(self, section: Section) -> bool:
        """Tiles are on the heap, so any size will do."""
        return True

    def emit(self, plan: Plan) -> Sources:
        functions = plan.for_each_kernel(self.lower)
        named = {function.name: function for function in functions}
        kernels = plan.for_each_kernel(
            lambda kernel: KernelSource(
                file=f"{kernel.name}.mlir",
                text=print_function(named[kernel.name], _heading(kernel)),
                grid="1",  # One call runs every tile.
                size_type="index",
            )
        )
        return Sources(tuple(kernels), {HOST_FILE: print_host(plan, functions)})

    def check(self, manifest: Manifest, files: Mapping[str, str]) -> list[Compiled]:
        from .toolchain import optimise, tool_version

        defined = {k.file: k.name for k in manifest.kernels} | {
            HOST_FILE: entry_name(manifest.name)
        }
        for file, function in defined.items():
            parsed = optimise(file, files.get(file, ""))  # An empty file is a valid module.
            if f"func.func @{function}(" not in parsed:
                raise CheckError(f"{file} does not define the function {function}")
        tool = tool_version()
        return [Compiled(kernel.name, tool, {}) for kernel in manifest.distinct_kernels]

    def simulator(self, plan: Plan, sources: Sources | None = None) -> Simulator:
        from .runner import Runner

        return Runner(plan, sources or self.emit(plan))


def _heading(kernel: Kernel) -> list[str]:
    return [
        *textwrap.wrap(f"Computes {', '.join(kernel.ops)}.", 96),
        *(f"  reads {buffer.name}: {buffer.type}" for buffer in kernel.reads),
        *(f"  writes {buffer.name}: {buffer.type}" for buffer in kernel.writes),
    ]


TARGETS = (
    MlirTarget("linalg", replace(_CORE, whole_axes=True), linalg_form),
    MlirTarget("affine", _CORE, affine_form),
)
