"""A whole graph at the kernel level: its buffers, and the kernels that run in order."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from .expr import Expr
from .kernel import Buffer, Kernel

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Size:
    """A run-time size, read off dimension `dim` of the input `buffer`."""

    name: str
    buffer: Buffer
    dim: int


@dataclass(frozen=True, slots=True)
class Requirement:
    """Sizes that make `margin` negative are refused, with `reason`."""

    margin: Expr
    reason: str


@dataclass(frozen=True)
class Plan:
    """Every `name` is a lower-case identifier, safe in any language. Only twins share one."""

    name: str
    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    scratch: tuple[Buffer, ...]  # What one kernel leaves for a later one.
    constants: Mapping[Buffer, bytes]
    sizes: tuple[Size, ...]
    requirements: tuple[Requirement, ...]
    kernels: tuple[Kernel, ...]

    def for_each_kernel(self, make: Callable[[Kernel], T]) -> list[T]:
        """What `make` gives for each kernel. A twin gets what was made for its original."""
        made = {kernel.name: make(kernel) for kernel in self.kernels if not kernel.twin_of}
        return [made[kernel.name] for kernel in self.kernels]
