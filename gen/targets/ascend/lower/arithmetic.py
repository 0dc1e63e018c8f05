"""Pointwise ops: on the vector unit where it has the type, else lane by lane on the scalar one."""

import math
from collections.abc import Sequence

from .....ir import kernel as k
from .....ir.dtypes import DType
from ..hardware import Element
from ..program.values import Apply, Number, Scalar
from . import masks
from .forms import as_lanes, copy, own_lanes, scalar_at, strided
from .layout import ON_CHIP
from .vector import Strided, lanewise
from .workspace import Lanes, Uniform, Value, Workspace

BINARY = {
    "add": "Add",
    "sub": "Sub",
    "mul": "Mul",
    "div": "Div",
    "maximum": "Max",
    "minimum": "Min",
}
_COMMUTATIVE = ("add", "mul", "maximum", "minimum")  # These have a form with a scalar operand.
_UNARY = {"abs": "Abs", "sqrt": "Sqrt", "exp": "Exp", "log": "Ln"}
_ROUNDINGS = {
    "floor": "CAST_FLOOR",
    "ceil": "CAST_CEIL",
    "round": "CAST_RINT",
    "trunc": "CAST_TRUNC",
}
_BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not")
_ON_BOOLS = {
    "add": "bitwise_or",
    "maximum": "bitwise_or",
    "mul": "bitwise_and",
    "minimum": "bitwise_and",
}
_SCALAR_ONLY = ("trunc_divide", "fmod")
_MAY_OVERFLOW = ("add", "sub", "mul", "neg", "abs", "trunc_divide")

POINTWISE_OPS = frozenset(
    {"copy", "cast", "fma", "neg", "exp2", "where", *BINARY, *_UNARY, *_ROUNDINGS, *_BITWISE}
    | {*_SCALAR_ONLY, *masks.COMPARISONS}
)


def constant(value: bool | int | float, dtype: DType) -> Uniform:
    element = ON_CHIP[dtype.compute]
    if element is Element.INT64 and -(2**31) <= value < 2**31:
        element = Element.INT32
    return Uniform(Number(value, element), element)


def pointwise(space: Workspace, op: k.Pointwise, into: Lanes | None) -> Value:
    """`into` is where the caller would like the result; it is not bound to end up there."""
    operands = [space.values[tile.name] for tile in op.operands]
    name, dtype = op.result.name, op.operands[-1].dtype
    if op.op == "cast":
        return _cast(space, name, operands[0], dtype, op.result.dtype)
    if op.op == "copy" or (op.op in _ROUNDINGS and not dtype.is_float):
        return operands[0]
    if dtype is DType.BOOL and (logical := _ON_BOOLS.get(op.op, op.op)) in _BITWISE:
        return masks.logic(space, name, logical, operands)
    if dtype is DType.I64 and op.op in _MAY_OVERFLOW:
        return _lane_by_lane(space, name, op.op, operands, Element.INT64, into)
    if op.op == "exp2":
        return _exp2(space, name, operands[0], exact=not op.approximate)
    if op.op == "div" and (inverse := _inverse(operands[1], exact=not op.approximate)):
        return compute(space, name, "mul", [operands[0], inverse], into)
    return compute(space, name, op.op, operands, into)


def compute(
    space: Workspace, name: str, op: str, operands: Sequence[Value], into: Lanes | None = None
) -> Value:
    element = max((value.element for value in operands[op == "where" :]), key=lambda e: e.size)
    if element is Element.INT64 or op in _SCALAR_ONLY:
        return _lane_by_lane(space, name, op, operands, element, into)
    if op in masks.COMPARISONS:
        return masks.compare(space, name, masks.COMPARISONS[op], *operands)
    if into and (into.element, into.layout) != (element, space.joint_layout(*operands)):
        into = None
    if op == "where":
        test, chosen, other = operands
        return masks.select(space, name, test, chosen, other, into)
    if op == "fma":
        return _fma(space, name, [own_lanes(space, value) for value in operands])
    if op == "neg":
        return compute(space, name, "mul", [operands[0], _number(-1, element)], into)
    if op == "abs" and element is Element.INT32:
        negated = compute(space, f"{name}_negated", "neg", operands)
        return compute(space, name, "maximum", [operands[0], negated], into)
    if op in BINARY:
        return _binary(space, name, op, *(own_lanes(space, value) for value in operands), into=into)
    layout = space.joint_layout(*operands)
    sources = [as_lanes(space, v, layout, element, f"{name}_operand").view for v in operands]
    result = into or space.new(name, layout, element)
    if op in _BITWISE:
        masks.bitwise(space, op, result.view, sources, layout.lanes * element.size)
    else:
        instruction, mode = _UNARY.get(op, "Cast"), _ROUNDINGS.get(op, "")
        space.code.call(instruction, result.view, *sources, over=layout.lanes, mode=mode)
    return result


