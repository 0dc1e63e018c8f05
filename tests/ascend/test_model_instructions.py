"""Each instruction of the CPU model, and each quirk that it keeps, against NumPy."""

import numpy as np
import pytest
from ascend.model_kernels import DTYPES, Kernels, operands

KERNELS = Kernels()
CASES = []


def case(label, body, expect, source="float", result=None, rtol=0):
    """`expect(a, b)` gives the start of d; the rest must stay zero."""
    name = KERNELS.add_tile(body, source, result)
    CASES.append(pytest.param(name, source, expect, rtol, id=f"{label}-{source}"))


def first(count, values):
    """Each row with all but its first `count` lanes zeroed."""
    return np.where(np.arange(values.shape[-1]) < count, values, 0)


def lanewise(op, arguments, strides, function, sources, rtol=0):
    for source in sources.split():
        lanes = 256 // np.dtype(DTYPES[source]).itemsize
        case(
            op, f"{op}(d, {arguments}, 333);", lambda a, b: function(a, b)[:333], source, rtol=rtol
        )
        case(
            f"{op}-repeats",
            f"{op}(d, {arguments}, 37, 3, {strides});",
            lambda a, b, lanes=lanes: first(37, function(a, b).reshape(-1, lanes)[:3]),
            source,
            rtol=rtol,
        )


BINARY, UNARY = "{1, 1, 1, 8, 8, 8}", "{1, 1, 8, 8}"
FLOATS, SIGNED, SHORTS = "half float", "half float int16_t int32_t", "int16_t uint16_t"
for op, function in {
    "Add": np.add,
    "Mul": np.multiply,
    "Max": np.maximum,
    "Min": np.minimum,
}.items():
    lanewise(op, "a, b", BINARY, function, SIGNED)
    lanewise(f"{op}s", "a, T(3)", UNARY, lambda a, b, f=function: f(a, 3), "half int32_t")
lanewise("Sub", "a, b", BINARY, np.subtract, SIGNED)
lanewise("Div", "a, b", BINARY, np.divide, FLOATS)
lanewise("And", "a, b", BINARY, np.bitwise_and, SHORTS)
lanewise("Or", "a, b", BINARY, np.bitwise_or, SHORTS)
lanewise("Not", "a", UNARY, lambda a, b: ~a, SHORTS)
lanewise("ShiftLeft", "a, T(5)", UNARY, lambda a, b: a << 5, "int16_t uint32_t")
lanewise("ShiftRight", "a, T(5)", UNARY, lambda a, b: a >> 5, f"{SHORTS} int32_t uint32_t")
lanewise("Exp", "a", UNARY, lambda a, b: np.exp(a), "float", 1e-6)
lanewise("Ln", "a", UNARY, lambda a, b: np.log(a), "float", 1e-6)
lanewise("Sqrt", "a", UNARY, lambda a, b: np.sqrt(a), FLOATS)
lanewise("Rsqrt", "a", UNARY, lambda a, b: 1 / np.sqrt(a), "float", 2e-3)
lanewise("Reciprocal", "a", UNARY, lambda a, b: 1 / a, "float", 2e-3)
lanewise("Abs", "a", UNARY, lambda a, b: abs(a), FLOATS)
lanewise("Relu", "a", UNARY, lambda a, b: np.maximum(a, 0), "float int32_t")
lanewise("LeakyRelu", "a, T(0.5)", UNARY, lambda a, b: np.where(a < 0, a / 2, a), "half")
lanewise("Duplicate", "T(7)", "1, 8", lambda a, b: np.full_like(a, 7), "bfloat16_t float uint16_t")
lanewise("CreateVecIndex", "T(5)", "1, 8", lambda a, b: np.arange(len(a)) + 5, "half int32_t")
COPY = "DataCopy(d, b, 64); VBAR;"
case("FusedMulAdd", f"{COPY} FusedMulAdd(d, a, a, 64);", lambda a, b: (a * b + a)[:64])
case("MulAddDst", f"{COPY} MulAddDst(d, a, a, 64);", lambda a, b: (a * a + b)[:64])
case("Axpy", f"{COPY} Axpy(d, a, 2.f, 64);", lambda a, b: (a * 2 + b)[:64])
case(
    "rounded-shift",
    f"ShiftRight(d, a, T(2), 64, 1, {UNARY}, true);",
    lambda a, b: (a[:64].astype(int) + 2) >> 2,
    "int32_t",
)

