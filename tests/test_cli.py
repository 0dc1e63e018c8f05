"""The `codegen` command: what it prints, what it leaves on disk, and how it exits."""

import subprocess
import sys

import pytest
from support import ROOT

import codegen
from codegen.gen.running import device
from codegen.gen.running.simulation import Simulation
from codegen.gen.targets import TARGET_NAMES

GRAPH = """\
inputs:
  x: f32[rows, 24]
nodes:
  - {name: shifted, op: add, args: [x, 1]}
  - {name: y, op: softmax, args: [shifted]}
outputs: [y]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, which holds g.yaml."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "g.yaml").write_text(GRAPH)
    return tmp_path


def contents(folder):
    return {path: path.is_dir() or path.read_bytes() for path in folder.rglob("*")}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("target", TARGET_NAMES)
def test_emit_prints_the_kernels_or_writes_the_bundle(cli, folder, target):
    bundle, before = codegen.emit(codegen.load("g.yaml"), target), contents(folder)
    printed = cli("emit", "g.yaml", "--target", target)
    assert (printed.code, printed.out, printed.err) == (0, bundle.files[bundle.kernels[0].file], "")
    assert contents(folder) == before
    assert cli("emit", "g.yaml", "-t", target, "-o", "a b/$(out)").code == 0
    assert codegen.read_bundle("a b/$(out)") == bundle


def test_diff_shows_a_change_and_writes_nothing(cli, folder):
    command = ["emit", "g.yaml", "-t", "nvidia", "-o", "out"]
    assert cli(*command, "--diff").code == 1
    assert not (folder / "out").exists()
    cli(*command)
    same = cli(*command, "--diff")
    assert (same.code, same.out) == (0, "")

    edit(folder / "g.yaml", "op: add", "op: sub")
    before, changed = contents(folder), cli(*command, "--diff")
    assert changed.code == 1
    assert "--- out/g_kernel.ttgir" in changed.out
    assert "\n-    %shifted = arith.addf" in changed.out
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("softmax", "softmix", ["g.yaml:5", "'y'", "softmix"]),
        ("[shifted]", "[missing]", ["g.yaml:5", "'y'", "missing"]),
        ("[shifted]", "[shifted], axis: 2", ["g.yaml:5", "'y'", "axis"]),
        ("[x, 1]", "[x, y]", ["g.yaml:", "shifted", "y"]),
        ("f32[", "f33[", ["g.yaml:2", "'x'", "f33"]),
        ("outputs: [y]", "outputs: [y", ["g.yaml:"]),
    ],
)
def test_a_bad_graph_is_named_and_changes_no_file(cli, folder, old, new, words):
    cli("emit", "g.yaml", "-t", "nvidia", "-o", "earlier")
    edit(folder / "g.yaml", old, new)
    before = contents(folder)
    for command in (["emit", "-o", "new"], ["emit", "-o", "earlier"], ["check"], ["verify"]):
        result = cli(*command, "g.yaml", "-t", "amd")
        assert (result.code, result.out) == (2, "")
        assert result.err.startswith("error: ") and result.err.count("\n") == 1
        assert all(word in result.err for word in words), result.err
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("emit absent.yaml -t amd -o out", "absent.yaml: No such file"),
        ("emit . -t amd -o out", "is a directory"),
        ("emit g.yaml -o out", "--target"),
        ("emit g.yaml -t tpu -o out", "unknown target 'tpu'; choose from nvidia, amd, ascend"),
        ("emit g.yaml -t amd --arch sm_90 -o out", "unknown architecture 'sm_90' for amd"),
        ("emit g.yaml -t amd --diff", "--diff needs -o"),
        ("emit g.yaml -t amd -o g.yaml", "g.yaml is a file"),
        ("emit g.yaml -t amd -o g.yaml --diff", "g.yaml is a file"),
        ("emit g.yaml -t amd -o g.yaml/out", "g.yaml/out"),
        ("emit g.yaml -t amd --without-rule magic", "no fusion rule 'magic'"),
        ("check g.yaml", "a graph needs --target"),
        ("check .", "has no manifest.json"),
        ("verify g.yaml -t amd --size rows", "write a name and a number"),
        ("verify g.yaml -t amd --size rows=-1", "write a name and a number"),
        ("verify g.yaml -t amd --size tokens=4", "no run-time size 'tokens'; it has rows"),
        (f"verify g.yaml -t amd --size rows={10**30}", "too large"),
        ("bench g.yaml -t ascend", "only nvidia and amd"),
    ],
)
def test_a_bad_command_line(cli, folder, command, message):
    before, result = contents(folder), cli(*command.split())
    assert (result.code, result.out) == (2, "")
    assert message in result.err
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("target", "report"),
    [("nvidia", "sm_90 by Triton"), ("amd", "; spilled bytes 0"), ("ascend", "by g++; ub bytes")],
)
def test_check_compiles_a_graph_or_a_bundle_as_it_stands(cli, folder, target, report):
    of_graph = cli("check", "g.yaml", "-t", target)
    assert of_graph.code == 0 and report in of_graph.out
    cli("emit", "g.yaml", "-t", target, "-o", "out")
    assert cli("check", "out", "-t", "linalg").code == 2
    (kernel,) = (folder / "out").glob("g_kernel.*")
    kernel.write_text(kernel.read_text() + "nonsense")
    broken = cli("check", "out")
    assert (broken.code, broken.out) == (1, "")
    assert "g_kernel" in broken.err


def test_verify_says_that_it_simulated(cli):
    result = cli("verify", "g.yaml", "-t", "amd", "--size", "rows=5", "--simulate")
    assert result.code == 0
    assert result.out.startswith("g: simulated by the NumPy emulator")
    assert "(gfx942), rows=5\n  y: right; error " in result.out


def test_verify_fails_on_a_wrong_result(cli, monkeypatch):
    run = Simulation.run
    monkeypatch.setattr(Simulation, "run", lambda *args: [y * 1.0001 for y in run(*args)])
    result = cli("verify", "g.yaml", "-t", "nvidia", "--simulate")
    assert result.code == 1 and "y: WRONG" in result.out


def test_bench_without_a_gpu(cli, monkeypatch):
    monkeypatch.setattr(device, "find_gpu", lambda target: None)
    result = cli("bench", "g.yaml")
    assert result.code == 2 and "there is no nvidia GPU" in result.err


def test_emitting_imports_nothing_heavy_and_gives_the_same_bytes_each_time(monkeypatch):
    script = (
        "import sys, codegen, codegen.gen.cli\n"
        f"graph = codegen.load({str(ROOT / 'examples' / 'column_stats.yaml')!r})\n"
        f"print([codegen.emit(graph, target).files for target in {TARGET_NAMES}])\n"
        "assert not {'numpy', 'torch', 'triton', 'sympy'} & sys.modules.keys()"
    )
    printed = set()
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        printed.add(subprocess.check_output([sys.executable, "-c", script]))
    assert len(printed) == 1
