"""Ops that compute each element from the same element of their broadcast operands."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import reduce
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AliasChoices, Field

from ..dtypes import DType, Scalar, promote, promote_scalar
from ..errors import GraphError
from ..types import TensorType, broadcast_shapes
from .approximations import APPROXIMATIONS
from .base import Array, Context, DTypeField, Op, Operand

if TYPE_CHECKING:
    from ..builder import Value


class Rule(Enum):
    """How a result's type follows from the operands' promoted type."""

    SAME = auto()
    NUMBER = auto()  # The same, but never bool.
    FLOAT = auto()  # Integers become f32.
    BITS = auto()  # The same, but never a float.
    TEST = auto()  # Always bool.
    SELECT = auto()  # The same, leaving out a first operand that is bool.


@dataclass(frozen=True)
class Definition:
    arity: int
    rule: Rule
    meaning: str | Callable[..., Array]  # A NumPy function's name, or a function of NumPy first.
    expansion: Callable[..., Value] | None = None  # Given f32 in place of 16-bit floats.


def _ndtr(np: Any, x: Array) -> Array:
    """In f32 as PyTorch has it, which cancels in the lower tail."""
    if x.dtype == np.float32:
        return (1 + np.vectorize(math.erf, otypes=[x.dtype])(x * math.sqrt(0.5))) / 2
    return np.vectorize(math.erfc, otypes=[x.dtype])(-x * math.sqrt(0.5)) / 2


def _pow(np: Any, x: Array, exponent: Array) -> Array:
    if exponent.shape == () and abs(exponent) == 0.5:  # As PyTorch: -inf gives NaN, not C's inf.
        return np.sqrt(x) if exponent > 0 else 1 / np.sqrt(x)
    return np.power(x, exponent)


def _trunc_divide(np: Any, a: Array, b: Array) -> Array:
    return np.trunc(a / b) if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _remainder_of_arrays(np: Any, a: Array, b: Array) -> Array:
    """A zero has the dividend's sign in PyTorch, and the divisor's in NumPy."""
    return np.where(np.fmod(a, b) == 0, np.fmod(a, b), np.remainder(a, b))


def _overshoots(rest: Value, b: Value) -> Value:
    """Whether truncating division, which left `rest`, rounded up."""
    return (rest != 0) & ((rest < 0) != (b < 0))


def _remainder(a: Value, b: Value) -> Value:
    rest = a.fmod(b)
    return _overshoots(rest, b).where(rest + b, rest)


def _floor_divide(a: Value, b: Value) -> Value:
    rest = a.fmod(b)
    if not a.dtype.is_float:
        return a.trunc_divide(b) - _overshoots(rest, b).cast(a.dtype)
    # a / b can round up to a whole number, so divide an exact multiple of b instead.
    quotient = ((a - rest) / b).round() - _overshoots(rest, b).cast(a.dtype)
    return (b == 0).where(a / b, (quotient == 0).where(a / b * 0, quotient))


def _float(meaning: str | Callable[..., Array]) -> Definition:
    return Definition(1, Rule.FLOAT, meaning)


def _logical(name: str, combine: Callable[[Value, Value], Value]) -> Definition:
    return Definition(2, Rule.TEST, name, lambda a, b: combine(a.cast("bool"), b.cast("bool")))


DEFINITIONS: dict[str, Definition] = {
    "copy": Definition(1, Rule.SAME, "copy"),
    "add": Definition(2, Rule.SAME, "add"),
    "sub": Definition(2, Rule.NUMBER, "subtract"),
    "mul": Definition(2, Rule.SAME, "multiply"),
    "div": Definition(2, Rule.FLOAT, "divide"),
    "fma": Definition(3, Rule.FLOAT, lambda np, a, b, c: a * b + c),
    "pow": Definition(2, Rule.NUMBER, _pow),
    "neg": Definition(1, Rule.NUMBER, "negative"),
    "abs": Definition(1, Rule.NUMBER, "abs"),
    "maximum": Definition(2, Rule.SAME, "maximum"),
    "minimum": Definition(2, Rule.SAME, "minimum"),
    "fmod": Definition(2, Rule.NUMBER, "fmod"),
    "trunc_divide": Definition(2, Rule.NUMBER, _trunc_divide),
    "floor_divide": Definition(2, Rule.NUMBER, "floor_divide", _floor_divide),
    "remainder": Definition(2, Rule.NUMBER, _remainder_of_arrays, _remainder),
    "square": Definition(1, Rule.NUMBER, "square", lambda x: x * x),
    "reciprocal": Definition(1, Rule.FLOAT, lambda np, x: 1 / x, lambda x: 1 / x),
    "sign": Definition(
        1,
        Rule.NUMBER,
        lambda np, x: (x > 0).astype(x.dtype) - (x < 0),
        lambda x: (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype),
    ),
    "clip": Definition(3, Rule.NUMBER, "clip", lambda x, low, high: x.maximum(low).minimum(high)),
    **{name: Definition(1, Rule.NUMBER, name) for name in ("floor", "ceil", "round", "trunc")},
    **{
        name: _float(name)
        for name in ("sqrt", "exp", "exp2", "expm1", "log", "log2", "log1p", "sin", "cos", "tanh")
    },
    "log10": Definition(1, Rule.FLOAT, "log10", lambda x: x.log() * math.log10(math.e)),
    "tan": Definition(1, Rule.FLOAT, "tan", lambda x: x.sin() / x.cos()),
    "rsqrt": _float(lambda np, x: 1 / np.sqrt(x)),
    "erf": _float(lambda np, x: np.vectorize(math.erf, otypes=[x.dtype])(x)),
    "ndtr": _float(_ndtr),
    "sigmoid": Definition(
        1, Rule.FLOAT, lambda np, x: 1 / (1 + np.exp(-x)), lambda x: 1 / (1 + (-x).exp())
    ),
    "silu": Definition(
        1, Rule.FLOAT, lambda np, x: x / (1 + np.exp(-x)), lambda x: x * x.sigmoid()
    ),
    "softplus": Definition(
        1,
        Rule.FLOAT,
        lambda np, x: np.logaddexp(x, 0),
        lambda x: x.maximum(0) + (-abs(x)).exp().log1p(),
    ),
    "relu": Definition(1, Rule.NUMBER, lambda np, x: np.maximum(x, 0), lambda x: x.maximum(0)),
    **{
        name: Definition(2, Rule.TEST, name)
        for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
    },
    "isnan": Definition(1, Rule.TEST, "isnan", lambda x: x != x),
    "isinf": Definition(1, Rule.TEST, "isinf", lambda x: abs(x.cast("f32")) == math.inf),
    "isfinite": Definition(1, Rule.TEST, "isfinite", lambda x: abs(x.cast("f32")) < math.inf),
    **{
        name: Definition(2, Rule.BITS, name)
        for name in ("bitwise_and", "bitwise_or", "bitwise_xor")
    },
    "bitwise_not": Definition(1, Rule.BITS, "bitwise_not"),
    "logical_and": _logical("logical_and", lambda a, b: a & b),
    "logical_or": _logical("logical_or", lambda a, b: a | b),
    "logical_xor": _logical("logical_xor", lambda a, b: a ^ b),
    "logical_not": Definition(1, Rule.TEST, "logical_not", lambda x: ~x.cast("bool")),
    "where": Definition(3, Rule.SELECT, "where"),
}

ROUNDINGS = frozenset({"floor", "ceil", "round", "trunc"})


class Pointwise(Op):
    """Operands broadcast, and any of them may be a bare number."""

    names = tuple(DEFINITIONS)

    @property
    def definition(self) -> Definition:
        return DEFINITIONS[self.op]

    @property
    def arity(self) -> range:
        return range(self.definition.arity, self.definition.arity + 1)

    def operand_dtypes(self, *operands: Operand) -> tuple[DType, ...]:
        """What each operand is converted to."""
        rule = self.definition.rule
        condition = (DType.BOOL,) if rule is Rule.SELECT else ()
        values = operands[len(condition) :]
        tensors = [value.dtype for value in values if isinstance(value, TensorType)]
        dtype = reduce(promote, tensors) if tensors else DType.BOOL
        for value in values:
            if not isinstance(value, TensorType):
                dtype = promote_scalar(dtype, value)
        if rule is Rule.FLOAT and not dtype.is_float:
            dtype = DType.F32
        return condition + (dtype,) * len(values)

    def literal(self, value: Scalar, dtype: DType) -> Scalar:
        """A bare number is compared in the tensor's own float type, but calculated with in f32."""
        compared = self.definition.rule in (Rule.TEST, Rule.SELECT)
        return dtype.round(value) if compared and dtype.is_float else value

    def infer(self, *operands: Operand) -> TensorType:
        rule, dtype = self.definition.rule, self.operand_dtypes(*operands)[-1]
        if (rule is Rule.NUMBER and dtype is DType.BOOL) or (rule is Rule.BITS and dtype.is_float):
            raise GraphError(f"is not defined for {dtype}; cast the operands first")
        first = operands[0]
        if rule is Rule.SELECT and isinstance(first, TensorType) and first.dtype is not DType.BOOL:
            raise GraphError(f"needs a bool condition, not {first}")
        lowest, highest = dtype.compute.limits
        for operand in operands:
            if isinstance(operand, int) and not lowest <= operand <= highest:
                raise GraphError(f"{operand} does not fit in {dtype}")
        if self.op == "pow" and dtype.is_integer:
            exponent = operands[1]
            if not isinstance(exponent, int) or exponent < 0:
                raise GraphError("an integer's exponent must be a bare number, 0 or more")
        shapes = [operand.shape for operand in operands if isinstance(operand, TensorType)]
        return TensorType(DType.BOOL if rule is Rule.TEST else dtype, broadcast_shapes((), *shapes))

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        meaning = self.definition.meaning
        if isinstance(meaning, str):
            return getattr(context.np, meaning)(*arrays)
        return meaning(context.np, *arrays)

    def expand(self, *operands: Any) -> Value | None:
        """At least one operand is a value. The result may be wider than `infer` says."""
        expansion = self.definition.expansion or APPROXIMATIONS.get(self.op)
        if expansion is None:
            return None
        builder = next(operand.builder for operand in operands if hasattr(operand, "builder"))
        dtypes = self.operand_dtypes(*(getattr(operand, "type", operand) for operand in operands))
        return expansion(*map(builder.convert, operands, (dtype.compute for dtype in dtypes)))


class Cast(Op):
    """Rounds to nearest even; float to integer truncates; integers wrap; bool is `!= 0`."""

    names = ("cast",)

    dtype: Annotated[DTypeField, Field(validation_alias=AliasChoices("dtype", "to"))]

    def infer(self, *operands: TensorType) -> TensorType:
        return TensorType(self.dtype, operands[0].shape)

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        return arrays[0]
