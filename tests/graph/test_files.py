"""Graph files as people write them, and the messages for those that are wrong."""

import json

import pytest
import yaml

from codegen.gen import importers
from codegen.gen.importers import load, save
from codegen.ir.builder import Builder
from codegen.ir.errors import ArgumentError, GraphError

CLEAN = """\
inputs:
  x: f16[n, 8]
nodes:
  - {name: h, op: add, args: [x, 1.0e-6]}
  - {name: y, op: rms_norm, args: [h], eps: 1.0e-6}
outputs: [y]
"""
AS_JSON = json.dumps(yaml.safe_load(CLEAN), indent="\t")
LINES = CLEAN.splitlines(keepends=True)


@pytest.fixture
def read(tmp_path):
    def read(content, suffix=".yaml"):
        path = tmp_path / f"g{suffix}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load(path)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace(": ", ":\t").replace("\n", " \t\n"),
        CLEAN.replace("[y]", "[y,]  # \u201cé\u201d\n..."),
        AS_JSON,
        "---\nversion: 1\nname: g\n" + CLEAN,
        CLEAN.replace("1.0e-6", "1e-6"),
        CLEAN.replace("1.0e-6", "'1e-6'"),
        CLEAN.replace("f16", "float16"),
        CLEAN.replace("f16[n, 8]", "FP16 [ n,2*4 ]"),
        CLEAN.replace("\n  x: f16[n, 8]", ' {x: "f16[n, 8]"}'),
        CLEAN.replace("[h]", "h").replace("[y]", "y"),
        CLEAN.replace("eps", "epsilon"),
        CLEAN.replace("1.0e-6]", "&tiny 1e-6]").replace("1.0e-6", "*tiny"),
        CLEAN.replace("eps: 1.0e-6", "<<: {eps: 1.0e-6, op: exp}"),
        "".join(LINES[i] for i in (5, 2, 4, 3, 0, 1)),
        yaml.safe_dump(yaml.safe_load(CLEAN)),
    ],
)
def test_yaml_variants_are_the_same_graph(read, text):
    assert read(text) == read(CLEAN)


@pytest.mark.parametrize("text", [AS_JSON, "\ufeff" + AS_JSON.replace("\n", "\r\n")])
def test_json_is_the_same_graph(read, text):
    assert read(text, ".JSON") == read(CLEAN, ".yml")


@pytest.mark.parametrize("name", ["y", "no", "on", "null", "true", "inf", "~", "größe", "a b"])
def test_names_are_never_reinterpreted(read, name):
    graph = read(
        f"inputs:\n  {name}: f32[on]\nnodes: [{{name: 1, op: exp, args: [{name}]}}]\noutputs: 1"
    )
    assert (graph.node["1"].args, graph.outputs, [*graph.sizes]) == ((name,), ("1",), ["on"])


def test_quotes_tell_a_name_from_a_number(read):
    text = "inputs: {1: f32}\nnodes: [{name: y, op: add, args: ['1', 1.0]}]\noutputs: y"
    assert read(text).node["y"].args == ("1", 1.0)
    with pytest.raises(GraphError, match="both a name and a number"):
        read(text.replace("'1'", "1"))


