"""Ops with no operands: constants, positions and run-time sizes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AliasChoices, Field, PlainValidator, StrictInt, WithJsonSchema

from ..dtypes import DType, promote_scalar
from ..errors import GraphError
from ..expr import Expr
from ..types import TensorType, resolve_axis
from .base import (
    Array,
    AxisField,
    Context,
    DTypeField,
    Op,
    ScalarField,
    ShapeField,
    SizeField,
    require_fit,
    to_scalar,
)

if TYPE_CHECKING:
    from ..builder import Builder, Value


class Source(Op):
    operand_counts = range(1)

    def expand_in(self, builder: Builder) -> Value | None:
        """As `expand`, for an op that has no operand to find the builder by."""
        return None


class Full(Source):
    """One number in every element."""

    names = ("full",)

    shape: ShapeField = ()
    fill_value: Annotated[ScalarField, Field(validation_alias=AliasChoices("fill_value", "value"))]
    dtype: DTypeField | None = None

    def infer(self, *operands: Any) -> TensorType:
        dtype = self.dtype or promote_scalar(DType.BOOL, self.fill_value)
        require_fit(self.fill_value, dtype)
        return TensorType(dtype, self.shape)

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        return context.np.broadcast_to(context.dtype.round(self.fill_value), context.shape)


class Tensor(Source):
    """Stored elements: `data` is little-endian and row-major, and base64 in a file."""

    names = ("tensor",)

    dtype: DTypeField
    shape: tuple[Annotated[StrictInt, Field(ge=0)], ...]
    data: Annotated[bytes, Field(repr=False)]

    def __hash__(self) -> int:
        """From a sample, since weights are large. Equality still compares every byte."""
        return hash((self.dtype, self.shape, self.data[:: len(self.data) // 256 | 1]))

    def infer(self, *operands: Any) -> TensorType:
        result = TensorType(self.dtype, tuple(map(Expr.of, self.shape)))
        if result.nbytes != len(self.data):
            raise GraphError(f"{result} takes {result.nbytes} bytes, but data has {len(self.data)}")
        return result

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        return context.np.frombuffer(self.data, self.dtype.numpy).reshape(self.shape)


def _nested_numbers(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return (
        tuple(map(_nested_numbers, value)) if isinstance(value, list | tuple) else to_scalar(value)
    )


class Constant(Source):
    """A number, or nested lists of numbers."""

    names = ("constant",)

    value: Annotated[
        Any,
        PlainValidator(_nested_numbers),
        WithJsonSchema({"type": ["number", "boolean", "string", "array"]}),
    ]
    dtype: DTypeField | None = None

    def _array(self) -> Array:
        import numpy as np

        try:
            array = np.array(self.value)
        except ValueError:
            raise GraphError("the rows of value differ in length") from None
        dtype = self.dtype or {"b": DType.BOOL, "i": DType.I64, "f": DType.F32}[array.dtype.kind]
        lowest, highest = dtype.limits
        if dtype.is_integer and not ((lowest <= array) & (array <= highest)).all():
            raise GraphError(f"value does not fit in {dtype}")
        with np.errstate(over="ignore"):
            return dtype.round_array(array)

    def primitive(self) -> Source:
        if not isinstance(self.value, tuple):
            return Full(op="full", fill_value=self.value, dtype=self.dtype)
        array = self._array()
        dtype = DType.parse(array.dtype.name)
        return Tensor(op="tensor", dtype=dtype, shape=array.shape, data=array.tobytes())

    def infer(self, *operands: Any) -> TensorType:
        return self.primitive().infer()

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        return self.primitive().evaluate(context)

    def expand_in(self, builder: Builder) -> Value:
        return builder.apply(self.primitive(), ())


class Iota(Source):
    """Each element's position along `axis`."""

    names = ("iota",)

    shape: ShapeField
    axis: AxisField = 0
    dtype: DTypeField = DType.I64

    def infer(self, *operands: Any) -> TensorType:
        resolve_axis(self.axis, len(self.shape))
        return TensorType(self.dtype, self.shape)

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        return context.np.indices(context.shape, sparse=True)[self.axis]


class Arange(Source):
    """The whole numbers from `start` up to `stop`."""

    names = ("arange",)

    stop: SizeField
    start: StrictInt = 0
    step: Annotated[StrictInt, Field(gt=0)] = 1
    dtype: DTypeField = DType.I64

    def infer(self, *operands: Any) -> TensorType:
        require_fit(self.start, DType.I64)
        require_fit(self.step, DType.I64)
        span = self.stop - self.stop.min(self.start)
        return TensorType(self.dtype, (span.ceil_div(self.step),))

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        return context.np.arange(context.shape[0]) * self.step + self.start

    def expand_in(self, builder: Builder) -> Value:
        return builder.iota(self.infer().shape) * self.step + self.start


class SizeOf(Source):
    """A size, or arithmetic on sizes, as an i64 scalar."""

    names = ("size",)

    value: SizeField

    def infer(self, *operands: Any) -> TensorType:
        return TensorType(DType.I64, ())

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        return context.np.int64(self.value.evaluate(context.sizes))

    def expand_in(self, builder: Builder) -> Value | None:
        return None if self.value.symbols else builder.full((), int(self.value))
