"""Tiles that depend on where a lane is: indices, and the filling of padding."""

from collections.abc import Mapping

from .....ir import kernel as k
from .....ir.dtypes import DType
from .....ir.expr import ZERO, Expr
from ..hardware import Element
from ..program.values import Apply, Number
from .arithmetic import compute
from .forms import as_lanes, converted, copy
from .layout import ON_CHIP, Layout
from .workspace import Lanes, Uniform, Value, Workspace, in_lanes, lane_symbol

_LONG_ROW = 256  # From here on, a Select for each row beats a mask for the whole tile.


def index(space: Workspace, op: k.Index) -> Value:
    name, layout = op.result.name, space.layouts.of(op.value.symbols)
    is_narrow = op.result.dtype is DType.I32 or _fits_32_bits(op.value, space.section)
    element = Element.INT32 if is_narrow else Element.INT64
    value = space.at_lanes(op.value, layout.axes)
    if not layout.axes:
        return uniform(value, element)
    symbols = {lane_symbol(axis) for axis in layout.axes}
    slopes = {axis: value.stride(lane_symbol(axis)) for axis in layout.axes}
    linear = {a: s for a, s in slopes.items() if s is not None and symbols.isdisjoint(s.symbols)}
    if is_narrow and len(linear) == len(slopes):
        return linear_tile(space, name, linear, value.partition(symbols)[1])
    result = space.new(name, layout, element)
    with space.each_lane(space.whole(layout.axes)) as lanes:
        scalar = uniform(in_lanes(value, lanes), element).scalar
        space.code.set(result.view[layout.offset(lanes)], scalar)
    return result


def uniform(value: Expr, element: Element) -> Uniform:
    if value.constant is not None and abs(value.constant) < 2**31:
        return Uniform(Number(value.constant, element), element)
    return Uniform(value if element is Element.INT64 else Apply("cast", element, (value,)), element)


def _fits_32_bits(value: Expr, section: k.Section) -> bool:
    if any(not isinstance(factor, str) for monomial, _ in value.terms for factor in monomial):
        return False
    magnitude = Expr({monomial: abs(scale) for monomial, scale in value.terms})
    largest = magnitude.substitute({axis.name: axis.extent + axis.tile for axis in section.axes})
    return largest.constant is not None and largest.constant < 2**31


def linear_tile(space: Workspace, name: str, slopes: Mapping[str, Expr], base: Expr) -> Value:
    """`base` plus each axis's lane times its slope, as int32_t."""
    total: Value = uniform(base, Element.INT32)
    for position, (axis, slope) in enumerate(slopes.items(), 1):
        wish = name if position == len(slopes) else f"{name}_{axis}"
        is_first = position == 1 and base == 0
        term: Value = _lane_numbers(space, axis)
        if slope != 1:
            factors = [term, uniform(slope, Element.INT32)]
            term = compute(space, wish if is_first else f"{axis}_steps", "mul", factors)
        total = term if is_first else compute(space, wish, "add", [total, term])
    return total


def _lane_numbers(space: Workspace, axis: str) -> Lanes:
    """CreateVecIndex is slow and stalls the scalar pipe, so it runs once."""

    def count() -> Lanes:
        lanes = space.new(f"{axis}_lanes", space.layouts.of([axis]), Element.INT32)
        space.code.call("CreateVecIndex", lanes.view, 0, over=lanes.layout.lanes)
        return lanes

    return space.hoisted(("lanes", axis), f"The number of each lane along {axis}", count)


def fill(space: Workspace, op: k.Fill) -> Value:
    """The copy vanishes if the operand is not used again, and then full tiles pay nothing."""
    operand, padding = (space.values[tile.name] for tile in (op.operand, op.padding))
    ragged = [space.section.axis[name] for name in op.along if space.section.axis[name].is_ragged]
    if not ragged:
        return operand
    name, element = op.result.name, ON_CHIP[op.result.dtype]
    if operand.element is padding.element is Element.INT32:
        element = Element.INT32  # An i64 that surely fits stays on the vector unit.
    layout = space.layouts.of([*operand.layout.axes, *padding.layout.axes, *op.along])
    result = space.new(name, layout, element)
    copy(space, result, operand)
    for axis in ragged:
        valid = space.valid[axis.name]
        is_long_row = axis.name == layout.axes[-1] and axis.tile >= _LONG_ROW
        by_rows = is_long_row and not padding.layout.axes
        part = space.layouts.of([axis.name]) if by_rows else layout
        with space.code.branch(*[axis.tile - 1 - valid] * (valid.constant is None)):
            inside = _inside(space, axis.name, part)
            others = tuple(other for other in layout.axes if other not in part.axes)
            with space.each_lane(space.whole(others)) as lanes:
                start = layout.offset(dict.fromkeys(part.axes, ZERO) | lanes)
                piece = Lanes(result.view[start], part)
                compute(space, name, "where", [inside, piece, padding], into=piece)
    return result


def _inside(space: Workspace, axis: str, layout: Layout) -> Value:
    """Which lanes of `layout` are inside `axis`. They count in f32, which has Compare's LT."""
    valid, purpose = space.valid[axis], f"Which lanes are inside {axis}"

    def numbers() -> Lanes:
        return converted(space, _lane_numbers(space, axis), Element.FLOAT, f"{axis}_lanes_f32")

    def test() -> Value:
        along = space.hoisted(("f32 lanes", axis), purpose, numbers)
        lanes = as_lanes(space, along, layout, Element.FLOAT, f"{axis}_lanes_spread")
        return compute(space, f"{axis}_inside", "less", [lanes, uniform(valid, Element.FLOAT)])

    return test() if valid.constant is None else space.hoisted((axis, layout), purpose, test)
