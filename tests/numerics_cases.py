"""Kinds of fault that kernel generators have shipped, each with an input and its right answer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from codegen import Builder
from codegen.ir.dtypes import DType

NAN, INF = np.nan, np.inf
_DTYPES = {dtype.numpy: dtype for dtype in DType}


@dataclass(frozen=True)
class Case:
    function: Callable  # Of a builder and its inputs; it returns the outputs as a list.
    inputs: Callable
    answers: list
    tolerance: float = 0.0

    def graph(self, inputs, run_time_rows=False):
        builder, values = Builder("case"), []
        for number, array in enumerate(inputs):
            shape = ["rows", *array.shape[1:]] if run_time_rows else array.shape
            type = f"{_DTYPES[array.dtype]}[{', '.join(map(str, shape))}]"
            values.append(builder.input(f"x{number}", type))
        return builder.build(*self.function(builder, *values))

    def assert_answers(self, outputs):
        for output, answer in zip(outputs, self.answers, strict=True):
            assert output.shape == np.shape(answer)
            if output.dtype == bool:  # Any other byte would also read as true.
                output = output.view(np.uint8)
            np.testing.assert_allclose(output.astype(float), answer, rtol=0, atol=self.tolerance)


def f32(values):
    return np.array(values, np.float32)


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def _ending_in(value, count, filler, shape):
    """`filler` throughout, but for the end of the first row."""
    array = np.full(shape, filler, np.float32)
    array[0, -count:] = value
    return array


def _last_rows(values, shape):
    """Zeros elsewhere, which take no memory until they are touched."""
    array = np.zeros(shape, np.int8)
    array[-len(values) :] = np.array(values)[:, None]
    return array


def _centred(b, x):
    third = x * (1 / 3)
    return [(third - third.max(-1, keepdims=True)).max(-1)]


def _cancelling(large, dtype):
    """Rows that sum to 62, if nothing rounds to 16 bits on the way."""
    return np.tile([large, *[1] * 62, -large], (64, 1)).astype(dtype.numpy)


def _kept_and_stored(b, x):
    odd = x * 2 + 1
    return [odd, odd.cast("f32") - 256, odd.cast("f32").sum()]


_MASKED_SOFTMAX = _ending_in(0.5, 2, 0, (2, 50000)) + f32([[0], [NAN]])
_RISING = np.arange(100_000).reshape(2, -1) / 4096

CASES = {
    "running softmax": Case(
        lambda b, x: [x.softmax()], lambda: [_ending_in(0, 2, -INF, (2, 50000))], [_MASKED_SOFTMAX]
    ),
    "running softmax with a rising maximum": Case(
        lambda b, x: [x.softmax()],
        lambda: [f32(_RISING)],
        [np.exp(_RISING) / np.exp(_RISING).sum(1, keepdims=True)],
        tolerance=1e-8,
    ),
    "contraction into fma": Case(
        lambda b, x: [(x * 1e14).softmax()], lambda: [f32([0.3, 0.7, 0.1])], [[0, 1, 0]]
    ),
    "same bits at every use": Case(
        _centred, lambda: [f32(np.random.default_rng(0).normal(size=(3, 20011)))], [[0, 0, 0]]
    ),
    "same bits, kept or stored": Case(
        _kept_and_stored, lambda: [np.full(3, 129, DType.BF16.numpy)], [[260] * 3, [4] * 3, 780]
    ),
    "16-bit floats are computed in f32": Case(
        lambda b, x, y, w: [x.sum(1), y.sum(1), x.linear(w), (x + 1) - x],
        lambda: [
            _cancelling(2048, DType.F16),
            _cancelling(256, DType.BF16),
            ones(64, 64, dtype=np.float16),
        ],
        [np.full(64, 62), np.full(64, 62), np.full((64, 64), 62), ones(64, 64)],
    ),
    "an f32 product is not tf32": Case(
        lambda b, x, w: [x.linear(w)],
        lambda: [ones(64, 64) + 2**-16, np.eye(64, dtype=np.float32)],
        [ones(64, 64) + 2**-16],
    ),
    "NaN, infinities and ties": Case(
        lambda b, x: [x.relu(), x.minimum(1), x.round(), x < x.flip(0), x.min(), x.argmin()],
        lambda: [f32([0.5, 2.5, NAN, -INF, -1.5, INF])],
        [
            [0.5, 2.5, NAN, 0, 0, INF],
            [0.5, 1, NAN, -INF, -1.5, 1],
            [0, 2, NAN, -INF, -2, INF],
            [1, 0, 0, 0, 1, 0],
            NAN,
            2,
        ],
    ),
    "argmax": Case(
        lambda b, x: [x.argmax(1)], lambda: [f32([[1, NAN, 9, NAN], [5, 7, 7, 0]])], [[1, 1]]
    ),
    "cancellation": Case(
        lambda b, x: [x.layer_norm()],
        lambda: [f32([30000, 30002, 30004, 30006])],
        [[-1.3416, -0.4472, 0.4472, 1.3416]],
        tolerance=1e-4,
    ),
    "padding lanes": Case(
        lambda b, x: [x.exp().sum(0), x.exp().sum(1)],
        lambda: [0 * ones(4099, 96)],
        [np.full(96, 4099), np.full(4099, 96)],
    ),
    "padding lanes in extremes": Case(
        lambda b, x: [x.min(0), x.min(1), (-x).max(0), (-x).max(1)],
        lambda: [2 * ones(4099, 7)],
        [np.full(7, 2), np.full(4099, 2), np.full(7, -2), np.full(4099, -2)],
    ),
    "empty sum": Case(lambda b, x: [x.sum(0)], lambda: [ones(0, 5)], [np.zeros(5)]),
    "empty argmin": Case(lambda b, x: [x.argmin(1)], lambda: [ones(0, 5)], [[]]),
    "signs": Case(
        lambda b, x, y: [x.floor_divide(y), x.remainder(y), x.fmod(y)],
        lambda: [np.array([-7, 7, -7, 7], np.int32), np.array([2, -2, -2, 2], np.int32)],
        [[-4, -4, 3, 3], [1, -1, -1, 1], [-1, 1, -1, 1]],
    ),
    "casts": Case(
        lambda b, x, y: [x.cast("bf16").cast("f32"), y.cast("f16").cast("f32")],
        lambda: [f32([257, 259]), f32([2049, 70000])],
        [[256, 260], [2048, INF]],
    ),
    "an input read in both directions": Case(
        lambda b, x: [x + x.flip(0)],
        lambda: [f32(np.arange(2048))[:, None] * ones(1024)],
        [np.full((2048, 1024), 2047)],
    ),
    "strides": Case(
        lambda b, x, g: [x * g],
        lambda: [ones(64, 8), np.lib.stride_tricks.as_strided(f32([3]), (64, 1), (0, 0))],
        [np.full((64, 8), 3)],
    ),
    "bool": Case(
        lambda b, x: [x.sum(), x.sum().cast("bool")], lambda: [ones(512, dtype=bool)], [512, 1]
    ),
    "store into part of a row": Case(
        lambda b, x, y: [b.concat(x, y[:, 35:], axis=1)],
        lambda: [ones(32, 35, dtype=np.float16), 9 * ones(32, 64, dtype=np.float16)],
        [np.where(np.arange(64) < 35, 1, 9) * ones(32, 1)],
    ),
    "rows off 32 bytes": Case(
        lambda b: [b.arange(210).reshape([7, 30]).cast("f32") + 1],
        list,
        [np.arange(1, 211).reshape(7, 30)],
    ),
    "many short rows": Case(lambda b, x: [x.sum(1)], lambda: [ones(70000, 8)], [np.full(70000, 8)]),
    "few long rows": Case(lambda b, x: [x.sum(1)], lambda: [ones(2, 200000)], [[200000] * 2]),
    "scattered axes": Case(lambda b, x: [x.sum([0, 2])], lambda: [ones(2, 3, 4)], [[8, 8, 8]]),
    "index into either part of a concat": Case(
        lambda b, x, y, index: [b.concat(x, y).take(index, 0)],
        lambda: [f32([10, 20, 30]), f32([40, 50, 60]), np.array([5, 0, 3], np.int32)],
        [[60, 10, 40]],
    ),
    "index outside its table": Case(
        lambda b, table, index: [table.take(index, 0)],
        lambda: [f32([10, 20, 30]), np.array([-1, 3, 1 << 32], np.int64)],
        [[30, NAN, NAN]],
    ),
}

# Their offsets pass 2^31.
WIDE_CASES = {
    "one row": Case(
        lambda b, x: [x[16384]],
        lambda: [_last_rows([83, 84], (16385, 131072))],
        [np.full(131072, 84)],
    ),
    "end of a concat": Case(
        lambda b, x, y: [b.concat(x, y, axis=1)[-10:]],
        lambda: [_last_rows([value] * 10, (600000, 2048)) for value in (1, 2)],
        [np.repeat([1, 2], 2048) * ones(10, 1)],
    ),
}
