"""Spells views and scalars."""

import math
import struct
from collections.abc import Iterable

from .....ir.expr import Expr, Spelling
from ..hardware import Element
from ..program.values import Apply, Number, Read, Scalar, Variable, View

CALLS: Spelling = {"floordiv": "({} / {})", "mod": "({} % {})", "min": "Least({}, {})"}

_INFIX = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
}
# The capitalised functions are in templates/ascend/helpers.cpp.j2.
_OPS = {op: f"({{0}} {sign} {{1}})" for op, sign in _INFIX.items()} | {
    "cast": "static_cast<{type}>({bare})",
    "neg": "(-{0})",
    "bitwise_not": "(~{0})",
    "where": "({0} ? {1} : {2})",
    "abs": "Magnitude<{type}>({bare})",
    "maximum": "Larger<{type}>({bare})",
    "minimum": "Smaller<{type}>({bare})",
    "trunc_divide": "Quotient<{type}>({bare})",
    "fmod": "Remainder<{type}>({bare})",
}
_FLOAT_OPS = _OPS | {"fmod": "FloatRemainder({bare})"}


def expression(value: Expr) -> str:
    text = value.spell(CALLS)
    return text[1:-1] if _is_enclosed(text) else text


def condition(guards: Iterable[Expr]) -> str:
    """That no guard is negative, with the negative terms moved to the other side."""
    tests = []
    for guard in guards:
        subtracted = Expr({monomial: -scale for monomial, scale in guard.terms if scale < 0})
        added = guard + subtracted
        if ((), 1) in subtracted.terms:
            tests.append(f"{expression(subtracted - 1)} < {expression(added)}")
        elif added.constant is not None:
            tests.append(f"{expression(subtracted)} <= {added}")
        else:
            tests.append(f"{expression(added)} >= {expression(subtracted)}")
    return " && ".join(tests)


def tensor(view: View) -> str:
    """The view without its offset."""
    is_plain = view.element is view.tensor.element
    return view.tensor.name + ("" if is_plain else f".ReinterpretCast<{view.element}>()")


def operand(value: View | Scalar) -> str:
    text = _term(value)
    return text[1:-1] if _is_enclosed(text) else text


def _term(value: View | Scalar) -> str:
    match value:
        case View():
            return tensor(value) + ("" if value.offset == 0 else f"[{expression(value.offset)}]")
        case Expr():
            text = expression(value)
            return text if text.replace("_", "").isalnum() else f"({text})"
        case Number():
            return _number(value)
        case Variable():
            return value.name
        case Read(view):
            return f"{tensor(view)}.GetValue({expression(view.offset)})"
        case Apply(op, element, operands):
            form = (_FLOAT_OPS if element is Element.FLOAT else _OPS)[op]
            bare = ", ".join(map(operand, operands))
            return form.format(*map(_term, operands), type=element, bare=bare)


def _number(number: Number) -> str:
    value, element = number.value, number.element
    if element in (Element.FLOAT, Element.HALF):
        text = _float(float(value))
        return text if element is Element.FLOAT else f"static_cast<half>({text})"
    if element is Element.INT32:
        return "INT32_MIN" if value == -(2**31) else str(int(value))
    return "INT64_MIN" if value == -(2**63) else f"{element}{{{int(value)}}}"


def _float(value: float) -> str:
    """The shortest decimal that gives the same f32."""
    if math.isnan(value):
        return "kNan"
    if abs(value) >= 2.0**128 - 2.0**103:
        return "kInfinity" if value > 0 else "-kInfinity"
    bits = struct.pack("f", value)
    (exact,) = struct.unpack("f", bits)
    shortened = (float(f"{exact:.{digits}g}") for digits in range(1, 10))
    fitting = (near for near in shortened if abs(near) < 2.0**128 - 2.0**103)
    return f"{next(near for near in fitting if struct.pack('f', near) == bits)!r}f"


def _is_enclosed(text: str) -> bool:
    depth = 0
    for position, letter in enumerate(text):
        depth += (letter == "(") - (letter == ")")
        if depth == 0:
            return 0 < position == len(text) - 1
    return False
