"""Where schedules are compiled, run and timed: this machine's GPU, or a stand-in for it."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from ...ir.errors import CheckError, CodegenError
from ...ir.plan import Plan
from ..bundle import make_bundle
from ..running.device import load_launcher, require_arch
from ..targets import find_target
from ..targets.base import Target
from ..targets.triton.target import TritonTarget
from ..targets.triton.toolchain import build_kernels

Function = Callable[..., Any]

_REPEATS = range(3, 41)
_TIMING_SECONDS = 0.1  # A long kernel is repeated less.


class Bench(Protocol):
    @property
    def target(self) -> Target: ...

    @property
    def name(self) -> str: ...

    @property
    def device(self) -> str:
        """Where torch is to put the tensors."""

    def load(self, plans: Sequence[Plan], seconds: float | None) -> list[Function | CodegenError]:
        """Each plan as a function of tensors, or why it could not be made one in that time."""

    def time_us(self, call: Callable[[], object]) -> float: ...


class Gpu:
    device = "cuda"

    def __init__(self, target: str, arch: str | None) -> None:
        found = find_target(target, require_arch(target, arch), triton="installed")
        assert isinstance(found, TritonTarget)
        self.target = found

        import torch

        self.name = torch.cuda.get_device_name()

    def load(self, plans: Sequence[Plan], seconds: float | None) -> list[Function | CodegenError]:
        """All compile at once, and away from this process, which Triton could abort."""
        texts = [[kernel.text for kernel in self.target.emit(plan).kernels] for plan in plans]
        names = {text: f"kernel_{n}" for n, text in enumerate(t for own in texts for t in own)}
        built = build_kernels({n: t for t, n in names.items()}, self.target.architecture, seconds)
        shipping = self.target.configured(self.target.triton, binaries=True)

        def function(plan: Plan, own: list[str]) -> Function | CodegenError:
            for text in own:
                if isinstance(error := built[names[text]], CheckError):
                    return error
            return load_launcher(make_bundle(plan, shipping))  # The binaries are in the cache.

        return list(map(function, plans, texts))

    def time_us(self, call: Callable[[], object]) -> float:
        import torch

        from ..running.timing import device_time_us

        torch.cuda.synchronize()
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        repeats = int(_TIMING_SECONDS / (time.perf_counter() - start))
        return device_time_us(call, min(max(repeats, _REPEATS[0]), _REPEATS[-1]))
