"""8-bit floats: casts against PyTorch's, products, and what each target makes of them."""

import json
import math
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
import torch
from support import assert_right

import codegen
from codegen.gen.bundle import make_bundle
from codegen.gen.pipeline import lower
from codegen.gen.running.accuracy import judge
from codegen.gen.running.arrays import to_array, to_tensor
from codegen.gen.running.device import find_gpu, load_launcher
from codegen.gen.running.samples import random_inputs
from codegen.gen.running.simulation import Simulation
from codegen.gen.schedule.search import Scheduler
from codegen.gen.targets import find_target
from codegen.gen.targets.triton.toolchain import compile_kernels
from codegen.ir.dtypes import DType, promote
from codegen.ir.reference import evaluate

E4, E5 = torch.float8_e4m3fn, torch.float8_e5m2
FORMATS = {DType.F8E4M3: E4, DType.F8E5M2: E5}
GPUS = [
    *(("nvidia", arch) for arch in ("sm_80", "sm_89", "sm_90", "sm_100")),
    *(("amd", arch) for arch in ("gfx942", "gfx950", "gfx1100")),
]
TARGETS = [*GPUS, ("linalg", "cpu"), ("affine", "cpu")]
CODES = torch.arange(256, dtype=torch.uint8)


def boundaries():
    """Every value of both formats, every tie, the f32 on each side of those, and the extremes."""
    points = [torch.tensor([464, 480, 61440, 65536, 1e-45, 1e-38, 3e38, math.inf, math.nan])]
    for dtype in FORMATS.values():
        values = CODES[:128].view(dtype).float()
        points += [values, (values[1:] + values[:-1]) / 2]
    x = torch.cat(points)
    x = torch.cat([x, x.nextafter(torch.tensor(math.inf)), x.nextafter(torch.tensor(0.0))])
    return torch.cat([x, -x])


def torch_cast(x, dtype):
    """The clamp changes nothing in PyTorch 2.13, and makes 2.11 saturate too."""
    return (x.float().clamp(-448, 448) if dtype is E4 else x.float()).to(dtype)


def assert_same(ours, theirs):
    """Bit for bit, but that any NaN will do."""
    assert ours.dtype is theirs.dtype
    bits = [x.cpu().float().nan_to_num(7.7, math.inf, -math.inf) for x in (ours, theirs)]
    assert torch.equal(*(x.view(torch.int32) for x in bits))


def casts(x, e4, e5):
    narrowed = [x.to(E4), x.to(E5), x.bfloat16().to(E4), e4.to(E5), e5.to(E4)]
    return *narrowed, e4.float(), e5.float(), e4.bfloat16(), e5.half(), x[2].to(E5)


@cache
def cast_case():
    x, e4, e5 = inputs = boundaries(), CODES.view(E4), CODES.view(E5)
    narrowed = [(x, E4), (x, E5), (x.bfloat16(), E4), (e4, E5), (e5, E4)]
    expected = [*(torch_cast(*pair) for pair in narrowed), *casts(*inputs)[5:]]
    return codegen.from_torch(casts, inputs), inputs, expected


def assert_casts(run, device="cpu"):
    _, inputs, expected = cast_case()
    for ours, theirs in zip(run(*(x.to(device) for x in inputs)), expected, strict=True):
        assert_same(ours, theirs)


def graph_of(function, *types):
    b = codegen.Builder(function.__name__)
    outputs = function(*(b.input(f"x{n}", type) for n, type in enumerate(types)))
    return b.build(*outputs) if isinstance(outputs, list) else b.build(outputs)


def scaled(x, w, row_scale, column_scale, bias):
    return (x.linear(w) * row_scale * column_scale + bias).cast("bf16")


def plain(x, w):
    return x @ w


def linear(x, w):
    return x.linear(w)


def weight_only(x, w, scale):
    return x.linear(w.cast("bf16") * scale)


def requantised(x, w):
    return (x.cast("f8e4m3").linear(w) * 0.125).cast("f8e4m3")


def chain(x, up, down):
    return x.linear(up).relu().cast("f8e4m3").linear(down)


