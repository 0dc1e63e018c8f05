"""Brings a value into the form that an instruction needs: its type, its layout, lanes or bits."""

from collections.abc import Mapping

from .....ir.expr import Expr
from ..hardware import Element as E
from ..program.values import Apply, Number, Read, Scalar
from .layout import BLOCK_LANES, LANES, Layout
from .vector import Strided, fill_blocks, lanewise
from .workspace import Bits, Lanes, Uniform, Value, Workspace

# The conversions that Cast has, with the mode that rounds as a graph's cast does.
_CAST_MODES = {
    (E.FLOAT, E.HALF): "CAST_RINT",
    (E.FLOAT, E.BFLOAT16): "CAST_RINT",
    (E.FLOAT, E.INT32): "CAST_TRUNC",
    (E.FLOAT, E.INT64): "CAST_TRUNC",
    (E.HALF, E.FLOAT): "CAST_NONE",
    (E.HALF, E.INT8): "CAST_NONE",
    (E.HALF, E.UINT8): "CAST_NONE",
    (E.HALF, E.INT32): "CAST_TRUNC",
    (E.BFLOAT16, E.FLOAT): "CAST_NONE",
    (E.INT8, E.HALF): "CAST_NONE",
    (E.UINT8, E.HALF): "CAST_NONE",
    (E.INT16, E.HALF): "CAST_NONE",
    (E.INT32, E.INT16): "CAST_NONE",
    (E.INT32, E.FLOAT): "CAST_RINT",
    (E.INT32, E.INT64): "CAST_NONE",
    (E.INT64, E.FLOAT): "CAST_RINT",
}
_WIDE = {E.HALF: E.FLOAT, E.BFLOAT16: E.FLOAT, E.INT8: E.INT32, E.UINT8: E.INT32}


def as_lanes(space: Workspace, value: Value, layout: Layout, element: E, name: str) -> Lanes:
    """`value` itself if it is in that form already."""
    if isinstance(value, Bits):
        value = _unpacked(space, value)
    if isinstance(value, Lanes) and value.layout == layout:
        return converted(space, value, element, name)
    wide = _WIDE.get(value.element, value.element)
    if isinstance(value, Lanes):
        value = converted(space, value, wide, f"{name}_wide")
    spread = space.new(name if wide is element else f"{name}_wide", layout, wide)
    copy(space, spread, value)
    return converted(space, spread, element, name)


def own_lanes(space: Workspace, value: Value) -> Lanes | Uniform:
    return _unpacked(space, value) if isinstance(value, Bits) else value


def as_bits(space: Workspace, value: Value, layout: Layout, name: str) -> Bits:
    if isinstance(value, Bits) and value.layout == layout:
        return value

    def pack() -> Bits:
        lanes = as_lanes(space, value, layout, E.FLOAT, f"{name}_lanes")
        bits = space.new_bits(name, layout)
        space.code.call(
            "CompareScalar", bits.view, lanes.view, 0.0, over=layout.capacity, mode="NE"
        )
        return bits

    return space.derived((value, layout), pack)


def _unpacked(space: Workspace, bits: Bits) -> Lanes:
    def unpack() -> Lanes:
        lanes = space.new(f"{bits.view.tensor.name}_lanes", bits.layout, E.FLOAT)
        view, count = lanes.view, bits.layout.lanes
        space.code.call("Duplicate", view, 1.0, over=count)
        mode = "VSEL_TENSOR_SCALAR_MODE"
        space.code.call("Select", view, bits.view, view, 0.0, over=count, mode=mode)
        return lanes

    return space.derived(bits, unpack)


