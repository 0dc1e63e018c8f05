"""Random expressions against Python's integers."""

import itertools
import operator
import random

import pytest

from codegen.ir.errors import GraphError
from codegen.ir.expr import Expr
from codegen.ir.types import TensorType, parse_size

NAMES = "abc"
STEPS = [
    *[(apply, apply) for apply in (operator.add, operator.sub, operator.mul)],
    (Expr.min, min),
    (Expr.max, max),
]
DIVISIONS = [
    *[(apply, apply) for apply in (operator.floordiv, operator.mod)],
    (Expr.ceil_div, lambda a, b: -(-a // b)),
]


def random_expression(rng, points, depth=3):
    """An expression, and its value at each point as Python has it."""
    if not depth or rng.random() < 0.15:
        leaf = rng.choice([*NAMES, *NAMES, 0, 1, 2, 4, 6])
        return Expr.of(leaf), [point.get(leaf, leaf) for point in points]
    left, lefts = random_expression(rng, points, depth - 1)
    if rng.random() < 0.25 and left.is_nonnegative:
        (ours, theirs), divisor = rng.choice(DIVISIONS), rng.choice([1, 2, 3, 4, 8])
        return ours(left, divisor), [theirs(value, divisor) for value in lefts]
    right, rights = random_expression(rng, points, depth - 1)
    ours, theirs = rng.choice(STEPS)
    return ours(left, right), list(map(theirs, lefts, rights))


@pytest.fixture(scope="module")
def cases():
    rng = random.Random(0)
    points = [{name: rng.choice([0, 1, 2, 3, 5, 8, 97]) for name in NAMES} for _ in range(12)]
    expressions = [random_expression(rng, points) for _ in range(600)]
    return [(e, list(zip(points, values, strict=True))) for e, values in expressions]


def test_evaluation_and_substitution(cases):
    for expression, values in cases:
        for point, value in values:
            assert expression.evaluate(point) == value, (expression, point)
        for point, value in values[:3]:
            assert expression.substitute(point) == value, (expression, point)


def test_text_means_the_same(cases):
    for expression, values in cases:
        parsed = parse_size(str(expression))
        for point, value in values[:4]:
            assert eval(str(expression), {}, point) == parsed.evaluate(point) == value, expression


def test_claims_hold_everywhere(cases):
    for expression, values in cases:
        nonnegative, divisor = expression.is_nonnegative, expression.divisor
        for point, value in values:
            assert expression.constant in (None, value), (expression, point)
            assert value >= 0 or not nonnegative, (expression, point)
            assert (value % divisor if divisor else value) == 0, (expression, point)


def test_splitting_loses_nothing(cases):
    for (expression, _), (other, _) in itertools.pairwise(cases):
        quotient, rest = expression.split_multiples(other)
        assert quotient * other + rest == expression
        assert sum(expression.partition("a")) == expression


def test_a_stride_is_the_step_between_neighbours(cases):
    for expression, values in cases:
        if (stride := expression.stride("a")) is not None:
            for point, value in values:
                step = expression.evaluate(point | {"a": point["a"] + 1}) - value
                assert stride.evaluate(point) == step, expression


def test_equal_polynomials_are_equal():
    a, b = Expr.of("a"), Expr.of("b")
    assert (a + b) * (a - b) == a * a - b * b
    assert hash(a + b) == hash(b + a)
    assert (a * 8 + b) // 4 == a * 2 + b // 4
    assert ((a * 4 + 3) // 4, (a * 4 + 3) % 4) == (a, 3)
    assert (a * b * 6).exact_div(b * 3) == a * 2
    assert Expr.of(3).min(a) == a.min(3)


@pytest.mark.parametrize(
    "text", ["f32[]", "bool[0, n]", "i8[min(min(a, b), c), 2]", "f16[((a + 1) // 2) * 3, b]"]
)
def test_types_print_as_they_parse(text):
    assert str(TensorType.parse(text)) == text


@pytest.mark.parametrize(
    "sizes", ["(4", "4)", "a,,b", "1.5", "n / 2", "n // 0", "n // -2", "2 ** n"]
)
def test_malformed_sizes(sizes):
    with pytest.raises(GraphError, match="size"):
        TensorType.parse(f"f32[{sizes}]")