PRODUCTS = {
    "scaled": graph_of(
        scaled, "f8e4m3[137, 400]", "f8e4m3[72, 400]", "f32[137, 1]", "f32[72]", "bf16[72]"
    ),
    "e5m2": graph_of(linear, "f8e5m2[128, 256]", "f8e5m2[128, 256]"),
    "decode": graph_of(linear, "f8e4m3[16, 1024]", "f8e4m3[64, 1024]"),
    "strided depth": graph_of(plain, "f8e4m3[70, 203]", "f8e4m3[203, 75]"),
    "mixed": graph_of(linear, "f8e4m3[64, 256]", "f8e5m2[64, 256]"),
    "fp8 weights": graph_of(weight_only, "bf16[16, 512]", "f8e4m3[128, 512]", "bf16[128, 1]"),
    "i8 weights": graph_of(weight_only, "bf16[16, 512]", "i8[128, 512]", "bf16[128, 1]"),
    "requantised": graph_of(requantised, "bf16[64, 256]", "f8e4m3[64, 256]"),
    "chain": graph_of(chain, "f8e4m3[256, 128]", "f8e4m3[256, 128]", "f8e4m3[64, 256]"),
}


LONG_SUM = graph_of(linear, "f8e4m3[64, 2048]", "f8e4m3[64, 2048]")


def planned(graph, target, arch):
    """On the matrix unit, which the cost model might spare a product this small."""
    target = find_target(target, arch)

    def choose(ways):
        return next((w for w in ways if any(p.section.dots for p in w.phases[0])), ways[0])

    scheduler = Scheduler(target.machine, target.fits, choose)
    return lower(graph, target, scheduler=scheduler).plan, target


@pytest.mark.parametrize("dtype", FORMATS)
def test_numbers_and_arrays_round_as_pytorch_does(dtype):
    x = boundaries()
    expected = torch_cast(x, FORMATS[dtype])
    assert_same(torch.tensor([dtype.round(value) for value in x.tolist()]), expected.float())
    with np.errstate(all="ignore"):
        assert_same(to_tensor(dtype.round_array(x.numpy())), expected)
    info = torch.finfo(FORMATS[dtype])
    assert (dtype.largest, dtype.epsilon, dtype.smallest_normal) == (info.max, info.eps, info.tiny)


def test_the_reference_casts_as_pytorch_does():
    graph, inputs, expected = cast_case()
    for ours, theirs in zip(evaluate(graph, list(map(to_array, inputs))), expected, strict=True):
        assert_same(to_tensor(ours.copy()), theirs.float())


@pytest.mark.parametrize(
    ("other", "result"),
    [("bool", "f8e4m3"), ("i8", "f32"), ("f8e5m2", "f16"), ("bf16", "bf16"), ("f32", "f32")],
)
def test_promotion(other, result):
    assert (
        promote(DType.F8E4M3, DType(other)) is promote(DType(other), DType.F8E4M3) is DType(result)
    )


@pytest.mark.parametrize(("target", "arch"), TARGETS)
def test_every_code_and_boundary(target, arch):
    assert_casts(codegen.simulate(cast_case()[0], target=target, arch=arch))


@pytest.mark.parametrize(("target", "arch"), TARGETS)
@pytest.mark.parametrize("name", PRODUCTS)
def test_products(name, target, arch):
    graph = PRODUCTS[name]
    inputs = random_inputs(graph, {})
    assert_right(graph, inputs, Simulation(*planned(graph, target, arch))(*inputs))


@pytest.mark.parametrize(("target", "arch"), GPUS)
def test_kernels_compile_and_products_use_matrix_instructions(target, arch):
    bundles = {name: make_bundle(*planned(g, target, arch)) for name, g in PRODUCTS.items()}
    bundles["casts"] = codegen.emit(cast_case()[0], target=target, arch=arch)
    kernels = {}
    for name, bundle in bundles.items():
        kernels |= {f"{name}/{n}": bundle.files[k.file] for n, k in enumerate(bundle.kernels)}
    compiled = compile_kernels(kernels, find_target(target, arch).architecture)
    multiply = {c.kernel.split("/")[0] for c in compiled if c.resources["matrix_instructions"]}
    assert multiply == set(PRODUCTS)


