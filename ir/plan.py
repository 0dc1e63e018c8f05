"""A whole graph at the kernel level: its buffers, and the kernels that run in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from .condition import holds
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

    @property
    def originals(self) -> list[Kernel]:
        """One for each piece of code."""
        return list({kernel.name: kernel.twin_of or kernel for kernel in self.kernels}.values())

    def at(self, sizes: Mapping[str, int]) -> Plan:
        """With the kernels that run at these sizes, which are still right for any others."""
        return self._only([kernel for kernel in self.kernels if holds(kernel.when, sizes)])

    def each_way(self) -> Iterator[Plan]:
        """Plans that do not choose by size, and that between them have every kernel."""
        unseen = {kernel.when: None for kernel in self.kernels if kernel.when}
        if not unseen:
            yield self
        while unseen:
            value = min(when.ranges[0][0] for when in unseen)
            yield self._only([k for k in self.kernels if not k.when or k.when.includes(value)])
            unseen = {when: None for when in unseen if not when.includes(value)}

    def _only(self, kernels: list[Kernel]) -> Plan:
        used = {buffer for kernel in kernels for buffer in kernel.buffers}
        return replace(
            self,
            scratch=tuple(buffer for buffer in self.scratch if buffer in used),
            kernels=tuple(replace(kernel, when=None) for kernel in kernels),
        )

    def for_each_kernel(self, make: Callable[[Kernel], T]) -> list[T]:
        """What `make` gives for each kernel. A twin gets what was made for its original."""
        made = {kernel.name: make(kernel) for kernel in self.originals}
        return [made[kernel.name] for kernel in self.kernels]
