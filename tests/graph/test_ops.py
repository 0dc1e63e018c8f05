"""Every op that is not pointwise against PyTorch, and the errors of its type rule."""

import pytest
import torch
import torch.nn.functional as F
from graph.oracle import INF, NAN, assert_computes, build, randn

from codegen.gen.importers import load, save
from codegen.ir.builder import Builder
from codegen.ir.errors import GraphError
from codegen.ir.ops import OPS
from codegen.ir.ops.pointwise import DEFINITIONS

X, W, B = randn(2, 6, 4), randn(4), randn(4).flip(0)
INDEX = torch.tensor([[[3, 0, 0], [1, 5, 2]]])
AWKWARD = torch.tensor(
    [[1, NAN, 9, NAN], [5, 7, 7, 0], [-INF] * 4, [INF, 0, -INF, INF], [-INF, -INF, 0, 0], [0.0] * 4]
)
SAMPLES = {
    "f32": X,
    "bf16": X.bfloat16(),
    "awkward": AWKWARD,
    "empty": torch.zeros(0, 5),
    "single": randn(3, 1),
    "i8": (X * 50).clamp(-128, 127).to(torch.int8),
    "bool": X > 0,
}
REDUCTIONS = {
    **{name: getattr(torch, name) for name in ("sum", "prod", "argmax", "argmin", "any", "all")},
    "max": torch.amax,
    "min": torch.amin,
    "mean": lambda x, *args: torch.mean(x if x.is_floating_point() else x.float(), *args),
    "logsumexp": torch.logsumexp,
    "var": lambda x, axis, keep: torch.var(x, axis, correction=0, keepdim=keep),
    "std": lambda x, axis, keep: torch.std(x, axis, correction=0, keepdim=keep),
}
CASES = {
    "cast": (lambda x: x.cast("f16"), torch.Tensor.half, X),
    "reshape": (lambda x: x.reshape([4, -1, 3]), lambda x: x.reshape(4, -1, 3), X),
    "reshape empty": (lambda x: x.reshape([5, 0, 2]), lambda x: x.reshape(5, 0, 2), X[:0]),
    "transpose": (lambda x: x.transpose([-1, 0, 1]), lambda x: x.permute(2, 0, 1), X),
    "transpose square": (lambda x: x.T, torch.t, randn(3, 3)),
    "slice": (lambda x: x[1, -5:99:2, None, ..., -1], lambda x: x[1, -5:99:2, None, ..., -1], X),
    "slice to nothing": (lambda x: x[:, 4:2], lambda x: x[:, 4:2], X),
    "broadcast_to": (lambda x: x.broadcast_to([3, 2, 4]), lambda x: x.expand(3, 2, 4), W),
    "flip": (lambda x: x.flip([0, -1]), lambda x: x.flip(0, -1), X),
    "expand_dims": (lambda x: x.expand_dims(-2), lambda x: x.unsqueeze(-2), X),
    "squeeze": (lambda x: x.squeeze(), torch.squeeze, randn(1, 3, 1)),
    "concat": (
        lambda *x: x[0].builder.concat(x, axis=-1),
        lambda *x: torch.cat(x, -1),
        *(X.half(), X[..., :0], X.int()),
    ),
    "stack": (lambda a, b: a.stack(b, axis=-1), lambda *x: torch.stack(x, -1), W, B.bfloat16()),
    "pad": (
        lambda x: x.pad([[0, 0], [2, 0], [1, 3]], -INF),
        lambda x: F.pad(x, (1, 3, 2, 0), value=-INF),
        X,
    ),
    "pad empty": (lambda x: x.pad([[1, 1]], 7), lambda x: F.pad(x, (1, 1), value=7), W[:0]),
    "gather": (lambda x, i: x.gather(i, 1), lambda x, i: x.gather(1, i), X, INDEX),
    "take": (lambda x, i: x.take(i, 1), lambda x, i: x[:, i], X, INDEX - 3),
    "take outside": (
        lambda x, i: x.take(i),
        lambda x, i: torch.tensor([NAN, x[0], NAN]),
        *(W, torch.tensor([4, -4, -5])),
    ),
    "full": (lambda x: x.builder.full([2], 0.1, "bf16"), lambda x: x.bfloat16()[:2] * 0 + 0.1, W),
    "constant": (
        lambda x: x + x.builder.constant([[1, 2, 3, -INF], [0.5, NAN, 0, 1e-7]]),
        lambda x: x + torch.tensor([[1, 2, 3, -INF], [0.5, NAN, 0, 1e-7]]),
        W,
    ),
    "tensor": (
        lambda x: x.builder.tensor("i8", [2, 2], b"\x01\xfb\xff\xff"),
        lambda x: torch.tensor([[1, -5], [-1, -1]], dtype=torch.int8),
        W,
    ),
    "iota": (lambda x: x.builder.iota([2, 3], -1), lambda x: torch.arange(3).expand(2, 3), W),
    "arange": (lambda x: x.builder.arange(9, -2, 4, "f32"), lambda x: torch.arange(-2.0, 9, 4), W),
    "size": (lambda x: x.builder.size("2 * 3"), lambda x: torch.tensor(6), W),
    "matmul": (lambda x, w: x @ w, torch.matmul, X, W),
    "linear": (lambda x, w, b: x.linear(w, b), F.linear, X, X[0], randn(6)),
    "einsum": (
        lambda x, y: x.einsum(y, equation="bmk,bnk->nbm"),
        lambda x, y: torch.einsum("bmk,bnk->nbm", x, y),
        *(X, X[:, :3]),
    ),
    "gelu": (lambda x: x.gelu(), F.gelu, X * 4),
    "gelu tanh": (lambda x: x.gelu("tanh"), lambda x: F.gelu(x, approximate="tanh"), X * 4),
    "leaky_relu": (lambda x: x.leaky_relu(0.2), lambda x: F.leaky_relu(x, 0.2), AWKWARD),
    "layer_norm": (
        lambda x, w, b: x.layer_norm(w, b),
        lambda x, *p: F.layer_norm(x, [4], *p),
        X,
        W,
        B,
    ),
    "layer_norm of two axes": (
        lambda x: x.layer_norm(normalized_shape=[6, 4], eps=0.1),
        lambda x: F.layer_norm(x, [6, 4], eps=0.1),
        X.half(),
    ),
    "layer_norm far from zero": (
        lambda x: x.layer_norm(),
        lambda x: F.layer_norm(x.double(), [4]).float(),
        torch.tensor([30000.0, 30002, 30004, 30006]),
    ),
    "rms_norm": (lambda x, w: x.rms_norm(w), lambda x, w: F.rms_norm(x, [4], w), X * 1e-3, W),
    "group_norm": (
        lambda x, w, b: x.group_norm(w, b, num_groups=3),
        lambda x, w, b: F.group_norm(x, 3, w, b),
        *(X, randn(6), randn(6).flip(0)),
    ),
    "var with ddof": (lambda x: x.var([0, 2], ddof=1), lambda x: x.var([0, 2]), X),
    "sum of all": (lambda x: x.sum(keepdims=True), lambda x: x.sum().reshape(1, 1, 1), X),
    "argmax of all": (lambda x: x.argmax(), torch.argmax, X),
}