def test_hopper_multiplies_fp8_as_it_is(tmp_path):
    graph = graph_of(linear, "f8e4m3[4096, 4096]", "f8e4m3[4096, 4096]")
    bundle = codegen.emit(graph, target="nvidia", arch="sm_90")
    (kernel,) = bundle.kernels
    (tmp_path / "k.ttgir").write_text(bundle.files[kernel.file])
    script = """import triton
from triton.backends.compiler import GPUTarget
print(triton.compile("k.ttgir", target=GPUTarget("cuda", 90, 32)).asm["sass"])"""
    sass = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert sass.count("QGMMA") > sass.count("WARPGROUP.DEPBAR") > 0  # Not one wait for each.
    assert "HGMMA" not in sass


@pytest.mark.parametrize(("target", "arch"), GPUS)
@pytest.mark.parametrize("weights", ["f8e4m3", "i8"])
def test_quantised_weights_are_widened_inside_the_product(weights, target, arch):
    graph = graph_of(weight_only, "bf16[64, 4096]", f"{weights}[4096, 4096]", "bf16[4096, 1]")
    plan = lower(graph, find_target(target, arch)).plan
    assert plan.inputs[1] in plan.kernels[0].reads
    assert plan.kernels[0].sections[0].dots


def assert_small_terms_survive(run, device="cpu"):
    """After the first product, 14 bits could not hold any of the others."""
    x = torch.full((64, 2048), 0.125)
    x[:, :128] = 0
    x[:, 0] = 256
    x = x.to(E4).to(device)
    assert torch.equal(run(x, x).cpu(), torch.full((64, 64), 256 * 256 + 1920 / 64))


@pytest.mark.parametrize("arch", ["sm_89", "sm_90"])
def test_long_sums_are_kept_in_f32(arch):
    assert_small_terms_survive(Simulation(*planned(LONG_SUM, "nvidia", arch)))


def test_the_judge_allows_coarse_sums_and_no_more():
    graph = PRODUCTS["e5m2"]
    inputs = random_inputs(graph, {})
    (exact,) = evaluate(graph, inputs)
    verdicts = [judge(graph, inputs, [exact * (1 + 2**-bits)])[0].is_right for bits in (12, 8)]
    assert verdicts == [True, False]


def test_the_judge_wants_saturation():
    graph = graph_of(lambda x: x.cast("f8e4m3"), "f32[2]")
    inputs = [np.array([1e6, 1], np.float32)]
    outputs = (np.array([first, 1], DType.F8E4M3.numpy) for first in (448, math.nan, 256))
    assert [judge(graph, inputs, [y])[0].is_right for y in outputs] == [True, False, False]


@pytest.mark.parametrize("target", ["nvidia", "amd", "affine"])
def test_arithmetic_on_fp8_rounds_at_every_step(target):
    graph = graph_of(lambda x, y: (x * y + x).cast("f32"), "f8e4m3[256]", "f8e4m3[256]")
    x, y = CODES.view(E4), CODES.roll(77).view(E4)
    expected = torch_cast(torch_cast(x.float() * y.float(), E4).float() + x.float(), E4)
    assert_same(codegen.simulate(graph, target=target)(x, y), expected.float())


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
@pytest.mark.parametrize("dtype", FORMATS)
def test_other_ops_take_fp8(dtype, arch):
    def several(x):
        picked = [
            (x > 0).where(x, -math.inf),
            x.pad([[1, 1], [2, 2]]),
            x.T,
            x.max(-1),
            x.argmax(-1),
        ]
        return [*picked, x.softmax(-1), x.gelu(), x.sum(0), x.builder.full([3], 1e9, dtype)]

    graph = graph_of(several, f"{dtype}[5, 33]")
    inputs = random_inputs(graph, {})
    assert_right(graph, inputs, codegen.simulate(graph, target="nvidia", arch=arch)(*inputs))


def test_dynamic_quantisation_gives_the_codes_that_pytorch_does():
    def quantise(x):
        scale = x.abs().amax(-1, keepdim=True).float() / 448
        return (x / scale).to(E4)

    x = torch.randn(64, 512, generator=torch.manual_seed(0)).bfloat16()
    assert_same(
        codegen.simulate(codegen.from_torch(quantise, [x]), target="nvidia")(x), quantise(x)
    )


