"""Building and running whole kernels: launches, reports, traces and bad requests."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from codegen.gen.targets.ascend.simulator import Launch, build
from codegen.ir.errors import ArgumentError, CheckError, MissingToolError

SOURCE = """#include "kernel_operator.h"
using namespace AscendC;

// __global__ void commented_out(GM_ADDR x) {}
template <int n> __global__ __aicore__ void generic(GM_ADDR x) {}
extern "C" __global__ __aicore__ void twice(GM_ADDR from, GM_ADDR to, int64_t size,
                                            uint8_t buffers) {
  constexpr int64_t kTile = 2048;
  GlobalTensor<float> x, y;
  x.SetGlobalBuffer(reinterpret_cast<__gm__ float*>(from), size);
  y.SetGlobalBuffer(reinterpret_cast<__gm__ float*>(to), size);
  TPipe pipe;
  TQue<TPosition::VECIN, 1> in;
  TQue<TPosition::VECOUT, 1> out;
  pipe.InitBuffer(in, buffers, kTile * sizeof(float));
  pipe.InitBuffer(out, buffers, kTile * sizeof(float));
  for (int64_t at = GetBlockIdx() * kTile; at < size; at += GetBlockNum() * kTile) {
    const uint32_t bytes = Std::min(kTile, size - at) * sizeof(float);
    LocalTensor<float> a = in.AllocTensor<float>();
    DataCopyPad(a, x[at], {1, bytes, 0, 0, 0}, {false, 0, 0, 0.0f});
    in.EnQue(a);
    a = in.DeQue<float>();
    LocalTensor<float> b = out.AllocTensor<float>();
    Muls(b, a, 2.0f, kTile);
    in.FreeTensor(a);
    out.EnQue(b);
    b = out.DeQue<float>();
    DataCopyPad(y[at], b, {1, bytes, 0, 0, 0});
    out.FreeTensor(b);
  }
}
"""


@pytest.fixture(scope="module")
def executable():
    return build({"twice.cpp": SOURCE})


def double(executable, size, blocks=1, buffers=2, **options):
    arrays = {"x": np.arange(size, dtype="f4"), "y": np.empty(size, "f4")}
    launch = Launch("twice", blocks, ("x", "y", size, buffers))
    report = executable.run([launch], arrays, outputs=["y"], **options)
    np.testing.assert_array_equal(arrays["y"], arrays["x"] * 2)
    return report


@pytest.mark.parametrize("size", [0, 1, 2049, 100_003])
def test_one_executable_serves_every_size(executable, size):
    report = double(executable, size, blocks=5)
    assert report.reserved["UB"] == 4 * 8192
    assert report.syncs["queue_flags"] == 4 * -(-size // 2048)


def test_launches_are_ordered_and_scratch_passes_between_them(executable):
    x, y = np.arange(10_000, dtype="f4")[::2], np.zeros((2, 5000), "f4")[1, ::-1]
    launches = [Launch("twice", 3, ("x", "t", 5000, 2)), Launch("twice", 2, ("t", "y", 5000, 2))]
    arrays = {"x": x, "t": np.zeros_like(x), "y": y}
    executable.run(launches, arrays, outputs=["y"], scratch=["t"])
    np.testing.assert_array_equal(y, x * 4)
    with pytest.raises(CheckError, match="uninitialised data"):
        executable.run(launches[1:], arrays, outputs=["y"], scratch=["t"])


def test_modelled_time_rewards_double_buffering_and_cores(executable):
    single, paired = (double(executable, 2**22, 48, buffers) for buffers in (1, 2))
    assert paired.microseconds < 0.8 * single.microseconds
    assert single.busy["MTE2"] < 0.85 < paired.busy["MTE2"] <= 1
    assert double(executable, 2**22, 48, cores=2).microseconds > 2 * paired.microseconds


def test_trace_agrees_with_the_report(executable, tmp_path):
    report = double(executable, 10_000, trace=tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    pipes = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    vector = [e for e in events if e["ph"] == "X" and pipes[e["tid"]] == "V"]
    assert [event["name"] for event in vector] == ["Muls"] * 5
    assert "Muls" in SOURCE.splitlines()[vector[0]["args"]["line"] - 1]
    busy = sum(event["dur"] for event in vector)
    assert busy == pytest.approx(report.busy["V"] * report.microseconds, rel=0.01)


def test_files_are_separate_units_and_may_include_each_other():
    kernel = """#include "kernel_operator.h"
    #include "shared/value.h"
    static int Local() { return kValue + %d; }
    extern "C" __global__ __aicore__ void %s(__gm__ int32_t* to, int32_t at) {
      AscendC::GlobalTensor<int32_t> y;
      y.SetGlobalBuffer(to);
      y.SetValue(at, Local());
    }"""
    header = {"shared/value.h": "constexpr int kValue = 10;"}
    built = build({"a.cpp": kernel % (1, "a"), "b.asc": kernel % (2, "b"), **header})
    y = np.zeros(2, "i4")
    built.run([Launch("a", 1, ("y", 0)), Launch("b", 1, ("y", 1))], {"y": y}, outputs=["y"])
    assert y.tolist() == [11, 12]


def test_builds_are_cached_and_may_run_at_once(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEGEN_CACHE_DIR", str(tmp_path))
    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(build, [{"twice.cpp": SOURCE}] * 2)
    assert one == other
    assert list(one.kernels) == ["twice"]
    made = one.library.stat().st_mtime_ns
    assert build({"twice.cpp": SOURCE}).library.stat().st_mtime_ns == made
    assert list(one.library.parent.iterdir()) == [one.library]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("half h = 1; h = h + h;", "deleted"),
        ("bfloat16_t h = 1; float f = static_cast<float>(h);", "invalid"),
        ("LocalTensor<half> h; Muls(h, h, 2.0f, 8);", "no matching function"),
        ("DataCopyExtParams rows{1, size, 0, 0, 0};", "narrowing"),
        ("KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_2);", "lacks mixed kernels"),
    ],
)
def test_what_the_device_rejects_does_not_compile(statement, message):
    with pytest.raises(CheckError, match=rf"(?s)(?=.*twice\.cpp:12).*{message}"):
        build({"twice.cpp": SOURCE.replace("TPipe pipe;", f"TPipe pipe; {statement}")})


def test_bad_sources():
    with pytest.raises(CheckError, match="no __global__ kernel"):
        build({"empty.cpp": ""})
    with pytest.raises(ArgumentError, match="relative file name"):
        build({"../twice.cpp": SOURCE})


def test_missing_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MissingToolError, match="apt install g"):
        build({"twice.cpp": SOURCE})


@pytest.mark.parametrize(
    ("launch", "error", "message"),
    [
        (Launch("thrice", 1, ()), ArgumentError, "no kernel 'thrice'"),
        (Launch("twice", -1, ()), ArgumentError, "-1 blocks"),
        (Launch("twice", 1, ("x", "w", 8, 2)), ArgumentError, "'w': no such buffer"),
        (Launch("twice", 1, ("x", "y")), CheckError, "takes 4 arguments, not 2"),
        (Launch("twice", 1, ("x", 0, 8, 2)), CheckError, "argument 2 of twice must be a buffer"),
        (Launch("twice", 1, ("x", "y", 8, 256)), CheckError, "8-bit type cannot hold"),
    ],
)
def test_bad_launch(executable, launch, error, message):
    with pytest.raises(error, match=message):
        executable.run([launch], {"x": np.zeros(8, "f4"), "y": np.zeros(8, "f4")}, outputs=["y"])
