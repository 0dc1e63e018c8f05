"""The CPU model's cube unit, on kernels written against the API itself."""

import re
from functools import cache

import numpy as np
import pytest

from codegen.gen.targets.ascend.simulator import Launch, build
from codegen.ir.errors import CheckError

M, K, N = 30, 70, 40
KERNEL = """__global__ __cube__ void NAME(__gm__ half* pa, __gm__ half* pb, __gm__ float* pc) {
  GlobalTensor<half> a, b; GlobalTensor<float> c;
  a.SetGlobalBuffer(pa); b.SetGlobalBuffer(pb); c.SetGlobalBuffer(pc);
  LocalTensor<half> a1(TPosition::A1, 0, 32 * 80), b1(TPosition::B1, 8192, 80 * 48);
  LocalTensor<half> a2(TPosition::A2, 0, 64 * 80), b2(TPosition::B2, 0, 80 * 48);
  LocalTensor<float> sums(TPosition::CO1, 0, 64 * 48);
  DataCopy(a1, a, Nd2NzParams{1, 30, 70, 0, 70, 32, 1, 0});
  DataCopy(b1, b, Nd2NzParams{1, 70, 40, 0, 40, 80, 1, 0});
  SYNC(MTE2_MTE1);
  for (int i = 0; i < 2; ++i) LoadData(a2[i * 1280], a1[i * 256], {0, 5, 2, 0, 0, false, 0});
  for (int i = 0; i < 5; ++i) LoadData(b2[i * 768], b1[i * 256], {0, 3, 5, 0, 0, true, 0});
  SYNC(MTE1_M);
  Mmad(sums, a2, b2, {30, 40, 70, 0, false, true});
  PipeBarrier<PIPE_M>();
  Mmad(sums, a2, b2, {30, 40, 70, 0, false, false});
  SYNC(M_FIX);
  FixpipeParamsV220 out(40, 30, 32, 40, false);
  Fixpipe(c, sums, out);
  PipeBarrier<PIPE_ALL>();
}
"""
HEAD = """#include "kernel_operator.h"
using namespace AscendC;
#define SYNC(event) SetFlag<HardEvent::event>(0); WaitFlag<HardEvent::event>(0)
"""
RIGHT = {
    "plain": [],
    "relu": [("40, false)", "40, true)")],
    "large": [
        ("PipeBarrier<PIPE_M>();", ""),
        ("{30, 40,", "{64, 48,"),
        ("30, 32, 40", "30, 64, 40"),
    ],
    "one_row": [("{30, 40, 70,", "{1, 40, 70,"), ("(40, 30, 32,", "(40, 1, 16,")],
}
WRONG = {
    "no_load_flag": ([("SYNC(MTE2_MTE1);", "")], r"race: LoadData .* the event MTE2_MTE1"),
    "no_feed_flag": ([("SYNC(MTE1_M);", "")], r"race: Mmad reads .* L0A .* the event MTE1_M"),
    "no_sum_flag": ([("SYNC(M_FIX);", "")], r"race: Fixpipe reads .* L0C .* the event M_FIX"),
    "no_barrier": ([("PipeBarrier<PIPE_M>();", "")], r"race: Mmad .* PipeBarrier<PIPE_M>"),
    "unmarked": ([("__cube__", "__aicore__")], "wrong core: .* L1, which a vector core lacks"),
    "vector_event": ([("M_FIX", "V_S")], "wrong core: SetFlag uses V_S"),
    "vector_barrier": ([("PIPE_M>", "PIPE_V>")], "illegal barrier: .* on a cube core"),
    "vector_work": ([("SYNC(MTE1_M);", "Abs(a1, a1, 16);")], "wrong memory: .* cannot reach L1"),
    "swapped": ([("sums, a2, b2", "sums, b2, a2")], "wrong memory: .* left matrix in L0A"),
    "misaligned": ([("a2[i * 1280]", "a2[i * 1296]")], "misaligned: .* multiple of 512"),
    "overflow": ([("A2, 0,", "A2, 65024,")], "L0A overflow"),
    "never_started": ([("false, true}", "false, false}")], "uninitialised data: Fixpipe"),
    "deeper": ([("40, 70, 0, false", "40, 71, 0, false")], "uninitialised data: Fixpipe"),
    "too_deep": ([("40, 70, 0, false", "40, 4096, 0, false")], "out of range: Mmad has k 4096"),
    "rounding": ([("Fixpipe(", "out.quantPre = F322F16; Fixpipe(")], "illegal mode: .* gives half"),
    "integer_sums": (
        [("Mmad(sums,", "Mmad(sums.ReinterpretCast<int32_t>(),")],
        "unsupported dtype: Mmad does not take int32_t",
    ),
    "reserved_id": (
        [("SYNC(MTE1_M);", "TPipe pipe; SetFlag<HardEvent::M_MTE1>(2);")],
        "flag set twice: .* M_MTE1 id 2",
    ),
}


@cache
def executable():
    text = HEAD
    for name, edits in {**RIGHT, **{name: edits for name, (edits, _) in WRONG.items()}}.items():
        kernel = KERNEL.replace("NAME", name)
        for old, new in edits:
            assert old in kernel
            kernel = kernel.replace(old, new)
        text += kernel
    return build({"cube.cpp": text})


def run(name, **options):
    generator = np.random.default_rng(0)
    a, b = (generator.integers(-9, 9, shape).astype("f2") for shape in ((M, K), (K, N)))
    buffers = {"a": a, "b": b, "c": np.zeros((M, N), "f4")}
    launch = Launch(name, 1, ("a", "b", "c"))
    report = executable().run([launch], buffers, updated=["c"], **options)
    return a.astype("f4"), b.astype("f4"), buffers["c"], report


@pytest.mark.parametrize("name", ["plain", "large"])
def test_products_accumulate(name):
    a, b, c, report = run(name)
    np.testing.assert_array_equal(c, 2 * a @ b)
    assert set(report.busy) == {"S", "M", "MTE1", "MTE2", "MTE3", "FIX"}
    assert report.reserved["L0B"] == 2 * 80 * 48


def test_fixpipe_can_apply_relu():
    a, b, c, _ = run("relu")
    np.testing.assert_array_equal(c, np.maximum(2 * a @ b, 0))


def test_a_single_row_is_not_read_as_fractals():
    a, b, c, _ = run("one_row")
    np.testing.assert_array_equal(c[0], 2 * a[:5, :16].ravel()[:K] @ b)


@pytest.mark.parametrize("name", WRONG)
def test_faults(name):
    with pytest.raises(CheckError, match=WRONG[name][1]) as fault:
        run(name, auto_sync=True)  # It adds nothing on a cube core.
    assert len(re.findall(r"cube\.cpp:\d+", str(fault.value))) >= 1 + name.startswith("no_")