def scaled_mm_case(per_row, has_bias, out_dtype):
    def scaled_mm(x, w, scale_x, scale_w, bias):
        bias = bias if has_bias else None
        return torch._scaled_mm(x, w.T, scale_x, scale_w, bias=bias, out_dtype=out_dtype)

    torch.manual_seed(0)
    x, w = torch.randn(144, 512).to(E4), torch.randn(80, 512).to(E4)
    scales = (torch.rand(144, 1), torch.rand(1, 80)) if per_row else (torch.rand(()), torch.rand(1))
    inputs = [x, w, *scales, torch.randn(80).bfloat16()]
    expected = x.float() @ w.float().T * scales[0] * scales[1] + inputs[-1] * has_bias
    return codegen.from_torch(scaled_mm, inputs), inputs, expected.to(out_dtype or E4)


def assert_close(ours, expected):
    assert ours.dtype is expected.dtype
    step, noise = torch.finfo(expected.dtype).eps, 2e-3 * expected.float().abs().max().item()
    torch.testing.assert_close(ours.cpu().float(), expected.float(), rtol=step, atol=noise)


SCALED_MM = [
    (False, False, torch.float32),
    (False, True, torch.bfloat16),
    (True, True, torch.bfloat16),
    (False, False, None),
]


@pytest.mark.parametrize("case", SCALED_MM, ids=str)
def test_scaled_mm(case):
    graph, inputs, expected = scaled_mm_case(*case)
    assert_close(codegen.simulate(graph, target="nvidia")(*inputs), expected)


def test_scale_result_is_refused():
    def scaled_mm(x, scale):
        return torch._scaled_mm(x, x.T, scale, scale, scale_result=scale)

    with pytest.raises(codegen.UnsupportedError, match=r"_scaled_mm: scale_result"):
        codegen.from_torch(scaled_mm, [torch.ones(16, 16).to(E4), torch.ones(())])


def test_a_graph_file_takes_either_spelling(tmp_path):
    nodes = [
        {"name": "c", "op": "constant", "value": [1, 1000], "dtype": "float8_e4m3fn"},
        {"name": "p", "op": "mul", "args": ["x", "c"]},
        {"name": "y", "op": "cast", "args": ["p"], "dtype": "f8e5m2"},
    ]
    path = tmp_path / "graph.json"
    path.write_text(json.dumps({"inputs": {"x": "f8e4m3[2]"}, "nodes": nodes, "outputs": ["y"]}))
    y = codegen.simulate(codegen.load(path), target="amd")(torch.tensor([3, 0.5]).to(E4))
    assert_same(y, torch.tensor([3.0, 224]).to(E5))


def test_ascend_names_the_node_and_the_reason():
    message = r"node 'cast' \(cast\): ascend has no f8e4m3: the 910B's .* no 8-bit floats"
    with pytest.raises(codegen.UnsupportedError, match=message):
        codegen.emit(PRODUCTS["requantised"], target="ascend")


@pytest.mark.gpu
def test_long_sums_are_kept_in_f32_on_the_gpu():
    run = load_launcher(make_bundle(*planned(LONG_SUM, "nvidia", find_gpu("nvidia"))))
    assert_small_terms_survive(run, "cuda")


@pytest.mark.gpu
@pytest.mark.parametrize("case", SCALED_MM, ids=str)
def test_scaled_mm_on_the_gpu(case):
    graph, inputs, expected = scaled_mm_case(*case)
    assert_close(codegen.compile(graph)(*(x.cuda() for x in inputs)), expected)


@pytest.mark.gpu
def test_every_code_and_boundary_on_the_gpu():
    assert_casts(codegen.compile(cast_case()[0]), "cuda")


@pytest.mark.gpu
@pytest.mark.parametrize("name", PRODUCTS)
def test_products_on_the_gpu(name):
    graph = PRODUCTS[name]
    inputs = random_inputs(graph, {})
    run = load_launcher(make_bundle(*planned(graph, "nvidia", find_gpu("nvidia"))))
    output = run(*(to_tensor(x).cuda() for x in inputs))
    assert_right(graph, inputs, to_array(output))
