"""What only a real NVIDIA GPU can show."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
import torch
from numerics_cases import CASES, WIDE_CASES
from support import ROOT, any_schedule

import codegen
from codegen.gen.bundle import make_bundle
from codegen.gen.running.arrays import to_array
from codegen.gen.running.device import find_gpu, load_launcher
from codegen.gen.running.verification import run_on_device

pytestmark = pytest.mark.gpu

EXAMPLE = ROOT / "examples" / "add_rmsnorm.yaml"
SLEEP_CYCLES = 200_000_000  # About 0.1 s, in which a kernel on another stream would run ahead.


def scaled_graph():
    """Its sums need several kernels and scratch memory, and it has a stored constant."""
    b = codegen.Builder("scaled")
    x, scale = b.input("x", "f32[rows, 256]"), b.input("scale", "f32[rows, 1]")
    y = x * scale + b.constant([float(n * n % 7) for n in range(256)])
    return b.build(y=y, total=y.sum(0))


@cache
def scaled():
    return codegen.compile(scaled_graph())


def whole_numbers(*shape):
    """Their sums are exact in any order."""
    return torch.randint(-8, 8, shape, device="cuda").float()


def arguments(rows=3001):
    return whole_numbers(rows, 256), whole_numbers(rows, 1)


def assert_scaled(outputs, x, scale):
    y = x * scale + torch.arange(256, device="cuda").square() % 7
    assert torch.equal(outputs[0], y)
    assert torch.equal(outputs[1], y.sum(0))


@pytest.mark.parametrize("rows", [0, 1, 37, 70001])
def test_one_compilation_serves_every_size_and_keeps_its_inputs(rows):
    inputs = arguments(rows)
    copies = [tensor.clone() for tensor in inputs]
    assert_scaled(scaled()(*inputs), *copies)
    assert all(map(torch.equal, inputs, copies))


def test_two_runs_give_the_same_bits():
    x, scale = torch.randn(70001, 256, device="cuda"), torch.randn(70001, 1, device="cuda")
    first = scaled()(x, scale)
    assert all(torch.equal(scaled()(x, scale)[1], first[1]) for _ in range(10))


def test_the_launcher_needs_nothing_of_this_package(tmp_path):
    codegen.write_bundle(codegen.emit(scaled_graph(), "nvidia", find_gpu("nvidia")), tmp_path)
    script = (
        "import sys; sys.modules['codegen'] = None\n"  # Importing it now fails.
        "import torch, launcher\n"
        "y, total = launcher.run(torch.ones(50, 256).cuda(), torch.full((50, 1), 2.0).cuda())\n"
        "print(total[:4].tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.splitlines()[-1] == "[100.0, 150.0, 300.0, 200.0]"


def test_kernels_go_on_the_current_stream():
    (x, scale), late = arguments(), whole_numbers(3001, 256)
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        scaled()(x, scale)  # The stream's first allocation would wait for the sleep.
        torch.cuda._sleep(SLEEP_CYCLES)
        x.copy_(late)
        outputs = scaled()(x, scale)
    torch.cuda.synchronize()
    assert_scaled(outputs, late, scale)


def test_threads_do_not_share_launch_parameters():
    run, cases = scaled(), [arguments(rows) for rows in (5, 300, 1001, 2000)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(len(cases)) as pool:
            results = list(pool.map(lambda inputs: [run(*inputs) for _ in range(100)], cases))
    finally:
        sys.setswitchinterval(interval)
    for inputs, calls in zip(cases, results, strict=True):
        for outputs in calls:
            assert_scaled(outputs, *inputs)


def test_short_kernels_are_replayed_on_any_stream_and_can_still_be_captured():
    b = codegen.Builder("total")
    run = codegen.compile(b.build(b.input("x", "f32[4096, 256]").sum()))
    x, side = whole_numbers(4096, 256), torch.cuda.Stream()
    for stream in [torch.cuda.current_stream()] * 20 + [side] * 20:
        with torch.cuda.stream(stream):
            torch.cuda._sleep(SLEEP_CYCLES // 100)
            x.copy_(whole_numbers(4096, 256))
            assert run(x).item() == x.sum().item()
    assert run.__globals__["_graphs"]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(20):
            run(x)
        total = run(x)
    x.neg_()
    graph.replay()
    assert total.item() == x.sum().item()


def test_a_call_can_be_captured_in_a_cuda_graph():
    x, scale = arguments()
    scaled()(x, scale)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = scaled()(x, scale)
    for _ in range(3):
        x.copy_(whole_numbers(*x.shape))
        graph.replay()
        assert_scaled(outputs, x, scale)


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda x, s: (x.half(), s), ValueError, "'x' must be f32[rows, 256], not torch.float16"),
        (lambda x, s: (x[:, :255], s), ValueError, "'x' must be f32[rows, 256], here [9, 256]"),
        (lambda x, s: (x[0, 0], s), ValueError, "'x' must be f32[rows, 256]"),
        (lambda x, s: (x, s[:8]), ValueError, "'scale' must be f32[rows, 1], here [9, 1]"),
        (lambda x, s: (x, s[:, 0]), ValueError, "'scale' must be f32[rows, 1]"),
        (lambda x, s: (x, s.cpu()), ValueError, "'scale' is on cpu"),
        (lambda x, s: (x, 2.0), TypeError, "'scale' must be a tensor, not float"),
        (lambda x, s: (x,), TypeError, "'scale'"),
    ],
)
def test_a_wrong_argument_is_named(spoil, error, message):
    with pytest.raises(error, match=re.escape(message)):
        scaled()(*spoil(*arguments(9)))


@pytest.mark.parametrize(
    "make",
    [
        lambda: (whole_numbers(256, 99).T, whole_numbers(99, 1)),
        lambda: (whole_numbers(99, 512)[:, ::2], whole_numbers(99, 3)[:, :1]),
        lambda: (whole_numbers(99, 256), whole_numbers(1, 1).expand(99, 1)),
        lambda: (whole_numbers(99 * 256 + 1)[1:].view(99, 256), whole_numbers(100, 1)[1:]),
    ],
    ids=["transposed", "stepped", "expanded", "misaligned"],
)
def test_inputs_that_are_not_dense_and_aligned(make):
    inputs = make()
    assert_scaled(scaled()(*inputs), *inputs)


def test_kernels_for_another_gpu_are_refused():
    other = "sm_80" if find_gpu("nvidia") != "sm_80" else "sm_90"
    with pytest.raises(codegen.ArgumentError, match=f"cannot run kernels for {other}"):
        codegen.compile(scaled_graph(), "nvidia", other)


def test_verify_says_where_it_ran(cli):
    command = ["verify", EXAMPLE, "--target", "nvidia"]
    on_device, simulated = cli(*command), cli(*command, "--simulate")
    assert (on_device.code, simulated.code) == (0, 0)
    assert f"on this machine's GPU ({find_gpu('nvidia')})" in on_device.out
    assert "simulated by" in simulated.out


def test_bench_names_the_device_and_its_measures(cli):
    result = cli("bench", EXAMPLE, "--size", "tokens=64")
    assert result.code == 0, result.err
    assert f"add_rmsnorm on {torch.cuda.get_device_name()}, tokens=64" in result.out
    measures = re.findall(r"^  ([a-z ]+?) +\d", result.out, re.MULTILINE)
    assert measures == ["device time", "wall time", "bandwidth"]


def compile_any_schedule(graph, seed):
    return load_launcher(make_bundle(*any_schedule(graph, "nvidia", seed, find_gpu("nvidia"))))


@pytest.mark.parametrize("name", CASES)
def test_numerics(name):
    case = CASES[name]
    inputs = case.inputs()
    case.assert_answers(run_on_device(codegen.compile(case.graph(inputs)), inputs))
    other = compile_any_schedule(case.graph(inputs, run_time_rows=True), 0)
    case.assert_answers(run_on_device(other, inputs))


@pytest.mark.parametrize("name", WIDE_CASES)
def test_offsets_beyond_32_bits(name):
    case = WIDE_CASES[name]
    inputs = case.inputs()
    tensors = [torch.from_numpy(array).cuda() for array in inputs]
    for run_time_rows in (False, True):
        run = codegen.compile(case.graph(inputs, run_time_rows))
        case.assert_answers([to_array(run(*tensors))])


@pytest.mark.parametrize("rows", [16385, "rows"])
@pytest.mark.parametrize(
    ("function", "answer"),
    [
        (lambda x: x + 1, lambda column: column + 1),
        (lambda x: x.flip(0), lambda column: column.flip(0)),
        (lambda x: x.T, lambda column: column.T),
        (lambda x: x.max(1, keepdims=True), lambda column: column),
        (lambda x: x.sum(0), lambda column: column.sum()),
    ],
    ids=["pointwise", "flip", "transpose", "rows", "columns"],
)
def test_every_element_of_more_than_2_to_the_31(function, answer, rows):
    b = codegen.Builder("wide")
    graph = b.build(function(b.input("x", f"i8[{rows}, 131072]")))
    column = (torch.arange(16385, device="cuda") % 100).to(torch.int8)[:, None]
    result = codegen.compile(graph)(column.expand(-1, 131072).contiguous())
    assert (result == answer(column)).all()
