"""Traced functions against eager PyTorch, and what tracing refuses."""

import dataclasses
import itertools
import operator

import pytest
import torch
import torch.nn.functional as F
from graph.oracle import INF, assert_computes, randn
from torch import nn
from workloads import WORKLOADS

from codegen.gen.importers.aten import DECOMPOSED, RULES
from codegen.gen.importers.pytorch import from_torch
from codegen.ir.errors import ArgumentError, GraphError, UnsupportedError

X, Y = randn(4, 6), randn(6, 4).reshape(4, 6).flip(0)
INDEX = torch.tensor([3, 0, 2, 2])
aten = torch.ops.aten


def check(fn, *args, **tolerances):
    graph = from_torch(fn, args)
    assert_computes(graph, args, fn(*args), **tolerances)
    return graph


def ops_of(graph):
    return [node.op.op for node in graph.nodes]


def overwrite(x, y):
    z = x + 1
    z[1] = y[0]
    z[:, 1:3] *= 2
    z[..., ::2] = 7
    z.t()[-1].neg_()
    z[z < 0] = 0.5
    z.view(-1)[3:5].zero_()
    z.chunk(2, 1)[1].add_(y[:, :3].half(), alpha=2)
    mask = y > 1
    mask &= x > 0
    mask |= x < -1
    return z.clamp_(max=5).masked_fill_(mask, -INF)


def fill_empty(x, y):
    z = torch.empty_like(x, dtype=torch.float16)
    z[:2], z[2:] = y[2:], 1
    return z


