"""Model files: their names, sizes and external data, and what is said of bad ones."""

import os

import numpy as np
import onnx
import pytest
from onnx_import.models import parse
from support import ROOT

import codegen
from codegen.gen.importers.onnx.rule import RULES

WEIGHT = np.arange(400, dtype=np.float32).reshape(4, 100)


def linear():
    model = parse("(float[rows,4] x) => (float[] y) { h = MatMul(x, w) y = Softmax<axis=1>(h) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHT, "w"))
    return model


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model").mkdir()
    return tmp_path / "model" / "linear.onnx"


def save_with_data_at(path, location, **entries):
    model = linear()
    (tensor,) = model.graph.initializer
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    path.write_bytes(model.SerializeToString())


def refusal(error, model, **options):
    with pytest.raises(error) as raised:
        codegen.from_onnx(model, **options)
    return str(raised.value)


def test_every_command_takes_a_model(cli, path):
    onnx.save(linear(), path)
    for command in ("emit", "check", "verify", "explain"):
        result = cli(command, path, "--target", "amd")
        assert result.code == 0, result.err
    graph = codegen.load(path)
    assert (graph.name, [node.name for node in graph.nodes]) == ("linear", ["w", "h", "y"])


def test_outputs_may_be_inputs_weights_or_one_value_twice():
    text = """(float[2] x) => (float[] x, float[] w, float[] a, float[] b) <float[2] w = {1, 2}>
        { a = Add(x, w) b = Identity(a) }"""
    graph = codegen.from_onnx(parse(text))
    results = codegen.simulate(graph, "nvidia")(np.float32([10, 20]))
    assert graph.outputs == ("x", "w", "a", "b")
    assert np.array(results).tolist() == [[10, 20], [1, 2], [11, 22], [11, 22]]


def test_sizes_are_named_summed_and_replaced():
    inputs = 'float["past", "new"] a, float["past + new", "batch size"] b, float[?, 3] c'
    model = parse(f"({inputs}) => (float[] y) {{ y = Relu(a) }}")

    def types(**sizes):
        return list(map(str, codegen.from_onnx(model, sizes=sizes).inputs.values()))

    assert types() == ["f32[past, new]", "f32[new + past, batch_size]", "f32[c_0, 3]"]
    assert types(new=1, c_0="past") == ["f32[past, 1]", "f32[past + 1, batch_size]", "f32[past, 3]"]
    assert "no size 'neu'; there are" in refusal(codegen.ArgumentError, model, sizes={"neu": 1})


def test_an_input_that_gives_a_shape_must_be_bound():
    model = parse("(float[6] x, int64[2] shape) => (float[] y) { y = Reshape(x, shape) }")
    assert "node 'y' (Reshape): its shape must be known" in refusal(codegen.UnsupportedError, model)
    graph = codegen.from_onnx(model, constants={"shape": [-1, 2]})
    assert (list(graph.inputs), str(graph.types["y"])) == (["x"], "f32[3, 2]")
    for constants in ({"shape": [1.5, 4]}, {"shape": [6]}, {"shape": "ab"}, {"size": [3, 2]}):
        assert "input" in refusal(codegen.ArgumentError, model, constants=constants)


def test_all_that_is_unsupported_is_listed_at_once():
    text = """(float[3,3] x, double[3] wide, bool flag) => (float[] y, double[] z) {
        [first] a = Det(x) b = Relu(a) [second] c = NonZero(b) unused = Unique(x)
        d = local.Outer(c) e = local.Missing(d) z = Neg(wide)
        y = If<then_branch = t () => (float[] p) { p = RandomNormalLike(e) },
               else_branch = f () => (float[] q) { q = Relu(x) }>(flag) }
        <domain: "local", opset_import: ["" : 18]>
        Outer (v) => (out) { u = Det(v) out = NonZero(u) }"""
    assert refusal(codegen.UnsupportedError, parse(text)).splitlines() == [
        "7 parts are not supported:",
        "  input 'wide': graphs have no double type",
        "  node 'first' (Det): this op has no translation",
        "  node 'second' (NonZero): this op has no translation",
        "  node 'd' (Outer): node 'u' (Det): this op has no translation",
        "  node 'd' (Outer): node 'out' (NonZero): this op has no translation",
        "  node 'e' (Missing): ONNX defines no such op in the domain 'local'",
        "  node 'y' (If): node 'p' (RandomNormalLike): this op has no translation",
    ]


@pytest.mark.parametrize(
    ("opset", "body", "message"),
    [
        (9, "y = Softmax(x)", "older than opset 11's"),
        (11, "y = Gelu(x)", "no such op in opset 11"),
        (999, "y = Relu(x)", "the onnx package ends at opset"),
        (13, "y = ReduceSum<axes=[0]>(x)", "has no attribute 'axes' in opset 13"),
        (11, "y = ReduceSum(x, i)", "opset 11 does not allow it these 2 inputs"),
        (18, 'y = Concat<axis=0>(x, "", x)', "does not allow it these 3 inputs"),
        (18, "y = Concat(x, x)", "needs the attribute 'axis'"),
        (18, "y = Softmax<axis=1.5>(x)", "'axis' has the wrong type"),
        (18, "y = Softmax<axis=2>(x)", "axis 2 is out of range"),
        (18, "y = Add(x, i)", "one type, not f32 and i64"),
        (18, "y = Add(x, y)", "nothing defines 'y'"),
        (18, "y = Relu(a) a = Neg(x)", "nothing defines 'a' before it is used"),
        (18, "y = Softmax<axis=0, axis=1>(x)", "gives an attribute twice"),
        (18, "y = Relu(x) y = Neg(x)", "'y' is already defined"),
        (18, "y = Conv(x, x)", "(Conv): "),
        (18, f"y = MaxPool<kernel_shape=[1], pads=[{2**62}, 0]>(x)", "must not be over 2^48"),
        (18, "a = Constant<value_floats=[0.0]>() y = Unsqueeze(x, a)", "do not fit"),
        (18, "y = DepthToSpace<blocksize=2>(x)", "its inputs (f32[2, 3]) do not fit"),
    ],
)
def test_a_bad_node_is_named(opset, body, message):
    model = parse(f"(float[2,3] x, int64[1] i) => (float[] y) {{ {body} }}", opset)
    said = refusal(codegen.CodegenError, model)
    assert "node 'y' (" in said and message in said


def test_an_initializer_may_repeat_only_unchanged():
    model = linear()
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHT, "w"))
    assert codegen.from_onnx(model) == codegen.from_onnx(linear())
    model.graph.initializer.append(onnx.numpy_helper.from_array(-WEIGHT, "w"))
    assert "two different initializers are called 'w'" in refusal(codegen.GraphError, model)