@pytest.mark.parametrize(
    ("text", "number"),
    [("2", 2), ("2.", 2.0), ("-.inf", -1e999), ("-inf", -1e999), ("1_000", 1000), ("True", True)],
)
def test_numbers(read, text, number):
    assert repr(read(CLEAN.replace("1.0e-6]", f"{text}]")).node["h"].args[1]) == repr(number)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rms_norm", "rmsnorm", r":5: node 'y' \(rmsnorm\): unknown op.*mean 'rms_norm'"),
        ("eps:", "esp:", r":5: node 'y' \(rms_norm\): has no attribute 'esp'.*'eps'"),
        ("eps:", "epsilon: 1, eps:", ":5: .*gives eps twice"),
        ("eps: 1.0e-6", "eps: -1", ":5: .*eps is -1: should be greater"),
        ("eps: 1.0e-6", "eps: {a: 1}", ":5: .*should be a valid number"),
        ("rms_norm, args: [h], eps: 1.0e-6", "gelu, args: h, approximate: tan", "'none' or 'tanh'"),
        ("rms_norm, args: [h], eps: 1.0e-6", "reshape, args: h, shap: 1", "mean 'shape'"),
        ("rms_norm, args: [h], eps: 1.0e-6", "cast, args: h", "needs the attribute 'dtype'"),
        ("rms_norm, args: [h], eps: 1.0e-6", "sum, args: h, dim: one", "dim is 'one'"),
        (
            "rms_norm, args: [h], eps: 1.0e-6",
            f"arange, stop: 1, step: {2**63}",
            ":5: .*not fit in i64",
        ),
        ("[h]", "[hh]", ":5: node 'y'.* called 'hh'; did you mean 'h'"),
        ("[h]", "'h, x'", r"write a list as \[a, b\]"),
        ("[h]", "[[h]]", "not lists"),
        ("[h]", "[h, h, h]", "takes 1 to 2 operands, not 3"),
        ("[h]", "[2]", "needs a tensor"),
        ("args: [h]", "inputs: [h]", "has no 'args'.*'inputs'"),
        ("op: add", "opp: add", ":4: node 'h' has no 'op'.*'opp'"),
        ("name: h, ", "", ":4: a node has no 'name'"),
        ("name: y", "name: h", ":5: .*on line 4 has this name"),
        ("name: y", "name: x", ":5: .*an input has this name"),
        ("name: y", "name: [y]", ":5: a node's name must be"),
        ("[x, ", "[y, ", ":4: .*cycle: h reads y reads h"),
        ("[h]", "[y]", ":5: .*cycle: y reads y"),
        ("outputs", "output", ":6: unknown key 'output'; did you mean 'outputs'"),
        ("outputs: [y]", "", "has no outputs"),
        ("[y]", "[yy]", ":6: outputs: .*did you mean 'y'"),
        ("outputs: [y]", "outputs: [y]\noutputs: [h]", ":7: the key 'outputs' repeats line 6"),
        ("outputs: [y]", "outputs: [y]\n---\na: 1", "second document"),
        ("outputs: [y]", "outputs: *y", r"alias \*y"),
        ("inputs:", "version: 2\ninputs:", ":1: version 2 is not known"),
        ("f16", "f64", ":2: input 'x': unknown dtype 'f64'"),
        ("f16[n, 8]", "[n, 8]", ":2: input 'x' needs a type"),
        ("f16[n, 8]", "f16(n, 8)", ":2: .*is not a type"),
        ("[n, 8]", "[-1, 8]", ":2: .*negative size"),
        ("[n, 8]", "[2 * n, 8]", "'n' must stand alone"),
        ("\n  x: f16[n, 8]", " {x: f16[n, 8]}", r':1: .*quote it, as in "f16\[n, 8\]"'),
        ("\n  x: f16[n, 8]", " [x]", ":1: inputs must map"),
        ("  x:", "\tx:", ":2: .*not tabs"),
        ("1.0e-6]}", "1.0e-6]", ":5: not valid YAML"),
        ("name: y", "name: \0", ":5: not valid YAML"),
        ("op: add", 'op: "a\\nb"', r":4: node 'h' \(a\\nb\): unknown op"),
        ("op: add", "op: ad", "did you mean 'add'"),
        ("op: add", "op: torch.add", "did you mean 'add'"),
        ("rms_norm", "ReduceSum", "did you mean 'sum'"),
        ("[h]", "[\u201ch\u201d]", ":5: .*line 5 has U.201C, left double quotation mark"),
        ("  x:", "\xa0\xa0x:", "line 2 has U.00A0, no-break space"),
        ("n, 8", "n\uff0c8", ":2: .*line 2 has U.FF0C, fullwidth comma"),
        ("x, 1.0e-6", "x, \u22121", ":4: .*minus sign"),
        ("[y]", "[z] # \u201cz\u201d", "is called 'z'$"),
        ("n, 8", "n, 1,000", ":2: input 'x': '000' is not a size"),
        ("n, 8", "__import__('os').getpid()", ":2: input 'x': .* is not a size"),
        ("[y]", "!include other.yaml", ":6: the tag '!include' is not allowed"),
        ("n, 8", "n, 8#2", ":2: input 'x': '8#2' is not a size"),
        ("nodes:", "<<<<<<< HEAD\nnodes:", ":4: not valid YAML.* from line 3"),
        (CLEAN, "version https://git-lfs.github.com/spec/v1\nsize 9", "git lfs pull"),
        ("[y]", "!!python/name:os.getcwd ''", ":6: the tag .* is not allowed"),
        (CLEAN, "", ":1: the file is empty"),
        (CLEAN, "# nothing\n", ":1: the file is empty"),
        (CLEAN, "- 1", ":1: the file is not a mapping"),
    ],
)
def test_messages(read, old, new, message):
    with pytest.raises(GraphError, match=message) as caught:
        read(CLEAN.replace(old, new))
    assert "g.yaml:" in str(caught.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{\n"outputs": [1,]}', ":2: not valid JSON: .*comma"),
        ("{\n// Why.\n}", ":2: not valid JSON: .*no comments"),
        ("{'name': 'a'}", ":1: not valid JSON: .*double quotes"),
        (AS_JSON[: AS_JSON.index('"nodes"')], ":5: not valid JSON: .*cut short"),
        (AS_JSON.replace('"h"', r'"\ud800"'), ":7: .*half of a character"),
        (AS_JSON.replace("eps", r"e\ud800"), "half of a character"),
        (AS_JSON.encode("utf-16-le"), "looks like UTF-16"),
        (AS_JSON.replace('"h"', '"é"').encode("latin-1"), ":7: the text is not UTF-8"),
        ('{"name": "a",\n"name": "b"}', ":2: the key 'name' repeats line 1"),
        (AS_JSON.replace('"add"', '"ad"'), ":6: node 'h'"),
        (" ", "the file is empty"),
        (AS_JSON.encode("utf-16"), "not UTF-8"),
    ],
)
def test_json_messages(read, content, message):
    with pytest.raises(GraphError, match=message):
        read(content, ".json")


