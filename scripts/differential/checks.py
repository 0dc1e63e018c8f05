"""What can be checked of a case. Each check raises on a fault."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from codegen import CheckError
from codegen.gen.bundle import make_bundle
from codegen.gen.running.accuracy import Judge
from codegen.gen.running.arrays import to_array, to_tensor
from codegen.gen.running.device import load_launcher, require_gpu
from codegen.gen.running.simulation import Simulation
from codegen.gen.targets import find_target
from codegen.gen.targets.ascend.target import TARGETS as ASCEND_TARGETS
from codegen.gen.targets.triton.target import TARGETS as TRITON_TARGETS

from .schedules import plans, with_mma


def _simulate(plan, target, inputs):
    return Simulation(plan, target).run(inputs)


def _compile(plan, target, inputs):
    """In this process, which is far cheaper than starting a compiler for each case."""
    import triton
    from triton.backends.compiler import GPUTarget

    chip = target.architecture
    gpu = GPUTarget(chip.vendor.backend, chip.triton_arch, chip.warp_size)
    with tempfile.TemporaryDirectory() as folder:
        for source in target.emit(plan).kernels:
            (file := Path(folder, source.file)).write_text(source.text, encoding="utf-8")
            made = triton.compile(str(file), target=gpu, options=dict(chip.vendor.compile_options))
            if made.metadata.shared > chip.shared_kilobytes * 1024:
                raise CheckError(f"too much shared memory: {made.metadata.shared} bytes")


def _launch(plan, target, inputs):
    run = load_launcher(make_bundle(plan, target))
    tensors = [to_tensor(array).cuda() for array in inputs]

    def outputs():
        results = run(*tensors)
        return [to_array(t) for t in (results if isinstance(results, tuple) else (results,))]

    first, second = outputs(), outputs()
    if _bits(first) != _bits(second):
        raise CheckError("two runs gave different bits")
    if _bits(map(to_array, tensors)) != _bits(inputs):
        raise CheckError("an input was changed")
    return first


def _bits(arrays):
    return [np.asarray(array).tobytes() for array in arrays]


@dataclass(frozen=True)
class Check:
    target: str | None
    run: Callable | None = None  # Gives the outputs, if it runs the kernels.
    forced: int = 1  # The most forced schedules for a case, beside the cost model's.
    prefix: tuple[str, ...] = ()  # Of the command that starts a worker.

    @property
    def needs_gpu(self):
        return self.run is _launch

    @property
    def missing_dtypes(self):
        return find_target(self.target).machine.missing_dtypes if self.target else ()

    def arch(self, seed):
        """Half of the seeds get the target's default. On a GPU, "mma" is the older lowering."""
        if self.needs_gpu:
            return "mma" if seed % 5 == 0 else "native"
        names = [t.arch for t in (*TRITON_TARGETS, *ASCEND_TARGETS) if t.name == self.target]
        return names[seed // 2 % len(names) * (seed % 2)] if names else None

    def find_target(self, arch):
        if not self.needs_gpu:
            return find_target(self.target, arch)
        target = find_target(self.target, require_gpu(self.target), triton="installed")
        return with_mma(target) if arch == "mma" else target


# Without PyTorch's own allocator, each tensor is an allocation whose bounds memcheck knows.
_MEMCHECK = ("env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1", "compute-sanitizer", "--padding", "64")
CHECKS = {
    "pytorch": Check(None, forced=0),
    "nvidia": Check("nvidia", _simulate, forced=4),
    "amd": Check("amd", _simulate, forced=4),
    "triton-nvidia": Check("nvidia", _compile),
    "triton-amd": Check("amd", _compile),
    "ascend": Check("ascend", _simulate),
    "linalg": Check("linalg", _simulate),
    "affine": Check("affine", _simulate),
    "gpu": Check("nvidia", _launch),
    "sanitizer": Check("nvidia", _launch, prefix=_MEMCHECK),
}


def run_check(check, case, arch, forced=None):
    """Counts of what was checked. A refusal is an UnsupportedError, and any other error a fault."""
    if check.target is None:
        from .pytorch import compare_with_pytorch

        compare_with_pytorch(case)
        return {"nodes": len(case.graph.nodes)}
    target = check.find_target(arch)
    found, is_all = plans(case, target, forced or check.forced)
    judge, is_rerounded = Judge(case.graph, case.inputs), False
    for number, plan in enumerate(found):
        outputs = check.run(plan, target, case.inputs)
        for verdict in judge(outputs) if outputs else ():
            is_rerounded |= verdict.is_rerounded
            if not verdict.is_right:
                raise CheckError(
                    f"wrong result: {verdict.output} is off by {verdict.error:.3g}, "
                    f"where {verdict.allowed:.3g} is allowed, under plan {number}"
                )
    return {
        "plans": len(found),
        "under_every_schedule": int(is_all),
        "rerounded": int(is_rerounded),
    }
