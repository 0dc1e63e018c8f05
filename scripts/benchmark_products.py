"""Times products on a GPU beside the libraries that specialise in them.

Plain bf16 matmuls of the sizes in Llama 3 8B run beside cuBLAS, and causal softcap
attention beside FlexAttention. A time is reported only if the same run found the output right.

    python scripts/benchmark_products.py --save products.json
"""

import argparse
import math
import statistics
from pathlib import Path

import torch
import torch.nn.functional as F
from benchmark import is_right, save
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from workloads import WORKLOADS, Arg

import codegen
from codegen.gen.running.timing import device_time_us

SHAPES = [  # Tokens, outputs and inputs.
    (1, 4096, 4096),
    (8, 14336, 4096),
    (16, 4096, 14336),
    (64, 6144, 4096),
    (128, 28672, 4096),
    (256, 4096, 4096),
    (512, 14336, 4096),
    (1024, 4096, 14336),
    (2048, 6144, 4096),
    (4096, 4096, 4096),
    (8192, 28672, 4096),
    (16384, 4096, 4096),
]


def linear(x, w):
    return F.linear(x, w)


def compare(fn, args, peer):
    ours = codegen.compile(codegen.from_torch(fn, args), "nvidia")
    right = is_right(fn, args, ours(*args))
    time = device_time_us(lambda: ours(*args)) if right else math.nan
    theirs = device_time_us(lambda: peer(*args))
    return {"right": right, "peer": theirs, "codegen": time, "speedup": theirs / time}


def flex_softcap(length):
    mask = create_block_mask(lambda b, h, row, column: row >= column, None, None, length, length)
    attend = torch.compile(flex_attention, dynamic=False)

    def cap(score, batch, head, row, column):
        return 50 * torch.tanh(score / 50)

    return lambda q, k, v: attend(q, k, v, cap, mask)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--save", type=Path, help="write the results as JSON")
    options = parser.parse_args()
    rows = {}
    for m, n, k in SHAPES:
        args = [Arg((m, k)).make("cuda"), Arg((n, k), scale=k**-0.5).make("cuda")]
        rows[f"{m} x {n} x {k}"] = {"against": "cuBLAS", **compare(linear, args, linear)}
    mean = statistics.geometric_mean(row["speedup"] for row in rows.values())
    attention = WORKLOADS["softcap_attention"]
    args = [arg.make("cuda") for arg in attention.args]
    row = compare(attention.fn, args, flex_softcap(args[0].shape[-2]))
    rows["softcap_attention"] = {"against": "FlexAttention", **row}
    for name, row in rows.items():
        times = f"{row['against']} {row['peer']:.1f} us, codegen {row['codegen']:.1f} us"
        print(f"{name}: {times}, {row['speedup']:.2f}x")
    print(f"geometric mean against cuBLAS: {mean:.3f}x")
    save(options.save, rows)
    raise SystemExit(0 if all(row["right"] for row in rows.values()) else 1)


if __name__ == "__main__":
    main()
