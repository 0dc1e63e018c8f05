"""What became of one graph's ops."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from ..bundle import KernelInfo


@dataclass(frozen=True)
class Report:
    phase: str  # "inference", "forward" or "backward".
    compiled: Counter[str]  # The ops in our kernels. Views are not counted.
    in_pytorch: Counter[tuple[str, str]]  # Each other op, with the reason.
    kernels: list[KernelInfo]  # One for each launch.
    notes: list[str]

    def __str__(self) -> str:
        heading = (
            f"codegen, {self.phase}: {self.compiled.total()} ops in {len(self.kernels)} kernel "
            f"launches, {self.in_pytorch.total()} in PyTorch"
        )
        rows = (f"{count} x {op}: {why}" for (op, why), count in sorted(self.in_pytorch.items()))
        return "\n  ".join([heading, *rows, *self.notes])
