"""`torch.compile` with our backend against eager: simulated, and on a GPU where there is one."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import codegen
from codegen.gen.backend import building
from codegen.gen.backend.strides import Layout


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    torch._dynamo.reset()
    torch.manual_seed(0)
    return request.param


class Compiled:
    def __init__(self, fn, device, dynamic=False, **options):
        self.reports = []
        simulate = "nvidia" if device == "cpu" else None
        given = {"simulate": simulate, "products": "codegen", "report": self.reports.append}
        self._run = torch.compile(
            fn, backend=codegen.torch_backend, dynamic=dynamic, options=given | options
        )

    def __call__(self, *args):
        return self._run(*args)

    @property
    def in_pytorch(self):
        return {op for report in self.reports for op, _ in report.in_pytorch}

    @property
    def launches(self):
        return sum(len(report.kernels) for report in self.reports)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv, self.out = nn.RMSNorm(32), nn.Linear(32, 96), nn.Linear(32, 32)

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, 2, 16)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return x + F.gelu(self.out(mixed.transpose(1, 2).flatten(2)))


def close(ours, eager):
    assert_close(ours, eager, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("target", ["nvidia", "amd", "ascend", "linalg"])
def test_the_entry_point_simulates_a_target(target):
    torch._dynamo.reset()
    reports, x = [], torch.randn(5, 64)
    options = {"simulate": target, "report": reports.append}
    run = torch.compile(lambda x: (x * 2).softmax(-1), backend="codegen", options=options)
    assert_close(run(x), (x * 2).softmax(-1))
    assert str(reports[0]) == "codegen, inference: 2 ops in 1 kernel launches, 0 in PyTorch"


@pytest.mark.parametrize("dynamic", [False, True])
def test_inference_is_all_ours(device, dynamic):
    model = Block().to(device)
    run = Compiled(model, device, dynamic)
    with torch.no_grad():
        for shape in [(3, 9), (2, 21)][: 1 + dynamic]:
            x = torch.randn(*shape, 32, device=device)
            close(run(x), model(x))
    assert len(run.reports) == 1 and not run.in_pytorch


@pytest.mark.parametrize("dynamic", [False, True])
def test_gradients(device, dynamic):
    model = nn.Sequential(nn.Embedding(11, 32), nn.LayerNorm(32), nn.Linear(32, 11)).to(device)

    def loss(tokens):
        return F.cross_entropy(model(tokens), tokens.flip(0))

    run = Compiled(loss, device, dynamic)
    for length in (6, 9)[: 1 + dynamic]:
        tokens = torch.randint(11, (length,), device=device)
        close(*(torch.autograd.grad(fn(tokens), [*model.parameters()]) for fn in (run, loss)))
    assert [report.phase for report in run.reports] == ["forward", "backward"]
    assert run.in_pytorch == {"aten.embedding_dense_backward"}


def test_products_may_go_to_the_library_and_layers_share_their_regions(device):
    model = nn.Sequential(*(Block() for _ in range(3))).to(device)
    run, x = Compiled(model, device, products="vendor"), torch.randn(2, 8, 32, device=device)
    with torch.no_grad():
        close(run(x), model(x))
    assert "aten.addmm" in run.in_pytorch and len(run.in_pytorch) == 2
    assert len({kernel.name for kernel in run.reports[0].kernels}) < run.launches


def test_a_mask_that_follows_from_positions_is_worked_out_while_compiling(device):
    def fn(q):
        at = torch.arange(q.shape[2], device=q.device).expand(2, -1)
        sequence = (at.diff(prepend=at[:, :1] - 1) != 1).cumsum(1)
        rows, columns = at.gather(1, at)[:, None, :, None], at[:, None, None]
        mask = (columns <= rows) & (sequence[:, None, :, None] == sequence[:, None, None])
        return F.scaled_dot_product_attention(q, q, q, mask), sequence.T + 2, at.T * 3

    q = torch.randn(2, 2, 24, 16, device=device)
    close((run := Compiled(fn, device))(q), fn(q))
    assert not run.in_pytorch


@pytest.mark.parametrize("first", [0, 1])
def test_a_finite_mask_is_hardened_only_if_every_row_keeps_a_score(device, first):
    def fn(q):
        at = torch.arange(24, device=q.device)
        bias = torch.where(at + first <= at[:, None], 0.0, -65504.0)
        return F.scaled_dot_product_attention(q, q, q, bias)

    building._BUILT.clear()
    q = torch.randn(2, 2, 24, 16, device=device)
    assert_close(Compiled(fn, device)(q), fn(q), rtol=0.02, atol=0.02)
    assert ("-65504" in str(list(building._BUILT))) == bool(first)


def test_attention_under_a_mask_with_repeated_columns_stays_whole(device):
    def fn(q, keep):
        return F.scaled_dot_product_attention(q, q, q, attn_mask=keep.expand(2, 1, 24, 24))

    q, keep = torch.randn(2, 2, 24, 16, device=device), torch.rand(24, 1, device=device) > 0.3
    close((run := Compiled(fn, device))(q, keep), fn(q, keep))
    assert any("scaled_dot_product" in op for op in run.reports[0].compiled)


def test_ops_that_we_lack_run_in_pytorch_and_are_listed(device):
    def fn(x):
        values, order = (x * 2).sort()
        return values.cumsum(1).exp() + order, x.double().sin().float() + 1

    run, x = Compiled(fn, device), torch.rand(4, 5, device=device)
    close(run(x), fn(x))
    assert "1 x aten.sort: codegen has no such op" in str(run.reports[0])
    assert "1 x aten.sin: an operand is torch.float64" in str(run.reports[0])


def test_a_stored_number_is_part_of_the_kernel(device):
    def fn(x):
        return torch.where(x > 0, x, torch.tensor(2.5, device=x.device)) * torch.tensor(3)

    run, x = Compiled(fn, device, cuda_graphs=True), torch.randn(9, device=device)
    assert_close(run(x), fn(x))
    assert run.reports[0].compiled["aten.full"] == 2 and not run.reports[0].notes
    assert len(run.reports[0].kernels[0].arguments) == 2


def test_only_the_op_that_a_target_refuses_leaves_its_region():
    def fn(x):
        return (x + 1).to(torch.float8_e5m2), x.exp()

    run, x = Compiled(fn, "cpu", simulate="ascend"), torch.randn(4, 8)
    assert_close([y.float() for y in run(x)], [y.float() for y in fn(x)])
    assert run.in_pytorch == {"aten._to_copy"} and run.reports[0].compiled.total() == 2


STRIDED = {
    "transposed": lambda x: x.permute(2, 0, 1),
    "columns": lambda x: x[..., 4:],
    "stepped": lambda x: x[:, 1::2, ::3].transpose(0, 1),
    "repeated": lambda x: x[:, :1].expand(4, 5, 12),
    "one_row": lambda x: x[1:2, :, 3],
    "overlapping": lambda x: x.flatten().unfold(0, 5, 2),
}


@pytest.mark.parametrize("name", STRIDED)
def test_strided_inputs_are_read_where_they_lie(device, name):
    x = STRIDED[name](torch.randn(4, 6, 12, device=device))
    run = Compiled(lambda x: x.sin() * 2, device)
    assert_close(run(x), x.sin() * 2, check_stride=True)
    assert (run.launches, run.in_pytorch) == (1, set())
    buffer = Layout.of(x).buffer(x)
    assert buffer.untyped_storage().data_ptr() == x.untyped_storage().data_ptr()
    assert buffer.is_contiguous() == (name != "overlapping")


def test_a_strided_input_may_start_elsewhere(device):
    x, run = torch.randn(4, 12, device=device), Compiled(lambda x: x + 1, device)
    for start in (4, 0, 8):
        assert_close(run(x[:, start : start + 4]), x[:, start : start + 4] + 1)
    assert len(run.reports) == 1


@pytest.mark.parametrize("dynamic", [False, True])
def test_one_stored_number_expanded(device, dynamic):
    g = torch.tensor(3.0, device=device).expand(64, 1)
    run = Compiled(lambda x, g: x * g, device, dynamic)
    assert (run(torch.ones(64, 8, device=device), g) == 3).all() and not run.in_pytorch


def test_outputs_alias_and_are_laid_out_as_in_eager(device):
    def fn(x):
        y = x.transpose(0, 2)[1:] + 1
        return y, y[0].t(), x[1], x.clone()

    x = torch.randn(3, 4, 5, device=device)
    for dynamic in (False, True):
        y, view, row, twin = results = Compiled(fn, device, dynamic)(x)
        assert_close(results, fn(x), check_stride=True)
        assert y.data_ptr() == view.data_ptr() and row.data_ptr() == x[1].data_ptr()
        assert twin.data_ptr() != x.data_ptr()


def test_writing_an_input_that_is_read_elsewhere(device):
    x = torch.arange(2048.0, device=device)[:, None].repeat(1, 1024)
    run = Compiled(lambda x: x.copy_(x + x.flip(0)), device)
    assert run(x) is x and (x == 2047).all() and run.launches == 1


def by_index(cache, new, at):
    cache.index_copy_(1, at, new * 2)
    return cache.sum(1)


def by_slice(cache, new, at):
    before = cache.sum(1)
    cache[:, 3:5] = new.exp()
    return before + cache.amax(1)


def old_values_read_later(cache, new, at):
    old = cache.clone()
    cache[:, at] = new
    return old * cache


def within_itself(cache, new, at):
    cache[:, 1:5] = cache[:, :4].clone()
    cache[0] = cache[1] + cache[0]
    return cache[0] + 0


def swap(cache, new, at):
    kept = new.clone()
    new.copy_(cache[:, :2])
    cache.copy_(kept.repeat(1, 4, 1))


@pytest.mark.parametrize("fn", [by_index, by_slice, old_values_read_later, within_itself, swap])
def test_cache_updates(device, fn):
    ours = [torch.randn(2, n, 4, device=device) for n in (8, 2)]
    ours.append(torch.tensor([5, 1], device=device))
    eager, run = copy.deepcopy(ours), Compiled(fn, device)
    for _ in range(2):
        close((run(*ours), ours), (fn(*eager), eager))
    if fn is by_index:
        assert run.in_pytorch <= {"aten.index_copy_", "aten.index_put_"}


@pytest.mark.parametrize("foreach", [False, True])
def test_an_optimiser_step(device, foreach):
    ours = [torch.randn(n, 7, device=device, requires_grad=True) for n in (3, 5)]
    eager = copy.deepcopy(ours)
    optimiser, reference = (torch.optim.AdamW(p, 0.1, foreach=foreach) for p in (ours, eager))
    run = Compiled(optimiser.step, device)
    for _ in range(3):
        for mine, theirs in zip(ours, eager, strict=True):
            mine.grad = theirs.grad = torch.randn_like(mine)
        run(), reference.step()
    close(ours, eager)
    assert run.reports[0].compiled["aten.sqrt"] >= 2


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"mode": "max-autotune"}, "unknown mode 'max-autotune'"),
        ({"options": {"simulat": "amd"}}, "unknown option 'simulat'.*simulate"),
        ({"options": {"simulate": "tpu"}}, "unknown target 'tpu'"),
        ({"options": {"products": "cublas"}}, "choose from fastest"),
        ({"options": {"report": True}}, "must be a function"),
        ({"options": {"arch": "sm_80"}}, "arch goes with simulate"),
    ],
)
def test_bad_options(given, message):
    torch._dynamo.reset()
    with pytest.raises(Exception, match=message):
        torch.compile(lambda x: x + 1, backend="codegen", **given)(torch.ones(2))


def test_cpu_tensors_are_left_to_pytorch_with_a_warning():
    torch._dynamo.reset()
    with pytest.warns(UserWarning, match="no tensor is on a GPU"):
        assert torch.compile(lambda x: x + 1, backend="codegen")(torch.ones(1)) == 2


@pytest.mark.gpu
def test_products_are_raced_once(monkeypatch, tmp_path):
    monkeypatch.setenv("CODEGEN_CACHE_DIR", str(tmp_path))
    x, w = torch.randn(2, 250, 250, device="cuda", dtype=torch.bfloat16)  # Unaligned rows.
    kept = []
    for _ in range(2):
        torch._dynamo.reset()
        building._BUILT.clear()
        run = Compiled(lambda x, w: (x @ w.T).relu(), "cuda", products="fastest")
        assert_close(run(x, w), (x @ w.T).relu(), rtol=0.02, atol=0.02)
        kept.append([path.read_text() for path in (tmp_path / "products").iterdir()])
    assert len(kept[0]) == 1 and kept[0] == kept[1]


@pytest.fixture
def replays(monkeypatch):
    torch._dynamo.reset()
    seen, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: seen.append(g) or replay(g))
    return seen


@pytest.mark.gpu
def test_a_replay_never_overwrites_a_result_that_is_held(replays):
    model = Block().cuda()
    run = Compiled(model, "cuda", dynamic=True, cuda_graphs=True)
    inputs = [torch.randn(2, 8 + n % 2, 32, device="cuda") for n in range(14)]
    with torch.no_grad():
        close([run(x)[1] for x in inputs], [model(x)[1] for x in inputs])
        replays.clear()
        for x in inputs:
            close(run(x), model(x))
    assert len(replays) == len(inputs)


@pytest.mark.gpu
def test_replayed_training_and_writes(replays):
    ours = Block().cuda()
    eager, run = copy.deepcopy(ours), Compiled(ours, "cuda", cuda_graphs=True)
    for _ in range(6):
        x = torch.randn(2, 8, 32, device="cuda")
        for fn, model in ((run, ours), (eager, eager)):
            model.zero_grad()
            fn(x).square().mean().backward()
            torch.optim.SGD(model.parameters(), 0.1).step()
    close([*ours.parameters()], [*eager.parameters()])
    assert len(replays) == 10

    update = Compiled(by_index, "cuda", cuda_graphs=True)
    caches = torch.zeros(2, 2, 2, 8, 4, device="cuda")
    for n in range(8):
        new, at = torch.randn(2, 1, 4, device="cuda"), torch.tensor([n], device="cuda")
        close(update(caches[0, n % 2], new, at), by_index(caches[1, n % 2], new, at))
    assert_close(*caches)
    assert len(replays) == 17
