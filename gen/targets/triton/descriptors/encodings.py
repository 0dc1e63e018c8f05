"""The `nvmma_shared` encoding: which one suits a shape."""

from __future__ import annotations

import math
from collections.abc import Sequence

from .....ir.errors import ArgumentError
from .....ir.layouts import NvmmaShared

Shape = tuple[int, ...]

SWIZZLES = (128, 64, 32)
SWIZZLE_ROWS = 8  # Every swizzle repeats after this many rows, and needs them all.
_ELEMENT_BITS = {
    **dict.fromkeys(("i8", "f8E4M3FN", "f8E5M2", "f8E4M3FNUZ", "f8E5M2FNUZ"), 8),
    **dict.fromkeys(("i16", "f16", "bf16"), 16),
    **dict.fromkeys(("i32", "f32"), 32),
    **dict.fromkeys(("i64", "f64"), 64),
}


def bits_of(element: str) -> int:
    if element not in _ELEMENT_BITS:
        raise ArgumentError(f"a descriptor cannot hold {element!r}; use {', '.join(_ELEMENT_BITS)}")
    return _ELEMENT_BITS[element]


def at_rank(sizes: Shape, rank: int) -> Shape:
    """With leading 1s added, or leading sizes dropped."""
    return ((1,) * rank + sizes)[-rank:]


def split_at_rank(cta_split: Shape, rank: int) -> Shape:
    split = at_rank(cta_split, rank)
    return split if math.prod(split) > 1 else ()


def rows_and_bytes(shape: Shape, element_bits: int, cta_split: Shape) -> tuple[int, int]:
    """How many rows one CTA holds, and how long each is."""
    parts = at_rank(cta_split, len(shape))
    *outer, last = (max(size // part, 1) for size, part in zip(shape, parts, strict=True))
    return math.prod(outer), last * element_bits // 8


def fallback_encoding(
    shape: Sequence[int], element_bits: int, cta_split: Sequence[int] = ()
) -> NvmmaShared:
    """The widest swizzle that tiles each CTA's part of `shape`."""
    if not shape or min(*shape, *cta_split, element_bits) < 1:
        raise ArgumentError(
            f"no encoding suits shape {tuple(shape)} with {element_bits}-bit elements and CTA "
            f"split {tuple(cta_split)}: it needs a dimension, and positive numbers"
        )
    rank = len(shape)
    split = split_at_rank(tuple(cta_split), rank)
    rows, row_bytes = rows_and_bytes(tuple(shape), element_bits, split)
    fitting = (width for width in SWIZZLES if row_bytes >= width and row_bytes % width == 0)
    swizzle = next(fitting, 0) if rows >= SWIZZLE_ROWS else 0
    # Triton calls an order transposed if dimension 0 is fastest, as a lone dimension is.
    return NvmmaShared(swizzle, element_bits, transposed=rank == 1, rank=rank, cta_split=split)
