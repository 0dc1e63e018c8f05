"""`codegen explain`: its facts, its text, its JSON and its picture."""

import itertools
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from differential.cases import draw_case
from differential.steps import Steps
from fusion.partitions import graph_of, tangled
from support import ROOT

import codegen
from codegen import ArgumentError, Builder, Explanation, FusionOptions
from codegen.gen.explain.layout import lay_out
from codegen.gen.targets import TARGET_NAMES

NORM = ROOT / "examples" / "add_rmsnorm.yaml"
ROPE = f"{ROOT / 'examples' / 'rope.py'}:rope"
LARGE = "f32[4096, 4096]"
CROSSED = "s = x.sum(1, True); t = s.T; y = s + t"
SVG = "{http://www.w3.org/2000/svg}"


def boxes(explanation):
    """Each node's rectangle, by the name in its tooltip."""
    groups = ElementTree.fromstring(explanation.svg()).iterfind(f".//{SVG}g[@class='node']")
    return {g.find(f"{SVG}title").text.rpartition(": ")[0]: g.find(f"{SVG}rect") for g in groups}


@pytest.mark.parametrize("target", TARGET_NAMES)
def test_it_describes_the_kernels_that_emit_writes(target):
    graph = codegen.load(NORM)
    found, bundle = codegen.explain(graph, target), codegen.emit(graph, target)
    assert [(k.name, k.ops) for k in found.kernels] == [(k.name, k.ops) for k in bundle.kernels]
    assert ("h", "y") in {merge.nodes for merge in found.merges}
    assert (found.kernels[0].writes, found.refusals) == (["h", "y"], [])


@pytest.mark.parametrize("tokens", [1, 100, 4096])
def test_bytes_follow_the_sizes_given(tokens):
    figures = codegen.explain(codegen.load(NORM), "nvidia", sizes={"tokens": tokens}).modelled
    assert figures.bytes == figures.floor_bytes == 2 * 4096 * (4 * tokens + 1)


def test_a_size_that_is_renamed_in_the_kernels_keeps_the_users_name():
    found = codegen.explain(graph_of("y = -x", x="f32[Rows]"), "nvidia", sizes={"Rows": 10})
    assert (found.sizes, found.modelled.floor_bytes) == ({"Rows": 10}, 80)


def test_what_passes_between_kernels_is_above_the_floor():
    graph = graph_of("e = x.exp(); y = -e", x=LARGE)
    found = codegen.explain(graph, "nvidia", fusion=FusionOptions((), recompute=False))
    assert found.modelled.bytes == 2 * found.modelled.floor_bytes == 4 * 4 * 4096**2
    assert [(r.rule, r.nodes, r.kernels) for r in found.refusals] == [(None, ("e", "y"), (0, 1))]


def test_the_floor_counts_only_the_part_of_an_input_that_is_needed():
    found = codegen.explain(graph_of("y = -x[:2]", x=LARGE), "nvidia")
    assert found.modelled.floor_bytes == 2 * 2 * 4096 * 4


def test_a_refusal_has_its_nodes_and_reason():
    found = codegen.explain(graph_of(CROSSED, x=LARGE), "nvidia")
    (refusal,) = found.refusals
    assert (refusal.nodes, refusal.kernels) == (("s", "t"), (0, 1))
    assert f"{refusal.rule}:\n    the reduction s is used along different axes" in found.text()


def test_each_area_beyond_the_cap_has_that_reason():
    graph = graph_of("a = -x; c = x.exp(); d = abs(x); y = a.fma(c, d)")
    found = codegen.explain(graph, "nvidia", fusion=FusionOptions(max_ops=1, recompute=False))
    assert all("more than 1 ops" in refusal.reason for refusal in found.refusals)
    assert {("a", "y"), ("c", "y"), ("d", "y")} <= {refusal.nodes for refusal in found.refusals}


def test_a_recomputed_node_is_in_each_kernel():
    program = "e = x.exp(); s = e.sum(0, True); d = e - s; m = d.max(1, True); y = d / m"
    found = codegen.explain(graph_of(program, x=LARGE), "nvidia")
    assert [merge.nodes for merge in found.merges if merge.rule == "recompute"] == [("e", "d")]
    assert next(node.kernels for node in found.nodes if node.name == "e")[-1] > 0


@pytest.mark.parametrize(("axis", "direction"), [(1, "x"), (0, "y"), (None, "all")])
def test_a_reduction_has_its_direction(axis, direction):
    (kernel,) = codegen.explain(graph_of(f"y = x.sum({axis})"), "nvidia").kernels
    (reduction,) = kernel.sections[0].reductions
    assert (reduction.node, reduction.combiner, reduction.direction) == ("y", "sum", direction)


