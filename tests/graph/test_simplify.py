"""What `simplify` removes. That it keeps each op's result is checked with the op itself."""

import contextlib
import random

import pytest
import torch
from graph.oracle import PRIMITIVES, assert_computes, randn, run

from codegen.gen.passes.simplify import simplify
from codegen.ir.builder import Builder
from codegen.ir.dtypes import DType
from codegen.ir.errors import GraphError, UnsupportedError
from codegen.ir.ops.pointwise import DEFINITIONS

X = randn(3, 4)


def graph_of(make):
    builder = Builder()
    result = make(builder, builder.input("x", "f32[n, 4]"))
    return builder.build(*result if isinstance(result, tuple) else [result])


@pytest.mark.parametrize(
    ("make", "ops"),
    [
        (lambda b, x: x * (b.full((), 2.0) + 3).sqrt(), "mul"),
        (lambda b, x: x * b.full([1, 1], 2.0).T.broadcast_to([1, 4]), "mul"),
        (lambda b, x: x + b.constant([1.0, 2, 3, 4]).exp().flip(), "tensor add"),
        (lambda b, x: x + b.constant([[1, 2], [3, 4]]).sum(), "tensor add"),
        (lambda b, x: x + b.size("2 * 3"), "add"),
        (lambda b, x: x.exp() + x.exp(), "exp add"),
        (lambda b, x: (x.tanh(), x.exp())[1], "exp"),
        (lambda b, x: (x * 1 / 1).cast("f32").T.T.exp(), "transpose transpose exp"),
        (lambda b, x: x.reshape([-1]).reshape([-1, 2]).reshape([-1, 4])[:].exp(), "exp"),
        (lambda b, x: b.concat(x[:, :0], x, axis=1).exp(), "exp"),
        (lambda b, x: x[:, None].sum(1).exp(), "add exp"),
        (lambda b, x: x**2, "mul"),
        (lambda b, x: x / 4, "mul"),
        (lambda b, x: x / 3, "div"),
        (lambda b, x: x, "copy"),
        (lambda b, x: (x * 0.0, x * -0.0), "mul mul"),
    ],
)
def test_what_is_left(make, ops):
    graph = graph_of(make)
    assert " ".join(node.op.op for node in simplify(graph, PRIMITIVES, {}).nodes) == ops
    assert_computes(graph, [X], run(graph, [X]))


@pytest.mark.parametrize("dtype", [DType.I8, DType.I64, DType.BF16, DType.F32])
@pytest.mark.parametrize("name", DEFINITIONS)
def test_folding_gives_what_running_would(name, dtype):
    definition = DEFINITIONS[name]
    if dtype.is_float and name.startswith("bitwise"):
        dtype = DType.I32
    if name == "pow" and dtype.is_integer:
        dtype = DType.F32
    numbers = [-7.3, 2.1, 5] if dtype.is_float else [100, 3, 5]
    builder = Builder()
    uniform = [builder.full([2], number, dtype) for number in numbers[: definition.arity]]
    stored = [builder.constant([n, 1], dtype) for n in numbers[: definition.arity]]
    if name == "where":
        uniform[0], stored[0] = uniform[0] > 0, stored[0] > 1
    graph = builder.build(builder.op(name, *uniform), builder.op(name, *stored))
    assert {n.op.op for n in simplify(graph, PRIMITIVES, {}).nodes} == {"full", "tensor", "copy"}
    assert_computes(graph, [], run(graph, []), rtol=0, atol=0)


def test_expansions_share_their_steps():
    graph = simplify(graph_of(lambda b, x: (x.softmax(), x.log_softmax())), PRIMITIVES, {})
    ops = [node.op.op for node in graph.nodes]
    assert [ops.count(op) for op in ("max", "exp", "sum")] == [1, 1, 1]


def test_a_large_constant_is_not_written_out():
    graph = graph_of(lambda b, x: b.constant([1.0, 2.0]).broadcast_to([10**9, 2]) + 1)
    stored = [node.op for node in simplify(graph, PRIMITIVES, {}).nodes if node.op.op == "tensor"]
    assert [op.shape for op in stored] == [(2,)]


def test_values_keep_their_names_and_sources():
    graph = simplify(graph_of(lambda b, x: x.softmax(name="p").exp(name="y")), PRIMITIVES, {})
    assert graph.outputs == ("y",)
    assert graph.node["y"].args == ("p",)
    assert {node.source for node in graph.nodes} == {"p", "y"}


def test_native_ops_are_kept():
    graph = graph_of(lambda b, x: x.sigmoid())
    assert [node.op.op for node in simplify(graph, PRIMITIVES | {"sigmoid"}, {}).nodes] == [
        "sigmoid"
    ]
    with pytest.raises(UnsupportedError, match=r"'sigmoid'.*no exp"):
        simplify(graph, PRIMITIVES - {"exp"}, {})


def test_sizes_are_renamed_everywhere():
    graph = graph_of(lambda b, x: x.reshape(["2 * n", 2]).mean(0) + b.arange("n").sum())
    renamed = simplify(graph, PRIMITIVES, {"n": "rows"})
    assert list(renamed.sizes) == ["rows"]
    torch.testing.assert_close(run(renamed, [X]), run(graph, [X]))


def test_a_deep_diamond_needs_no_recursion():
    def make(builder, x):
        for _ in range(1500):
            x = x.sin() + x.sin()
        return x

    assert len(simplify(graph_of(make), PRIMITIVES, {}).nodes) == 3000


STEPS = [
    lambda a, b: a + b,
    lambda a, b: a * b,
    lambda a, b: a.maximum(b) - 1,
    lambda a, b: (a < b).where(a, 2),
    lambda a, b: (a < b).where(0.1, b),
    lambda a, b: a // 3 + a % 3,
    lambda a, b: a * 1,
    lambda a, b: a / 2,
    lambda a, b: a**2,
    lambda a, b: a**0,
    lambda a, b: a.cast(b.dtype),
    lambda a, b: a.T,
    lambda a, b: a.reshape([-1]).reshape(b.shape),
    lambda a, b: a.flip()[1:],
    lambda a, b: a[None].sum(0),
    lambda a, b: a.sum(-1, True),
    lambda a, b: a.argmax(0, True),
    lambda a, b: a.any(0),
    lambda a, b: a.concat(b),
    lambda a, b: a.pad([[1, 0]] * a.rank, 1),
    lambda a, b: a.broadcast_to(b.shape),
]


@pytest.mark.parametrize("seed", range(40))
def test_random_mixtures_of_inputs_and_constants(seed):
    rng, builder = random.Random(seed), Builder()
    values = [builder.input("x", "f32[n, 4]"), builder.input("k", "i8[4]")]
    for dtype in rng.sample([dtype for dtype in DType if not dtype.is_fp8], 3):
        values += [builder.full([4], 3, dtype), builder.constant([[1, 0, 2, 5]], dtype)]
    while len(values) < 40:
        with contextlib.suppress(GraphError):
            values.append(rng.choice(STEPS)(rng.choice(values), rng.choice(values)))
    graph, inputs = builder.build(*values), [(X * 2).round(), torch.tensor([-3, 0, 2, 4]).char()]
    assert_computes(graph, inputs, run(graph, inputs), rtol=0.02, atol=1e-3)
