"""Tuning, binaries and edited bundles, on a real NVIDIA GPU. Run with -s to see the times."""

import subprocess
import sys

import pytest
from support import ROOT

import codegen
from codegen.gen.running.device import find_gpu

pytestmark = pytest.mark.gpu

_START = """
import sys, time, torch
x = torch.full((37, 64), 2.0, device="cuda")
sys.modules["triton"] = sys.modules["codegen"] = None  # Importing either now fails.
torch.cuda.synchronize()
start = time.perf_counter()
import launcher
y, total = launcher.run(x)
torch.cuda.synchronize()
print(time.perf_counter() - start, y.cpu().unique().item(), total.cpu().unique().item())
"""


def shifted():
    b = codegen.Builder("shifted")
    y = b.input("x", "f32[rows, 64]") + 1.5
    return b.build(y=y, total=y.sum(0))


def product():
    b = codegen.Builder("product")
    x, w = b.input("x", "bf16[rows, 1024]"), b.input("w", "bf16[1024, 1024]")
    return b.build(y=b.gelu(b.linear(x, w)))


def shipped(graph, folder):
    bundle = codegen.emit(graph, "nvidia", find_gpu("nvidia"), binaries=True)
    codegen.write_bundle(bundle, folder)
    return bundle


@pytest.mark.parametrize("make", [product, shifted])
def test_tuned_kernels_are_right(make, tmp_path, capsys):
    graph, file = make(), tmp_path / "tuning.json"

    def report(entry, seconds):
        with capsys.disabled():
            print(f"\ntuned {entry.subject} in {seconds:.1f} s: {entry.measured}")

    rows = {"rows": 4096 if make is product else 1 << 19}
    for entry in codegen.tune(graph, output=file, sizes=rows, report=report).entries:
        assert entry.measured.tried > 1 and not entry.measured.rejected
        assert 0 < entry.measured.tuned_us <= entry.measured.untuned_us
    result = codegen.verify(graph, "nvidia", sizes={"rows": 301}, tuning=file)
    assert result.ran_on.startswith("on this machine's GPU") and result.is_right


def test_a_bundle_with_binaries_starts_without_triton(tmp_path, capsys):
    shipped(shifted(), tmp_path)
    printed = subprocess.check_output([sys.executable, "-c", _START], cwd=tmp_path, text=True)
    seconds, *values = map(float, printed.splitlines()[-1].split())
    with capsys.disabled():
        print(f"\nfirst result of a bundle with binaries, {seconds:.3f} s after its import began")
    assert values == [3.5, 3.5 * 37]


def test_binaries_of_a_product_are_right(tmp_path, cli):
    shipped(codegen.load(ROOT / "examples/linear_gelu.yaml"), tmp_path)
    result = cli("verify", tmp_path)
    assert result.code == 0 and "on this machine's GPU" in result.out, result.err


def test_an_edit_is_run_and_its_stale_binary_is_not(tmp_path):
    bundle = shipped(shifted(), tmp_path)
    assert codegen.verify_bundle(codegen.read_bundle(tmp_path)).is_right
    for kernel in bundle.manifest.distinct_kernels:
        (tmp_path / kernel.file).write_text(bundle.files[kernel.file].replace("<1.5>", "<2.5>"))
    with pytest.warns(UserWarning, match="compiled instead"):
        assert not codegen.verify_bundle(codegen.read_bundle(tmp_path)).is_right