def test_a_function_that_calls_itself_is_stopped():
    text = """(float[2] x) => (float[] y) { y = local.Again(x) }
        <domain: "local", opset_import: ["local" : 1]> Again (v) => (w) { w = local.Again(v) }"""
    assert "nest too deeply" in refusal(codegen.GraphError, parse(text))


def test_what_would_expand_too_far_is_refused_before_it_does(monkeypatch):
    monkeypatch.setitem(RULES, "Neg", lambda *_: pytest.fail("a node was translated"))
    header, body = '<domain: "local", opset_import: ["" : 18, "local" : 1]>', "Neg(v)"
    functions = f"{header} F0 (v) => (w) {{ w = Neg(v) }}" + "".join(
        f"{header} F{n + 1} (v) => (w) {{ u = local.F{n}(v) w = local.F{n}(u) }}" for n in range(30)
    )
    for _ in range(4):
        signature = "(int64 k, bool go, float[] v) => (bool go, float[] u)"
        body = f"Loop<body = b {signature} {{ u = {body} }}>(trips, , v)"
    for text in (f"{{ y = local.F30(v) }} {functions}", f"<int64 trips = {{64}}> {{ y = {body} }}"):
        model = parse(f"(float[2] v) => (float[] y) {text}")
        assert "limit of 300,000 nodes" in refusal(codegen.GraphError, model)


