"""What must hold of every Triton. These use the installed one; CI runs them with the newest too."""

import ast
import re
from functools import cache
from itertools import groupby, pairwise

import pytest
import torch
import triton
from support import ROOT
from test_golden import GRAPHS, graph_of
from triton.backends.compiler import GPUTarget
from workloads import WORKLOADS

import codegen
from codegen.gen.targets.triton import versions

ARCHITECTURES = [("nvidia", "sm_90"), ("nvidia", "sm_80"), ("amd", "gfx942")]
BYTES = {"128s": 128, "P": 8, "i": 4}
# A label is an event too, since a jump to it may come from anywhere.
EVENTS = r"mbarrier\.arrive\.(?!expect)|bar\.sync|wgmma\.\w+|ld\.shared|ldmatrix|^\$L__BB\w+:"


def pytest_generate_tests(metafunc):
    if "name" in metafunc.fixturenames:
        large = [name for name, w in WORKLOADS.items() if w.group in ("matmul", "chain")]
        wanted = metafunc.config.getoption("--full-size")
        hinted = ["softmax_long", "cross_entropy_with_grad"]  # These have every cache hint.
        full = (f"full-{name}" for name in (*hinted, *(large if wanted else ())))
        metafunc.parametrize("name", [*GRAPHS, *full])


@cache
def graph_called(name):
    if name in GRAPHS:
        return graph_of(name)
    workload = WORKLOADS[name.removeprefix("full-")]
    args = [torch.empty(arg.shape, dtype=arg.dtype, device="meta") for arg in workload.args]
    return codegen.from_torch(workload.fn, args)


def launcher_constants(bundle):
    statements = ast.parse(bundle.files["launcher.py"]).body
    values = {ast.unparse(s.targets[0]): s.value for s in statements if isinstance(s, ast.Assign)}
    return (ast.literal_eval(values[name]) for name in ("_KERNELS", "_TARGET", "_OPTIONS"))


def parameter_bytes(kernel):
    if "ptx" in kernel.asm:
        header = re.search(r"\.entry \w+\((.*?)\)", kernel.asm["ptx"], re.DOTALL)[1]
        found = (re.search(r"\.[bu](\d+) .*?(?:\[(\d+)\])?$", p.strip()) for p in header.split(","))
        return [int(match[1]) // 8 * int(match[2] or 1) for match in found]
    found = re.findall(r"\.size: +(\d+)\s+\.value_kind: +(\w+)", kernel.asm["amdgcn"])
    return [int(size) for size, kind in found if not kind.startswith("hidden")]


def assert_fits_its_launcher(bundle, folder):
    kernels, target, options = launcher_constants(bundle)
    codegen.write_bundle(bundle, folder)
    for name, threads, parameters, _ in kernels:
        file = folder / f"{name}.ttgir"
        kernel = triton.compile(str(file), target=GPUTarget(*target), options=options)
        assert parameter_bytes(kernel) == [*map(BYTES.get, parameters.split()), 8, 8]
        assert kernel.metadata.num_warps * target[2] == threads
        # The launcher passes null for both of Triton's scratch pointers.
        assert not kernel.metadata.profile_scratch_size
        assert not getattr(kernel.metadata, "global_scratch_size", 0)
        if "arrive_barrier" in file.read_text():  # One thread arrives for all its group.
            order = re.findall(EVENTS, kernel.asm["ptx"], re.MULTILINE)
            runs = [event for event, _ in groupby(order)]
            assert {before for before, event in pairwise(runs) if "arrive" in event} == {"bar.sync"}


@pytest.mark.parametrize(("target", "arch"), ARCHITECTURES)
def test_kernels_compile_to_what_the_launcher_expects(name, target, arch, tmp_path):
    bundle = codegen.emit(graph_called(name), target, arch, triton="installed")
    assert_fits_its_launcher(bundle, tmp_path)


def test_wmma_layouts_compile(tmp_path):
    bundle = codegen.emit(graph_of("linear_gelu"), "amd", "gfx1100", triton="installed")
    assert "amd_wmma" in bundle.files[bundle.kernels[-1].file]
    assert_fits_its_launcher(bundle, tmp_path)


@pytest.mark.parametrize(("target", "arch"), ARCHITECTURES)
def test_binaries_are_built(target, arch):
    bundle = codegen.emit(graph_of("linear_gelu"), target, arch, binaries=True)
    assert {bundle.data[file][:4] for file in bundle.manifest.binaries} == {b"\x7fELF"}


@pytest.mark.parametrize(
    ("example", "target", "arch", "groups"),
    [
        ("swiglu", "nvidia", "sm_90", [["3.6", "3.7", "3.8", "3.9"]]),
        ("linear_gelu", "nvidia", "sm_90", [["3.6", "3.7"], ["3.8", "3.9"]]),
        ("linear_gelu", "amd", "gfx1100", [["3.6"], ["3.7", "3.8", "3.9"]]),
    ],
)
def test_a_bundle_names_the_releases_that_get_the_same_text(example, target, arch, groups):
    bundles = {
        v: codegen.emit(graph_of(example), target, arch, triton=v) for v in versions.VERSIONS
    }
    for group in groups:
        assert [v for v, bundle in bundles.items() if bundle == bundles[group[0]]] == group
        assert bundles[group[0]].manifest.triton == group


def test_only_check_follows_the_installed_release(cli, monkeypatch, tmp_path):
    graph = ROOT / "examples/linear_gelu.yaml"
    monkeypatch.setattr(versions, "installed_triton", lambda: "3.9.1")
    assert "tensordesc<tensor<" in cli("emit", graph, "-t", "nvidia").out
    assert "tensordesc<tensor<" not in cli("emit", graph, "-tnvidia", "--triton=installed").out
    cli("emit", graph, "-t", "nvidia", "-o", tmp_path)
    result = cli("check", tmp_path)
    assert result.code == 2 and "for Triton 3.6, 3.7, and 3.9 is installed" in result.err
    monkeypatch.setattr(versions, "installed_triton", lambda: "3.10.0")
    result = cli("check", graph, "-t", "nvidia")
    assert result.code == 2 and "Triton 3.10.0 is installed" in result.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-t nvidia --triton 3.5", "unknown Triton '3.5'; choose from 3.6, 3.7"),
        ("-t ascend --triton 3.6", "for nvidia and amd, not ascend"),
        ("-t linalg --binaries -o out", "for nvidia and amd, not linalg"),
        ("-t nvidia --binaries", "--binaries needs -o"),
        ("-t nvidia --binaries --triton 3.7 -o out", "from the installed Triton, 3.6, not 3.7"),
    ],
)
def test_bad_options(options, message, cli, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(versions, "installed_triton", lambda: "3.6.0")
    result = cli("emit", ROOT / "examples/swiglu.yaml", *options.split())
    assert result.code == 2 and message in result.err
    assert not list(tmp_path.iterdir())