EXPRESSIONS = """
torch.add(x, y, alpha=2), torch.sub(x, 3, alpha=0.5), 1 - x, torch.rsub(x, y, alpha=3), 2 / x, 2**x
x // y, x % 0.7, x.fmod(y), x.div(y, rounding_mode="trunc"), x.square(), x.abs() ** y, 5 % x
x.clamp(-1, 0.5), x.clamp(min=y), i.clamp(0.5), x.clamp_max(0), torch.max(x, y), x.round(decimals=1)
x.erfc(), x.sgn(), x.frac(), x.lerp(y, 0.3), x.addcmul(x, y, value=2), x.addcdiv(x, y), x.sinc()
x.log().nan_to_num(), x.isfinite(), x.isposinf(), x.isneginf(), x.logaddexp(y), x.xlogy(y), x.logit()
x.deg2rad(), x.rad2deg(), x.heaviside(y), torch.special.ndtr(x), torch.isclose(x, y, atol=1)
(x > 0) & ~(y <= 0) | (x == y), x.logical_xor(i[:, None]), (x > 0) + (y > 0), i ^ 1, (x > 0) * y
torch.where(x > 0, 1.0, 0), torch.where(x > 0, i[:, None], y.half()), x.masked_fill(y > 0, -INF)
F.elu(x), F.celu(x, 2), F.selu(x), F.mish(x), F.hardswish(x), F.hardsigmoid(x), F.relu6(x * 9)
F.glu(x), F.logsigmoid(x), F.softplus(x), F.softplus(x, 2, 1), F.softsign(x), F.leaky_relu(x, 0.3)
F.hardshrink(x), F.softshrink(x), F.threshold(x, 0.1, 2), F.prelu(x, y[0]), F.tanhshrink(x)
F.gelu(x, approximate="tanh"), F.dropout(x, 0.5, training=False), F.normalize(x), F.softmin(x, 0)
x.half().softmax(1, dtype=torch.float32), x[0, 0].log_softmax(0), aten._safe_softmax(x, 1)
x.sum(), x.sum(1, dtype=torch.float16), x.sum(0, dtype=torch.int32), i.mean(dtype=torch.float32)
x.prod(1), x.amax(), x.amin((0, 1), True), x.max(), *x.min(1), x.argmax(), (x > 0).all(1), x.any()
x.var(), x.std(1, False), *torch.std_mean(x, 0, keepdim=True), *x.aminmax(dim=1), x[0, 0].sum(0)
x.norm(), x.norm(1, 0), x.norm(INF, 1), x.log().nansum(), x.count_nonzero(), i.logsumexp(0)
F.cosine_similarity(x, y), F.mse_loss(x, y), F.smooth_l1_loss(x, y), F.huber_loss(x, y), F.l1_loss(x, y)
F.cross_entropy(x, i), F.cross_entropy(x, i, ignore_index=2, label_smoothing=0.1)
F.cross_entropy(x.view(4, 6, 1, 1), i.view(4, 1, 1), reduction="none")
F.binary_cross_entropy_with_logits(x, y.sigmoid()), F.binary_cross_entropy(x.sigmoid(), y.sigmoid())
F.layer_norm(x, [6], None, y[0]), *torch.native_layer_norm(x, [4, 6], y, x, 0.1), F.rms_norm(x, [6])
*torch.native_group_norm(x, y[0], None, 4, 6, 1, 2, 0.1), F.batch_norm(x, y[0], y[1].abs(), y[2])
F.instance_norm(x[None]), F.batch_norm(x, None, None, training=True)
x.T.reshape(2, -1), x.flatten(), x[None].movedim(0, 2), x[:, None].squeeze((0, 1)), x.mT.contiguous()
x[-1, 1:-1:2], x.narrow(1, -3, 2), x[0].expand(2, -1), x.flip(0, 1), x.view_as(y), x[:0], x.detach()
*x.chunk(4, 1), *x.split([1, 3]), *x.unbind(), *x.tensor_split(3), x.roll(2, 1), x.rot90()
torch.cat([x, i[:, None], x.new_empty(0)], 1), torch.stack([x, y], -1), torch.vstack([x, y])
x.repeat(2, 1, 2), x.repeat_interleave(2, 1), x.tril(), x.triu(1), F.pad(x, (1, -2, 0, 2), value=3)
F.pixel_shuffle(x.view(1, 4, 2, 3), 2), F.pixel_unshuffle(x[None], 2), F.channel_shuffle(x[..., None], 2)
torch.outer(x[0], y[0]), torch.linalg.cross(x[:, :3], y[:, :3]), x.diff(), *torch.meshgrid(i, i, indexing="ij")
x[i], x[:, i - 4], x[i, i], x.view(4, 1, 6)[i, :, i[:, None]], x[None][:, i, -i], x[[0, 2]]
x.index_select(1, i), F.embedding(i.view(2, 2), x), x.gather(1, i[:, None]), F.one_hot(i, 5)
x.take_along_dim(i[:, None], 1), x.diagonal(), x.diagonal(-1, 1, 0), x.log().fmax(y.log()), x.fmin(y)
torch.arange(5), torch.arange(1, 2, 0.25), torch.arange(9, 0, -2), torch.arange(3.0), torch.eye(3)
torch.ones(2), x.new_zeros(2, 1), torch.full_like(i, 2.5), x.new_full([1], torch.nan), torch.tensor([1, 2.5])
x.to(torch.int32), x.type_as(i), x.bool(), x.to("cpu", torch.bfloat16), x * torch.tensor(2), i.byte() + 300
aten.gelu_backward(y, x), aten.silu_backward(y, x), aten.sigmoid_backward(y, x), aten.tanh_backward(y, x)
aten.threshold_backward(y, x, 0), aten.leaky_relu_backward(y, x, 0.1, False), aten.hardtanh_backward(y, x, -1, 1)
aten._softmax_backward_data(y, x, 1, x.dtype), aten._log_softmax_backward_data(y, x, 1, x.dtype)
aten.elu_backward(y, 1, 1, 1, False, x)
aten.native_layer_norm_backward(y, x, [6], x[:, :1] + 0, y[:, :1] + 0, y[0], y[1], [True] * 3)
""".strip().splitlines()  # noqa: E501


@pytest.mark.parametrize("source", EXPRESSIONS, ids=lambda source: source[:40])
def test_ops(source):
    assert check(eval(f"lambda x, y, i: ({source})"), X, Y, INDEX).name == "lambda"


def test_the_tables_name_real_ops():
    assert [name for name in [*RULES, *DECOMPOSED] if not hasattr(aten, name)] == [
        "convert_element_type"
    ]


@pytest.mark.parametrize("fn", [overwrite, fill_empty])
def test_in_place_ops_on_intermediates(fn):
    assert list(check(fn, X, Y).inputs) == ["x", "y"]


