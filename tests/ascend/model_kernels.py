"""Gathers many small hand-written kernels into one source, so that g++ runs once for them all."""

from functools import cached_property

import numpy as np
from ml_dtypes import bfloat16

from codegen.gen.targets.ascend.simulator import Launch, build

TILE_BYTES = 4096
DTYPES = {
    "half": np.float16,
    "bfloat16_t": bfloat16,
    "float": np.float32,
    **{f"{u}int{bits}_t": np.dtype(f"{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64)},
}

_HEAD = """#include "kernel_operator.h"
using namespace AscendC;
#define SYNC(event) SetFlag<HardEvent::event>(0); WaitFlag<HardEvent::event>(0)
#define ALL PipeBarrier<PIPE_ALL>()
#define VBAR PipeBarrier<PIPE_V>()
"""
# Global tensors x, y (of T) and z (of D); 4 KiB tiles a, b, t (of T) and d (of D).
_KERNEL = """extern "C" __global__ __aicore__ void {name}(GM_ADDR gx, GM_ADDR gy, GM_ADDR gz) {{
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  using T = {source}; using D = {result};
  GlobalTensor<T> x, y; GlobalTensor<D> z;
  x.SetGlobalBuffer((__gm__ T*)gx); y.SetGlobalBuffer((__gm__ T*)gy);
  z.SetGlobalBuffer((__gm__ D*)gz);
  TPipe pipe; TBuf<TPosition::VECCALC> tiles[4];
  for (auto& tile : tiles) pipe.InitBuffer(tile, 4096);
  auto a = tiles[0].Get<T>(), b = tiles[1].Get<T>(), t = tiles[2].Get<T>();
  auto d = tiles[3].Get<D>();
{body}
}}
"""
_LOAD = """DataCopy(a, x, 4096 / sizeof(T)); DataCopy(b, y, 4096 / sizeof(T));
Duplicate(d.ReinterpretCast<int32_t>(), 0, 1024); ALL;"""
_STORE = "ALL; DataCopy(z, d, 4096 / sizeof(D));"


class Kernels:
    def __init__(self):
        self.source = _HEAD
        self._types = {}

    def add(self, body, source="float", result=None):
        """A kernel of just this body. Returns its name."""
        name, result = f"kernel_{len(self._types)}", result or source
        self._types[name] = DTYPES[source], DTYPES[result]
        self.source += _KERNEL.format(name=name, source=source, result=result, body=body)
        return name

    def add_tile(self, body, source="float", result=None):
        """A kernel that loads a and b, zeroes d, runs the body and stores d."""
        return self.add(f"{_LOAD}\n{body}\n{_STORE}", source, result)

    @cached_property
    def executable(self):
        return build({"cases.cpp": self.source})

    def run(self, name, x=(), y=(), *, blocks=1, **options):
        """Returns z, which starts as zeros. x and y are padded with zeros to a tile."""
        source, result = self._types[name]
        buffers = {"x": _tile(x, source), "y": _tile(y, source), "z": _tile((), result)}
        launch = Launch(name, blocks, ("x", "y", "z"))
        self.executable.run([launch], buffers, **(options or {"updated": ["z"]}))
        return buffers["z"]

    def line_of(self, name, text):
        start = self.source.index(f"void {name}(")
        return self.source.count("\n", 0, self.source.index(text, start)) + 1


def _tile(values, dtype):
    tile = np.zeros(TILE_BYTES // np.dtype(dtype).itemsize, dtype)
    tile[: len(values)] = values
    return tile


def operands(source):
    """Two tiles of this type. Floats are odd multiples of 1/8."""
    random, dtype = np.random.default_rng(0), np.dtype(DTYPES[source])
    shape = 2, TILE_BYTES // dtype.itemsize
    if dtype.kind in "iu":
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    return (random.integers(-40, 40, shape) / 4 + 0.125).astype(dtype)
