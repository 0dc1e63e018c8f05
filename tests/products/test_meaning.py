"""matmul, linear and einsum against PyTorch, their errors, and the ATen ops that become them."""

import re

import pytest
import torch
import torch.nn.functional as F
from graph.oracle import INF, assert_computes, build, randn

from codegen import Builder, CodegenError, GraphError, UnsupportedError, from_torch, simulate


@pytest.mark.parametrize(
    ("left", "right"),
    [
        *[((3, 4), (4, 5)), ((4,), (4,)), ((4,), (2, 4, 5)), ((2, 3, 4), (4,))],
        *[((2, 1, 3, 4), (6, 4, 5)), ((3, 1), (1, 5)), ((1, 4), (4, 1)), ((1,), (1,))],
        *[((0, 4), (4, 5)), ((3, 0), (0, 5)), ((3, 4), (4, 0)), ((0, 3, 4), (1, 4, 5))],
    ],
)
def test_matmul(left, right):
    x, y = randn(*left), randn(*right)
    assert_computes(build(lambda a, b: a @ b, x, y), [x, y], x @ y)


@pytest.mark.parametrize(
    ("equation", "left", "right"),
    [
        ("km,nk->nm", (4, 3), (5, 4)),
        ("ik, kj", (3, 4), (4, 5)),
        ("ba,Ab", (3, 4), (5, 3)),  # With no arrow, capitals come first.
        ("i,j->ij", (3,), (4,)),
        ("ij,ij->", (3, 4), (3, 4)),
        ("ij,ij->ij", (3, 4), (1, 4)),
        ("ij,jk->k", (3, 4), (4, 5)),
        ("ij,jk->ik", (3, 1), (4, 5)),
        (",ij->ji", (), (3, 4)),
        ("mhk,hkn->mn", (3, 2, 4), (2, 4, 5)),
        ("...ik,...kj->...ij", (2, 1, 3, 4), (6, 4, 5)),
        ("i...k,k...->i...", (3, 2, 6, 4), (4, 6)),
        ("...k,...k->k", (2, 3, 4), (3, 4)),
    ],
)
def test_einsum(equation, left, right):
    x, y = randn(*left), randn(*right)
    expected = torch.einsum(equation, x, y)
    assert_computes(build(lambda a, b: a.einsum(b, equation=equation), x, y), [x, y], expected)
    assert_computes(
        from_torch(lambda *both: torch.einsum(equation, *both), [x, y]), [x, y], expected
    )


@pytest.mark.parametrize(
    ("left", "right", "out_dtype", "result"),
    [
        (torch.float16, torch.float16, None, torch.float16),
        (torch.bfloat16, torch.bfloat16, "f32", torch.float32),
        (torch.float32, torch.float32, "bf16", torch.bfloat16),
        (torch.float16, torch.bfloat16, None, torch.float32),
        (torch.int8, torch.bfloat16, None, torch.bfloat16),
        (torch.int8, torch.int8, None, torch.int32),
        (torch.uint8, torch.int8, None, torch.int32),
        (torch.int64, torch.int32, None, torch.int64),
    ],
)
def test_sums_are_wide_and_round_once(left, right, out_dtype, result):
    x, y = (randn(3, 50).abs() * 12).round().to(left), (randn(50, 4) * 12).round().to(right)
    graph = build(lambda a, b: a.matmul(b, out_dtype=out_dtype), x, y)
    assert_computes(graph, [x, y], (x.double() @ y.double()).to(result), rtol=0, atol=0)


