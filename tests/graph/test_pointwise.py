"""Each pointwise op against PyTorch, on every pairing of awkward values."""

import itertools
import operator

import pytest
import torch
import torch.nn.functional as F
from graph.oracle import INF, NAN, TORCH, assert_computes, build, run

from codegen.ir.errors import GraphError
from codegen.ir.ops.pointwise import DEFINITIONS

FLOATS = [NAN, INF, -INF, 0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 0.1, 2, -3, 7, -7, 30, -100]
INTEGERS = [0, 1, -1, 2, -2, 3, 7, -7, 100, 127, -128]
EAGER = {
    "copy": torch.clone,
    "fma": lambda a, b, c: torch.addcmul(c, a, b),
    "trunc_divide": lambda a, b: torch.div(a, b, rounding_mode="trunc"),
    "ndtr": lambda x: torch.special.ndtr(x.float()).to(torch.result_type(x, 0.5)),
    "silu": F.silu,
    "softplus": F.softplus,
    "equal": torch.eq,
}
DIVISIONS = ("fmod", "remainder", "floor_divide", "trunc_divide")
# Where one side is defined and the other is not. PyTorch itself is not consistent about these.
ONLY_OURS = {"fma", "silu", "softplus"}


def samples(dtype):
    return torch.tensor(FLOATS if dtype.is_floating_point else INTEGERS).to(dtype)


def eager(name):
    return EAGER.get(name) or getattr(torch, name)


def operands(name, dtypes):
    """Each operand along its own axis, so that broadcasting makes every combination."""
    columns = [samples(dtype) for dtype in dtypes]
    if name in DIVISIONS and not any(dtype.is_floating_point for dtype in dtypes):
        columns[1] = columns[1][columns[1] != 0]
    return [column.reshape(-1, *[1] * position) for position, column in enumerate(columns)]


def legal_cases():
    for (name, definition), dtype in itertools.product(DEFINITIONS.items(), TORCH.values()):
        dtypes = [torch.bool, dtype, dtype] if name == "where" else [dtype] * definition.arity
        if name not in ONLY_OURS or dtype.is_floating_point:
            yield pytest.param(name, dtypes, id=f"{name}-{dtype}")


@pytest.mark.parametrize(("name", "dtypes"), list(legal_cases()))
def test_meaning_and_type(name, dtypes):
    tensors = operands(name, dtypes)
    try:
        graph = build(lambda x, *rest: x.builder.op(name, x, *rest), *tensors)
    except GraphError as error:
        integer_power = name == "pow" and not dtypes[0].is_floating_point
        assert dtypes[0] is torch.bool or name.startswith("bitwise") or integer_power, error
        return
    if name in DIVISIONS and dtypes[0].is_floating_point:
        # PyTorch's 16-bit quotients round before they truncate on some devices and not on others.
        expected = eager(name)(*(tensor.float() for tensor in tensors)).to(dtypes[0])
    else:
        expected = eager(name)(*tensors)
    assert_computes(graph, tensors, expected)


@pytest.mark.parametrize("name", ["add", "div", "maximum", "less"])
def test_promotion_of_tensors(name):
    for dtypes in itertools.product(TORCH.values(), repeat=2):
        tensors = [torch.tensor([1, 2, 7]).to(dtype) for dtype in dtypes]
        expected = eager(name)(*tensors)
        graph = build(lambda a, b: a.builder.op(name, a, b), *tensors)
        assert_computes(
            graph, tensors, expected.int() if expected.dtype is torch.int16 else expected
        )


@pytest.mark.parametrize("dtype", [d for d in TORCH.values() if d is not torch.bool], ids=str)
@pytest.mark.parametrize("apply", ["add", "sub", "mul", "truediv", "mod", "floordiv", "lt", "eq"])
def test_bare_numbers(apply, dtype):
    apply, x = getattr(operator, apply), samples(dtype)
    for number in (1, 2, 3, 0.25, -1.5, *([0.1] if apply in (operator.lt, operator.eq) else [])):
        assert_computes(build(lambda v, n=number: apply(v, n), x), [x], apply(x, number))
    x = x[x != 0]
    assert_computes(build(lambda v: apply(3, v), x), [x], apply(3, x))


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 5, -1, -2, 0.5, -0.5, 1.5, 2.0])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32, torch.int8], ids=str)
def test_powers(dtype, exponent):
    x = samples(dtype)
    if isinstance(exponent, int) and exponent < 0 and not dtype.is_floating_point:
        with pytest.raises(GraphError, match="exponent"):
            build(lambda v: v**exponent, x)
    else:
        expected = (x.float() ** exponent).to(dtype) if dtype.is_floating_point else x**exponent
        assert_computes(build(lambda v: v**exponent, x), [x], expected)


@pytest.mark.parametrize(("source", "target"), list(itertools.product(TORCH.values(), repeat=2)))
def test_casts(source, target):
    x = samples(source)
    if source.is_floating_point and not target.is_floating_point and target is not torch.bool:
        x = x[x.isfinite() & ((x >= 0) | (target is not torch.uint8))]
    assert_computes(build(lambda v: v.cast(target), x), [x], x.to(target), rtol=0, atol=0)


def test_a_cast_rounds_even_when_it_is_undone():
    x = torch.tensor([257.0, 259, 2049, 70000])
    for dtype in (torch.bfloat16, torch.float16):
        graph = build(lambda v, dtype=dtype: v.cast(dtype).cast("f32"), x)
        assert_computes(graph, [x], x.to(dtype).float(), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["neg", "abs", "floor", "ceil", "round", "trunc", "sqrt", "tanh"])
def test_the_sign_of_zero(name):
    x = torch.tensor([0.0, -0.0, 0.25, -0.25][: 3 if name == "sqrt" else 4])
    (result,) = run(build(lambda v: v.builder.op(name, v), x), [x])
    assert result.signbit().tolist() == eager(name)(x).signbit().tolist()


def test_wide_integers_stay_exact():
    x = torch.tensor([2**62 + 1, -(2**62) - 1, 2**53 + 1])
    for apply in (lambda v: v // 3, lambda v: v % 7, lambda v: v + 1, lambda v: v == 2**53):
        assert_computes(build(apply, x), [x], apply(x))
