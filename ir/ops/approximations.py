"""Math functions from simpler ones, for targets that lack them. All work on f32.

They need only exp, log, sqrt, rounding and arithmetic, and hold whether `fma` rounds once or twice.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..builder import Value


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule, highest power first."""
    result = x.fma(coefficients[0], coefficients[1])
    for coefficient in coefficients[2:]:
        result = result.fma(x, coefficient)
    return result


# A minimax fit of log2(ndtr(-a)), weighted so that both ndtr(a) and a * ndtr(a) are within 4e-8.
# It falls without bound, so large arguments need no clamp.
_LOG2_NORMAL_TAIL = (
    -1.4393307e-06,
    2.3532102e-05,
    -0.0001156305,
    -0.00029408137,
    0.0072483975,
    -0.052607592,
    -0.45917794,
    -1.1511078,
    -1.0,
)


def _ndtr(x: Value) -> Value:
    tail = polynomial(abs(x), _LOG2_NORMAL_TAIL).exp2()
    return (x < 0).where(tail, 1 - tail)


# Minimax fits, in the square of the argument unless stated.
_TANH = (0.0017441381, -0.00766922, 0.021459432, -0.053894803, 0.1333272, -0.33333316)
_ERF = (7.889115e-05, -0.000802084, 0.005189535, -0.026854444, 0.112836, -0.37612626, 0.12837917)
_LOG_ERFC = (  # In the argument minus one.
    0.0001542713,
    -0.001713813,
    0.009749633,
    -0.04142472,
    -0.84313536,
    -2.6389656,
    -1.8496056,
)
_SIN = (-0.00019510445, 0.008332129, -0.16666654)
_COS = (2.4430761e-05, -0.0013887302, 0.041666646, -0.5, 1.0)

# Constants in pieces of 12 bits, whose products with other 12-bit numbers are exact.
_HALF_PI = tuple(
    map(float.fromhex, ("0x1.92p0", "0x1.fb4p-12", "0x1.444p-24", "0x1.68p-39", "0x1.846988p-48"))
)
_LN2_HIGH = 2839 / 4096
_LN2_LOW = math.log(2) - _LN2_HIGH
_LOG2_E = 1 / math.log(2)


def _high_bits(x: Value) -> Value:
    """`x` rounded to 12 bits, by Veltkamp's splitting."""
    scaled = x * 4097
    return scaled - (scaled - x)


def _split_exponent(x: Value, log: Value) -> tuple[Value, Value]:
    """A whole number e, and exactly x / 2**e, which is between the roots of a half and of two."""
    exponent = (log * _LOG2_E).round()
    half = (exponent * 0.5).floor()  # In two steps, since 2**-e may not be finite.
    for part in (half, exponent - half):
        x = x * _high_bits((part * -math.log(2)).exp())
    return exponent, x


def _log2(x: Value) -> Value:
    log = x.log()
    exponent, rest = _split_exponent(x, log)
    return (abs(log) < math.inf).where(rest.log().fma(_LOG2_E, exponent), log)


def _log1p(x: Value) -> Value:
    rounded = x + 1
    log = rounded.log()
    lost = (x - (rounded - 1)) / rounded
    return (abs(log) < math.inf).where(log + lost, log)


def _expm1(x: Value) -> Value:
    series = polynomial(x, [1 / math.factorial(power) for power in range(10, 1, -1)])
    return (abs(x) < 0.7).where(series.fma(x * x, x), x.exp() - 1)


def _odd(x: Value, limit: float, near: Value, far: Value) -> Value:
    """An odd function: x + x * near where x is small, else `far`, which was given its magnitude."""
    return (abs(x) < limit).where(near.fma(x, x), (x < 0).where(-far, far))


def _tanh(x: Value) -> Value:
    square = x * x
    return _odd(x, 0.75, polynomial(square, _TANH) * square, 1 - 2 / ((abs(x) * 2).exp() + 1))


def _erf(x: Value) -> Value:
    far = 1 - polynomial(abs(x).minimum(4) - 1, _LOG_ERFC).exp()
    return _odd(x, 1, polynomial(x * x, _ERF), far)


def _sine(x: Value, quarter_turns: int) -> Value:
    """sin(x + quarter_turns * pi / 2). It loses accuracy beyond |x| = 2**24, but stays in range.

    Multiples of pi / 2 come off in two rounds of 12 bits, the largest products first.
    """
    first, second, third, fourth, fifth = _HALF_PI
    coarse = (x * (2 / math.pi / 4096)).round() * 4096
    x = x - coarse * first - coarse * second
    fine = ((x - coarse * third) * (2 / math.pi)).round()
    x = x - fine * first - coarse * third - fine * second
    x = x - (coarse * fourth + fine * third) - (coarse * fifth + fine * (fourth + fifth))
    x = x.clip(-1, 1)
    square = x * x
    sine, cosine = (polynomial(square, _SIN) * square).fma(x, x), polynomial(square, _COS)
    turns = (fine + quarter_turns) * 0.25
    turn = turns - turns.floor()
    magnitude = ((turn == 0) | (turn == 0.5)).where(sine, cosine)
    return (turn < 0.5).where(magnitude, -magnitude)


def _long_log(x: Value, log: Value) -> tuple[Value, Value]:
    """log(x) as 12 bits and a remainder, from the series of 2 * atanh((m - 1) / (m + 1))."""
    exponent, mantissa = _split_exponent(x, log)
    above, total = mantissa - 1, mantissa + 1
    ratio = above / total
    high, above_high = _high_bits(ratio), _high_bits(above)
    low = (above - high * 2 - high * above_high - high * (above - above_high)) / total
    square = ratio * ratio
    series = polynomial(square, [2 / power for power in (11, 9, 7, 5, 3)]) * square * ratio
    whole, small = exponent * _LN2_HIGH, low * 2 + series + exponent * _LN2_LOW
    leading = _high_bits(log)
    return leading, whole - leading + high * 2 + small


def _pow(x: Value, y: Value) -> Value:
    """exp magnifies the error of y * log(x), so that product is carried in two parts."""
    base = abs(x)
    log = base.log()
    log_high, log_low = _long_log(base, log)
    y_high = _high_bits(y)
    large, small = y_high * log_high, (y - y_high) * log_high + y * log_low
    product = large + small
    power = product.exp()
    refined = power.fma(large - product + small, power)
    is_usable = (refined < math.inf) & (power > 0)
    power = is_usable.where(refined, (y * log).exp())
    power = ((base == 1) | (y == 0)).where(1, power)
    is_whole = y.floor() == y
    is_odd = is_whole & ((y * 0.5).floor() * 2 != y)
    signed = (is_odd & (x + 1 / x < 0)).where(-power, power)  # The sum has the sign of -0 too.
    return ((x < 0) & (base < math.inf) & ~is_whole).where(math.nan, signed)


def _through_zero(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    """Keeps the sign of a zero, which adding the series' other terms would lose."""
    return lambda x: (x == 0).where(x, function(x))


APPROXIMATIONS: dict[str, Callable[..., Value]] = {
    "rsqrt": lambda x: 1 / x.sqrt(),
    "log2": _log2,
    "log1p": _through_zero(_log1p),
    "expm1": _through_zero(_expm1),
    "tanh": _through_zero(_tanh),
    "erf": _erf,
    "sin": _through_zero(lambda x: _sine(x, 0)),
    "cos": lambda x: _sine(x, 1),
    "pow": _pow,
    "ndtr": _ndtr,
}
