"""Exact conversions of 8-bit floats from MLIR's `arith` ops, for hardware that has none."""

from __future__ import annotations

import math
from typing import Protocol, TypeVar

from ...ir.dtypes import DType

FP8_ELEMENTS = {DType.F8E4M3: "f8E4M3FN", DType.F8E5M2: "f8E5M2"}

_NAN_CODE = 0x7F  # In both formats.
_F32_EXPONENT = 0x7F800000
V = TypeVar("V")


class Arith(Protocol[V]):
    """Appends one op, named without its dialect. A bare number takes the type of its neighbour."""

    def convert(self, op: str, x: V, element: str) -> V: ...

    def binary(self, op: str, left: V, right: V | float) -> V: ...

    def compare(self, predicate: str, left: V, right: V | float) -> V: ...

    def select(self, condition: V, chosen: float, otherwise: V) -> V: ...


def widen(arith: Arith[V], x: V, dtype: DType, element: str = "f32") -> V:
    """To f32 or f16. An e5m2 is the top byte of an f16, and an e4m3 fits one place further down."""
    code = arith.convert("extsi", arith.convert("bitcast", x, "i8"), "i16")
    if dtype is DType.F8E5M2:
        half = arith.convert("bitcast", arith.binary("shli", code, 8), "f16")
    else:
        bits = arith.binary("andi", arith.binary("shli", code, 7), ~0x4000)  # Not the sign's copy.
        biased = arith.convert("bitcast", bits, "f16")
        number = arith.binary("mulf", biased, dtype.smallest_normal / DType.F16.smallest_normal)
        is_nan = arith.compare("eq", arith.binary("andi", code, _NAN_CODE), _NAN_CODE)
        half = arith.select(is_nan, math.nan, number)
    return half if element == "f16" else arith.convert("extf", half, element)


def narrow(arith: Arith[V], x: V, dtype: DType) -> V:
    """From f32, to nearest even.

    Adding a power of two so large that its last place is the format's step makes the adder do the
    rounding, and leaves the count of steps in the low bits of the sum.
    """
    dropped = round(math.log2(dtype.epsilon / DType.F32.epsilon))
    least = _bits_of_power(dtype.smallest_normal)
    ceiling = min(dtype.limits[1], 2.0 ** math.frexp(dtype.largest)[1])  # That power is infinity.
    bits = arith.convert("bitcast", x, "i32")
    size = arith.convert("bitcast", arith.binary("andi", bits, 0x7FFFFFFF), "f32")
    size = arith.select(arith.compare("ogt", size, ceiling), ceiling, size)
    exponent = arith.binary("andi", arith.convert("bitcast", size, "i32"), _F32_EXPONENT)
    exponent = arith.binary("maxsi", exponent, least)
    power = arith.binary("addi", exponent, dropped << 23)
    total = arith.binary("addf", size, arith.convert("bitcast", power, "f32"))
    steps = arith.binary("subi", arith.convert("bitcast", total, "i32"), power)
    below = arith.binary("shrui", arith.binary("subi", exponent, least), dropped)
    code = arith.select(arith.compare("une", x, x), _NAN_CODE, arith.binary("addi", below, steps))
    sign = arith.binary("andi", arith.binary("shrui", bits, 24), 0x80)
    byte = arith.convert("trunci", arith.binary("ori", code, sign), "i8")
    return arith.convert("bitcast", byte, FP8_ELEMENTS[dtype])


def _bits_of_power(power: float) -> int:
    return (round(math.log2(power)) + 127) << 23