def test_any_value_anywhere_gives_a_graph_or_a_message(read):
    values = ["", "~", "[]", "{}", "[[1]]", "{a: b}", "-1", "1e999", ".nan", "9" * 5000, "x", "'é'"]
    nodes = [
        "{name: y, op: slice, args: [x], axis: @, start: 1}",
        "{name: y, op: slice, args: [x], start: @}",
        "{name: y, op: slice, args: [x], step: @}",
        "{name: y, op: reshape, args: [x], shape: @}",
        "{name: y, op: cast, args: [x], dtype: @}",
        "{name: y, op: pad, args: [x], pad_width: @}",
        "{name: y, op: var, args: [x], ddof: @}",
        "{name: y, op: add, args: [x, @]}",
        "{name: y, op: add, args: @}",
        "{name: y, op: full, fill_value: @, dtype: i8}",
        "{name: y, op: constant, value: [@, 1], dtype: i8}",
        "{name: y, op: tensor, dtype: u8, shape: [1], data: @}",
        "{name: y, op: @}",
        "@",
    ]
    for node in nodes:
        for value in values:
            try:
                graph = read(f"{''.join(LINES[:3])}  - {node.replace('@', value)}\noutputs: y")
            except GraphError as error:
                assert "g.yaml:" in str(error)
                assert len(str(error)) < 400
            else:
                assert graph.outputs == ("y",)


def test_paths_that_are_not_graph_files(tmp_path, read):
    with pytest.raises(GraphError, match="is a directory"):
        load(tmp_path)
    for missing in ("missing.yaml", "missing.py:graph"):
        with pytest.raises(GraphError, match="No such file"):
            load(tmp_path / missing)
    for suffix in (".txt", ".py"):
        with pytest.raises(GraphError, match=r"file\.py:name"):
            read(CLEAN, suffix)


ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(
    f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(20)
)
SUMS = [f"(a{i}+b{i})" for i in range(40)]
HALVING = "inputs:\n  v0: f32[n]\noutputs: v1\nnodes:\n" + "".join(
    f"- {{name: v{i + 1}, op: slice, args: v{i}, start: 1, step: 2}}\n" for i in range(999)
)


