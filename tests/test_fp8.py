"""8-bit floats: casts against PyTorch's, products, and what each target makes of them."""

import math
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
    return *narrowed, e4.float(), e5.float(), e4.bfloat16(), e5.half()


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
    "strided depth": graph_of(plain, "f8e4m3[70, 203]", "f8e4m3[203, 75]"),
    "mixed": graph_of(linear, "f8e4m3[64, 256]", "f8e5m2[64, 256]"),
    "fp8 weights": graph_of(weight_only, "bf16[16, 512]", "f8e4m3[128, 512]", "bf16[128, 1]"),
    "i8 weights": graph_of(weight_only, "bf16[16, 512]", "i8[128, 512]", "bf16[128, 1]"),
    "requantised": graph_of(requantised, "bf16[64, 256]", "f8e4m3[64, 256]"),
    "chain": graph_of(chain, "f8e4m3[256, 128]", "f8e4m3[256, 128]", "f8e4m3[64, 256]"),
}


@cache
def planned(name, target, arch):
    """On the matrix unit, which the cost model might spare a product this small."""
    target = find_target(target, arch)

    def choose(ways):
        return next((w for w in ways if any(p.section.dots for p in w.phases[0])), ways[0])

    scheduler = Scheduler(target.machine, target.fits, choose)
    return lower(PRODUCTS[name], target, scheduler=scheduler).plan, target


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
    assert_right(graph, inputs, Simulation(*planned(name, target, arch))(*inputs))


@pytest.mark.parametrize(("target", "arch"), GPUS)
def test_kernels_compile_and_products_use_matrix_instructions(target, arch):
    bundles = {name: make_bundle(*planned(name, target, arch)) for name in PRODUCTS}
    bundles["casts"] = codegen.emit(cast_case()[0], target=target, arch=arch)
    kernels = {}
    for name, bundle in bundles.items():
        kernels |= {f"{name}/{n}": bundle.files[k.file] for n, k in enumerate(bundle.kernels)}
    compiled = compile_kernels(kernels, find_target(target, arch).architecture)
    multiply = {c.kernel.split("/")[0] for c in compiled if c.resources["matrix_instructions"]}
    assert multiply == set(PRODUCTS)


@pytest.mark.gpu
def test_every_code_and_boundary_on_the_gpu():
    assert_casts(codegen.compile(cast_case()[0]), "cuda")


@pytest.mark.gpu
@pytest.mark.parametrize("name", PRODUCTS)
def test_products_on_the_gpu(name):
    graph = PRODUCTS[name]
    inputs = random_inputs(graph, {})
    run = load_launcher(make_bundle(*planned(name, "nvidia", find_gpu("nvidia"))))
    output = run(*(to_tensor(x).cuda() for x in inputs))
    assert_right(graph, inputs, to_array(output))
