"""Math functions from simpler ones, for targets that lack them. All work on f32."""

from __future__ import annotations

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


APPROXIMATIONS: dict[str, Callable[..., Value]] = {
    "ndtr": _ndtr,
}
