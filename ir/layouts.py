"""How a tensor's elements are dealt to a GPU block's threads, or laid out in shared memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    from .linear_layout import LinearLayout


@dataclass(frozen=True)
class Blocked:
    """Each thread takes a small box; threads, then warps, tile the rest, `order[0]` fastest."""

    size_per_thread: tuple[int, ...]
    threads_per_warp: tuple[int, ...]
    warps: tuple[int, ...]
    order: tuple[int, ...]
    cta_split: tuple[int, ...] = ()  # As in `NvmmaShared`.


@dataclass(frozen=True)
class Sliced:
    """`parent` without dimension `dim`. Threads that differed only along it hold copies."""

    dim: int
    parent: Layout


@dataclass(frozen=True)
class Accumulator:
    """How a matrix instruction leaves its result. `warps` tile the rows and the columns."""

    family: Literal["wgmma", "mma", "mfma", "wmma"]
    version: int
    warps: tuple[int, int]
    instruction: tuple[int, int, int]  # The rows, columns and depth of one, for each warp.


@dataclass(frozen=True)
class DotOperand:
    """How the instruction behind `parent` wants its left (0) or right (1) operand."""

    side: int
    parent: Layout
    depth_per_thread: int


@dataclass(frozen=True)
class NvmmaShared:
    """Rows in shared memory, swizzled as NVIDIA's copy engine and tensor cores expect."""

    swizzle_bytes: int
    element_bits: int
    transposed: bool = False
    rank: int = 2
    cta_split: tuple[int, ...] = ()  # The parts along each dimension, one a block; () is unsplit.


@dataclass(frozen=True)
class SwizzledShared:
    """Runs of `vector` elements, XORed with their row's phase to spread them over the banks."""

    vector: int
    rows_per_phase: int
    phases: int
    order: tuple[int, ...]


Layout: TypeAlias = "Blocked | Sliced | Accumulator | DotOperand | LinearLayout"
SharedLayout: TypeAlias = NvmmaShared | SwizzledShared
