"""`codegen model`, on hand-written kernels and on graphs."""

import json

import numpy as np
import pytest
from support import ROOT

EXAMPLE = ROOT / "examples" / "ascend" / "add.cpp"
ARGUMENTS = "in:f32[5000]", "in:f32[5000]", "out:f32[5000]", "5000"


@pytest.fixture
def edited(tmp_path):
    def write(old, new):
        assert old in EXAMPLE.read_text()
        (tmp_path / "add.asc").write_text(EXAMPLE.read_text().replace(old, new))
        return tmp_path / "add.asc"

    return write


def test_a_kernel_runs_on_files_and_saves_its_outputs(cli, tmp_path):
    x = np.arange(9001, dtype="f4")
    np.save(tmp_path / "x.npy", x)
    arguments = f"in:{tmp_path}/x.npy", f"in:{tmp_path}/x.npy", "out:f32[9001]", 9001
    options = "--blocks", 3, "--save", tmp_path / "out", "--trace", tmp_path / "trace.json"
    result = cli("model", EXAMPLE, *arguments, *options)
    assert result.code == 0
    assert "modelled time" in result.out
    assert "queue flags 20" in result.out
    np.testing.assert_array_equal(np.load(tmp_path / "out" / "arg3.npy"), 2 * x)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {event["pid"] for event in events if event["name"] == "Add"} == {0, 1, 2}


def test_a_race_names_both_lines_and_auto_sync_may_excuse_it(cli, edited, tmp_path):
    file = edited("count);\n", "count);\nAbs(sum, sum, count);\n")
    result = cli("model", file, *ARGUMENTS, "--save", tmp_path / "out")
    assert result.code == 1
    assert result.err.startswith("error: add.asc:29: race: Abs ")
    assert "Add at add.asc:28" in result.err
    assert not (tmp_path / "out").exists()
    assert "automatic 3" in cli("model", file, *ARGUMENTS, "--auto-sync").out


def test_headers_beside_the_kernel_are_found(cli, edited, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "tile.h").write_text("constexpr int64_t kTile = 64;")
    file = edited("constexpr int64_t kTile = 2048;", '#include "parts/tile.h"')
    assert "UB 1536" in cli("model", file, *ARGUMENTS).out


def test_one_of_several_kernels_must_be_picked(cli, edited):
    file = edited("constexpr", "__global__ __aicore__ void idle() {}\nconstexpr")
    assert "defines idle, add; pick with --kernel" in cli("model", file).err
    assert cli("model", file, "--kernel", "idle").code == 0


def test_a_graph_is_modelled_at_the_sizes_given(cli):
    graph = ROOT / "examples" / "add_rmsnorm.yaml"
    small, large = (cli("model", graph, "--size", f"tokens={n}").out.split() for n in (8, 800))
    assert float(small[small.index("us") - 1]) < float(large[large.index("us") - 1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((EXAMPLE, "f32[8]"), "argument 1, 'f32[8]', must be an integer"),
        ((EXAMPLE, "in:f32[n]"), "every size must be a number"),
        ((EXAMPLE, "in:f33[8]"), "unknown dtype"),
        ((EXAMPLE, "in:missing.npy"), "missing.npy"),
        ((EXAMPLE, *ARGUMENTS, "--arch", "910Z"), "910Z"),
        ((EXAMPLE, *ARGUMENTS, "--size", "n=3"), "--size is for a graph"),
        ((EXAMPLE.with_name("missing.cpp"),), "missing.cpp"),
        ((ROOT / "examples" / "swiglu.yaml", "5"), "for a hand-written kernel"),
    ],
)
def test_bad_input(cli, arguments, message):
    result = cli("model", *arguments)
    assert (result.code, result.out) == (2, "")
    assert message in result.err
