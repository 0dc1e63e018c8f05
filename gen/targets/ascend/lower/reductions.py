"""Reductions: fold halves together, which is pairwise and so accurate, then finish each row."""

import math
from dataclasses import dataclass, replace

from .....ir import kernel as k
from .....ir.expr import ZERO, Expr
from ..hardware import Element, round_up
from ..program.values import Apply, Number, Read, View
from .arithmetic import BINARY
from .forms import as_lanes, scalar_at
from .layout import BLOCK_LANES, LANES, ON_CHIP, dense_strides
from .transfers import reorder
from .vector import Strided, accumulate_strips, lanewise, reduce_rows
from .workspace import Bits, Lanes, Value, Workspace

_ROW_REDUCTIONS = {"sum": "WholeReduceSum", "max": "WholeReduceMax", "min": "WholeReduceMin"}
_MOST_IN_TURN = 16  # A longer chain of additions would lose accuracy against a pairwise sum.


@dataclass(frozen=True)
class _Partial:
    """What is left to combine, with a dim for each axis of the operand."""

    view: View
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    is_shared: bool = False  # Whether others still need these lanes.


def reduce(space: Workspace, op: k.Reduce) -> Value:
    name, element = op.result.name, ON_CHIP[op.result.dtype]
    value = space.values[op.operand.name]
    layout, kept = space.layouts.of(op.operand.axes), space.layouts.of(op.result.axes)
    if layout == kept:
        return value
    if (op.combiner, element, value.element) == ("sum", Element.INT64, Element.INT32):
        return _sum_in_halves(space, op, as_lanes(space, value, layout, Element.INT32, name))
    operand = as_lanes(space, value, layout, element, f"{name}_operand")
    is_shared = isinstance(value, Bits) or (
        operand is value and not space.is_disposable(op.operand)
    )
    return _combine(space, op, operand, is_shared=is_shared)


def _sum_in_halves(space: Workspace, op: k.Reduce, operand: Lanes) -> Lanes:
    """The i64 sum of int32_t lanes. No tile is so long that a sum of 16 bits each overflows."""
    code, name, count = space.code, op.result.name, operand.layout.lanes
    high, low = (
        space.new(f"{name}_{half}", operand.layout, Element.INT32) for half in ("high", "low")
    )
    code.call("ShiftRight", high.view, operand.view, 16, over=count)
    code.call("ShiftLeft", low.view, operand.view, 16, over=count)
    unsigned = low.view.reinterpret(Element.UINT32)
    code.call("ShiftRight", unsigned, unsigned, 16, over=count)
    sums = [_combine(space, op, half, is_shared=False) for half in (high, low)]
    result = space.new(name, sums[0].layout, Element.INT64)
    with space.each_lane(space.whole(result.layout.axes)) as lanes:
        upper, lower = (scalar_at(half, lanes) for half in sums)
        upper = Apply("mul", Element.INT64, (upper, Number(1 << 16, Element.INT64)))
        total = Apply("add", Element.INT64, (upper, lower))
        code.set(result.view[result.layout.offset(lanes)], total)
    return result


def _combine(space: Workspace, op: k.Reduce, operand: Lanes, *, is_shared: bool) -> Lanes:
    layout, kept, element = operand.layout, space.layouts.of(op.result.axes), operand.element
    result = space.new(op.result.name, kept, element)
    result_strides = tuple(kept.strides.get(axis, 0) for axis in layout.axes)
    partial = _Partial(operand.view, layout.shape, tuple(layout.strides.values()), is_shared)
    if element is Element.INT64:
        _lane_by_lane(space, op, result, layout.axes, partial)
        return result
    *outer, last = (dim for dim, axis in enumerate(layout.axes) if axis not in kept.axes)
    for dim in outer:
        shape, strides = partial.shape, partial.strides
        if dim + 1 in (*outer, last) and strides[dim] == shape[dim + 1] * strides[dim + 1]:
            joined = (*shape[:dim], 1, shape[dim] * shape[dim + 1], *shape[dim + 2 :])
            partial = replace(partial, shape=joined)  # One long dim folds in fewer steps.
        else:
            partial = _fold(space, op, partial, dim, 1)
    if last < len(layout.axes) - 1:
        _fold(space, op, partial, last, 1, Strided(result.view, result_strides))
    elif element is Element.FLOAT and op.combiner in _ROW_REDUCTIONS:
        partial = _fold(space, op, partial, last, LANES)
        target, source = (
            Strided(result.view, result_strides),
            Strided(partial.view, partial.strides),
        )
        reduce_rows(space.code, _ROW_REDUCTIONS[op.combiner], partial.shape, target, source)
    else:
        finish = _across_rows if kept.axes else _lane_by_lane
        finish(space, op, result, layout.axes, _fold(space, op, partial, last, BLOCK_LANES))
    return result


