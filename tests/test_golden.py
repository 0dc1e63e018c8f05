"""The emitted text, as reviewed. `pytest tests/test_golden.py --update-golden` refreshes it."""

import shutil
from dataclasses import replace
from functools import cache

import pytest
from support import ROOT

import codegen
from codegen.gen.targets import TARGET_NAMES

# To add a golden, add its line. Each has a folder of that name, with one for each target in it.
GRAPHS = {
    "add_rmsnorm": "examples/add_rmsnorm.yaml",
    "attention": "examples/attention.py:attention",
    "bias_gelu": "examples/bias_gelu.yaml",
    "column_stats": "examples/column_stats.yaml",
    "linear_gelu": "examples/linear_gelu.yaml",
    "masked_softmax": "examples/masked_softmax.json",
    "quantize": "examples/quantize.py:graph",
    "rope": "examples/rope.py:rope",
    "swiglu": "examples/swiglu.yaml",
}
# Host code is much the same for all, so the others keep only their kernels.
WHOLE_BUNDLES = {"add_rmsnorm"}
GOLDEN = ROOT / "tests" / "golden"


@cache
def graph_of(name):
    return codegen.load(ROOT / GRAPHS[name])


@cache
def emitted(name, target):
    bundle = codegen.emit(graph_of(name), target)
    kept = bundle.files if name in WHOLE_BUNDLES else [kernel.file for kernel in bundle.kernels]
    return bundle, {file: bundle.files[file] for file in kept}


def committed(name, target):
    return {p.name: p.read_text(encoding="utf-8") for p in (GOLDEN / name / target).glob("*.*")}


@pytest.mark.parametrize("target", TARGET_NAMES)
@pytest.mark.parametrize("name", GRAPHS)
def test_text_is_unchanged(name, target, pytestconfig):
    _, files = emitted(name, target)
    if pytestconfig.getoption("--update-golden"):
        folder = GOLDEN / name / target
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for file, text in files.items():
            (folder / file).write_bytes(text.encode())
    golden = committed(name, target)
    hint = "if the change is meant, run pytest tests/test_golden.py --update-golden"
    assert sorted(golden) == sorted(files), hint
    for file, text in files.items():
        assert golden[file] == text, hint


@pytest.mark.parametrize("target", TARGET_NAMES)
@pytest.mark.parametrize("name", GRAPHS)
def test_committed_text_compiles_and_is_right(name, target, pytestconfig):
    bundle, files = emitted(name, target)
    # A refresh may still be writing the files, in another process.
    golden = files if pytestconfig.getoption("--update-golden") else committed(name, target)
    assert sorted(golden) == sorted(files), "the golden files are stale"
    reports = codegen.check(replace(bundle, files=bundle.files | golden))
    assert {report.kernel for report in reports} == {kernel.name for kernel in bundle.kernels}

    assert golden == files, "the simulator would not run what is committed"
    graph = graph_of(name)
    sizes = dict(zip(graph.sizes, [37] if len(graph.sizes) == 1 else [3, 5, 7], strict=False))
    result = codegen.verify(graph, target, sizes=sizes, simulated=True)
    assert result.is_right, result.verdicts


def test_no_golden_is_left_over(pytestconfig):
    for folder in GOLDEN.iterdir():
        if folder.name not in GRAPHS and pytestconfig.getoption("--update-golden"):
            shutil.rmtree(folder)
    assert {folder.name for folder in GOLDEN.iterdir()} <= set(GRAPHS)
