"""`codegen verify DIR`."""

import json

import numpy as np
import pytest

import codegen
from codegen.gen.running import verification
from codegen.gen.running.as_it_stands import graph_and_plan
from codegen.gen.running.samples import random_inputs
from codegen.ir.reference import evaluate

WEIGHTS = np.random.default_rng(0).standard_normal((24, 256), np.float32)


def graph_with(use):
    b = codegen.Builder("f")
    x = b.input("The input", "f32[Rows, 256]")
    weights = b.tensor("f32", WEIGHTS.shape, WEIGHTS.tobytes())
    y = (x + 1.5) * b.constant([float(n % 7) for n in range(256)])
    return b.build(total=y.sum(0), z=y[:, None, :] * use(b, weights))


def as_stored(b, weights):
    return weights


def folded(b, weights):
    return weights.cast("f16").cast("f32")


def written(target, folder, use=as_stored):
    codegen.write_bundle(bundle := codegen.emit(graph_with(use), target), folder)
    return bundle


@pytest.mark.parametrize("use", [as_stored, folded])
def test_a_bundle_holds_its_graph_and_its_weights_once(use, tmp_path):
    written("nvidia", tmp_path, use)
    assert (tmp_path / "f_graph.json").stat().st_size < 3000
    codegen.load(tmp_path / "f_graph.json")
    graph, _ = graph_and_plan(codegen.read_bundle(tmp_path))
    inputs = random_inputs(graph_with(use), {"Rows": 3})
    np.testing.assert_equal(evaluate(graph, inputs), evaluate(graph_with(use), inputs))


@pytest.mark.parametrize("target", ["ascend", "linalg", "affine"])
def test_the_text_is_what_runs(target, tmp_path, cli):
    bundle = written(target, tmp_path, folded if target == "linalg" else as_stored)
    result = cli("verify", tmp_path)
    assert result.code == 0 and "simulated by" in result.out and "total: right" in result.out
    for kernel in bundle.kernels:
        (tmp_path / kernel.file).write_text(bundle.files[kernel.file].replace("1.5", "2.5"))
    result = cli("verify", tmp_path)
    assert result.code == 1 and "total: WRONG" in result.out
    (tmp_path / kernel.file).write_text(bundle.files[kernel.file] + "nonsense")
    result = cli("verify", tmp_path)
    assert result.code == 1 and result.err.startswith("error: ")


def test_a_deleted_sync_is_found(tmp_path, cli):
    bundle = written("ascend", tmp_path)
    for kernel in bundle.kernels:
        lines = bundle.files[kernel.file].splitlines()
        (tmp_path / kernel.file).write_text("\n".join(x for x in lines if "PipeBarrier" not in x))
    result = cli("verify", tmp_path)
    assert result.code == 1 and "race" in result.err


def test_gpu_text_cannot_be_emulated(tmp_path, cli):
    written("amd", tmp_path)
    result = cli("verify", tmp_path, "--simulate")
    assert result.code == 2 and "edited text cannot be emulated" in result.err


def test_on_a_gpu_bad_text_is_rejected_before_it_is_loaded(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(verification, "find_gpu", lambda target: "sm_90")
    (tmp_path / written("nvidia", tmp_path).kernels[0].file).write_text("nonsense")
    result = cli("verify", tmp_path)
    assert result.code == 1 and "Triton rejects" in result.err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.update(reference=None), "holds no graph"),
        (lambda m: m["reference"].update(weights={"absent": "absent"}), "has no 'absent'"),
        (lambda m: m["inputs"].clear(), "are not those of manifest.json"),
        (lambda m: m["kernels"][0].update(grid="print(1)"), "is not a size"),
        (lambda m: m["kernels"][0].update(grid="unknown"), "has no 'unknown'"),
        (lambda m: m["constants"][0].update(type="f32[3]"), "is not f32[3]"),
    ],
)
def test_a_manifest_that_does_not_fit(change, message, tmp_path, cli):
    manifest = json.loads(written("ascend", tmp_path).files["manifest.json"])
    change(manifest)
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    result = cli("verify", tmp_path)
    assert result.code == 2 and message in result.err


def test_options_for_graphs_are_refused(tmp_path, cli):
    written("ascend", tmp_path)
    assert "is a bundle for ascend" in cli("verify", tmp_path, "-t", "amd").err
    assert "are for a graph" in cli("verify", tmp_path, "--tuning", "t.json").err
    assert "a graph needs --target" in cli("verify", tmp_path / "f_graph.json").err