def _fold(
    space: Workspace,
    op: k.Reduce,
    partial: _Partial,
    dim: int,
    unit: int,
    final: Strided | None = None,
) -> _Partial:
    """Halves `dim`, in multiples of `unit`, until at most one unit is left; that is in `final`."""
    code, instruction = space.code, BINARY[k.COMBINING_OP[op.combiner]]
    while (size := partial.shape[dim]) > unit or final:
        if unit == LANES and (totals := _totals_to_accumulate(partial)):
            rows = Strided(partial.view, partial.strides)
            accumulate_strips(code, instruction, partial.shape, rows, totals)
            partial = replace(partial, shape=_resized(partial.shape, dim, totals * LANES))
            continue
        half = max(unit, size // (2 * unit) * unit)
        shape = _resized(partial.shape, dim, half)
        low = target = Strided(partial.view, partial.strides)
        if final and half == unit:
            target, final = final, None
        elif partial.is_shared:
            padded = (*shape[:-1], round_up(shape[-1], BLOCK_LANES))
            room = code.temporary(f"{op.result.name}_parts", low.view.element, math.prod(padded))
            target = Strided(room, dense_strides(padded))
        if size < 2 * half and target is not low:
            lanewise(code, "Muls", shape, target, low, 1)
            low = target
        for start in range(half, size, half):
            high = Strided(partial.view[start * partial.strides[dim]], partial.strides)
            piece = _resized(shape, dim, min(half, size - start))
            lanewise(code, instruction, piece, target, low, high)
            low = target
        partial = _Partial(target.view, shape, target.strides)
    return partial


def _totals_to_accumulate(partial: _Partial) -> int:
    """How many strips of each row should gather the others; 0 if halving is better.

    Accumulating saves the barriers between halvings, at the price of an instruction for each total.
    """
    strips, rest = divmod(partial.shape[-1], LANES)
    choices = range(-(-strips // _MOST_IN_TURN), _MOST_IN_TURN + 1)
    totals = next((count for count in choices if count and strips % count == 0), strips or 1)
    in_turn = strips // totals
    has_few_totals = math.prod(partial.shape[:-1]) * totals <= 3 * in_turn
    return totals if not partial.is_shared and not rest and in_turn > 2 and has_few_totals else 0


def _resized(shape: tuple[int, ...], dim: int, size: int) -> tuple[int, ...]:
    return *shape[:dim], size, *shape[dim + 1 :]


def _across_rows(
    space: Workspace, op: k.Reduce, result: Lanes, axes: tuple[str, ...], partial: _Partial
) -> None:
    """No instruction combines the lanes of a block, so Gather lines up each lane of every row."""
    count, kept = partial.shape[-1], result.layout
    lined = space.code.temporary(f"{result.name}_lined", result.element, count * kept.capacity)
    strides = dict(zip(axes, partial.strides, strict=True))
    with space.code.loop("lane", count) as lane:
        reorder(space, Lanes(lined[lane * kept.capacity], kept), partial.view, strides, lane)
    rows = _Partial(lined, (count, kept.lanes), (kept.capacity, 1))
    _fold(space, op, rows, 0, 1, Strided(result.view, (0, 1)))


def _lane_by_lane(
    space: Workspace, op: k.Reduce, result: Lanes, axes: tuple[str, ...], partial: _Partial
) -> None:
    element, kept = result.element, result.layout.axes
    sizes = dict(zip(axes, partial.shape, strict=True))
    with space.each_lane(space.whole(kept)) as outer:
        total = result.view[result.layout.offset(outer)]
        space.code.set(total, Number(k.identity(op.combiner, op.result.dtype), element))
        bounds = {axis: (ZERO, Expr.of(size)) for axis, size in sizes.items() if axis not in kept}
        with space.each_lane(bounds) as inner:
            steps = zip(axes, partial.strides, strict=True)
            offset = sum(((outer | inner)[axis] * stride for axis, stride in steps), ZERO)
            operands = Read(total), Read(partial.view[offset])
            space.code.set(total, Apply(k.COMBINING_OP[op.combiner], element, operands))
