"""Stored tensors go in a safetensors file that the launchers read, and never into source."""

import importlib.util
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import torch

import codegen
from codegen.gen.constants import CONSTANTS_FILE
from codegen.gen.running.arrays import to_tensor
from codegen.gen.running.device import load_launcher
from codegen.ir.dtypes import DType


def scaled_by(*weights):
    builder = codegen.Builder("scaled")
    x = builder.input("x", f"f32[n, {len(weights[0])}]")
    stored = [
        builder.tensor(DType.parse(w.dtype.name), w.shape, w.tobytes(), name=f"w{number}")
        for number, w in enumerate(weights)
    ]
    # A gather keeps each tensor in its own type, where a cast would be folded into it.
    index = x[:, 0].cast("i32")
    return builder.build(*(weight.take(index) for weight in stored))


def test_the_safetensors_library_reads_every_dtype_back(tmp_path):
    weights = [np.arange(7).astype(dtype.numpy) for dtype in DType]
    codegen.write_bundle(codegen.emit(scaled_by(*weights), "nvidia"), tmp_path)
    loaded = safetensors.torch.load_file(tmp_path / CONSTANTS_FILE)
    for number, weight in enumerate(map(to_tensor, weights)):
        assert loaded[f"w{number}"].dtype == weight.dtype
        assert torch.equal(loaded[f"w{number}"].float(), weight.float())


@pytest.mark.parametrize("target", ["nvidia", "amd", "ascend", "linalg"])
def test_source_does_not_depend_on_the_weights(target):
    weight = np.arange(3000, dtype=np.float32)
    first, second = (codegen.emit(scaled_by(w), target) for w in (weight, weight[::-1]))
    assert first.files == second.files
    assert first.data != second.data


def test_tensors_that_differ_in_one_byte_are_kept_apart():
    weight = np.zeros(3000, np.float32)
    other = weight.copy()
    other[1] = 1e-45
    assert len(codegen.emit(scaled_by(weight, other, weight), "nvidia").manifest.constants) == 2


@pytest.fixture
def cpu_for_a_device(monkeypatch):
    """A launcher looks these up when it is imported, and a CPU build of torch lacks them."""
    for name in ("_cuda_getDevice", "_cuda_getCurrentRawStream"):
        monkeypatch.setattr(torch._C, name, None, raising=False)


def test_the_launcher_uploads_its_own_file_and_no_other(tmp_path, cpu_for_a_device):
    bundle = codegen.emit(scaled_by(np.arange(5, dtype=np.float32)), "amd")
    codegen.write_bundle(bundle, tmp_path)
    spec = importlib.util.spec_from_file_location("scaled", tmp_path / "launcher.py")
    spec.loader.exec_module(launcher := importlib.util.module_from_spec(spec))
    upload, data = launcher._upload_constants.__wrapped__, bundle.data[CONSTANTS_FILE]
    assert upload("cpu").numpy().tobytes() == data
    for damaged in (data[:-1], data.replace(b"F32", b"I32")):
        (tmp_path / CONSTANTS_FILE).write_bytes(damaged)
        with pytest.raises(ValueError, match="truncated, or belongs to other kernels"):
            upload("cpu")


def test_compiled_bundles_share_a_cache_entry_but_not_their_weights(
    tmp_path, monkeypatch, cpu_for_a_device
):
    monkeypatch.setenv("CODEGEN_CACHE_DIR", str(tmp_path))
    for first in (1, 2):
        bundle = codegen.emit(scaled_by(np.arange(first, first + 5, dtype=np.float32)), "amd")
        launcher = SimpleNamespace(**load_launcher(bundle).__globals__)
        assert launcher._upload_constants("cpu").numpy().tobytes() == bundle.data[CONSTANTS_FILE]
    assert len(list(tmp_path.glob("bundles/*"))) == 1
    assert not list(tmp_path.rglob(CONSTANTS_FILE))
