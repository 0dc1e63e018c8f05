"""Every pair of types and every rounding mode of the CPU model's Cast, against exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest
from ascend.model_kernels import DTYPES, Kernels, operands
from ml_dtypes import bfloat16, finfo

KERNELS = Kernels()
ROUNDINGS = {
    "RINT": round,
    "FLOOR": math.floor,
    "CEIL": math.ceil,
    "TRUNC": math.trunc,
    "ROUND": lambda x: math.floor(abs(x) + Fraction(1, 2)) * (1 if x > 0 else -1),
    "ODD": lambda x: math.floor(x) if math.floor(x) % 2 else math.ceil(x),
    "NONE": round,
}
FIVE = "RINT FLOOR CEIL TRUNC ROUND"
CONVERSIONS = {
    "float": {
        "half": f"{FIVE} ODD NONE",
        "bfloat16_t": FIVE,
        "float": FIVE,
        "int16_t": FIVE,
        "int32_t": FIVE,
        "int64_t": FIVE,
    },
    "half": {
        "float": "NONE",
        "int8_t": f"{FIVE} NONE",
        "uint8_t": f"{FIVE} NONE",
        "int16_t": FIVE,
        "int32_t": FIVE,
    },
    "bfloat16_t": {"float": "NONE", "int32_t": FIVE},
    "int32_t": {"float": f"{FIVE} NONE", "int16_t": "NONE", "int64_t": "NONE"},
    "int16_t": {"half": f"{FIVE} NONE", "float": "NONE"},
    "int64_t": {"int32_t": "NONE", "float": FIVE},
    "int8_t": {"half": "NONE"},
    "uint8_t": {"half": "NONE"},
}
CASTS = {
    (source, result, mode): KERNELS.add_tile(
        f"Cast(d, a, RoundMode::CAST_{mode}, 256);", source, result
    )
    for source, results in CONVERSIONS.items()
    for result, modes in results.items()
    for mode in modes.split()
}


def exact_cast(value, source, result, mode):
    rounding, dtype = ROUNDINGS[mode], np.dtype(DTYPES[result])
    if dtype.kind in "iu":
        return min(max(rounding(value), np.iinfo(dtype).min), np.iinfo(dtype).max)
    if source == result:
        return rounding(value)
    exponent = max(math.frexp(value)[1] - 1, finfo(dtype).minexp)
    spacing = Fraction(2) ** (exponent - finfo(dtype).nmant)
    return float(rounding(value / spacing) * spacing)


@pytest.mark.parametrize(("source", "result", "mode"), CASTS)
def test_cast(source, result, mode):
    values = operands(source)[0, :256]
    if "int" not in source:
        values[:] = np.random.default_rng(1).normal(size=256) * np.logspace(-8, 4, 256)
        values[:8] = 0.5, 1.5, 2.5, -0.5, -2.5, 257, 2049, -2051
    exact = [Fraction(int(value) if "int" in source else float(value)) for value in values]
    expected = [exact_cast(value, source, result, mode) for value in exact]
    assert KERNELS.run(CASTS[source, result, mode], values)[:256].tolist() == expected


def test_casts_at_the_limits():
    values = [70000, -70000, np.inf, np.nan]
    cast = {
        mode: KERNELS.run(CASTS["float", "half", mode], values)[:4] for mode in ("RINT", "FLOOR")
    }
    np.testing.assert_array_equal(cast["RINT"], [np.inf, -np.inf, np.inf, np.nan])
    np.testing.assert_array_equal(cast["FLOOR"], [65504, -np.inf, np.inf, np.nan])
    assert KERNELS.run(CASTS["float", "int16_t", "RINT"], values)[:4].tolist() == [
        32767,
        -32768,
        32767,
        0,
    ]
    narrowed = KERNELS.run(CASTS["float", "bfloat16_t", "RINT"], values)[:4]
    np.testing.assert_array_equal(
        narrowed.astype("f4"), np.array(values).astype(bfloat16).astype("f4")
    )