@pytest.mark.parametrize(
    ("length", "scale", "message"), [(10**9, 1e-8, "table of weights"), (2**40, 1e-11, "2^31")]
)
def test_a_resize_whose_tables_would_not_fit(length, scale, message):
    text = f"""(float[{length}] x) => (float[] y) <float[1] scale = {{{scale}}}>
        {{ y = Resize<mode="cubic", antialias=1>(x, , scale) }}"""
    assert message in refusal(codegen.UnsupportedError, parse(text))


def test_external_data_is_read_from_its_offset(path):
    (path.parent / "data").mkdir()
    (path.parent / "data" / "w.bin").write_bytes(b"12345" + WEIGHT.tobytes() + b"678")
    save_with_data_at(path, "data/w.bin", offset=5, length=WEIGHT.nbytes)
    assert codegen.load(path).node["w"].op.data == WEIGHT.tobytes()
    proto = onnx.load(path, load_external_data=False)
    assert "pass the model's path" in refusal(codegen.GraphError, proto)


def test_a_model_and_its_data_may_be_links_into_one_folder(path, tmp_path):
    (blobs := tmp_path / "blobs").mkdir()
    save_with_data_at(blobs / "1", "w.bin")
    (blobs / "2").write_bytes(WEIGHT.tobytes())
    path.symlink_to(blobs / "1")
    (path.parent / "w.bin").symlink_to(blobs / "2")
    assert codegen.load(path).node["w"].op.data == WEIGHT.tobytes()


@pytest.mark.parametrize(
    ("location", "entries", "message"),
    [
        ("../outside.bin", {}, "outside the model's folder"),
        ("{folder}/outside.bin", {}, "outside the model's folder"),
        ("link.bin", {}, "outside the model's folder"),
        ("up/outside.bin", {}, "outside the model's folder"),
        ("loop", {}, "external data 'loop'"),
        ("missing.bin", {}, "is missing"),
        ("pipe", {}, "not a regular file"),
        ("nul\0", {}, "cannot be read"),
        ("w.bin", {"offset": 1}, "is truncated"),
        ("w.bin", {"offset": -1}, "an offset or a length"),
        ("w.bin", {"length": 4}, "an offset or a length"),
    ],
)
def test_bad_external_data_is_refused(path, tmp_path, location, entries, message):
    for file in (tmp_path / "outside.bin", path.parent / "w.bin"):
        file.write_bytes(WEIGHT.tobytes())
    (path.parent / "link.bin").symlink_to(tmp_path / "outside.bin")
    (path.parent / "up").symlink_to(tmp_path)
    (path.parent / "loop").symlink_to("loop")
    os.mkfifo(path.parent / "pipe")
    save_with_data_at(path, location.format(folder=tmp_path), **entries)
    said = refusal(codegen.GraphError, path)
    assert said.startswith(f"{path}: initializer 'w': ") and message in said


def test_a_truncated_file_is_said_to_be(cli, path):
    data = linear().SerializeToString()
    whole = len(data) - len(b"B\x09\x0a\x05local\x10\x01")  # The last opset is not needed.
    for length in [*range(1, 120), *range(whole - 80, whole)]:
        path.write_bytes(data[:length])
        assert "truncated or corrupt" in refusal(codegen.GraphError, path)
    for content, message in [
        (b"", "is empty"),
        (b"name: graph\n", "is not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ]:
        path.write_bytes(content)
        result = cli("emit", path, "--target", "nvidia")
        assert result.code == 2 and message in result.err and str(path) in result.err


def test_the_manual_lists_the_ops_that_have_rules():
    page = (ROOT / "docs" / "onnx.md").read_text(encoding="utf-8")
    table = page.partition("| Kind | Ops |\n|---|---|\n")[2].partition("\n\n")[0]
    assert {
        op for row in table.splitlines() for op in row.split("|")[2].strip().split(", ")
    } == RULES.keys()
