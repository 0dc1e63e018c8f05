"""Loads and stores: straight copies, copies that Gather reorders, or one element at a time."""

import re
from collections.abc import Mapping

from .....ir import kernel as k
from .....ir.expr import ZERO, Expr
from ..hardware import IN_MEMORY, Element, round_up
from ..program.values import LocalTensor, Read, View
from .forms import as_lanes, converted, scalar_at
from .layout import ON_CHIP, Layout, moved_axes
from .positions import linear_tile
from .window import Window
from .workspace import Lanes, Value, Workspace

_LONGEST_STEP = 4  # Up to this stride, a load takes the elements in between too.


def load(space: Workspace, op: k.Load) -> Value:
    layout = space.layouts.of(moved_axes(op))
    window = Window(space, op.access, layout.axes)
    stored, element = window.memory.element, ON_CHIP[op.result.dtype]
    # Only the tile needs the buffer's name here, so it can do without its number.
    table = op.access.buffer.name
    wish = table if re.fullmatch(rf"{re.escape(table)}_\d+", op.result.name) else op.result.name
    name = wish + "_bytes" * (stored is not element)
    steps = {axis: stride.constant or 0 for axis, stride in window.strides.items()}
    usable = [axis for axis in reversed(steps) if 0 < steps[axis] <= _LONGEST_STEP]
    run = min(usable, key=steps.__getitem__, default=None)
    result = space.new(name, layout, stored)
    if not layout.axes or (run == layout.axes[-1] and steps[run] == 1):
        with window.copies(result.view, layout) as (local, memory, runs):
            space.code.load(local, memory, runs)
    elif run:
        staging = _memory_order(layout, run, steps[run], stored)
        strides = staging.strides | {run: steps[run]}
        staged = _room(space, f"{name}_as_stored", stored, layout, strides)
        with window.copies(staged, staging, steps[run]) as (local, memory, runs):
            space.code.load(local, memory, runs)
        reorder(space, result, staged, strides)
    else:
        with window.places(layout.axes) as (memory, lanes):
            space.code.set(result.view[layout.offset(lanes)], Read(memory))
    return converted(space, result, element, wish)


def store(space: Workspace, op: k.Store) -> None:
    layout, name = space.layouts.of(op.axes), op.value.name
    stored = IN_MEMORY[op.access.buffer.type.dtype]
    value = as_lanes(space, space.values[name], layout, ON_CHIP[op.value.dtype], f"{name}_spread")
    value = converted(space, value, stored, f"{name}_bytes")
    window = Window(space, op.access, layout.axes)
    aligned = [axis for axis in layout.axes if window.starts_on(axis, stored.per_block)]
    run = next((axis for axis in reversed(aligned) if window.strides.get(axis) == 1), None)
    with space.code.branch(*(-space.origin[a] for a in op.first_of if space.origin[a] != 0)):
        if layout.axes and not run:
            # A copy out starts on a block, so each element passes through the start of one.
            single = space.code.temporary(f"{name}_element", stored, stored.per_block)
            with window.places(layout.axes) as (memory, lanes):
                space.code.set(single, scalar_at(value, lanes))
                space.code.store(memory, single, 1)
            return
        if run and run != layout.axes[-1]:
            staged = space.new(f"{name}_as_stored", _memory_order(layout, run, 1, stored), stored)
            reorder(space, staged, value.view, layout.strides)
            value = staged
        with window.copies(value.view, value.layout) as (local, memory, runs):
            space.code.store(memory, local, runs)


def _memory_order(layout: Layout, run: str, step: int, element: Element) -> Layout:
    """`layout` with the axis `run` last, and `step` elements for each of its lanes."""
    sizes = dict(zip(layout.axes, layout.shape, strict=True))
    axes = (*(axis for axis in layout.axes if axis != run), run)
    pitch = round_up(sizes[run] * step, max(element.per_block, Element.INT32.per_block))
    return Layout(axes, tuple(sizes[axis] for axis in axes), pitch)


def _room(
    space: Workspace, name: str, element: Element, layout: Layout, strides: Mapping[str, int]
) -> View:
    """A tensor that holds every lane of `layout` at `strides`."""
    sizes = zip(layout.axes, layout.shape, strict=True)
    length = max(size * strides[axis] for axis, size in sizes)
    return space.code.temporary(name, element, round_up(length, element.per_block))


def reorder(
    space: Workspace, target: Lanes, source: View, strides: Mapping[str, int], skip: Expr = ZERO
) -> None:
    """Fills `target` from a tensor whose lanes lie at `strides`, after `skip` elements."""
    layout, size = target.layout, target.element.size
    *outer, last = layout.axes
    if size == 1:  # Gather takes 16 and 32 bits, and a half holds any byte.
        assert isinstance(source.tensor, LocalTensor)
        length = source.tensor.length
        halves = space.code.temporary(f"{source.tensor.name}_half", Element.HALF, length)
        space.code.call("Cast", halves, source, over=length, mode="CAST_NONE")
        moved = space.new(f"{target.name}_half", layout, Element.HALF)
        reorder(space, moved, halves, strides, skip)
        space.code.call("Cast", target.view, moved.view, over=layout.lanes, mode="CAST_NONE")
        return
    if size == 8:
        with space.each_lane(space.whole(layout.axes)) as lanes:
            offset = sum((lanes[axis] * strides[axis] for axis in layout.axes), skip)
            space.code.set(target.view[layout.offset(lanes)], Read(source[offset]))
        return
    slope = Expr.of(strides[last] * size)

    def table() -> View:
        offsets = linear_tile(space, f"{last}_offsets", {last: slope}, ZERO)
        assert isinstance(offsets, Lanes)
        return offsets.view.reinterpret(Element.UINT32)

    offsets = space.hoisted((last, slope), "Where Gather finds the elements of a row", table)
    with space.each_lane(space.whole(tuple(outer))) as lanes:
        base = sum((lanes[axis] * strides[axis] * size for axis in outer), skip * size)
        row = target.view[layout.offset(lanes | {last: ZERO})]
        space.code.call("Gather", row, source, offsets, base, over=layout.shape[-1])