def test_linear_adds_its_bias_before_it_rounds():
    x, w, bias = (torch.tensor(v).bfloat16() for v in ([[256.0, 1]], [[1.0, 1]], [1.0]))
    graph = build(lambda *values: values[0].linear(*values[1:]), x, w, bias)
    assert_computes(graph, [x, w, bias], torch.tensor([[258.0]]).bfloat16(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x: x @ x, "the columns of f32[n, 6] do not match the rows of f32[n, 6]"),
        (lambda x: x[:, :1] @ x.T, "do not match"),
        (lambda x: x @ x.sum(), "needs at least one dimension on each side"),
        (lambda x: x @ 2, "matmul: needs a tensor, not 2"),
        (lambda x: x.reshape([-1, 2, 3]) @ x.T.reshape([2, 3, -1]), "do not fit: n meets 2"),
        (lambda x: (x > 0) @ (x.T > 0), "needs numbers, not bools"),
        (lambda x: x.matmul(x.T, out_dtype="i32"), "a product of f32 cannot give i32"),
        (lambda x: x.cast("i8").matmul(x.T.cast("i8"), "f16"), "a product of i8 cannot give f16"),
        (lambda x: x.linear(x.T), "the weight must be [outputs, inputs]"),
        (lambda x: x.linear(x[0]), "the weight must be [outputs, inputs]"),
        (lambda x: x.linear(x, x[0]), "do not broadcast"),
        (lambda x: x[0].linear(x, x @ x.T), "the bias f32[n, n] does not fit"),
        (lambda x: x.linear(x, x[:, 0].cast("i32")), "the bias i32[n] does not fit"),
        (lambda x: x.einsum(x, equation="ij->i"), "no equation for two operands"),
        (lambda x: x.einsum(x, equation="i1,ij"), "no equation for two operands"),
        (lambda x: x.einsum(x, equation="ijk,ij"), "'ijk' does not have a letter for each"),
        (lambda x: x.einsum(x, equation="i,ij"), "'i' does not have a letter for each"),
        (lambda x: x.einsum(x, equation="ii,ij"), "diagonals are not supported"),
        (lambda x: x.einsum(x, equation="ij,kj->iz"), "with 'z', which no operand has"),
        (lambda x: x.einsum(x, equation="ij,jk"), "do not fit: 6 meets n"),
    ],
)
def test_errors(make, message):
    with pytest.raises(GraphError, match=re.escape(message)):
        make(Builder().input("x", "f32[n, 6]"))


@pytest.mark.parametrize(
    "expression",
    [
        "x @ y, x.mm(y), x.mv(y[:, 0]), x[0].dot(x[1]), x[0].vdot(x[1]), x[0].outer(y[0])",
        "b @ y, b.bmm(b.mT), x @ b.mT, b[:, None] @ b.mT, torch.tensordot(b, x, ([1, 2], [0, 1]))",
        "F.linear(x, y.T), F.linear(b, y.T, y[0]), F.linear(x[0], y.T, y[0]), torch.inner(x, x)",
        "y[0].addmm(x, y), y[0].addmm(x, y, beta=0.5, alpha=3), (y[0] * INF).addmm(x, y, beta=0)",
        "x[:, 0].addmv(x, y[:, 0], alpha=2), b[..., :1].baddbmm(b, b.mT, beta=2)",
        "torch._int_mm((x * 40).char(), (y * 40).char()), x.long() @ (y * 9).long()",
        "x.int() @ (y * 9).int(), (x * 40).char() @ (y * 40).char()",
        "x.half() @ y.half(), F.linear(x.bfloat16(), y.T.bfloat16(), y[0].bfloat16())",
    ],
)
def test_aten_products(expression):
    def function(x, y, b):
        return eval(expression)

    tensors = [randn(3, 4), randn(4, 5), randn(2, 3, 4)]
    assert_computes(from_torch(function, tensors), tensors, function(*tensors))


KEEP = (randn(5, 7) > 0) & (torch.arange(5) != 2)[:, None]  # Row 2 is wholly masked.


@pytest.mark.parametrize(
    ("groups", "options"),
    [
        (4, {}),
        (4, {"is_causal": True, "scale": 0.3}),
        (2, {"enable_gqa": True}),
        (1, {"enable_gqa": True, "is_causal": True}),
        (4, {"attn_mask": KEEP}),
        (4, {"attn_mask": randn(4, 1, 7)}),
        (4, {"attn_mask": torch.where(KEEP, 0, -INF)}),
    ],
)
def test_aten_attention(groups, options):
    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, **options)

    tensors = [randn(2, 4, 5, 8), randn(2, groups, 7, 8), randn(2, groups, 7, 6)]
    assert_computes(from_torch(attend, tensors), tensors, attend(*tensors))


def test_attention_with_dropout_is_refused():
    with pytest.raises(UnsupportedError, match="dropout is random"):
        from_torch(lambda x: F.scaled_dot_product_attention(x, x, x, dropout_p=0.1), [randn(2, 3)])


def test_attention_shares_heads_only_as_pytorch_does():
    def attend(enable_gqa):
        return lambda q, k: F.scaled_dot_product_attention(q, k, k, enable_gqa=enable_gqa)

    one, two, three, four = (torch.randn(2, heads, 5, 8) for heads in (1, 2, 3, 4))
    for enable_gqa, *args in ((True, four, two), (False, four, one), (False, one, four)):
        result = simulate(from_torch(attend(enable_gqa), args), "nvidia")(*args)
        torch.testing.assert_close(result, attend(enable_gqa)(*args))
    for enable_gqa, *args in ((False, four, two), (True, four, three)):
        with pytest.raises(CodegenError, match=r"broadcast|must divide"):
            from_torch(attend(enable_gqa), args)
