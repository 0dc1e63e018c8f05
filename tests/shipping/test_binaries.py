"""Compiling once, and launchers that carry binaries. A mock stands in for the GPU's driver."""

import ctypes
import io
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest
import torch
import triton
from support import ROOT

import codegen
from codegen.gen import progress
from codegen.gen.bundle_folder import diff_bundle
from codegen.gen.running.device import load_launcher, start_launcher
from codegen.gen.targets import find_target
from codegen.gen.targets.triton import toolchain, workers

SM_90 = find_target("nvidia").architecture


def shifted(by=1.5):
    b = codegen.Builder("f")
    return b.build(y=b.input("x", "f32[n, 64]") + by)


def text(by=1.5):
    return codegen.emit(shifted(by), "nvidia").files["f_kernel.ttgir"]


@pytest.fixture
def driver(monkeypatch):
    """Every call succeeds."""

    class Driver(dict):
        def __getattr__(self, name):
            return self.setdefault(name, Mock(return_value=0))

    library = Driver()
    monkeypatch.setattr(ctypes, "PyDLL", lambda name: library)
    for name in ("_cuda_getDevice", "_cuda_getCurrentRawStream"):
        monkeypatch.setattr(torch._C, name, None, raising=False)
    return library


@pytest.fixture(params=["nvidia", "amd"])
def bundle(request, tmp_path):
    bundle = codegen.emit(shifted(), request.param, binaries=True)
    codegen.write_bundle(bundle, tmp_path)
    return bundle


def loaded_image(folder, driver):
    runpy.run_path(str(folder / "launcher.py"))["_prepare"](0)
    (load,) = (call for name, call in driver.items() if name.endswith("ModuleLoadData"))
    return load.call_args.args[1]


def test_binaries_come_back_whole(bundle, tmp_path):
    assert codegen.read_bundle(tmp_path) == bundle and not list(diff_bundle(bundle, tmp_path))
    (file,), plain = bundle.manifest.binaries, codegen.emit(shifted(), bundle.manifest.target)
    assert f"{tmp_path / file} differs" in diff_bundle(plain, tmp_path)
    codegen.write_bundle(plain, tmp_path)
    assert not (tmp_path / file).exists()


def test_the_launcher_needs_no_triton(bundle, tmp_path, driver, monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    kernel = tmp_path / "f_kernel.ttgir"
    kernel.write_bytes(kernel.read_bytes().replace(b"\n", b"\r\n"))  # As a checkout may.
    assert [loaded_image(tmp_path, driver)] == list(bundle.data.values())
    assert callable(load_launcher(bundle))


def test_an_edited_kernel_never_runs_its_old_binary(bundle, tmp_path, driver, monkeypatch):
    kernel = tmp_path / "f_kernel.ttgir"
    kernel.write_text(kernel.read_text().replace("<1.5>", "<2.5>"))
    with pytest.warns(UserWarning, match="not made from f_kernel.ttgir as it is now"):
        image = loaded_image(tmp_path, driver)
    assert image.startswith(b"\x7fELF") and image not in bundle.data.values()
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.warns(UserWarning), pytest.raises(RuntimeError, match="none is installed"):
        loaded_image(tmp_path, driver)


def test_a_damaged_binary_is_not_loaded(bundle, tmp_path, driver):
    (tmp_path / bundle.manifest.binaries[0]).write_bytes(b"junk")
    with pytest.warns(UserWarning, match="compiled instead"):
        assert loaded_image(tmp_path, driver).startswith(b"\x7fELF")


def test_hip_gets_the_arguments_and_two_null_pointers(tmp_path, driver):
    codegen.write_bundle(codegen.emit(shifted(), "amd", binaries=True), tmp_path)
    (launch,) = runpy.run_path(str(tmp_path / "launcher.py"))["_prepare"](0)
    launch(3, 1 << 40, 1 << 41, 1 << 42, 37)
    _, blocks, *_, stream, places, _ = driver.hipModuleLaunchKernel.call_args.args
    kinds = [ctypes.c_uint64] * 2 + [ctypes.c_int32] + [ctypes.c_uint64] * 2
    passed = [kind.from_address(at).value for kind, at in zip(kinds, places, strict=True)]
    assert (blocks, stream.value, passed) == (3, 1 << 40, [1 << 41, 1 << 42, 37, 0, 0])


def test_the_launcher_names_the_triton_that_it_needs(tmp_path, driver, monkeypatch):
    graph = codegen.load(ROOT / "examples/linear_gelu.yaml")
    codegen.write_bundle(codegen.emit(graph, "nvidia"), tmp_path)
    monkeypatch.setattr(triton, "__version__", "3.9.0")
    with pytest.raises(RuntimeError, match=r"needs Triton 3\.6 or 3\.7, not 3\.9.*--triton 3\.9"):
        loaded_image(tmp_path, driver)


def test_the_cache_is_shared_and_mends_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEGEN_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(toolchain, "workers_for", run := Mock(wraps=toolchain.workers_for))
    kernels = {"a": text(), "b": text()}
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(toolchain.require_binaries, [kernels] * 2, [SM_90] * 2)
    assert first == second and run.call_count <= 2
    run.reset_mock()
    assert toolchain.require_binaries(kernels, SM_90) == first and not run.called
    (entry,) = (tmp_path / "kernels").iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert toolchain.require_binaries(kernels, SM_90) == first and run.called


def test_one_bad_kernel_leaves_the_others(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEGEN_CACHE_DIR", str(tmp_path))
    built = toolchain.build_kernels({"bad": text() + "nonsense", "good": text()}, SM_90)
    assert "Triton rejects bad for sm_90" in str(built["bad"]) and "bad.ttgir" in str(built["bad"])
    assert built["good"].resources["registers"] > 0
    late = toolchain.build_kernels({"late": text(2.5)}, SM_90, seconds=0)
    assert "ran out of time" in str(late["late"])


def test_workers_that_died_are_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEGEN_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(workers, "_RUNNING", {})
    build = toolchain.Build({"cut": text()}, SM_90)
    (running,) = workers._RUNNING.values()
    running._process.kill()
    assert "it crashed" in str(build.outcomes["cut"])
    assert toolchain.require_binaries({"again": text()}, SM_90)["again"].image


def test_a_started_launcher_loads_the_workers_binaries(driver, monkeypatch):
    bundle = codegen.emit(codegen.load(ROOT / "examples/add_rmsnorm.yaml"), "nvidia", binaries=True)
    plain = codegen.emit(codegen.load(ROOT / "examples/add_rmsnorm.yaml"), "nvidia")
    monkeypatch.setattr(triton, "compile", None)
    start_launcher(plain).run.__globals__["_prepare"](0)
    assert [driver.cuModuleLoadData.call_args.args[1]] == list(bundle.data.values())


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_progress_bar_shows_only_on_a_terminal(is_terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    with progress.progress("outer", 2) as advance, progress.progress("inner", 1) as inner:
        inner()
        advance()
    lines = [line.strip() for line in stream.getvalue().split("\r") if line]
    assert lines == [f"outer [{'#' * 15:<30}] 1/2", ""] * is_terminal
