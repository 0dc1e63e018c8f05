"""NVIDIA and AMD as targets: two descriptions of the one Triton back end."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ....ir.condition import holds
from ....ir.errors import ArgumentError, CheckError, MissingToolError
from ....ir.expr import Expr
from ....ir.kernel import Kernel, Section
from ....ir.plan import Plan
from ...schedule.liveness import held_bytes
from ...schedule.machine import Machine, MatrixUnit
from ..base import Compiled, KernelSource, Simulator, Sources
from .architectures import ARCHITECTURES, Architecture
from .arithmetic import NATIVE_OPS
from .indexing import MAX_SIZE
from .launcher import LAUNCHER, carried, print_launcher
from .layouts import VECTOR_BYTES, choose_warps
from .lowering import lower_plan
from .matrix import budget
from .matrix.block import Block
from .printing import print_function
from .program import TensorMap
from .versions import OLDEST, VERSIONS, readers, release

if TYPE_CHECKING:
    from ...bundle import Manifest

_REGISTER_BYTES = 224 * 1024  # Of a core's 256 KiB, what is left when several blocks share it.
_CORE_REGISTERS = 1 << 16
_THREAD_REGISTERS = 24  # For addresses and values in passing, beside its share of the tiles.
_EMULATED_CORES = Expr.of(2)  # So few that even a small kernel's blocks take several turns.


@dataclass(frozen=True)
class TritonTarget:
    architecture: Architecture
    triton: str = OLDEST  # The release whose syntax is written.
    binaries: bool = False  # Whether bundles carry them.
    simulated_by = "the NumPy emulator of its Triton program"

    def configured(self, triton: str | None, binaries: bool) -> TritonTarget:
        version = release(triton or ("installed" if binaries else OLDEST))
        if binaries and version != (installed := release("installed")):
            raise ArgumentError(
                f"binaries come from the installed Triton, {installed}, not {version}"
            )
        return replace(self, triton=version, binaries=binaries)

    @property
    def name(self) -> str:
        return self.architecture.vendor.name

    @property
    def arch(self) -> str:
        return self.architecture.name

    @cached_property
    def machine(self) -> Machine:
        architecture = self.architecture
        return Machine(
            native_ops=NATIVE_OPS,
            cores=architecture.cores,
            blocks_per_core=8,
            tile_elements=2048,
            max_tile_elements=16384,
            min_tile_elements=512,
            run_bytes=256,
            vector_bytes=VECTOR_BYTES,
            power_of_two_tiles=True,
            inner_tile_multiple=1,
            max_sections=64,
            bytes_per_us=architecture.terabytes_per_second * 1e6,
            launch_us=5.0,
            most_size=MAX_SIZE,
            chooses_by_size=True,
            register_bytes=_REGISTER_BYTES,
            lane_ops_per_us=217_000.0,
            cache_bytes=architecture.cache_megabytes * 3 // 4 << 20,
            matrix=self._matrix_unit(),
        )

    def _matrix_unit(self) -> MatrixUnit:
        architecture, cores = self.architecture, self.architecture.matrix
        rate = architecture.teraflops * 1e6 / architecture.cores
        return MatrixUnit(
            flops_per_us={dtype: rate * how.speed for dtype, how in cores.instructions.items()},
            tiles=cores.tiles,
            least_tile=(cores.least_rows, 16, 64),
            most_held=256,
            feed_bytes_per_us=75_000.0,
            row_alignment=16 if cores.copies == "tensor" else 1,
            staging_bytes=architecture.shared_kilobytes * 1024,
            cores=architecture.cores,
        )

    def fits(self, section: Section) -> bool:
        if section.dots:
            return budget.fits(Block(section, self.architecture))
        threads = choose_warps([section], self.architecture) * self.architecture.warp_size
        return (
            held_bytes(section) // (4 * threads) + _THREAD_REGISTERS
        ) * threads <= _CORE_REGISTERS

    def emit(self, plan: Plan) -> Sources:
        architecture = self.architecture
        functions = lower_plan(plan, architecture)
        named = {function.name: function for function in functions}

        def source(kernel: Kernel) -> KernelSource:
            function = named[kernel.name]
            return KernelSource(
                file=f"{kernel.name}.ttgir",
                text=print_function(function, kernel, architecture, VERSIONS[self.triton]),
                grid=str(function.blocks(kernel.blocks, Expr.of(architecture.cores))),
                options={"num_warps": function.warps, **architecture.vendor.compile_options},
                size_type="i32",
                notes=(f"{function.warps + function.extra_warps} warps a block", *function.notes),
                descriptors=tuple(map(_describe, function.tensor_maps)),
            )

        kernels = tuple(plan.for_each_kernel(source))
        texts = {kernel.name: made.text for kernel, made in zip(plan.kernels, kernels, strict=True)}
        binaries = carried(texts, architecture) if self.binaries else []
        tritons = tuple(readers(named.values(), self.triton))
        launcher = print_launcher(plan, functions, architecture, tritons, binaries)
        return Sources(kernels, {LAUNCHER: launcher}, {b.file: b.image for b in binaries}, tritons)

    def check(self, manifest: Manifest, files: Mapping[str, str]) -> list[Compiled]:
        from .toolchain import compile_kernels

        if (installed := release("installed")) not in (manifest.triton or VERSIONS):
            raise MissingToolError(
                f"the kernels of {manifest.name} are for Triton {', '.join(manifest.triton)}, and "
                f"{installed} is installed; emit them again with --triton {installed}"
            )
        kernels = {kernel.name: files[kernel.file] for kernel in manifest.kernels}
        compiled = compile_kernels(kernels, self.architecture)
        for kernel in manifest.distinct_kernels:  # The launcher finds each by its name.
            if f"@{kernel.name}(" not in kernels[kernel.name]:
                raise CheckError(f"{kernel.file} does not define the kernel {kernel.name}")
        return compiled

    def simulator(self, plan: Plan, sources: Sources | None = None) -> Simulator:
        from .emulator import Descriptor, Memory, run

        if sources is not None:
            raise MissingToolError(
                f"verifying this bundle needs an {self.arch} GPU, since edited text cannot be "
                "emulated: the emulator runs our own program, and reads no .ttgir file. With no "
                "GPU, `codegen check DIR` compiles the text, and `codegen verify GRAPH` emulates "
                "the kernels as they were emitted"
            )
        functions = lower_plan(plan, self.architecture)
        given = {buffer.name for buffer in (*plan.inputs, *plan.constants)}

        def simulate(arrays: Mapping[str, Any], sizes: Mapping[str, int]) -> None:
            memory = {name: Memory(name, a, is_written=name in given) for name, a in arrays.items()}
            for kernel, function in zip(plan.kernels, functions, strict=True):
                if not holds(kernel.when, sizes):
                    continue
                buffers = [memory[buffer.name] for buffer in kernel.buffers]
                maps = [
                    Descriptor.of(m, memory[kernel.passed_for(m.buffer).name], sizes)
                    for m in function.tensor_maps
                ]
                run(
                    function,
                    function.blocks(kernel.blocks, _EMULATED_CORES).evaluate(sizes),
                    [*maps, *buffers, *map(sizes.__getitem__, kernel.sizes)],
                )
            for output in plan.outputs:
                memory[output.name].check_whole()

        return simulate


def _describe(tensor_map: TensorMap) -> tuple[str, str]:
    box, swizzle = list(tensor_map.box), tensor_map.encoding.swizzle_bytes
    return tensor_map.name, f"{tensor_map.buffer.type.dtype}{box}, {swizzle}-byte swizzle"


TARGETS = tuple(TritonTarget(architecture) for architecture in ARCHITECTURES)
