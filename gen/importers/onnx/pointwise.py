"""Arithmetic, comparisons, casts and activations."""

from __future__ import annotations

import math
from functools import reduce

from ....ir.builder import Value
from ....ir.dtypes import DType
from ....ir.errors import GraphError, UnsupportedError
from .files import dtype_of
from .rule import Call, rule, widened

_SAME_NAME = """Abs Add Ceil Cos Equal Erf Exp Expm1 Floor Greater IsNaN Less Log1p Mul Neg
Reciprocal Relu Round Sigmoid Sin Softplus Sqrt Sub Tan Tanh Where"""
_GRAPH_OPS = {name: name.lower() for name in _SAME_NAME.split()} | {
    "And": "bitwise_and",
    "BitwiseAnd": "bitwise_and",
    "BitwiseNot": "bitwise_not",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "GreaterOrEqual": "greater_equal",
    "LessOrEqual": "less_equal",
    "Not": "bitwise_not",
    "Or": "bitwise_or",
    "Xor": "bitwise_xor",
}
_COMBINERS = {"Max": "maximum", "Min": "minimum", "Sum": "add", "Mean": "add"}


@rule(" ".join(_GRAPH_OPS))
def _same(call: Call, *operands: Value) -> Value:
    return call.builder.op(_GRAPH_OPS[call.op], *operands)


@rule(" ".join(_COMBINERS))
def _combine(call: Call, *operands: Value) -> Value:
    result = reduce(lambda a, b: call.builder.op(_COMBINERS[call.op], a, b), operands)
    return result / len(operands) if call.op == "Mean" else result


@rule("Identity")
def _identity(call: Call, x: Value) -> Value:
    return x


@rule("Dropout")
def _dropout(
    call: Call, x: Value, ratio: Value | None = None, training: Value | None = None
) -> list[Value]:
    trains = training is not None and call.number(training, "training_mode")
    if trains and (ratio is None or call.number(ratio, "ratio")):
        raise UnsupportedError("graphs have no random numbers")
    return [x, call.builder.full(x.shape, True)]


@rule("Sign")
def _sign(call: Call, x: Value) -> Value:
    return x.isnan().where(x, x.sign()) if x.dtype.is_float else x.sign()


@rule("Div")
def _divide(call: Call, a: Value, b: Value) -> Value:
    return a / b if a.dtype.is_float else a.trunc_divide(b)


@rule("Mod")
def _modulo(call: Call, a: Value, b: Value) -> Value:
    if call["fmod"]:
        return a.fmod(b)
    rest = a.remainder(b)
    # Even a zero takes the divisor's sign.
    return (rest == 0).where((b < 0).where(-0.0, 0.0), rest) if a.dtype.is_float else rest


@rule("Pow")
def _power(call: Call, x: Value, exponent: Value) -> Value:
    if x.dtype.is_float:
        return x ** (exponent if exponent.dtype.is_float else exponent.cast("f32"))
    powers = set(call.numbers(exponent, "exponent")) if exponent.name in call.builder.known else ()
    if len(powers) != 1 or min(powers) < 0 or min(powers) % 1:
        raise UnsupportedError("an integer's exponent must be one constant whole number, 0 or more")
    return x ** int(min(powers)) + call.builder.full(exponent.shape, 0, x.dtype)


@rule("BitShift")
def _shift(call: Call, x: Value, distance: Value) -> Value:
    """One step for each bit of the distance."""
    if call["direction"] not in ("LEFT", "RIGHT"):
        raise GraphError("its direction must be LEFT or RIGHT")
    width, left = 8 * x.dtype.itemsize, call["direction"] == "LEFT"
    x, distance = widened(x), widened(distance)
    for step in (1 << bit for bit in range(width.bit_length() - 1)):
        x = ((distance & step) != 0).where(x * (1 << step) if left else x // (1 << step), x)
    emptied = 0 if left else -(x < 0).cast(x.dtype)
    return ((distance < 0) | (distance >= width)).where(emptied, x)


@rule("Clip")
def _clip(call: Call, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    x = x if low is None else x.maximum(low)
    return x if high is None else x.minimum(high)


@rule("IsInf")
def _is_infinite(call: Call, x: Value) -> Value:
    x = widened(x)
    positive, negative = bool(call["detect_positive"]), bool(call["detect_negative"])
    return ((x == math.inf) & positive) | ((x == -math.inf) & negative)


@rule("LeakyRelu")
def _leaky_relu(call: Call, x: Value) -> Value:
    return x.leaky_relu(call["alpha"])


@rule("Gelu")
def _gelu(call: Call, x: Value) -> Value:
    return x.gelu(call["approximate"])


def cast(x: Value, dtype: DType, saturate: bool) -> Value:
    """`saturate` says what becomes of a number too large for an 8-bit float."""
    if dtype is DType.F8E5M2 and saturate:
        x = x.cast("f32").clip(-dtype.largest, dtype.largest)
    elif dtype is DType.F8E4M3 and not saturate:
        x = x.cast("f32")
        x = (abs(x) > 464).where(math.nan, x)  # Half a step over the largest.
    return x.builder.convert(x, dtype)


@rule("Cast CastLike")
def _cast(call: Call, x: Value, like: Value | None = None) -> Value:
    return cast(x, dtype_of(call["to"]) if like is None else like.dtype, call["saturate"] != 0)


@rule("Sinh Cosh")
def _hyperbolic(call: Call, x: Value) -> Value:
    x = widened(x)
    root = (abs(x) / 2).exp()
    half = root / 2 * root  # Finite wherever the result is.
    cosh = half + 0.25 / half
    return cosh if call.op == "Cosh" else cosh * x.tanh()


@rule("Asinh")
def _asinh(call: Call, x: Value) -> Value:
    size = abs(x := widened(x))
    near = (size + size * size / (1 + (1 + size * size).sqrt())).log1p()
    result = (size > 1e9).where(size.log() + math.log(2), near)
    return (x < 0).where(-result, result)


@rule("Acosh")
def _acosh(call: Call, x: Value) -> Value:
    over = widened(x) - 1
    near = (over + over.sqrt() * (over + 2).sqrt()).log1p()
    return (over > 1e9).where(over.log() + math.log(2), near)


@rule("Atanh")
def _atanh(call: Call, x: Value) -> Value:
    x = widened(x)
    return (x.log1p() - (-x).log1p()) / 2


def _arctangent(x: Value) -> Value:
    """Reduces to within tan(pi / 8) of zero, where nine terms of the series are exact in f32."""
    size = abs(x)
    far, middle = size > math.tan(3 * math.pi / 8), size > math.tan(math.pi / 8)
    t = far.where(-1 / size, middle.where((size - 1) / (size + 1), size))
    square, series = t * t, x.builder.full((), 1 / 17)
    for n in reversed(range(8)):
        series = series.fma(square, (-1) ** n / (2 * n + 1))
    result = t.fma(series, far.where(math.pi / 2, middle.where(math.pi / 4, 0.0)))
    return (x < 0).where(-result, result)


@rule("Atan Asin Acos")
def _inverse_circular(call: Call, x: Value) -> Value:
    x = widened(x)
    if call.op == "Acos":
        return 2 * _arctangent(((1 - x) / (1 + x)).sqrt())
    return _arctangent(x if call.op == "Atan" else x / ((1 - x) * (1 + x)).sqrt())
