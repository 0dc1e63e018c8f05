"""Valid files of each kind, and seeded ways to damage them."""

import copy
import re

from onnx_import.models import parse

from codegen.gen.importers.onnx.rule import RULES
from codegen.ir.dtypes import DType
from codegen.ir.ops import OPS

_INPUTS = 'inputs: {x: "f32[n, 6]", w: "f16[6, 4]", i: "i64[3, 6]", s: bool}\n'
_CHAINS = [
    ["add, args: [x, 1e-6]", "where, args: [s, v0, -inf]", "softmax, args: v1, axis: -1"],
    ["reshape, args: x, shape: [-1, 3]", "slice, args: v0, axis: 0, start: 1, stop: -1, step: 2"],
    ["transpose, args: w, axes: [1, 0]", "flip, args: v0, axis: 1", "cast, args: v1, dtype: i8"],
    ["expand_dims, args: x, axis: 1", "broadcast_to, args: v0, shape: [n, 2, 6]"],
    ["squeeze, args: s", "logical_not, args: v0"],
    ["concat, args: [x, x], axis: 1", "stack, args: [v0, v0], axis: 0", "argmax, args: v1"],
    ["pad, args: x, pad_width: [[1, 2], [0, 3]], value: 7", "var, args: v0, axis: [0], ddof: 1"],
    ["gather, args: [x, i], axis: 0", "take, args: [w, i], axis: 0", "pow, args: [v1, 3]"],
    ["full, shape: [2, 6], fill_value: 1.5, dtype: bf16", "max, args: v0, axis: 1, keepdims: true"],
    ["tensor, dtype: u8, shape: [6], data: AAECAwQF", "floor_divide, args: [i, v0]"],
    ["constant, value: [[1], [2], [5]], dtype: i32", "remainder, args: [v0, 4]"],
    ["iota, shape: [n, 6], axis: 1, dtype: i32", "size, value: 2 * n + 1", "mul, args: [v0, v1]"],
    ["arange, start: 1, stop: 13, step: 2, dtype: f32", "clip, args: [x, 0, v0]"],
    ["cast, args: x, dtype: f16", "matmul, args: [v0, w], out_dtype: f32", "gelu, args: v1"],
    ["einsum, args: [w, w], equation: 'ab,ac->bc'", "linear, args: [w, v0]"],
    ["layer_norm, args: x, eps: 1e-5, normalized_shape: [6]", "leaky_relu, args: v0"],
    ["group_norm, args: x, num_groups: 2", "rms_norm, args: v0, eps: 0", "mean, args: v1"],
]  # fmt: skip
GRAPHS = [
    f"{_INPUTS}nodes:\n"
    + "".join(f"  - {{name: v{n}, op: {node}}}\n" for n, node in enumerate(chain))
    + f"outputs: [v{len(chain) - 1}]\n"
    for chain in _CHAINS
]

_WEIGHTS = """<float[2,2,1,1] w = {1, 2, 3, 4}, int64[1] zero = {0}, int64[1] rest = {-1},
    int64[1] two = {2}, int64[4] four = {1, 2, 2, 2}, int64[2] axes = {2, 3}, int64 three = {3},
    float half = {0.5}>"""
_BODIES = [
    "c = Conv<strides=[2, 2], pads=[0, 0, 1, 1], group=1>(x, w) y = Elu<alpha=0.5>(c)",
    "s = Shape(x) n = Gather(s, zero) t = Concat<axis=0>(n, rest) y = Reshape(x, t)",
    "a, b = Split<axis=1, num_outputs=2>(x) c = MatMul(a, b) y = Softmax<axis=3>(c)",
    "p = MaxPool<kernel_shape=[2, 2], dilations=[1, 1]>(x) y = Cast<to=10>(p)",
    "t = Tile(w, four) r = ReduceSum<keepdims=0>(t, two) y = Transpose<perm=[2, 0, 1]>(r)",
    'r = Resize<mode="linear">(w, , , four) y = Slice(r, zero, rest, two)',
    "c = ConstantOfShape(four) p = Pad(c, four, half, axes) y = CumSum(p, three)",
    "y = Loop<body = b (int64 k, bool go, float[] v) => (bool on, float[] u) "
    "{ on = Identity(go) u = Mul(v, half) }>(three, , x)",
    "l = Less(half, half) y = If<then_branch = t () => (float[] p) { p = Neg(x) }, "
    "else_branch = f () => (float[] q) { q = LayerNormalization(x, half) }>(l)",
]
MODELS = [parse(f"(float[n,2,4,4] x) => (float[] y) {_WEIGHTS} {{ {body} }}") for body in _BODIES]