# Masks and strides.
case(
    "bit-mask",
    f"uint64_t m[2] = {{5, 1}}; Abs(d, a, m, 1, {UNARY});",
    lambda a, b: abs(a) * np.isin(np.arange(len(a)), [0, 2, 64]),
    "half",
)
case("block-stride", "Abs(d, a, 64, 1, {1, 2, 8, 8});", lambda a, b: abs(a).reshape(-1, 8)[:16:2])
case(
    "row-broadcast",
    "Add(d, a, b, 64, 4, {1, 1, 1, 8, 8, 0});",
    lambda a, b: a[:256].reshape(4, 64) + b[:64],
)
case(
    "column-broadcast",
    "Brcb(t, b, 1, {1, 8}); VBAR; Sub(d, a, t, 64, 8, {1, 1, 0, 8, 8, 1});",
    lambda a, b: a[:512].reshape(8, 64) - b[:8, None],
)
case(
    "accumulate", "Add(d, a, d, 64, 16, {1, 1, 1, 0, 8, 0});", lambda a, b: a.reshape(16, 64).sum(0)
)
case(
    "counter-mode",
    "SetMaskCount(); SetVectorMask<T, MaskMode::COUNTER>(100); "
    f"Abs<T, false>(d, a, MASK_PLACEHOLDER, 1, {UNARY});",
    lambda a, b: abs(a[:100]),
)
case(
    "mask-register",
    f"SetVectorMask<T>(9); Abs<T, false>(d, a, MASK_PLACEHOLDER, 1, {UNARY});",
    lambda a, b: abs(a[:9]),
)
case("nothing", f"Abs(d, a, 0); Abs(d, a, 64, 0, {UNARY}); DataCopy(d, x, 7);", lambda a, b: a[:0])
case(
    "cast-repeats",
    "Cast(d, a, RoundMode::CAST_NONE, 64, 3, {1, 1, 8, 4});",
    lambda a, b: a[:192],
    "half",
    "float",
)
case(
    "narrow-in-place",
    "auto h = a.ReinterpretCast<half>(); Cast(h, a, RoundMode::CAST_NONE, 256); VBAR; "
    "DataCopy(d, h, 256);",
    lambda a, b: a[:256],
    "float",
    "half",
)
case(
    "dequantise",
    "CreateVecIndex(t, 0, 64); VBAR; SetDeqScale(half(0.5)); Cast(d, t, RoundMode::CAST_NONE, 64);",
    lambda a, b: np.arange(64) / 2,
    "int32_t",
    "half",
)


def packed(bits):
    return np.packbits(bits, bitorder="little")


for mode, function in {
    "LT": np.less,
    "GT": np.greater,
    "EQ": np.equal,
    "LE": np.less_equal,
    "GE": np.greater_equal,
    "NE": np.not_equal,
}.items():
    case(
        mode,
        f"Compare(d, a, b, CMPMODE::{mode}, 1024);",
        lambda a, b, f=function: packed(f(a, b)),
        "float",
        "uint8_t",
    )
case(
    "CompareScalar",
    "CompareScalar(d, a, T(1), CMPMODE::LT, 256);",
    lambda a, b: packed(a[:256] < 1),
    "half",
    "uint8_t",
)
case(
    "compare-integers",
    "Compare(d, a, a, CMPMODE::EQ, 64);",
    lambda a, b: packed(a[:64] == a[:64]),
    "int32_t",
    "uint8_t",
)
case(
    "compare-skips-remainder",
    "Compare(d, a, b, CMPMODE::LT, 127);",
    lambda a, b: packed((a < b)[:64]),
    "float",
    "uint8_t",
)
case(
    "compare-ignores-mask",
    f"Compare(d, a, b, CMPMODE::LT, 3, 2, {BINARY});",
    lambda a, b: packed((a < b)[:128]),
    "float",
    "uint8_t",
)
LESS = "auto m = t.ReinterpretCast<uint8_t>(); Compare(m, a, b, CMPMODE::LT, 256); VBAR;"
for source in FLOATS.split():
    case(
        "Select",
        f"{LESS} Select(d, m, a, b, SELMODE::VSEL_TENSOR_TENSOR_MODE, 201);",
        lambda a, b: np.minimum(a, b)[:201],
        source,
    )
