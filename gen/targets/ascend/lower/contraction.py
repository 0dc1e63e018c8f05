"""Recognises a section that a cube core can run: two loads, their product, and stores of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from .....ir import kernel as k
from .....ir.dtypes import DType

_ROUNDED_TO = (DType.F16, DType.BF16)  # Fixpipe can round sums of f32 to these.


@dataclass(frozen=True)
class Factor:
    """An operand in global memory. `side` is its axis that is not summed over."""

    load: k.Load
    side: str
    is_transposed: bool  # Whether `side` is the contiguous axis, rather than the depth.


@dataclass(frozen=True)
class Contraction:
    """`right.side` is contiguous in every store."""

    dot: k.Dot
    left: Factor
    right: Factor
    loops: tuple[str, ...]  # The axes of those around the product, outermost first.
    stores: tuple[k.Store, ...]


def recognise(section: k.Section) -> Contraction | None:
    """None where copies cannot reach the operands, or where a vector unit is needed."""
    ops = list(k.walk(section.body))
    stores = tuple(op for op in ops if isinstance(op, k.Store))
    accesses = [op.access for op in ops if isinstance(op, k.Load | k.Store)]
    if len(section.dots) != 1 or any(access.guards or access.indices for access in accesses):
        return None
    (dot,) = section.dots
    makers = {op.result: op for op in ops if not isinstance(op, k.Loop | k.Store)}
    loops = [op for op in ops if isinstance(op, k.Loop)]
    total = _total(dot, loops, makers)
    if total is None or not all(_stores(store, total, makers) for store in stores):
        return None
    if not set(stores) <= set(section.body) or any(store.first_of for store in stores):
        return None
    left = _factor(dot.left, dot.row, dot.depth, makers)
    right = _factor(dot.right, dot.column, dot.depth, makers)
    if left is None or right is None:
        return None
    # A transposed result is the product of the transposes, in the other order.
    for pair in ((left, right), (right, left)):
        if all(store.access.offset.stride(pair[1].side) == 1 for store in stores):
            return Contraction(dot, *pair, tuple(loop.axis for loop in loops), stores)
    return None


def _total(dot: k.Dot, loops: list[k.Loop], makers: Mapping[k.Tile, k.Step]) -> k.Tile | None:
    """The finished sums, if they start at zero and each loop carries nothing else."""
    start, total = dot.accumulator, dot.result
    for loop in reversed(loops):
        if [(carry.inside, carry.next) for carry in loop.carries] != [(start, total)]:
            return None
        start, total = loop.carries[0].initial, loop.carries[0].result
    return total if start is None or _is_zero(start, makers) else None


def _is_zero(tile: k.Tile, makers: Mapping[k.Tile, k.Step]) -> bool:
    op = makers.get(tile)
    if isinstance(op, k.Pointwise) and op.op in ("copy", "cast"):
        return _is_zero(op.operands[0], makers)
    return isinstance(op, k.Constant) and op.value == 0


def _stores(store: k.Store, total: k.Tile, makers: Mapping[k.Tile, k.Step]) -> bool:
    op, value = makers.get(store.value), store.value
    if isinstance(op, k.Pointwise) and op.op == "cast" and value.dtype in _ROUNDED_TO:
        value = op.operands[0]
    return value == total and store.axes == total.axes


def _factor(tile: k.Tile, side: str, depth: str, makers: Mapping[k.Tile, k.Step]) -> Factor | None:
    op = makers.get(tile)
    # Mmad is told the true depth, and ignores what lies beyond it.
    if isinstance(op, k.Fill) and _is_zero(op.padding, makers):
        op = makers.get(op.operand)
    if not isinstance(op, k.Load):
        return None
    contiguous = next((a for a in (depth, side) if op.access.offset.stride(a) == 1), None)
    return Factor(op, side, contiguous == side) if contiguous else None
