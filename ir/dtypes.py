"""Element types and their promotion, which follows PyTorch."""

from __future__ import annotations

import math
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from .errors import GraphError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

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
    F8E4M3 = "f8e4m3", "float8_e4m3fn", 1
    F8E5M2 = "f8e5m2", "float8_e5m2", 1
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
    def is_fp8(self) -> bool:
        return self.is_float and self.itemsize == 1

    @property
    def saturates(self) -> bool:
        """Whether it is a float with no infinity, so that what overflows becomes its largest."""
        return self is DType.F8E4M3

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
        if self.saturates:
            return -self.largest, self.largest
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
        if value == 0 or math.isnan(value):
            return float(value)
        size = min(abs(value), 2 * self.largest)
        quantum = self.epsilon * max(2.0 ** (math.frexp(size)[1] - 1), self.smallest_normal)
        rounded = round(size / quantum) * quantum
        return math.copysign(rounded if rounded <= self.largest else self.limits[1], value)

    def round_array(self, array: NDArray[Any]) -> NDArray[Any]:
        """`array` in this type. NumPy's own cast gives NaN where this one saturates."""
        return (array.clip(*self.limits) if self.saturates else array).astype(self.numpy)

    @property
    def epsilon(self) -> float:
        """The gap between 1 and the next value of a float type."""
        return 2.0 ** (1 - _FLOATS[self][0])

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** _FLOATS[self][1]

    @property
    def largest(self) -> float:
        """The largest finite value of a float type."""
        return _FLOATS[self][2]

    @property
    def numpy(self) -> np.dtype[Any]:
        import numpy as np

        if self not in _FLOATS or self in (DType.F16, DType.F32):
            return np.dtype(self.long_name)
        import ml_dtypes  # It takes longer to import than a model's layer does to schedule.

        scalar: type[np.generic] = getattr(ml_dtypes, self.long_name)
        return np.dtype(scalar)

    @staticmethod
    def parse(text: object) -> DType:
        spelling = str(text).strip().lower().removeprefix("torch.")
        if spelling not in _SPELLINGS:
            raise GraphError(f"unknown dtype {str(text)!r}; use one of {', '.join(DType)}")
        return _SPELLINGS[spelling]


# Significant bits, the exponent of the smallest normal value, and the largest finite value.
_FLOATS = {
    DType.F8E4M3: (4, -6, 448.0),
    DType.F8E5M2: (3, -14, 57344.0),
    DType.F16: (11, -14, 65504.0),
    DType.BF16: (8, -126, 2.0**128 - 2.0**120),
    DType.F32: (24, -126, 2.0**128 - 2.0**104),
}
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
    # PyTorch promotes no 8-bit float. These types hold both sides as well as any does.
    if pair == {DType.F8E4M3, DType.F8E5M2}:
        return DType.F16
    if any(dtype.is_fp8 for dtype in pair) and any(dtype.is_integer for dtype in pair):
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