case(
    "select-scalar",
    f"{LESS} Select(d, m, a, 9.f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 64, 3, {BINARY});",
    lambda a, b: np.where(a < b, a, 9)[:192],
)
case(
    "select-reuses-bits",
    f"{LESS} Select(d, m, a, b, SELMODE::VSEL_CMPMASK_SPR, 128);",
    lambda a, b: np.where(np.tile((a < b)[:64], 2), a[:128], b[:128]),
)

# Reductions. The operands are multiples of 1/8, so any order of summing is exact.
for op, function in {"Sum": np.sum, "Max": np.max, "Min": np.min}.items():
    order = "" if op == "Sum" else ", ReduceOrder::ORDER_ONLY_VALUE"
    case(f"Reduce{op}", f"Reduce{op}(d, a, t, 1000);", lambda a, b, f=function: f(a[:1000]))
    case(
        f"Reduce{op}-repeats",
        f"Reduce{op}(d, a, t, 9, 4, 8);",
        lambda a, b, f=function: f(a.reshape(-1, 64)[:4, :9]),
    )
    case(
        f"WholeReduce{op}",
        f"WholeReduce{op}(d, a, 20, 5, 1, 1, 2{order});",
        lambda a, b, f=function: f(a.reshape(-1, 32)[:5, :20], 1),
        "half",
    )
    case(
        f"BlockReduce{op}",
        f"BlockReduce{op}(d, a, 2, 24, 1, 1, 8);",
        lambda a, b, f=function: first(3, f(a.reshape(-1, 8, 8)[:2], 2)),
    )
case(
    "ReduceRepeat",
    "ReduceRepeat<ReduceType::SUM>(d, a, 64, 2, 1, 1, 8);",
    lambda a, b: a[:128].reshape(2, 64).sum(1),
)
case(
    "ReduceDataBlock",
    "ReduceDataBlock<ReduceType::MAX>(d, a, 64, 2, 1, 1, 8);",
    lambda a, b: a[:128].reshape(16, 8).max(1),
)
case(
    "value-and-lowest-index",
    "WholeReduceMax(d.ReinterpretCast<T>(), a, 64, 16, 1, 1, 8);",
    lambda a, b: np.c_[a.reshape(16, 64).max(1).view("i4"), a.reshape(16, 64).argmax(1)],
    "float",
    "int32_t",
)
case(
    "index-over-repeats",
    "ReduceMin(d.ReinterpretCast<T>(), a, t, 1000, true);",
    lambda a, b: [a[:1000].min().view("i4"), a[:1000].argmin()],
    "float",
    "int32_t",
)