def test_every_op_has_a_case():
    covered = {case.split()[0] for case in CASES} | {*REDUCTIONS, "softmax", "log_softmax"}
    assert OPS.keys() - DEFINITIONS.keys() <= covered


@pytest.mark.parametrize("case", CASES)
def test_meaning_and_type(case):
    make, eager, *tensors = CASES[case]
    assert_computes(build(make, *tensors), tensors, eager(*tensors))


@pytest.mark.parametrize("suffix", [".yaml", ".json"])
@pytest.mark.parametrize("case", CASES)
def test_attributes_survive_a_file(case, suffix, tmp_path):
    make, eager, *tensors = CASES[case]
    graph, path = build(make, *tensors), tmp_path / f"saved{suffix}"
    save(graph, path)
    assert str(load(path)) == str(graph)
    assert_computes(load(path), tensors, eager(*tensors))


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions(name, sample):
    x = SAMPLES[sample]
    for axis, keep in ((0, False), (-1, True)):

        def make(value, axis=axis, keep=keep):
            return value.builder.op(name, value, axis, keep)

        no_extreme = not x.shape[axis] and name.endswith(("max", "min"))
        if no_extreme or (name in ("var", "std", "logsumexp") and not x.is_floating_point()):
            with pytest.raises(GraphError, match=r"empty axis|needs a float"):
                build(make, x)
            continue
        wide = x.float() if x.is_floating_point() or name.startswith("arg") else x
        expected = REDUCTIONS[name](wide, axis, keep)
        if expected.is_floating_point() and x.is_floating_point():
            expected = expected.to(x.dtype)
        assert_computes(build(make, x), [x], expected)


