"""Any name is harmless in emitted code and in paths, and distinct names stay distinct."""

import os
import re
import subprocess
import symtable
import sys
from functools import cache
from itertools import accumulate, count
from xml.etree import ElementTree

import numpy as np
import pytest
from onnx import TensorProto, helper

import codegen
from codegen.gen.targets import TARGET_NAMES

HOSTILE = [
    *["class", "float", "lambda", "None", "int64_t", "__FILE__", "NULL", "errno", "1st", "-1"],
    *["layer.0/attn:q", "layer_0_attn_q", "../../up", "/root", "C:\\con", "$(echo)", "`a`;", "%0"],
    *["输入", "输出", "😀", "é", "e\u0301", "x", "X", "x_1", "x ", "_", "__", "a\u202eb"],
    *['"', "'", '"""', "ends in \\", "??/", "*/ oops /*", "{{ 1 }}", "<a>&", "${A}", "#error"],
    *["one\ntwo", "one\rtwo", "one\u2028two", "one\x85two", "nul\0", "\x1b[2J", "\t", "\n"],
    *["clang-format off", "The next file starts here.", "pipe.InitBuffer(a, 999999)"],
    *["__global__ void f() {", "\nfunc.func @main", "n" * 2000, "n" * 2001],
]
SIZES = ["int", "in", "min", "N", "n", "批", "次", "ﬁ", "fi", "_", "int64_t", "True"]


def graph_called(name, inputs=(), nodes=(), sizes=()):
    """It has a product, reductions, a constant, and arithmetic on sizes. No name is left unused."""
    b = codegen.Builder(name)
    sizes = sizes or ["the_size"]
    tables = [b.input(given, "f32[64]") for given in inputs]
    x = b.input("the input", "f16[70, 64]")
    named = list(accumulate(nodes, lambda v, given: v.add(0.5, name=given), initial=x))
    value = (x @ b.input("the weight", "f16[64, 64]")).cast("f32").sum(0)
    table = b.constant([float(n * n % 7) for n in range(64)])
    extra = b.input("the doubled", f"f32[2 * {sizes[0]} + min({sizes[0]}, 1)]")[-1] + table
    for number, size in enumerate(sizes):
        b.input(f"the holder {number}", f"f32[{size}]")
        extra = extra + b.size(size).cast("f32") * (number + 1)
    for number, table in enumerate(tables):
        extra = extra + table * (number + 1)
    return b.build((value + extra * 0.001).softmax(), *named[:0:-4])


def scopes(table):
    yield table
    for child in table.get_children():
        yield from scopes(child)


def globals_read(launcher):
    """By each function. A name that hid one of Python's or the launcher's own would remove it."""
    tables = scopes(symtable.symtable(launcher, "launcher.py", "exec"))
    return {
        (t.get_name(), name)
        for t in tables
        if t.get_type() == "function"
        for name in t.get_globals()
    }


@cache
def plain_files(target):
    return codegen.emit(graph_called("plain"), target).files


def assert_builds_and_is_right(graph, target, folder):
    bundle = codegen.emit(graph, target)
    codegen.write_bundle(bundle, folder)
    assert all(
        re.fullmatch(r"[a-z]\w{0,80}\.\w+|CMakeLists.txt", f, re.ASCII) for f in bundle.contents
    )
    assert len({file.lower() for file in bundle.contents}) == len(bundle.contents)
    assert [tensor.label for tensor in bundle.manifest.inputs] == list(graph.inputs)
    assert [tensor.label for tensor in bundle.manifest.outputs] == list(graph.outputs)
    assert codegen.check(codegen.read_bundle(folder))
    sizes = dict(zip(graph.sizes, count(3)))
    if bundle.manifest.triton:
        harmless = plain_files(target)["launcher.py"]
        assert globals_read(bundle.files["launcher.py"]) >= globals_read(harmless)
        assert codegen.verify(graph, target, sizes=sizes, simulated=True).is_right
    else:
        assert codegen.verify_bundle(codegen.read_bundle(folder), sizes=sizes).is_right
    for host in folder.glob("*_host.cpp"):
        subprocess.run(["g++", "-std=gnu++17", "-fsyntax-only", host], check=True)


@pytest.mark.parametrize("target", TARGET_NAMES)
def test_hostile_names(target, tmp_path):
    turn = TARGET_NAMES.index(target) % 2  # Targets that share a back end swap the names' roles.
    name, sizes = ('../类 */"\n', "class")[turn], SIZES[:: 1 - 2 * turn]
    graph = graph_called(name, HOSTILE[turn::2], HOSTILE[1 - turn :: 2], sizes)
    assert_builds_and_is_right(graph, target, tmp_path)


