"""How a tensor's elements are dealt to a GPU block's threads."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from .linear_layout import LinearLayout


@dataclass(frozen=True)
class Blocked:
    """Each thread takes a small box; threads, then warps, tile the rest, `order[0]` fastest."""

    size_per_thread: tuple[int, ...]
    threads_per_warp: tuple[int, ...]
    warps: tuple[int, ...]
    order: tuple[int, ...]


@dataclass(frozen=True)
class Sliced:
    """`parent` without dimension `dim`. Threads that differed only along it hold copies."""

    dim: int
    parent: Layout


Layout: TypeAlias = "Blocked | Sliced | LinearLayout"