@pytest.mark.parametrize("sample", ["f32", "bf16", "awkward", "empty", "single"])
@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("axis", [0, -1])
def test_softmax(name, sample, axis):
    x = SAMPLES[sample]
    expected = getattr(torch, name)(x.float(), axis).to(x.dtype)
    assert_computes(build(lambda v: v.builder.op(name, v, axis), x), [x], expected)


BOUNDS = [None, 0, 1, 2, 6, -1, -2, -6]


@pytest.mark.parametrize("start", BOUNDS)
@pytest.mark.parametrize("step", [1, 2])
def test_slices_of_a_run_time_size(start, step):
    builder = Builder()
    x = builder.input("x", "i64[n]")
    graph = builder.build(*(x[start:stop:step][1:] for stop in BOUNDS))
    for n in range(9):
        data = torch.arange(n)
        assert_computes(graph, [data], [data[start:stop:step][1:] for stop in BOUNDS])


def test_equal_slices_of_a_run_time_size_have_equal_types():
    x = Builder().input("x", "f32[n]")
    assert x[1:-1].type == x[2:].type == x[:-2].type == x[1:][1:].type
    shorter = x
    for _ in range(100):
        shorter = shorter[1:]
    assert shorter.type == x[100:].type


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x: x + x.T, "do not broadcast"),
        (lambda x: x.reshape([-1, 4]), "cannot reshape"),
        (lambda x: x.reshape([-1, -1]), "cannot reshape"),
        (lambda x: x.reshape(["m", 6]), "cannot reshape"),
        (lambda x: x.transpose([0]), "must list all 2 axes"),
        (lambda x: x.sum([1, -1]), "twice"),
        (lambda x: x.softmax(2), "axis 2 is out of range"),
        (lambda x: x.argmax([0, 1]), "one axis"),
        (lambda x: x.squeeze(1), "not of size 1"),
        (lambda x: x[:, 6], "index 6 is out of range"),
        (lambda x: x[:, -7], "index -7 is out of range"),
        (lambda x: x[::0], "step"),
        (lambda x: x[x], "use take or gather"),
        (lambda x: x.slice(1, 0, "m"), "no input has a size called 'm'"),
        (lambda x: x.broadcast_to([6]), "cannot broadcast"),
        (lambda x: x.concat(x.T), "differ outside axis"),
        (lambda x: x.take(x), "integer indices"),
        (lambda x: x.where(1, 0), "bool condition"),
        (lambda x: x & 1, "not defined for f32"),
        (lambda x: x.cast("i32") + 2**31, "does not fit in i32"),
        (lambda x: x + 10**400, "does not fit"),
        (lambda x: x.cast("i8").pad([[0, 0], [1, 1]], INF), "does not fit in i8"),
        (lambda x: x.layer_norm(x[0, :3]), "needs shape"),
        (lambda x: x.group_norm(num_groups=4), "does not split"),
        (lambda x: x.builder.constant([[1], [2, 3]]), "differ in length"),
        (lambda x: x.builder.full([-2], 0), "negative size"),
        (lambda x: x + Builder().input("y", "f32"), "another builder"),
        (lambda x: x.exp(name="x"), "already taken"),
        (lambda x: x.builder.build(y=3), "each a value"),
        (lambda x: 1 if x > 0 else 0, "no truth value"),
        (list, "no fixed length"),
    ],
)
def test_type_errors(make, message):
    with pytest.raises(GraphError, match=message):
        make(Builder().input("x", "f32[n, 6]"))
