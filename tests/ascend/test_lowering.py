"""Every kind of op, type and access is right, and free of races, on the CPU model."""

import json

import numpy as np
import pytest
from ascend.graphs import TARGET, assert_matches, graph_of, plan_of, random_inputs, simulation_of

from codegen.gen.targets.ascend.hardware import IN_MEMORY
from codegen.ir.dtypes import DType

INF, NAN = np.inf, np.nan


def compared(a, b):
    return [a == b, a != b, a < b, a <= b, a > b, a >= b, a < 3, a >= 3, a != 0]


def integer_ops(a, b):
    b = (b == 0).where(7, b)
    arithmetic = [a + b, a - b, a * b, 5 - a, -a, abs(a), a.maximum(b), a.minimum(3)]
    divisions = [a // b, a % b, a.fmod(b), a.trunc_divide(b)]
    return [*arithmetic, *divisions, a & b, a | 12, a ^ b, ~a]


def positions(x, dtype="i64"):
    return [x.builder.iota(shape=x.shape, axis=axis, dtype=dtype) for axis in range(x.rank)]


def reductions(x, axis):
    return [x.sum(axis), x.max(axis), x.min(axis)]


def concat(*values, axis):
    return values[0].builder.concat(*values, axis=axis)


CASES = {
    "float ops": (
        "f32[5, 70]; f32[5, 70]",
        lambda a, b: [a - b, 2 - a, a / b, a / 3, 3 / a, -a, a.fma(b, a), a.fmod(b), a.minimum(b)],
    ),
    "roundings": ("f32[300]", lambda a: [(a * 4).floor(), a.ceil(), (a * 2).round(), a.trunc()]),
    "float comparisons": ("f32[7, 30]; f32[30]", lambda a, b: compared(a.round(), b.round())),
    "i32 comparisons": ("i32[7, 30]; i32[7, 1]", lambda a, b: compared(a % 4, b % 4)),
    "i64 comparisons": ("i64[7, 30]; i64[30]", lambda a, b: compared(a % 4, b % 4)),
    **{f"{t} ops": (f"{t}[3, 45]; {t}[3, 45]", integer_ops) for t in ("i8", "u8", "i32", "i64")},
    "bool ops": (
        "bool[9, 33]; bool[33]; bool[9, 1]",
        lambda a, b, c: [a & b, a | c, b ^ c, ~a, a == b, a < c, a + b, a.where(b, c)],
    ),
    "selections": (
        "f32[9, 33]; i32[9, 1]; i64[33]",
        lambda a, b, c: [
            (a > 0).where(a, 1.5),
            (a > 0).where(1.5, a),
            (b > 0).where(2.0, 3.0) + a,
            (a > 0).where(b, -1),
            (a > 0).where(c, b),
            (c > 0).where(a, -a),
        ],
    ),
    **{
        f"casts from {source}": (
            f"{source}[3, 41]",
            lambda x: [(abs(x) * 20 if x.dtype.is_float else x).cast(t) for t in IN_MEMORY],
        )
        for source in IN_MEMORY
    },
    "wrapping": ("i64[99]", lambda x: [(x * 123456789).cast(t) for t in ("i32", "i8", "u8")]),
    "broadcasts": (
        "f32[6, 5, 70]; f32[6, 1, 70]; f32[5, 1]; f32[6, 1, 1]; f32[]",
        lambda a, b, c, d, e: (a - b) * c / d + e,
    ),
    "outer product": ("f16[300, 1]; f16[200]", lambda a, b: a * b),
    "many short rows": ("f32[3000, 3]; f32[3000, 1]", lambda a, b: [a * b, a.sum(1)]),
    "spread stores": (
        "bf16[40, 1]; i8[50]; i64[40, 1]; bool[40, 1]",
        lambda *values: [value.broadcast_to([40, 50]) for value in values],
    ),
    "constants": (
        "f32[3]",
        lambda x: [
            *(x.builder.full(shape=[5, 9], fill_value=1, dtype=t) for t in IN_MEMORY),
            x + x.builder.constant(value=[1.0, 2.0, 4.0]),
        ],
    ),
    "scalars": ("f32[]; i64[]", lambda a, b: [a.exp() + b, b * 3, a > 0]),
    "positions": (
        "f32[50, 70]",
        lambda x: [
            (positions(x)[0] < positions(x)[1]).where(x, 0),
            positions(x)[0] * 2**33 + positions(x, "i32")[1],
            x.reshape([-1]) + x.builder.arange(stop=3500).reshape([70, 50]).T.reshape([-1]),
        ],
    ),
    **{
        f"transposed {t}": (f"{t}[75, 130]; {t}[130, 75]", lambda a, b: a + b.T)
        for t in ("bf16", "f32", "i8", "i64")
    },
    "transposed store": ("f32[70, 90]", lambda x: [x.exp(), x.exp().T]),
    "permutations": (
        "f16[6, 7, 33]",
        lambda x: [x.transpose(axes) for axes in ([1, 0, 2], [2, 0, 1], [2, 1, 0])],
    ),
    "copy": ("bf16[70, 3000]", lambda x: x[3:, 5:2900]),
    "strides": ("f32[20, 90]", lambda x: [x[:, ::2] + x[:, 1::2], x[::3, ::7], x[:, 4]]),
    "flips": ("bf16[20, 90]", lambda x: [x.flip(0), x.flip(1)]),
    "reshaped transpose": ("f32[12, 35]", lambda x: x.T.reshape([21, 20]) + 1),
    "concats": (
        "f16[9, 13]; f16[9, 64]; f16[4, 13]",
        lambda a, b, c: [concat(a, b, a, axis=1), concat(b, b * 2, axis=1), concat(a, c, axis=0)],
    ),
    "concat in a row": ("f32[9, 13]; f32[9, 60]", lambda a, b: concat(a, b, axis=1).softmax()),
    "interleave": ("f32[9, 20]", lambda x: x.builder.stack(x, -x, axis=2)),
    "pad": ("f32[9, 20]", lambda x: x.pad(pad_width=[[1, 2], [3, 4]], constant_values=5) * 2),
    "take": ("bf16[101, 50]; i64[37]", lambda table, rows: table.take(rows)),
    "gather": ("f32[8, 101]; i32[8, 21]", lambda table, at: table.gather(at, axis=1)),
    **{
        f"reductions of {t} over {axis}": (f"{t}[11, 6, 150]", lambda x, a=axis: reductions(x, a))
        for t, axes in [("f32", (0, 1, 2, (0, 2), None)), ("i32", (0, 2)), ("i64", (1, 2))]
        for axis in axes
    },
    "integer maxima": ("i32[40, 150]", lambda x: [x.max(1), x.cast("f32").argmin(1)]),
    "products": ("f32[5, 21]", lambda x: [x.prod(0), x.prod(1)]),
    "bool reductions": ("bool[9, 4]", lambda x: [x.any(1), x.all(0), x.sum()]),
    "argmax": ("f32[9, 300]", lambda x: [x.argmax(1), x.argmin(0)]),
    "long rows": ("f32[3, 50001]", lambda x: [x.softmax(), x.max(1)]),
    "tall columns": ("f16[4099, 96]", lambda x: x.cast("f32").var(0)),
    "many inputs": (
        "; ".join(["f32[70, 300]"] * 20),
        lambda *values: [sum(values), *(sum(values) * value for value in values[:9])],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_static_shapes(name):
    graph = graph_of(*CASES[name])
    assert_matches(graph, random_inputs(graph))


DYNAMIC = {
    "pointwise": ("bf16[m, n]; bf16[n]", lambda x, b: (x + b).relu()),
    "row norm": ("f16[m, 100]; f16[100]", lambda x, w: x.rms_norm(w)),
    "softmax": ("f32[m, n]", lambda x: x.softmax()),
    "sums": ("f32[m, n]; i64[m, n]", lambda x, y: [x.sum(0), x.sum(), y.sum(1)]),
    "transpose": ("f32[m, n]", lambda x: x.T + 1),
    "concat": ("f32[m, n]; f32[m, 5]", lambda a, b: [concat(a, b, axis=1), concat(b, a, axis=1)]),
    "causal mask": ("f32[m, n]", lambda x: (positions(x)[0] < positions(x)[1]).where(0, x)),
}


@pytest.mark.parametrize("name", DYNAMIC)
def test_one_kernel_serves_every_size(name):
    graph = graph_of(*DYNAMIC[name])
    simulation = simulation_of(graph)
    for m, n in [(0, 5), (1, 1), (67, 129), (3, 9001), (700, 8)]:
        assert_matches(graph, random_inputs(graph, m=m, n=n), simulation)


def test_independent_work_shares_a_launch_and_spreads_over_the_cores(tmp_path):
    graph = graph_of("f32[70]; f16[900]; i32[7, 9]", lambda a, b, c: [a.exp(), -b, c.sum(1)])
    plan = plan_of(graph)
    assert [len(kernel.sections) for kernel in plan.kernels] == [3]
    assert_matches(graph, random_inputs(graph))
    TARGET.simulator(plan).time({}, tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert len({event["pid"] for event in events if event["ph"] == "X"}) == plan.kernels[0].blocks


def test_nan_wins_maxima_and_fails_comparisons():
    graph = graph_of(
        "f32[2, 4]", lambda x: [x.max(1), x.min(0), x.maximum(6), x.argmax(1), *compared(x, x)]
    )
    assert_matches(graph, [np.array([[1, NAN, 9, NAN], [5, 7, 7, 0]], np.float32)])


@pytest.mark.parametrize("dtype", ["i32", "i64"])
def test_no_divisor_traps(dtype):
    graph = graph_of(f"{dtype}[3]; {dtype}[3]", lambda a, b: [a.trunc_divide(b), a.fmod(b)])
    lowest, numpy = DType(dtype).limits[0], DType(dtype).numpy
    arrays = [np.array([7, lowest, -7], numpy), np.array([0, -1, 2], numpy)]
    quotient, rest = simulation_of(graph).run(arrays)
    assert quotient.tolist() == [0, lowest, -3]
    assert rest.tolist() == [0, 0, -1]


def test_sums_of_i32_are_exact_in_i64():
    graph = graph_of("i32[3, 5001]", lambda x: x.sum(1))
    rows = np.array([[2**31 - 1], [-(2**31)], [-65537]], np.int32).repeat(5001, 1)
    assert_matches(graph, [rows])
    assert "ShiftRight" in TARGET.emit(plan_of(graph)).kernels[0].text


def test_an_index_outside_its_table_touches_no_other_memory():
    graph = graph_of("f32[10, 8]; i64[4]", lambda table, rows: table.take(rows))
    table = np.arange(80, dtype=np.float32).reshape(10, 8)
    assert_matches(graph, [table, np.array([-1, 10, 2**40, -(2**40)])])


@pytest.mark.parametrize(
    "name",
    [
        "float comparisons",
        "i32 comparisons",
        "broadcasts",
        "many short rows",
        "transposed f32",
        "transposed i8",
        "integer maxima",
        "products",
    ],
)
def test_the_vector_unit_does_the_work(name):
    types, make = CASES[name]
    if "comparisons" in name:
        make = compared
    for kernel in TARGET.emit(plan_of(graph_of(types, make))).kernels:
        assert "GetValue" not in kernel.text
