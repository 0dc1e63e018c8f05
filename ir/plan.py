"""A whole graph at the kernel level: its buffers, and the kernels that run in order."""

from collections.abc import Mapping
from dataclasses import dataclass

from .expr import Expr
from .kernel import Buffer, Kernel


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
    """Every `name` in a plan is a distinct lower-case identifier, safe in any target language."""

    name: str
    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    scratch: tuple[Buffer, ...]  # What one kernel leaves for a later one.
    constants: Mapping[Buffer, bytes]
    sizes: tuple[Size, ...]
    requirements: tuple[Requirement, ...]
    kernels: tuple[Kernel, ...]