@pytest.mark.parametrize("apply", [operator.add, operator.mul, operator.truediv, operator.lt])
def test_promotion(apply):
    dtypes = [torch.bool, torch.int8, torch.int64, torch.float16, torch.bfloat16, torch.float32]
    vectors = [torch.tensor([1, 100.25, 3]).to(dtype) for dtype in dtypes]
    scalars = [torch.tensor(100.26).to(dtype) for dtype in dtypes]

    def every_pair(*tensors):
        return [apply(*pair) for pair in itertools.product(tensors, repeat=2)]

    assert len(check(every_pair, *vectors, *scalars, rtol=0.01, atol=0).outputs) == 144


@pytest.mark.parametrize("name", [name for name, w in WORKLOADS.items() if not w.flops])
def test_workloads(name):
    workload = WORKLOADS[name]
    full = [torch.empty(arg.shape, dtype=arg.dtype, device="meta") for arg in workload.args]
    graph = from_torch(workload.fn, full)
    shapes = [tuple(output.shape) for output in torch.utils._pytree.tree_leaves(workload.fn(*full))]
    assert graph.name == name
    assert [graph.types[output].shape for output in graph.outputs] == shapes


@pytest.mark.parametrize("name", [name for name, w in WORKLOADS.items() if not w.flops])
def test_workloads_on_few_rows(name):
    workload = WORKLOADS[name]
    rows = workload.args[0].shape[0]
    torch.manual_seed(0)
    args = []
    for arg in workload.args:
        shape = tuple(
            3 if size == rows and len(arg.shape) + (arg.dtype == torch.int64) > 1 else size
            for size in arg.shape
        )
        if len(shape) == 4:
            shape = (*shape[:2], min(shape[2], 5), shape[3])
        made = dataclasses.replace(arg, shape=shape).make("cpu")
        # In f32, so that the two sides' roundings cannot tip a quantised value or an argmax.
        args.append(made.float() if made.is_floating_point() else made)
    expected = torch.utils._pytree.tree_leaves(workload.fn(*args))
    assert_computes(from_torch(workload.fn, args), args, expected, rtol=1e-4, atol=1e-4)


def test_high_level_ops_stay_whole():
    def fn(x, w):
        x = F.layer_norm(F.rms_norm(x, [6], w), [6], w, w)
        return torch.var_mean(F.silu(F.gelu(F.group_norm(x, 2))).softmax(-1))

    expected = ["rms_norm", "layer_norm", "group_norm", "gelu", "silu", "softmax", "var", "mean"]
    assert ops_of(check(fn, X, Y[0])) == expected


def test_names_and_arguments_that_are_not_tensors():
    def fn(add, scale, *rest, unused=None):
        return {"a": add + scale, "b": [rest[1]]}

    graph = from_torch(fn, [X, 2.0, X, Y], name="given")
    assert (graph.name, list(graph.inputs)) == ("given", ["add", "rest_0", "rest_1"])
    assert_computes(graph, [X, X, Y], [X + 2, Y])
    assert ops_of(from_torch(torch.exp, X)) == ["exp"]


def test_modules_and_captured_tensors():
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(
                nn.RMSNorm(6), nn.BatchNorm1d(6), nn.Dropout(), nn.ReLU(True)
            )
            self.register_buffer("shift", Y[:, 0].bfloat16())

        def forward(self, hidden):
            return self.layers(hidden) + self.shift[:, None] * Y.t()[0, 0] * (self.shift + 1).sum()

    block = Block().eval()
    nn.init.normal_(block.layers[0].weight)
    graph = from_torch(block, [X.to("meta")])
    assert (graph.name, list(graph.inputs)) == ("Block", ["hidden"])
    assert graph.node["layers.0.weight"].op.op == graph.node["shift"].op.op == "tensor"
    assert_computes(graph, [X], block(X).detach())
    with pytest.raises(UnsupportedError, match="writes to a parameter, buffer"):
        from_torch(block.train(), [X])
    assert block.layers[1].num_batches_tracked == 0
    with pytest.raises(UnsupportedError, match="no values"):
        from_torch(block.to("meta"), [X])


