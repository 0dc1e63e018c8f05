"""The numerical rules and the awkward cases, simulated on every target."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from differential.cases import Case as Drawn
from differential.schedules import plans
from numerics_cases import CASES, WIDE_CASES, ones
from onnx_import.models import parse
from products.cases import DESCRIPTOR_CASES
from support import simulate_any_schedule

import codegen
from codegen.gen.running.simulation import Simulation
from codegen.gen.targets import TARGET_NAMES, find_target

every_target = pytest.mark.parametrize("target", TARGET_NAMES)
ALL_CASES = CASES | DESCRIPTOR_CASES
_MOST_SCHEDULES = 12  # Where there are more, this many are drawn.


def pytest_generate_tests(metafunc):
    is_full = metafunc.config.getoption("--full-size")
    if "wide_target" in metafunc.fixturenames:
        copying = () if is_full else ("linalg", "affine")  # mlir-runner gets a copy of gigabytes.
        metafunc.parametrize("wide_target", [t for t in TARGET_NAMES if t not in copying])
    if "scheduled_case" in metafunc.fixturenames:
        metafunc.parametrize("scheduled_case", ALL_CASES if is_full else ["cancellation"])


@every_target
@pytest.mark.parametrize("name", ALL_CASES)
def test_the_chosen_schedule(name, target):
    case = ALL_CASES[name]
    inputs = case.inputs()
    case.assert_answers(codegen.simulate(case.graph(inputs), target).run(inputs))
    assert [array.tobytes() for array in inputs] == [array.tobytes() for array in case.inputs()]


@every_target
@pytest.mark.parametrize("name", CASES)
def test_another_schedule_with_run_time_rows(name, target):
    case = CASES[name]
    inputs = case.inputs()
    graph = case.graph(inputs, run_time_rows=True)
    seed = TARGET_NAMES.index(target)
    case.assert_answers(simulate_any_schedule(graph, target, seed).run(inputs))


@every_target
def test_every_legal_schedule(scheduled_case, target):
    case, target = ALL_CASES[scheduled_case], find_target(target)
    inputs = case.inputs()
    found, _ = plans(Drawn(case.graph(inputs), {}, "", seed=0), target, _MOST_SCHEDULES)
    for plan in found:
        case.assert_answers(Simulation(plan, target).run(inputs))


@pytest.mark.parametrize("run_time_rows", [False, True])
@pytest.mark.parametrize("name", WIDE_CASES)
def test_offsets_beyond_32_bits(name, run_time_rows, wide_target):
    case = WIDE_CASES[name]
    inputs = case.inputs()
    case.assert_answers(
        codegen.simulate(case.graph(inputs, run_time_rows), wide_target).run(inputs)
    )


@every_target
def test_an_empty_result_needs_no_kernel(target):
    case = CASES["empty argmin"]
    assert not codegen.emit(case.graph(case.inputs()), target).kernels


def layers(x, w):
    return F.gelu(x), x.softmax(-1), F.layer_norm(x, [200]), x.sum(0), x.var(1), x @ w


@every_target
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_errors_are_within_twice_those_of_pytorch_itself(dtype, target):
    torch.manual_seed(0)
    inputs = [(3 * torch.randn(shape) + 1).to(dtype) for shape in ((70, 200), (200, 24))]
    outputs = codegen.simulate(codegen.from_torch(layers, inputs), target)(*inputs)
    exact = layers(*(tensor.double() for tensor in inputs))
    for ours, eager, right in zip(outputs, layers(*inputs), exact, strict=True):
        rounding = torch.finfo(dtype).eps / 2 * right.abs().max()
        assert (ours - right).abs().max() <= 2 * (eager - right).abs().max() + rounding


@every_target
def test_a_sum_over_many_blocks_has_the_same_bits_each_time(target):
    b = codegen.Builder()
    graph = b.build(b.input("x", "f32[n]").sum())
    assert "atomic" not in "".join(codegen.emit(graph, target).files.values()).lower()
    run, x = codegen.simulate(graph, target), np.random.default_rng(0).random(300_001, np.float32)
    assert run(x).tobytes() == run(x).tobytes()


@every_target
def test_an_input_may_be_written_or_expanded(target):
    def update(x, y, g):
        x.copy_(x + x.flip(0))
        return y * g

    torch._dynamo.reset()
    x, reports = torch.arange(2048.0)[:, None].repeat(1, 1024), []
    options = {"simulate": target, "report": reports.append}
    run = torch.compile(update, backend=codegen.torch_backend, options=options)
    scaled = run(x, torch.ones(64, 8), torch.tensor(3.0).expand(64, 1))
    assert (x == 2047).all() and (scaled == 3).all()
    (report,) = reports
    assert report.kernels and {op for op, _ in report.in_pytorch} <= {"aten.copy_"}


@every_target
def test_onnx_axes_as_an_input(target):
    text = """(float[2,3,4] x) => (float[] y) <int64[2] axes = {0, 2}>
        { y = ReduceSum<keepdims=0>(x, axes) }"""
    run = codegen.simulate(codegen.from_onnx(parse(text, opset=13)), target)
    assert run(ones(2, 3, 4)).tolist() == [8, 8, 8]