@pytest.mark.parametrize(
    ("text", "suffix", "message"),
    [
        ("[" * 100_000, ".yaml", "nesting"),
        ("[" * 100_000, ".json", "nesting"),
        ("[\n" + "1," * 8_000_001, ".json", ":1: .*8,000,000"),
        ("- 1\n" * 8_000_001, ".yaml", ":1: .*8,000,000"),
        (ALIAS_BOMB, ".yaml", "aliases expand"),
        (CLEAN.replace("n, 8", "*".join(SUMS)), ".yaml", "limit"),
        (CLEAN.replace("n, 8", ",".join(SUMS[:12])), ".yaml", "multiply out"),
        (CLEAN.replace("n, 8", "-" * 990 + "1"), ".yaml", "not a size"),
        (CLEAN.replace("n, 8", "1," * 13), ".yaml", "rank 13"),
        (CLEAN.replace("n, 8", "1000000," * 3), ".yaml", "2\\^48"),
        (HALVING, ".yaml", "limit"),
        (HALVING.replace("start: 1,", ""), ".yaml", "limit"),
    ],
    ids=lambda value: value[:12],
)
def test_limits_are_refused_quickly(read, text, suffix, message):
    """Without its limit, each would take hours, or fail further down the file."""
    with pytest.raises(GraphError, match=message):
        read(text, suffix)


def test_a_file_over_the_size_limit(tmp_path):
    with (tmp_path / "g.json").open("wb") as file:
        file.truncate(importers.MAX_FILE_BYTES + 1)
    with pytest.raises(GraphError, match="256 MiB"):
        load(tmp_path / "g.json")


def test_a_long_chain_in_reverse(read):
    nodes = "".join(f"- {{name: v{i + 1}, op: neg, args: v{i}}}\n" for i in reversed(range(5000)))
    graph = read(f"inputs: {{v0: f32}}\nnodes:\n{nodes}outputs: v5000")
    assert [node.name for node in graph.nodes] == [f"v{i + 1}" for i in range(5000)]


@pytest.mark.parametrize("suffix", [".yaml", ".json"])
def test_awkward_names_and_numbers_survive_saving(tmp_path, suffix):
    builder = Builder("no: yes")
    x = builder.input("1", "f32[null, inf]")
    for name in ["inf", "true", "-inf", "1.0", "a, b", '"', "#", "<<", "😀", " "]:
        x = x.add(1, name=name).maximum(-1e999).minimum(1e999) * 1.0 * 1e-9 * True
    graph = builder.build(x.reshape(["inf", "null"]))
    save(graph, tmp_path / f"g{suffix}")
    assert load(tmp_path / f"g{suffix}") == graph


def test_a_failed_save_leaves_nothing(tmp_path, read):
    graph = read(CLEAN)
    (tmp_path / "folder.yaml").mkdir()
    for name in ("folder.yaml", "missing/g.yaml", "g.txt"):
        with pytest.raises(ArgumentError, match=name):
            save(graph, tmp_path / name)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["folder.yaml", "g.yaml"]


SCRIPT = """\
from codegen.ir.builder import Builder
def make():
    b = Builder()
    return b.build(y=b.input("x", "f32[4]").exp())
graph = make()
def broken():
    return 1 / 0
def bad():
    Builder().input("x", "f64")
"""


def test_python_files(tmp_path):
    path = tmp_path / "g.py"
    path.write_text(SCRIPT)
    assert load(f"{path}:make") == load(f"{path}:graph")
    for name, message in {
        "grap": "did you mean 'graph'",
        "broken": "g.py:7: ZeroDivisionError",
        "bad": "g.py:9: input 'x'",
        "Builder": "returns a Builder, not a Graph",
    }.items():
        with pytest.raises(GraphError, match=message):
            load(f"{path}:{name}")
