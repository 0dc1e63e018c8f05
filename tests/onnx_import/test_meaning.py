"""What the node tests leave out: older opsets, run-time sizes, functions and whole models."""

import itertools

import numpy as np
import onnxruntime
import pytest
from check_onnx_model import TOLERANCE, fetch_minilm, tokens
from onnx_import.models import assert_matches_onnxruntime, parse

import codegen
from codegen.gen.constants import CONSTANTS_FILE
from codegen.gen.targets import TARGET_NAMES
from codegen.ir.reference import evaluate

X = "(float[2,3,4] x) => (float[] y)"
SIZES = ({"n": 1, "m": 5}, {"n": 3, "m": 8}, {"n": 2, "m": 13})


@pytest.mark.parametrize("target", TARGET_NAMES)
def test_axes_as_an_input(target):
    model = parse(f"{X} <int64[2] axes = {{0, 2}}> {{ y = ReduceSum<keepdims=0>(x, axes) }}", 13)
    run = codegen.simulate(codegen.from_onnx(model), target)
    assert run(np.ones((2, 3, 4), np.float32)).tolist() == [8, 8, 8]


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        *(
            (opset, f"y = {op}{attributes}(x)")
            for opset in (11, 12, 13)
            for op in ("Softmax", "LogSoftmax", "Hardmax")
            for attributes in ("", "<axis=0>", "<axis=-2>")
        ),
        (11, "y = ReduceSum<axes=[0, -1]>(x)"),
        (17, "y = ReduceL2<axes=[1], keepdims=0>(x)"),
        (18, "y = ReduceMax<noop_with_empty_axes=1>(x)"),
        (11, "u = Unsqueeze<axes=[-1, 0]>(x) y = Squeeze<axes=[0]>(u)"),
        (11, "a, y = Split<axis=2, split=[1, 3]>(x)"),
        (18, "a, y = Split<axis=1, num_outputs=2>(x)"),
        (11, "y = Dropout<ratio=0.5>(x)"),
        (11, "y = Elu<alpha=2.0>(x)"),
        (11, "y = HardSigmoid(x)"),
        (11, "y = MeanVarianceNormalization<axes=[0, 2]>(x)"),
        (12, "y = Celu(x)"),
        (11, "y = AveragePool<kernel_shape=[3], strides=[2], ceil_mode=1, count_include_pad=1>(x)"),
    ],
)
def test_an_op_has_the_meaning_of_its_opset(opset, body):
    assert_matches_onnxruntime(parse(f"{X} {{ {body} }}", opset))


def test_group_norm_scaled_each_group_before_it_scaled_each_channel():
    text = "(float[1,4,3] x, float[{0}] s, float[{0}] b) => (float[] y) "
    body = "{ y = GroupNormalization<num_groups=2>(x, s, b) }"
    old, new = (
        codegen.simulate(codegen.from_onnx(parse(text.format(count) + body, opset)), "nvidia")
        for count, opset in ((2, 18), (4, 21))
    )
    x, scale = np.arange(12, dtype=np.float32).reshape(1, 4, 3) ** 2, np.float32([2, 3])
    np.testing.assert_allclose(old(x, scale, -scale), new(x, scale.repeat(2), -scale.repeat(2)))


_CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] second = {1},
    int64[1] two = {2}, int64[1] rest = {-1}, int64[1] end = {9223372036854775807},
    int64[1] start = {-9223372036854775807}, int64[3] ones = {1, 1, 1}>"""
_DYNAMIC = {
    "split heads": """h = Div(d, two) t = Concat<axis=0>(n, m, two, h) r = Reshape(x, t)
        y = Transpose<perm=[0, 2, 1, 3]>(r)""",
    "merge rows": "rows = Mul(n, m) t = Concat<axis=0>(rows, rest) y = Reshape(x, t)",
    "count": "all = ReduceProd(s) y = Reshape(x, all)",
    "half": "h = Div(m, two) y = Slice(x, first, h, second)",
    "last few": "h = Div(m, two) back = Neg(h) y = Slice(x, back, end, second)",
    "all but one": "y = Slice(x, second, end, second)",
    "reversed": "y = Slice(x, rest, start, second, rest)",
    "expand": """t = Concat<axis=0>(n, rest, d) open = Equal(t, rest) u = Where(open, ones, t)
        row = Slice(x, first, second, first) y = Expand(row, u)""",
    "size as data": "f = Cast<to=1>(m) root = Sqrt(f) y = Div(x, root)",
    "positions": """count = Gather(s, one) r = Range(zero, count, one) f = Cast<to=1>(r)
        column = Unsqueeze(f, second) y = Add(x, column)""",
    "causal mask": """t = Concat<axis=0>(m, m) full = ConstantOfShape<value=float[1] {1}>(t)
        mask = Trilu<upper=0>(full) y = MatMul(mask, x)""",
    "tile": "t = Concat<axis=0>(second, n, two) y = Tile(x, t)",
    "pad": "t = Concat<axis=0>(first, n, first, first, second, two) y = Pad(x, t)",
    "running sum": "y = CumSum(x, one)",
    "branch": """fits = Equal(d, two)
        y = If<then_branch = a () => (float[] p) { p = Det(x) },
               else_branch = b () => (float[] q) { q = Relu(x) }>(fits)""",
}


@pytest.mark.parametrize("name", _DYNAMIC)
def test_shape_arithmetic_folds_into_sizes(name):
    sizes = "s = Shape(x) n = Gather(s, first) m = Gather(s, second) d = Gather(s, two)"
    model = parse(f"(float[n,m,6] x) => (float[] y) {_CONSTANTS} {{ {sizes} {_DYNAMIC[name]} }}")
    graph = assert_matches_onnxruntime(model, *SIZES)
    assert not {"stack", "take"} & {node.op.op for node in graph.nodes}


@pytest.mark.parametrize(
    "body",
    [
        "y = Conv<pads=[1, 0, 1, 2], strides=[2, 1], group=2>(x, w)",
        'y = Conv<auto_pad="SAME_LOWER", strides=[2, 3], group=2>(x, w)',
        "y = ConvTranspose<strides=[2, 2], pads=[1, 0, 0, 1], group=2>(x, w)",
        "y = MaxPool<kernel_shape=[2, 3], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1>(x)",
        "y = AveragePool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(x)",
    ],
)
def test_windows_slide_over_run_time_sizes(body):
    model = parse(f"(float[n,4,m,m] x, float[4,2,3,3] w) => (float[] y) {{ {body} }}")
    assert_matches_onnxruntime(model, {"n": 1, "m": 5}, {"n": 2, "m": 4})


def test_attention_expands_with_run_time_sizes():
    inputs = "float[n,4,m,8] q, float[n,2,m,8] k, float[n,2,m,8] v"
    model = parse(f"({inputs}) => (float[] y) {{ y = Attention<is_causal=1>(q, k, v) }}", 23)
    assert_matches_onnxruntime(model, *SIZES)


def test_slices_clamp_as_onnxruntime_does():
    cases = list(itertools.product((-9, -2, 0, 3, 9), (-9, -1, 0, 2, 9), (-2, -1, 1, 3)))
    numbers = ", ".join(f"int64[1] c{n + 9} = {{{n}}}" for n in range(-9, 10))
    names = [f"y{number}" for number in range(len(cases))]
    body = " ".join(
        f"{name} = Slice(x, c{start + 9}, c{stop + 9}, c9, c{step + 9})"
        for name, (start, stop, step) in zip(names, cases, strict=True)
    )
    joined = f"y = Concat<axis=0>({', '.join(names)})"
    assert_matches_onnxruntime(
        parse(f"(float[5] x) => (float[] y) <{numbers}> {{ {body} {joined} }}")
    )


def test_a_slice_to_a_run_time_size_is_checked_when_called():
    text = """(float[n] x) => (float[] y) <float[3] table = {1, 2, 3}, int64[1] zero = {0}>
        { n = Shape(x) part = Slice(table, zero, n) y = Add(x, part) }"""
    run = codegen.simulate(codegen.from_onnx(parse(text)), "nvidia")
    assert run(np.ones(2, np.float32)).tolist() == [2, 3]
    with pytest.raises(codegen.ArgumentError, match=r"'part'.*0:n is outside"):
        run(np.ones(4, np.float32))


def test_scatter_is_scatter_elements():
    text = "(float[3] x, float[1] u) => (float[] y) <int64[1] i = {-1}> { y = Scatter(x, i, u) }"
    run = codegen.simulate(codegen.from_onnx(parse(text, 11)), "nvidia")
    assert run(np.float32([1, 2, 3]), np.float32([9])).tolist() == [1, 2, 9]


@pytest.mark.parametrize("backwards", [(0, 0), (1, 0), (0, 1)])
def test_a_scan_unrolls_along_any_axis_in_either_direction(backwards):
    text = """(float[n,3] s, float[n,4,3] x, float[3] w) => (float[] last, float[] y) {{
        last, y = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_output_axes=[-1],
            scan_input_directions=[{}], scan_output_directions=[{}],
            body = step (float[n,3] old, float[n,3] item) => (float[n,3] new, float[n,3] out) {{
                kept = Mul(old, w) new = Add(kept, item) out = Neg(new) }}>(s, x) }}"""
    assert_matches_onnxruntime(parse(text.format(*backwards)), {"n": 1}, {"n": 5})


def test_a_models_functions_take_attributes_and_optional_inputs():
    text = f"""{X} <float top = {{0.5}}> {{
        a = local.Bounded<slope=0.25>(x) b = local.Bounded(x, top) y = Add(a, b) }}
        <domain: "local", opset_import: ["" : 18]>
        Bounded <slope: float = 3.0> (v, high) => (out) {{
            leaky = LeakyRelu<alpha: float = @slope>(v) out = Clip(leaky, "", high) }}"""
    x = np.linspace(-1, 1, 24, dtype=np.float32).reshape(2, 3, 4)
    expected = np.where(x > 0, x, x / 4) + np.where(x > 0, x, 3 * x).clip(max=0.5)
    result = codegen.simulate(codegen.from_onnx(parse(text)), "nvidia")(x)
    np.testing.assert_allclose(result, expected, rtol=1e-6)


def test_layer_norm_does_not_cancel():
    text = (
        "(float[4] x) => (float[] y) <float[4] w = {1, 1, 1, 1}> { y = LayerNormalization(x, w) }"
    )
    result = codegen.simulate(codegen.from_onnx(parse(text)), "nvidia")(
        np.arange(30000, 30008, 2, "f4")
    )
    np.testing.assert_allclose(result, [-1.3416, -0.4472, 0.4472, 1.3416], atol=1e-4)


@pytest.mark.parametrize("op", ["Asin", "Acos", "Atan", "Asinh", "Acosh", "Atanh", "Sinh", "Cosh"])
def test_decomposed_functions_hold_over_the_whole_range(op):
    sizes = np.r_[0, np.geomspace(1e-30, 1e38, 300), np.linspace(0, 3, 301), 1 - 1e-7, 89, np.inf]
    x = np.r_[sizes, -sizes, np.nan].astype(np.float32)
    graph = codegen.from_onnx(parse(f"(float[n] x) => (float[] y) {{ y = {op}(x) }}"))
    with np.errstate(all="ignore"):
        expected = getattr(np, op.replace("A", "arc").lower())(x.astype(np.float64)).astype("f4")
    np.testing.assert_allclose(codegen.simulate(graph, "nvidia")(x), expected, rtol=1e-6)


def test_minilm_means_what_onnxruntime_computes_and_is_emitted_whole():
    """Simulating its kernels takes too long for here; scripts/check_onnx_model.py does that."""
    graph, session = codegen.load(path := fetch_minilm()), onnxruntime.InferenceSession(path)
    assert list(graph.sizes) == ["batch_size", "sequence_length"]
    for inputs in (tokens(1, 3), tokens(2, 9)):
        results = evaluate(graph, [inputs[name] for name in graph.inputs])
        np.testing.assert_allclose(results, session.run(None, inputs), atol=TOLERANCE)
    for target in ("nvidia", "amd", "ascend"):
        bundle = codegen.emit(graph, target)
        assert sum(map(len, bundle.files.values())) < 2e6 < 8e7 < len(bundle.data[CONSTANTS_FILE])