def _binary(
    space: Workspace, name: str, op: str, *operands: Lanes | Uniform, into: Lanes | None
) -> Lanes:
    left, right = operands
    layout, element = space.joint_layout(left, right), left.element
    if op == "sub" and (subtrahend := _known(right)) is not None and subtrahend != -(2**31):
        negated = -float(subtrahend) if element is Element.FLOAT else -subtrahend
        op, right = "add", _number(negated, element)
    if op in _COMMUTATIVE and isinstance(left, Uniform):
        left, right = right, left
    first = strided(space, left, layout)
    second: Strided | Scalar
    if op in _COMMUTATIVE and isinstance(right, Uniform):
        instruction, second = BINARY[op] + "s", right.scalar
    else:
        instruction, second = BINARY[op], strided(space, right, layout)
    result = into or space.new(name, layout, element)
    target = strided(space, result, layout)
    lanewise(space.code, instruction, layout.padded_shape, target, first, second)
    return result


def _fma(space: Workspace, name: str, operands: Sequence[Lanes | Uniform]) -> Lanes:
    """The instruction overwrites a factor. The copy of that vanishes if nothing else needs it."""
    layout = space.joint_layout(*operands)
    factor, other = sorted(operands[:2], key=lambda value: -len(value.layout.axes))
    sources = [strided(space, value, layout) for value in (other, operands[2])]
    result = space.new(name, layout, Element.FLOAT)
    copy(space, result, factor)
    target = strided(space, result, layout)
    lanewise(space.code, "FusedMulAdd", layout.padded_shape, target, *sources)
    return result


def _number(value: int | float, element: Element) -> Uniform:
    return Uniform(Number(value, element), element)


def _known(value: Value) -> int | float | None:
    scalar = value.scalar if isinstance(value, Uniform) else None
    return scalar.value if isinstance(scalar, Number) else None


def _inverse(divisor: Value, *, exact: bool) -> Uniform | None:
    """The factor that can stand in for a constant divisor."""
    value = _known(divisor)
    if value is None or not 2.0**-100 < abs(value) < 2.0**100:
        return None
    is_power_of_two = abs(math.frexp(value)[0]) == 0.5
    return _number(1 / value, Element.FLOAT) if is_power_of_two or not exact else None


def _exp2(space: Workspace, name: str, x: Value, *, exact: bool) -> Value:
    """Exp magnifies the rounding of x * ln 2, so x's whole part goes into the exponent field."""

    def step(suffix: str, op: str, *operands: Value | float) -> Value:
        values = [_number(v, Element.FLOAT) if isinstance(v, float) else v for v in operands]
        return compute(space, f"{name}_{suffix}", op, values)

    if not exact:
        return compute(space, name, "exp", [step("natural", "mul", x, math.log(2))])
    x = step("clipped", "minimum", step("floored", "maximum", x, -200.0), 200.0)
    whole = step("whole", "round", x)
    power = step("rest", "exp", step("natural", "mul", step("part", "sub", x, whole), math.log(2)))
    half = step("half", "floor", step("halved", "mul", whole, 0.5))  # 2**whole may not be finite.
    for part in (half, step("other_half", "sub", whole, half)):
        biased = step("biased", "add", part, 127.0)
        bits = as_lanes(space, biased, biased.layout, Element.INT32, f"{name}_scale")
        space.code.call("ShiftLeft", bits.view, bits.view, 23, over=bits.layout.lanes)
        scale = Lanes(bits.view.reinterpret(Element.FLOAT), bits.layout)
        power = compute(space, name, "mul", [power, scale])
    return power


def _cast(space: Workspace, name: str, value: Value, source: DType, target: DType) -> Value:
    if target is DType.BOOL and source is not DType.BOOL:
        return compute(space, name, "not_equal", [value, constant(0, source)])
    element = ON_CHIP[target]
    if target is DType.I64 and not source.is_float:
        element = Element.INT32  # It fits, and then stays on the vector unit.
    if source is target or value.element is element:
        return value
    if isinstance(value, Uniform) and (value.element, element) == (Element.INT32, Element.FLOAT):
        return Uniform(Apply("cast", element, (value.scalar,)), element)
    return as_lanes(space, value, value.layout, element, name)


def _lane_by_lane(
    space: Workspace,
    name: str,
    op: str,
    operands: Sequence[Value],
    element: Element,
    into: Lanes | None,
) -> Lanes:
    values = [own_lanes(space, value) for value in operands]
    layout = space.joint_layout(*values)
    stored = Element.FLOAT if op in masks.COMPARISONS else element
    fits = into and (into.element, into.layout) == (stored, layout)
    result = into if into and fits else space.new(name, layout, stored)
    with space.each_lane(space.whole(layout.axes)) as lanes:
        scalars = [scalar_at(value, lanes) for value in values]
        if op == "where":
            scalars[0] = Apply("not_equal", Element.FLOAT, (scalars[0], Number(0, Element.FLOAT)))
        elif op in _MAY_OVERFLOW and values[0].element is not element:
            scalars[0] = Apply("cast", element, (scalars[0],))
        scalar: Scalar = Apply(op, element, tuple(scalars))
        if op in masks.COMPARISONS:
            scalar = Apply("where", stored, (scalar, Number(1, stored), Number(0, stored)))
        space.code.set(result.view[layout.offset(lanes)], scalar)
    return result