@pytest.mark.parametrize("target", ["nvidia", "ascend", "linalg", "affine"])
def test_the_back_ends_own_words(target, tmp_path):
    code = "\n".join(
        text
        for file, text in plain_files(target).items()
        if file.endswith((".cpp", ".mlir")) and "torch" not in file
    )
    if target == "nvidia":  # Triton's values all start with %, and one namer hands them out.
        words = sorted({name for _, name in globals_read(plain_files(target)["launcher.py"])})
    else:
        code = re.sub(r'//.*|".*"|(?<!%)\b\w*[A-Z]\w*', "", code)  # Names are put in lower case.
        words = sorted(set(re.findall(r"\b[a-z]\w*", code)))
    assert len(words) > 30
    graph = graph_called("at", inputs=words[::3], nodes=words[1::3], sizes=words[2::3])
    assert_builds_and_is_right(graph, target, tmp_path)


@pytest.mark.parametrize("suffix", [".yaml", ".json"])
def test_hostile_names_survive_saving(suffix, tmp_path):
    for graph in (
        graph_called("a\nb", inputs=HOSTILE, sizes=SIZES[1:]),
        graph_called("\ufeff\x7f", nodes=HOSTILE, sizes=SIZES[2:]),
    ):
        codegen.save(graph, tmp_path / f"g{suffix}")
        assert codegen.load(tmp_path / f"g{suffix}") == graph


def test_names_cannot_steer_a_terminal_or_break_a_picture(cli, tmp_path):
    codegen.save(
        graph_called("\x1b[2J", HOSTILE[-14::2], HOSTILE[-13::2]), file := tmp_path / "g.json"
    )
    for command in (["explain", "--programs", "--svg", tmp_path / "g.svg"], ["verify"], ["emit"]):
        result = cli(*command, file, "-t", "amd")
        assert result.code == 0 and result.out.replace("\n", "").isprintable()
    assert ElementTree.parse(tmp_path / "g.svg").getroot().tag.endswith("svg")


@pytest.mark.parametrize("stem", ["类 a", "con", "a.b", os.fsdecode(b"caf\xe9")])
def test_a_files_name_may_be_anything(stem, cli, tmp_path):
    (file := tmp_path / f"{stem}.yaml").write_text("inputs: {x: f32}\noutputs: x")
    assert cli("emit", file, "-t", "linalg", "-o", tmp_path / "out").code == 0
    assert cli("verify", tmp_path / "out").code == 0


def test_a_terminal_that_lacks_the_letters(tmp_path):
    codegen.save(graph_called("类", nodes=["输出"]), tmp_path / "g.yaml")
    script = "from codegen.gen.cli import main; main()"
    command = [sys.executable, "-c", script, "emit", tmp_path / "g.yaml", "-t", "linalg"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert rb"\u8f93\u51fa" in printed


def onnx_model(names, size="n"):
    """Each output is the input plus its own position."""
    nodes, outputs = [], []
    for number, name in enumerate(names):
        nodes += [
            helper.make_node("Constant", [], [f"the {number}"], value_float=float(number)),
            helper.make_node("Add", ["the input", f"the {number}"], [name], name=name),
        ]
        outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [size]))
    x = helper.make_tensor_value_info("the input", TensorProto.FLOAT, [size])
    graph = helper.make_graph(nodes, "*/", [x], outputs)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])


def test_onnx_names_stay_distinct(tmp_path):
    names = [*HOSTILE, "'one\\ntwo'", "GBK1", "GBK2"]
    data = onnx_model(names, 'n"\n*/').SerializeToString()
    for stand_in, word in ((b"GBK1", "输入"), (b"GBK2", "输出")):
        data = data.replace(stand_in, word.encode("gbk"))
    (tmp_path / "g.onnx").write_bytes(data)
    graph = codegen.load(tmp_path / "g.onnx")
    assert list(graph.outputs[:-2]) == names[:-2]
    outputs = codegen.simulate(graph, "nvidia")(np.zeros(1, np.float32))
    assert np.concatenate(outputs).tolist() == list(range(len(names)))


def test_onnx_names_that_would_read_alike_are_refused(tmp_path):
    data = onnx_model(["a\\xff", "a@"]).SerializeToString()
    (tmp_path / "g.onnx").write_bytes(data.replace(b"a@", b"a\xff"))
    with pytest.raises(codegen.GraphError, match="would read as another"):
        codegen.load(tmp_path / "g.onnx")