def last_row_doubled(x, y):
    z = x + y
    z[-1] *= 2
    return z


@pytest.mark.parametrize(
    "fn",
    [
        lambda x, y: (x + y).softmax(0).reshape(-1, 3).view(x.shape[0], 2, 3),
        lambda x, y: x.sum(0) / x.shape[0] + y.mean() * x.numel() ** -0.5,
        lambda x, y: x * torch.arange(x.size(0))[:, None] + torch.ones(y.shape),
        lambda x, y: (x[1:] - y[:-1]).flatten(),
        lambda x, y: (
            x[0],
            x[-1],
            x[:3],
            x[::2],
            x[: x.shape[0] // 2],
            x.select(0, x.shape[0] - 1),
        ),
        lambda x, y: torch.cat([x, y]).chunk(2),
        lambda x, y: (F.layer_norm(x, [6]), F.rms_norm(y, [6]), F.group_norm(x, 2), x.t().var(1)),
        lambda x, y: (F.pad(x, (1, -2, 0, 2)), x.tril(), x.roll(1, 1), F.normalize(y, dim=0)),
        lambda x, y: x[:3].sum(0) / x[:3].shape[0],
        last_row_doubled,
    ],
)
@pytest.mark.parametrize("example_rows", [1, 4])
def test_run_time_sizes(fn, example_rows):
    examples = [X[:example_rows], Y[:example_rows]]
    graph = from_torch(fn, examples, dynamic={"x": {0: "rows"}, "y": {-2: "rows"}})
    assert graph.sizes == {"rows": ("x", 0)}
    for rows in (2, 3, 9):
        args = randn(rows, 6), randn(6, rows).t()
        assert_computes(graph, args, fn(*args))


def test_marked_sizes():
    x = X.clone()
    torch._dynamo.mark_dynamic(x, 0)
    assert_computes(from_torch(lambda x: x.mean(0), [x]), [Y[:3]], Y[:3].mean(0))


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda x: (x @ x.T).cumsum(0).sort()[0], "aten.cumsum, aten.sort"),
        (lambda x: x + torch.rand_like(x), "aten.rand_like"),
        (lambda x: x.view(torch.int32), "aten.view"),
        (lambda x: x.add_(1), "writes to its input 'x'"),
        (lambda x: x[0].zero_(), "writes to its input 'x'"),
        (lambda x: Y.mul_(2) + x, "captured tensor"),
        (lambda x: Y[0].mul_(2) + x, "captured tensor"),
        (lambda x: x if x.sum() > 0 else -x, "depends on a tensor's values"),
        (lambda x: x * x.max().item(), "depends on a tensor's values"),
        (lambda x: x[x > 0], "depends on a tensor's values"),
        (lambda x: x.double().sum(), "torch.float64"),
        (lambda x: None, "must return"),
        (lambda x: x if x.shape[0] > 3 else -x, "branches on a run-time size: rows > 3"),
        (lambda x: x if x.shape[0] == 1 else -x, "branches on a run-time size"),
        (lambda x: x + Y, "only where the run-time size rows is 4"),
        (lambda x: x / len(x), "only where the run-time size rows is 4"),
    ],
)
def test_refusals(fn, message):
    before = Y.clone()
    with pytest.raises(UnsupportedError, match=message):
        from_torch(fn, [X], dynamic={"x": {0: "rows"}})
    assert torch.equal(Y, before)


def test_bad_calls():
    for args, dynamic, message in [
        ([X], None, "do not fit"),
        ([X, Y], {"z": {0: "n"}}, "not an input"),
        ([X, Y], {"x": {2: "n"}}, "out of range"),
        ([X, Y], {"x": {0: "n", 1: "n"}}, "'n' is 6 in 'x', but 4"),
        ([X, Y], {"x": {0: "two words"}}, "plain name"),
        ([X, Y], {"x": [0]}, "must map"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            from_torch(lambda x, y: x + y, args, dynamic=dynamic)
    with pytest.raises(GraphError, match="tracing lambda failed"):
        from_torch(lambda x, y: x + y.T, [X, Y])
    with pytest.raises(UnsupportedError, match=r"input 'x' is torch\.float64"):
        from_torch(lambda x: x, [X.double()])