# Moving elements.
case("Brcb", "Brcb(d, a, 2, {1, 8});", lambda a, b: a[:16].repeat(16), "bfloat16_t")
REVERSED = (
    "auto o = t.ReinterpretCast<uint32_t>(); "
    "for (int i = 0; i < 256; ++i) o.SetValue(i, (255 - i) * sizeof(T)); SYNC(S_V);"
)
case("Gather", f"{REVERSED} Gather(d, a, o, 8, 200);", lambda a, b: a[257:57:-1])
case(
    "Gather-repeats", f"{REVERSED} Gather(d, a, o, 0, 128, 2, 8);", lambda a, b: a[255::-1], "half"
)
case("Transpose", "Transpose(d, a);", lambda a, b: a[:256].reshape(16, 16).T, "half")
LISTS = (
    "LocalTensor<T> to[16], from[16]; "
    "for (int i = 0; i < 16; ++i) { to[i] = d[i * 32 / sizeof(T)]; "
    "from[i] = a[i * 32 / sizeof(T)]; }"
)
case(
    "TransDataTo5HD",
    f"{LISTS} TransDataTo5HD(to, from, {{false, false, 2, 16, 16}});",
    lambda a, b: a[:256].reshape(2, 16, 8).transpose(0, 2, 1),
)
case(
    "TransDataTo5HD",
    f"{LISTS} TransDataTo5HD(to, from, {{false, true, 1, 0, 0}});",
    lambda a, b: np.pad(a[:512].reshape(16, 32)[:, 16:].T, [(0, 0), (0, 16)]),
    "int8_t",
)
case(
    "lone-repeat-is-offset",
    f"{LISTS} TransDataTo5HD(to, from, {{false, false, 1, 0, 16}});",
    lambda a, b: a[256:512].reshape(16, 16).T,
    "half",
)
case(
    "address-lists",
    "uint64_t to[16], from[16]; "
    "for (int i = 0; i < 16; ++i) { to[i] = (uint64_t)d[i * 16].GetPhyAddr(); "
    "from[i] = (uint64_t)a[i * 16].GetPhyAddr(); } TransDataTo5HD<T>(to, from, {});",
    lambda a, b: a[:256].reshape(16, 16).T,
    "half",
)
case("scalars", "d.SetValue(1, a.GetValue(2) + y.GetValue(3));", lambda a, b: [0, a[2] + b[3]])
case(
    "bfloat-scalars",
    "d.SetValue(0, ToBfloat16(ToFloat(a.GetValue(2)) * 2));",
    lambda a, b: a[2] * 2,
    "bfloat16_t",
)

# Copies.
case("copy-rounds-down", "DataCopy(d, x[3], 23);", lambda a, b: a[3:19])
case(
    "copy-gaps",
    "DataCopy(d, x, DataCopyParams{2, 1, 2, 1});",
    lambda a, b: np.r_[a[:8], [0] * 8, a[24:32]],
)
case(
    "tail-repeats-first",
    "DataCopyPad(d, x, {2, 20, 4, 0, 0}, {true, 0, 0, 9.f});",
    lambda a, b: np.r_[a[:5], [a[0]] * 3, a[6:11], [a[6]] * 3],
)
case(
    "pads",
    "DataCopyPad(d, x, {1, 12, 0, 0, 0}, {true, 2, 1, 9.f});",
    lambda a, b: np.r_[9, 9, a[:3], 9, 9, 9],
)
case(
    "SetPadValue",
    "SetPadValue(4.f); DataCopyPad(d, x, {1, 28, 0, 0, 0}, {false, 0, 1, 9.f});",
    lambda a, b: np.r_[a[:7], 4],
)
case(
    "exact-store",
    "DataCopyPad(z, a, {2, 12, 1, 4, 0}); ALL; DataCopy(d, z, 16);",
    lambda a, b: np.r_[a[:3], 0, a[16:19]],
)


@pytest.mark.parametrize(("name", "source", "expect", "rtol"), CASES)
def test_instruction(name, source, expect, rtol):
    a, b = operands(source)
    result = KERNELS.run(name, a, b).astype(np.float64)
    with np.errstate(invalid="ignore"):
        start = np.asarray(expect(a, b), np.float64).ravel()
    np.testing.assert_allclose(result, np.pad(start, (0, len(result) - len(start))), rtol=rtol)


RECIPROCAL = KERNELS.add_tile("Reciprocal(d, a, 1);")
MAXIMA = KERNELS.add_tile("Max(d, a, b, 8); WholeReduceMax(d[8], a, 8, 1, 1, 1, 8);")


def test_reciprocal_is_coarse():
    assert 1e-4 < abs(KERNELS.run(RECIPROCAL, [3])[0] * 3 - 1) < 4e-3


def test_nan_wins_a_maximum():
    result = KERNELS.run(MAXIMA, [1, np.nan, 9], [np.nan, 1, 1])
    np.testing.assert_array_equal(result[[0, 1, 2, 8]], [np.nan, np.nan, 9, np.nan])
