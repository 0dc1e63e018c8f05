"""Element types and their promotion, which follows PyTorch."""

from __future__ import annotations

import math
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from .errors import GraphError

if TYPE_CHECKING:
    import numpy as np

Scalar = bool | int | float


class DType(StrEnum):
    """`long_name` is the spelling that NumPy and PyTorch share."""

    long_name: str
    itemsize: int

    BOOL = "bool", "bool", 1
    U8 = "u8", "uint8", 1
    I8 = "i8", "int8", 1
    I32 = "i32", "int32", 4
    I64 = "i64", "int64", 8
    F16 = "f16", "float16", 2
    BF16 = "bf16", "bfloat16", 2
    F32 = "f32", "float32", 4

    def __new__(cls, value: str, long_name: str = "", itemsize: int = 0) -> DType:
        member = str.__new__(cls, value)
        member._value_ = value
        member.long_name = long_name
        member.itemsize = itemsize
        return member

    @property
    def is_float(self) -> bool:
        return self in _FLOATS

    @property
    def is_integer(self) -> bool:
        return self not in _FLOATS and self is not DType.BOOL

    @property
    def compute(self) -> DType:
        """The type that arithmetic on this type is carried out in."""
        return DType.F32 if self in _FLOATS else DType.I32 if self in _BYTES else self

    @property
    def limits(self) -> tuple[Scalar, Scalar]:
        """The lowest and highest values."""
        if self.is_float:
            return float("-inf"), float("inf")
        if self is DType.BOOL:
            return False, True
        if self is DType.U8:
            return 0, 255
        half = 1 << (8 * self.itemsize - 1)
        return -half, half - 1

    def round(self, value: Scalar) -> Scalar:
        """`value` as this type holds it. A float must be finite to become an integer."""
        if self is DType.BOOL:
            return bool(value)
        if self.is_integer:
            lowest, highest = self.limits
            return (int(value) - lowest) % (highest - lowest + 1) + lowest
        if value == 0 or not math.isfinite(value):
            return float(value)
        digits, top = _FLOATS[self]
        quantum = 2.0 ** (max(math.frexp(value)[1], 3 - top) - digits)
        rounded = round(abs(value) / quantum) * quantum if abs(value) < 2.0**top else math.inf
        return math.copysign(rounded if rounded < 2.0**top else math.inf, value)

    @property
    def epsilon(self) -> float:
        """The gap between 1 and the next value of a float type."""
        return 2.0 ** (1 - _FLOATS[self][0])

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (2 - _FLOATS[self][1])

    @property
    def numpy(self) -> np.dtype[Any]:
        import ml_dtypes
        import numpy as np

        return np.dtype(ml_dtypes.bfloat16 if self is DType.BF16 else self.long_name)

    @staticmethod
    def parse(text: object) -> DType:
        spelling = str(text).strip().lower().removeprefix("torch.")
        if spelling not in _SPELLINGS:
            raise GraphError(f"unknown dtype {str(text)!r}; use one of {', '.join(DType)}")
        return _SPELLINGS[spelling]


# Significant bits, and the power of two at which the type overflows.
_FLOATS = {DType.F16: (11, 16), DType.BF16: (8, 128), DType.F32: (24, 128)}
_BYTES = frozenset({DType.U8, DType.I8})
_ORDER = {dtype: position for position, dtype in enumerate(DType)}
_SPELLINGS = {name: dtype for dtype in DType for name in (dtype.value, dtype.long_name)} | {
    "fp16": DType.F16,
    "half": DType.F16,
    "fp32": DType.F32,
    "float": DType.F32,
}


def promote(left: DType, right: DType) -> DType:
    """The type of a binary op's result."""
    pair = {left, right}
    if pair == {DType.F16, DType.BF16}:
        return DType.F32
    if pair == {DType.U8, DType.I8}:
        return DType.I32  # PyTorch gives int16, which graphs lack.
    return max(left, right, key=_ORDER.__getitem__)


def promote_scalar(dtype: DType, scalar: Scalar) -> DType:
    """A bare number takes the tensor's type, unless it is of a higher kind."""
    if isinstance(scalar, float):
        return dtype if dtype.is_float else DType.F32
    if dtype is DType.BOOL and not isinstance(scalar, bool):
        return DType.I64
    return dtype