_INTEGERS = [0, 1, -1, 2, -2, 3, 5, 7, 64, -100, 1000, 10**6, 2**31, 2**40, 2**63 - 1, -(2**63)]
_FLOATS = [0.0, -1.0, 0.3, 1e-45, 1e9, 3e38, float("inf"), float("nan")]
_NUMBERS = [*map(str, _INTEGERS + _FLOATS), "9" * 30, "1e999", "n", "n * n", "-n", "true", "null"]
_SCRAPS = [*"\t\n\r\0 ,:-#&*!|>?%@'\"\\[]{}\ufeff\xa0\u2028é"]
_SCRAPS += ["[]", "{}", "&a ", "*a", "<<: ", "!!int ", "---\n", "\\ud800"]
_ONNX_WORDS = [
    "",
    "n",
    "x",
    "y",
    "w",
    "zero",
    "half",
    "n+1",
    "\n",
    "SAME_UPPER",
    "cubic",
    "reflect",
]
_WORD = re.compile(r"-?\d[\w.-]*|\w+")


def _another(word, text, generator):
    """Mostly one of the same kind, which gets further than nonsense."""
    kinds = (kind for kind in (list(OPS), list(DType)) if word in kind)
    like = _NUMBERS if word[0] in "-0123456789" else next(kinds, _WORD.findall(text))
    return str(generator.choice(like if generator.random() < 0.85 else _NUMBERS + _SCRAPS))


def mutate_text(text, generator):
    for _ in range(generator.choice([1, 1, 1, 2, 3])):
        way, at = generator.random(), generator.randrange(len(text) + 1)
        if way < 0.8 and (words := list(_WORD.finditer(text))):
            weights = [4 if w[0][0] in "-0123456789" or w[0] in OPS else 1 for w in words]
            (word,) = generator.choices(words, weights)
            text = text[: word.start()] + _another(word[0], text, generator) + text[word.end() :]
        elif way < 0.92:
            text = text[:at] + generator.choice(_SCRAPS) + text[at + generator.randrange(3) :]
        elif lines := text.splitlines(keepends=True):
            place = generator.randrange(len(lines))
            lines[place : place + generator.randrange(2)] = generator.sample(
                lines, generator.randrange(2)
            )
            text = "".join(lines)
    return text


def mutate_bytes(data, generator):
    at, scrap = generator.randrange(len(data)), generator.randbytes(generator.randint(1, 4))
    flipped = bytes([data[at] ^ 1 << generator.randrange(8)])
    rest = [b"", scrap + data[at:], data[at + len(scrap) :], *[flipped + data[at + 1 :]] * 4]
    return data[:at] + generator.choice(rest)


def _fields(message):
    """Each field that is set, at any depth, with the message that holds it."""
    for field, value in message.ListFields():
        yield message, field
        if field.message_type:
            for inner in value if field.is_repeated else [value]:
                yield from _fields(inner)


def _value(field, generator):
    if field.name == "op_type":
        return generator.choice(sorted(RULES))
    if field.enum_type:
        return generator.choice(field.enum_type.values).number
    choices = {
        field.TYPE_STRING: _ONNX_WORDS,
        field.TYPE_BYTES: [word.encode() for word in _ONNX_WORDS],
        field.TYPE_FLOAT: _FLOATS,
        field.TYPE_DOUBLE: _FLOATS,
        field.TYPE_INT64: _INTEGERS,
    }
    return generator.choice(choices.get(field.type, range(20)))


def mutate_model(original, generator):
    """The result is a valid protocol buffer, so the damage reaches the rules."""
    model = copy.deepcopy(original)
    for _ in range(generator.choice([1, 1, 2])):
        fields = list(_fields(model)) or [(model, model.DESCRIPTOR.fields_by_name["ir_version"])]
        weights = [5 if field.type == field.TYPE_INT64 else 1 for _, field in fields]
        ((message, field),) = generator.choices(fields, weights)
        held, way = getattr(message, field.name), generator.random()
        if field.is_repeated and (way < 0.2 or field.message_type):
            at = generator.randrange(len(held))
            held.append(held[at]) if generator.random() < 0.5 else held.pop(at)
        elif way < 0.1 or field.message_type:
            message.ClearField(field.name)
        elif field.is_repeated:
            held[generator.randrange(len(held))] = _value(field, generator)
        else:
            setattr(message, field.name, _value(field, generator))
    return model