@pytest.mark.parametrize(("target", "means"), [("amd", "amdg.concat"), ("nvidia", "tt.join")])
def test_a_concat_shows_its_register_mapping(cli, target, means):
    out = cli("explain", ROPE, "--target", target).out
    assert "rotated is joined in registers; operand:register is 0:0-7, 1:0-7" in out
    assert f"stays in each thread, by {means}" in out
    assert "in no kernel" not in out


def test_only_the_users_names_appear():
    for seed in range(25):
        graph = draw_case(seed, kind=Steps).graph
        found = codegen.explain(graph, "nvidia", sizes=dict.fromkeys(graph.sizes, 520))
        named = {name for item in (*found.merges, *found.refusals) for name in item.nodes}
        assert named <= graph.types.keys()
        assert all(refusal.rule for refusal in found.refusals)
        assert "\0" not in found.text(programs=True)
        assert boxes(found).keys() == graph.types.keys()


def test_the_command_prints_json_and_writes_a_picture(cli, tmp_path):
    options = "--arch", "sm_80", "--size", "tokens=8", "--without-rule", "sink-fan-out"
    run = cli("explain", NORM, "-t", "nvidia", *options, "--json", "--svg", tmp_path / "a.svg")
    found = Explanation.model_validate_json(run.out)
    assert (run.code, found.arch, found.sizes) == (0, "sm_80", {"tokens": 8})
    assert "sink fan-out" not in {merge.rule for merge in found.merges}
    assert (tmp_path / "a.svg").read_text(encoding="utf-8") == found.svg()


def test_times_are_labelled_as_modelled_and_programs_come_on_request(cli):
    out = cli("explain", NORM, "-t", "nvidia").out
    assert ["modelled" in line for line in out.splitlines() if " us" in line] == [True, True]
    assert "= rsqrt(" not in out
    assert "= rsqrt(" in cli("explain", NORM, "-t", "nvidia", "--programs").out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--size", "rows=3"], "no run-time size 'rows'"),
        (["--size", "tokens=0"], "at least 1"),
        (["--size", f"tokens={10**20}"], "input 'x' would be"),
        (["--without-rule", "magic"], "no fusion rule"),
        (["--svg", "missing/a.svg"], "missing/a.svg"),
    ],
)
def test_bad_options_get_a_message(cli, monkeypatch, tmp_path, options, message):
    monkeypatch.chdir(tmp_path)
    run = cli("explain", NORM, "-t", "nvidia", *options)
    assert (run.code, run.out) == (2, "") and message in run.err


def test_sizes_that_the_graph_forbids_are_refused():
    graph = graph_of("y = x.slice(0, 0, 'n')", x="f32[8]", v="f32[n]")
    with pytest.raises(ArgumentError, match="with n=9, node 'y'"):
        codegen.explain(graph, "nvidia", sizes={"n": 9})


def test_a_graph_with_no_kernels():
    found = codegen.explain(graph_of("y = -x", x="f32[0, 4]"), "nvidia")
    assert "0 kernels" in found.text() and boxes(found).keys() == {"x", "y"}


def test_the_picture_colours_nodes_by_kernel():
    drawn = boxes(codegen.explain(graph_of(f"u = -x; {CROSSED}", x=LARGE), "nvidia"))
    assert drawn["s"].get("fill") != drawn["t"].get("fill") == drawn["y"].get("fill")
    assert [drawn[name].get("class") for name in "xuy"] == ["input", "idle", "op output"]


def test_names_stay_text_in_the_picture():
    builder, name = Builder("<svg>&\x01"), '</title><script a="1">&amp;{{ 1 }}' * 3
    graph = builder.build(builder.input("x", "f32[4]").exp(name=name))
    assert name in boxes(codegen.explain(graph, "nvidia"))


@pytest.mark.parametrize("shape", ["tangled", "fan"])
def test_thousands_of_boxes_do_not_overlap(shape):
    graph = tangled(0, 4000)
    number = {name: position for position, name in enumerate(graph.types)}
    operands = [[], [], *([number[o] for o in set(node.operands)] for node in graph.nodes)]
    if shape == "fan":
        operands = [[], *[[0]] * 3000, list(range(1, 3001))]
    layout = lay_out(operands, [100] * len(operands), 40)
    for (x0, y0), (x1, y1) in itertools.pairwise(sorted(layout.centres, key=lambda c: c[::-1])):
        assert y0 < y1 or x1 - x0 > 100
    assert len(layout.routes) == sum(map(len, operands))
    assert all(route[0][1] < route[-1][1] for route in layout.routes.values())
    assert layout.width < 30_000


def test_emitting_does_not_import_it():
    script = "import sys, codegen.gen.cli; print([m for m in sys.modules if 'explain' in m])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
