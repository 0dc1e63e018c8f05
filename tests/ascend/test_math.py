"""The math that is expanded from exp and log, measured in units in the last place of f32."""

import itertools
import math

import numpy as np
import pytest
from ascend.graphs import graph_of, simulation_of

SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.0, -2.0, 3.0, -3.0, 0.5, -0.5, np.inf, -np.inf, np.nan]
RANDOM = np.random.default_rng(0)


def spread(lowest, highest, count=20000):
    """Both signs, with magnitudes spread evenly between two powers of two."""
    return RANDOM.choice([-1, 1], count) * 2 ** RANDOM.uniform(lowest, highest, count)


def worst_error(result, exact):
    with np.errstate(all="ignore"):
        rounded = exact.astype(np.float32)
    special = ~np.isfinite(rounded)
    np.testing.assert_array_equal(result[special], rounded[special])
    return (np.abs(result[~special] - exact[~special]) / np.spacing(abs(rounded[~special]))).max()


FUNCTIONS = {
    "rsqrt": (lambda x: 1 / np.sqrt(x), 127),
    "exp2": (np.exp2, 9),
    "log2": (np.log2, 127),
    "log1p": (np.log1p, 127),
    "expm1": (np.expm1, 9),
    "tanh": (np.tanh, 100),
    "erf": (np.vectorize(math.erf), 100),
    "sin": (np.sin, 24),
    "cos": (np.cos, 24),
}


@pytest.mark.parametrize("op", FUNCTIONS)
def test_functions_of_one_operand(op):
    function, largest = FUNCTIONS[op]
    x = np.concatenate([SPECIAL, spread(-149, largest), spread(-4, 7), spread(0, largest)])
    x = x.astype(np.float32)
    result = simulation_of(graph_of("f32[n]", lambda value: getattr(value, op)()))(x)
    with np.errstate(all="ignore"):
        assert worst_error(result, function(x.astype(float))) <= 2.5


def test_powers_of_two_are_exact():
    whole = np.arange(-149, 128, dtype=np.float32)
    exact = np.exp2(whole.astype(float)).astype(np.float32)
    graph = graph_of("f32[n]; f32[n]", lambda x, y: [x.exp2(), y.log2()])
    powers, logs = simulation_of(graph)(whole, exact)
    np.testing.assert_array_equal(powers, exact)
    np.testing.assert_array_equal(logs, whole)


def test_pow():
    corners = np.array(list(itertools.product([*SPECIAL, 3e38, -1e-40], repeat=2))).T
    x = [corners[0], abs(spread(-30, 30)), spread(-2, 2), 1 + spread(-20, -5)]
    y = [corners[1], spread(-5, 3), spread(0, 6).round(), spread(0, 20)]
    x, y = (np.concatenate(parts).astype(np.float32) for parts in (x, y))
    result = simulation_of(graph_of("f32[n]; f32[n]", lambda a, b: a**b))(x, y)
    with np.errstate(all="ignore"):
        assert worst_error(result, np.power(x.astype(float), y.astype(float))) <= 3