def copy(space: Workspace, target: Lanes, value: Value) -> None:
    """Spreads `value` over the axes of `target`. Both have 32 or 64 bits."""
    value, layout = own_lanes(space, value), target.layout
    if target.element is E.INT64:
        with space.each_lane(space.whole(layout.axes)) as lanes:
            space.code.set(target.view[layout.offset(lanes)], scalar_at(value, lanes))
    elif isinstance(value, Uniform):
        space.code.call("Duplicate", target.view, value.scalar, over=layout.lanes)
    else:  # Multiplying by one keeps the sign of a zero, which adding zero would not.
        operands = strided(space, target, layout), strided(space, value, layout)
        lanewise(space.code, "Muls", layout.padded_shape, *operands, 1)


def strided(space: Workspace, value: Lanes | Uniform, layout: Layout) -> Strided:
    """`value` as an operand that is broadcast over `layout` by its strides."""
    if isinstance(value, Uniform):
        return Strided(_block_of(space, value).view, (0,) * len(layout.padded_shape))
    strides = value.layout.strides
    if value.layout.axes[-1:] == layout.axes[-1:]:
        return Strided(value.view, tuple(strides.get(axis, 0) for axis in layout.axes) or (1,))

    def broadcast() -> Strided:
        count = value.layout.lanes
        length = -(-count // BLOCK_LANES) * LANES
        blocks = space.code.temporary(f"{value.name}_blocks", value.element, length)
        fill_blocks(space.code, blocks, value.view, count)
        return Strided(blocks, ())

    blocks = space.derived((value, "blocks"), broadcast).view
    return Strided(blocks, tuple(strides.get(axis, 0) * BLOCK_LANES for axis in layout.axes))


def _block_of(space: Workspace, value: Uniform) -> Lanes:
    def fill() -> Lanes:
        text = f"{value.scalar.value:g}" if isinstance(value.scalar, Number) else ""
        name = f"all_{text}" if text.isdigit() else "constant"
        block = space.code.temporary(name, value.element, BLOCK_LANES)
        space.code.call("Duplicate", block, value.scalar, over=BLOCK_LANES)
        return Lanes(block, value.layout)

    if isinstance(value.scalar, Number):  # By its text, which tells -0.0 from 0.0.
        return space.hoisted(repr(value.scalar), "Operands that have no scalar form", fill)
    return space.derived(value, fill)


def scalar_at(value: Lanes | Uniform, lanes: Mapping[str, Expr]) -> Scalar:
    if isinstance(value, Uniform):
        return value.scalar
    return Read(value.view[value.layout.offset(lanes)])


def converted(space: Workspace, value: Lanes, element: E, name: str) -> Lanes:
    """As a graph's cast does it, by way of other types where Cast lacks the pair."""
    layout = value.layout
    if (value.element, element) == (E.INT64, E.INT32):  # Cast would saturate.
        narrow = space.new(name, layout, element)
        with space.each_lane(space.whole(layout.axes)) as lanes:
            low_bits = Apply("cast", element, (scalar_at(value, lanes),))
            space.code.set(narrow.view[layout.offset(lanes)], low_bits)
        return narrow
    if value.element is E.INT32 and element.size == 1:
        value = _wrapped_to_byte(space, value, element, f"{name}_wrapped")
    while value.element is not element:
        step = element
        if (value.element, element) not in _CAST_MODES:
            step = E.INT16 if value.element is E.INT32 else E.HALF
        result = space.new(name if step is element else f"{name}_{step.name}", layout, step)
        mode = _CAST_MODES[value.element, step]
        space.code.call("Cast", result.view, value.view, over=layout.lanes, mode=mode)
        value = result
    return value


def _wrapped_to_byte(space: Workspace, value: Lanes, byte: E, name: str) -> Lanes:
    """Cast saturates, so the high bits go first. A signed shift brings the sign back down."""
    wrapped, count = space.new(name, value.layout, E.INT32), value.layout.lanes
    space.code.call("ShiftLeft", wrapped.view, value.view, 24, over=count)
    bits = wrapped.view.reinterpret(E.INT32 if byte is E.INT8 else E.UINT32)
    space.code.call("ShiftRight", bits, bits, 24, over=count)
    return wrapped
