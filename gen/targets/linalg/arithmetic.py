"""How each pointwise op and constant of the kernel level is spelt in arith and math."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ....ir.dtypes import DType, Scalar
from ....ir.kernel import Pointwise
from .. import fp8
from .program import Compute, Statement, Value

ELEMENTS = {dtype: str(dtype) for dtype in DType} | {DType.BOOL: "i1", DType.U8: "i8"}
ELEMENTS |= fp8.FP8_ELEMENTS
WIDE = "f64"  # What floats are summed in, since one long chain of f32 additions drifts.

_SAME_IN_MATH = "fma sqrt rsqrt exp exp2 expm1 log log2 log1p sin cos tanh erf floor ceil trunc"
_FLOAT_OPS = {
    "add": "arith.addf",
    "sub": "arith.subf",
    "mul": "arith.mulf",
    "div": "arith.divf",
    "neg": "arith.negf",
    "fmod": "arith.remf",
    "maximum": "arith.maximumf",
    "minimum": "arith.minimumf",
    "where": "arith.select",
    "abs": "math.absf",
    "pow": "math.powf",
    "round": "math.roundeven",
    **{name: f"math.{name}" for name in _SAME_IN_MATH.split()},
}
_INTEGER_OPS = {
    "add": "arith.addi",
    "sub": "arith.subi",
    "mul": "arith.muli",
    "trunc_divide": "arith.divsi",
    "fmod": "arith.remsi",
    "maximum": "arith.maxsi",
    "minimum": "arith.minsi",
    "where": "arith.select",
    "bitwise_and": "arith.andi",
    "bitwise_or": "arith.ori",
    "bitwise_xor": "arith.xori",
}
_PREDICATES = {  # For floats, and for integers.
    "equal": ("oeq", "eq"),
    "not_equal": ("une", "ne"),
    "less": ("olt", "slt"),
    "less_equal": ("ole", "sle"),
    "greater": ("ogt", "sgt"),
    "greater_equal": ("oge", "sge"),
}
NATIVE_OPS = frozenset({"copy", "bitwise_not"}).union(_FLOAT_OPS, _INTEGER_OPS, _PREDICATES)

# The widths of the exponent and of the fraction.
_FLOAT_BITS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), WIDE: (11, 52)}


def constant(value: Scalar, type: str) -> Value:
    if type == "i1":
        return Value(str(bool(value)).lower(), type, str(bool(value)).lower())
    if type in fp8.FP8_ELEMENTS.values():
        return Value(f"c{value:.4g}_{type}", type, f"{value:.8e}")
    if type not in _FLOAT_BITS:
        return Value(f"c{int(value)}" + f"_{type}" * (type != "index"), type, str(int(value)))
    return Value(f"c{value:.4g}_{type}".replace("+", ""), type, _float_literal(value, type))


def _float_literal(value: Scalar, type: str) -> str:
    """The shortest decimal that reads back exactly. MLIR has only bits for infinity and NaN."""
    if not math.isfinite(value):
        exponent, fraction = _FLOAT_BITS[type]
        sign_and_exponent = (value < 0) << exponent | (1 << exponent) - 1
        return f"0x{sign_and_exponent << fraction | math.isnan(value) << fraction - 1:X}"
    if type != WIDE:
        shortened = (float(f"{value:.{digits}e}") for digits in range(17))
        value = next((short for short in shortened if DType(type).round(short) == value), value)
    mantissa, e, power = repr(float(value)).partition("e")
    return mantissa + ".0" * ("." not in mantissa) + e + power


class Arithmetic:
    """Appends scalar ops to `body`."""

    def __init__(self) -> None:
        self.body: list[Statement] = []

    def emit(self, name: str, type: str, op: str, *operands: Value, predicate: str = "") -> Value:
        result = Value(name, type)
        self.body.append(Compute(result, op, operands, predicate))
        return result

    def apply(self, name: str, op: str, *operands: Value) -> Value:
        """An op that one row of the tables spells."""
        type = operands[-1].type
        is_float = type in _FLOAT_BITS
        if op in _PREDICATES:
            spelling = "arith.cmpf" if is_float else "arith.cmpi"
            return self.emit(
                name, "i1", spelling, *operands, predicate=_PREDICATES[op][not is_float]
            )
        return self.emit(name, type, (_FLOAT_OPS if is_float else _INTEGER_OPS)[op], *operands)

    def pointwise(self, op: Pointwise, operands: Sequence[Value]) -> Value:
        name, x = op.result.name, operands[-1]
        is_float = x.type in _FLOAT_BITS
        match op.op:
            case "copy":
                return x
            case "cast":
                return self._cast(name, x, op.operands[0].dtype, op.result.dtype)
            case "neg" if not is_float:
                return self.apply(name, "sub", constant(0, x.type), x)
            case "abs" if not is_float:  # The lowering to libm rejects math.absi.
                negated = self.apply(f"{name}.negated", "sub", constant(0, x.type), x)
                return self.apply(name, "maximum", x, negated)
            case "bitwise_not":
                return self.apply(name, "bitwise_xor", x, constant(-1, x.type))
            case "trunc_divide" | "fmod" if not is_float and x.literal in (None, "0", "-1"):
                return self._divide(name, op.op, operands[0], x)
        return self.apply(name, op.op, *operands)

    def _divide(self, name: str, op: str, a: Value, b: Value) -> Value:
        """A CPU traps on a divisor of 0, and on -1 with the lowest dividend."""
        zero, one, minus_one = (constant(value, b.type) for value in (0, 1, -1))
        by_zero = self.apply(f"{name}.by_zero", "equal", b, zero)
        by_minus_one = self.apply(f"{name}.by_minus_one", "equal", b, minus_one)
        traps = self.apply(f"{name}.traps", "bitwise_or", by_zero, by_minus_one)
        divisor = self.apply(f"{name}.divisor", "where", traps, one, b)
        if op == "fmod":
            return self.apply(name, op, a, divisor)
        quotient = self.apply(f"{name}.quotient", op, a, divisor)
        return self.apply(
            name, "where", traps, self.apply(f"{name}.product", "mul", a, b), quotient
        )

    def _cast(self, name: str, x: Value, source: DType, wanted: DType) -> Value:
        if wanted is DType.BOOL:
            return self.apply(name, "not_equal", x, constant(0, x.type))
        if source.is_fp8:
            return fp8.widen(_Steps(self, name), x, source)
        if wanted.is_fp8:
            return fp8.narrow(_Steps(self, name), x, wanted)
        sign = "ui" if source in (DType.BOOL, DType.U8) else "si"
        widens = source is DType.BOOL or wanted.itemsize > source.itemsize
        if source.is_float:
            op = "fptosi" if not wanted.is_float else "extf" if widens else "truncf"
        else:
            op = f"{sign}tofp" if wanted.is_float else f"ext{sign}" if widens else "trunci"
        return self.emit(name, ELEMENTS[wanted], f"arith.{op}", x)


@dataclass(frozen=True)
class _Steps:
    """The ops of a conversion of an 8-bit float. MLIR has no inline lowering of its own."""

    arithmetic: Arithmetic
    name: str

    def _emit(self, op: str, type: str, *operands: Value, predicate: str = "") -> Value:
        name = f"{self.name}.{op}{len(self.arithmetic.body)}"
        return self.arithmetic.emit(name, type, f"arith.{op}", *operands, predicate=predicate)

    def convert(self, op: str, x: Value, element: str) -> Value:
        return self._emit(op, element, x)

    def binary(self, op: str, left: Value, right: Value | float) -> Value:
        return self._emit(op, left.type, left, _like(left, right))

    def compare(self, predicate: str, left: Value, right: Value | float) -> Value:
        op = "cmpf" if left.type in _FLOAT_BITS else "cmpi"
        return self._emit(op, "i1", left, _like(left, right), predicate=predicate)

    def select(self, condition: Value, chosen: float, otherwise: Value) -> Value:
        return self._emit("select", otherwise.type, condition, _like(otherwise, chosen), otherwise)


def _like(other: Value, x: Value | float) -> Value:
    return x if isinstance(x, Value) else constant(x, other.type)
