"""Comparisons, logic and selection, with bools kept as bits for as long as possible."""

from collections.abc import Sequence

from ..hardware import Element
from ..program.values import Scalar, View
from .forms import as_bits, as_lanes, copy
from .workspace import Bits, Lanes, Uniform, Value, Workspace

COMPARISONS = {
    "equal": "EQ",
    "not_equal": "NE",
    "less": "LT",
    "less_equal": "LE",
    "greater": "GT",
    "greater_equal": "GE",
}
_MIRRORED = {"LT": "GT", "GT": "LT", "LE": "GE", "GE": "LE"}
_OPPOSITE = {"NE": "EQ", "LT": "GE", "GT": "LE"}


def compare(space: Workspace, name: str, mode: str, left: Value, right: Value) -> Bits:
    if isinstance(left, Uniform) and not isinstance(right, Uniform):
        mode, left, right = _MIRRORED.get(mode, mode), right, left
    layout, element = space.joint_layout(left, right), left.element
    if element is Element.INT32 and mode in _OPPOSITE:
        opposite = compare(space, f"not_{name}", _OPPOSITE[mode], left, right)
        return logic(space, name, "bitwise_not", [opposite])
    first = as_lanes(space, left, layout, element, f"{name}_left").view
    second: View | Scalar
    if isinstance(right, Uniform):
        second = right.scalar
    else:
        second = as_lanes(space, right, layout, element, f"{name}_right").view
    if element is Element.INT32 and mode != "EQ":  # Integers have only EQ: a <= b if min is a.
        bound = space.new(f"{name}_bound", layout, element).view
        extreme = {"LE": "Min", "GE": "Max"}[mode] + "s" * isinstance(right, Uniform)
        space.code.call(extreme, bound, first, second, over=layout.lanes)
        mode, second = "EQ", bound
    bits = space.new_bits(name, layout)
    instruction = "Compare" if isinstance(second, View) else "CompareScalar"
    space.code.call(instruction, bits.view, first, second, over=layout.capacity, mode=mode)
    return bits


def logic(space: Workspace, name: str, op: str, operands: Sequence[Value]) -> Bits:
    layout = space.joint_layout(*operands)
    sources = [as_bits(space, value, layout, f"{name}_operand").view for value in operands]
    result = space.new_bits(name, layout)
    bitwise(space, op, result.view, sources, layout.capacity // 8)
    return result


def bitwise(space: Workspace, op: str, target: View, sources: Sequence[View], nbytes: int) -> None:
    """And, Or and Not take 16-bit integers alone, and there is no Xor."""
    code, count = space.code, nbytes // 2
    result, *words = (view.reinterpret(Element.UINT16) for view in (target, *sources))
    if op != "bitwise_xor":
        code.call(op.removeprefix("bitwise_").title(), result, *words, over=count)
        return
    not_both = code.temporary(f"{target.tensor.name}_not_both", Element.UINT16, count)
    code.call("And", not_both, *words, over=count)
    code.call("Not", not_both, not_both, over=count)
    code.call("Or", result, *words, over=count)
    code.call("And", result, result, not_both, over=count)


def select(
    space: Workspace, name: str, test: Value, chosen: Value, other: Value, into: Lanes | None
) -> Lanes:
    """Select moves bits, so int32_t passes through it as float."""
    layout = into.layout if into else space.joint_layout(test, chosen, other)
    element = chosen.element
    bits = as_bits(space, test, layout, f"{name}_test")
    if isinstance(chosen, Uniform) and not isinstance(other, Uniform):  # Only `other` can be one.
        bits, chosen, other = logic(space, f"{name}_not", "bitwise_not", [bits]), other, chosen
    second: View | Scalar
    if isinstance(other, Uniform) and element is Element.FLOAT:
        second, mode = other.scalar, "VSEL_TENSOR_SCALAR_MODE"
    else:
        second = as_lanes(space, other, layout, element, f"{name}_else").view
        second, mode = second.reinterpret(Element.FLOAT), "VSEL_TENSOR_TENSOR_MODE"
    result = into or space.new(name, layout, element)
    if isinstance(chosen, Uniform):
        copy(space, result, chosen)
        chosen = result
    first = as_lanes(space, chosen, layout, element, f"{name}_then")
    target, source = (lanes.view.reinterpret(Element.FLOAT) for lanes in (result, first))
    space.code.call("Select", target, bits.view, source, second, over=layout.lanes, mode=mode)
    return result
