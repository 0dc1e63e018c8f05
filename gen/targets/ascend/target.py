"""The Ascend back end: kernel level, instructions, memory, synchronisation, C++."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from ....ir.dtypes import DType
from ....ir.kernel import Kernel, Load, Section, Store, walk
from ....ir.plan import Plan
from ...schedule.machine import Machine, MatrixUnit
from ..base import Compiled, KernelSource, Simulator, Sources
from .hardware import VECTOR_CORES, Core, as_resources
from .lower import NATIVE_OPS, lowerings, recognise
from .memory import has_room, place
from .printing.formatting import formatted
from .printing.host import host_files
from .printing.kernel import kernel_text
from .printing.notes import notes
from .program.statements import KernelProgram
from .sync import synchronise

if TYPE_CHECKING:
    from ...bundle import Manifest


def compile_kernel(kernel: Kernel) -> KernelProgram:
    parts = []
    for number in range(len(kernel.sections)):
        placed = next(p for p in map(place, lowerings(kernel, number)) if p.fits)
        parts.append(synchronise(placed, drained=False))
    return KernelProgram.of(*parts)


@lru_cache(maxsize=4096)  # The partitioner prices the same section in many areas.
def _fits(section: Section) -> bool:
    if section.dots and not recognise(section):
        return False
    accesses = [op.access for op in walk(section.body) if isinstance(op, Load | Store)]
    buffers = tuple(dict.fromkeys(access.buffer for access in accesses))
    named = [access.offset for access in accesses] + [axis.extent for axis in section.axes]
    sizes = {symbol for value in named for symbol in value.symbols} - set(section.axis)
    trial = Kernel("", buffers, (), tuple(sorted(sizes)), (section,), ())
    return any(map(has_room, lowerings(trial)))


@dataclass(frozen=True)
class AscendTarget:
    arch: str
    name = "ascend"
    simulated_by = "the CPU model of the AscendC API"

    @cached_property
    def machine(self) -> Machine:
        return Machine(
            native_ops=NATIVE_OPS,
            cores=VECTOR_CORES[self.arch],
            blocks_per_core=4,  # Blocks follow one another, and the first and last overlap nothing.
            tile_elements=12288,
            max_tile_elements=16384,
            min_tile_elements=1024,
            run_bytes=256,
            vector_bytes=0,
            power_of_two_tiles=False,
            inner_tile_multiple=8,
            max_sections=64,
            bytes_per_us=1.6e6,
            launch_us=3.0,
            lane_ops_per_us=100_000.0,
            missing_dtypes=dict.fromkeys(
                (DType.F8E4M3, DType.F8E5M2),
                "the 910B's vector and cube units have no 8-bit floats; use i8, f16 or bf16",
            ),
            matrix=MatrixUnit(
                flops_per_us={
                    DType.F16: 14.7e6,
                    DType.BF16: 14.7e6,
                    DType.F32: 3.7e6,
                    DType.I8: 29.5e6,
                },
                # Two buffers of 16,384 sums fill L0C.
                tiles=((128, 128, 512), (64, 256, 512), (256, 64, 512), (64, 64, 1024)),
                least_tile=(16, 16, 32),
                most_held=256,
                feed_bytes_per_us=66_000.0,
                cores=Core.CUBE.how_many(self.arch),
                fuses=False,
            ),
        )

    def fits(self, section: Section) -> bool:
        return _fits(section)

    def emit(self, plan: Plan) -> Sources:
        programs = plan.for_each_kernel(compile_kernel)
        grids = [
            kernel.blocks.min(program.core.how_many(self.arch))
            for kernel, program in zip(plan.kernels, programs, strict=True)
        ]
        files = {
            f"{kernel.name}.cpp": kernel_text(program, kernel, self.arch)
            for kernel, program in zip(plan.kernels, programs, strict=True)
            if not kernel.twin_of
        }
        host = host_files(plan, programs, grids, list(files))
        texts = formatted(files | {name: text for name, text in host.items() if ".txt" not in name})
        kernels = (
            KernelSource(
                file, texts[file], str(grid), as_resources(program.reserved), notes=notes(program)
            )
            for file, grid, program in zip(
                (f"{k.name}.cpp" for k in plan.kernels), grids, programs, strict=True
            )
        )
        return Sources(tuple(kernels), {name: texts.get(name, host[name]) for name in host})

    def check(self, manifest: Manifest, files: Mapping[str, str]) -> list[Compiled]:
        from .checking import check_kernel

        return [
            compiled
            for kernel in manifest.distinct_kernels
            for compiled in check_kernel(kernel.name, kernel.file, files[kernel.file])
        ]

    def simulator(self, plan: Plan, sources: Sources | None = None) -> Simulator:
        from .modelling import ModelledPlan

        return ModelledPlan(plan, sources or self.emit(plan), self.arch)


TARGETS = [AscendTarget(arch) for arch in VECTOR_CORES]
