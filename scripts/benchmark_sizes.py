"""Times kernels that take the token count at run time, beside kernels made for each count.

    python scripts/benchmark_sizes.py                 # the workloads and some plain products
    python scripts/benchmark_sizes.py reduce linear --save sizes.json

One bundle serves all of a row's counts. A time is reported only if its outputs were right.
"""

import argparse
import math
import multiprocessing
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from benchmark import is_right, save
from workloads import WORKLOADS, Arg, RunTime, Workload
from write_benchmark_docs import size_table

import codegen
from codegen.gen.backend.products import race
from codegen.gen.running.device import require_gpu, start_launcher
from codegen.gen.running.timing import wall_time_us


def linear(x, w):
    return F.linear(x, w)


def weight_gradient(dy, x):
    return dy.t() @ x


def decode_attention(q, k, v):
    return torch.softmax((q @ k.mT).float() * 128**-0.5, -1).to(v.dtype) @ v


def _linear(depth, width):
    return Workload("linear", linear, (Arg((5000, depth)), Arg((width, depth), scale=depth**-0.5)))


LINEARS = {f"linear {k}x{n}": _linear(k, n) for k, n in [(4096, 4096), (768, 3072), (14336, 4096)]}
# In these the tokens are summed over.
SUMS = {
    "weight_gradient": Workload("matmul", weight_gradient, (Arg((32768, 768), scale=1 / 64),) * 2),
    "decode_attention": Workload(
        "chain", decode_attention, (Arg((2, 8, 4, 128)), *[Arg((2, 8, 32768, 128))] * 2)
    ),
}
EVERY = WORKLOADS | LINEARS | SUMS | {"masked_softmax by length": WORKLOADS["masked_softmax"]}
# Elsewhere, the tokens lead each argument whose first size is the first argument's.
_TOKEN_AXES = {
    "transpose_add": ([0], [1]),
    "softcap_attention": ([2], [2], [2]),
    "decode_attention": ([], [2], [2]),
    "masked_softmax by length": ([2, 3], [3]),
}
_REPLAYS = 25


def _with_token_axes(name):
    args = EVERY[name].args
    leading = ([0] * (arg.shape[0] == args[0].shape[0]) for arg in args)
    return zip(args, _TOKEN_AXES.get(name, leading), strict=True)


def counts(name):
    """Small, middle and large. The last is the workload's own, and the others are not round."""
    listed = next(arg.shape[axes[0]] for arg, axes in _with_token_axes(name) if axes)
    if EVERY[name].group == "small":
        return [listed]
    if EVERY[name].group == "linear":
        return [1, 16, 100, 700, 1500, listed]
    return sorted({max(2, round(listed**power)) for power in (0.3, 0.7, 1)})


def arguments(name, tokens):
    return [
        replace(arg, shape=tuple(tokens if d in axes else n for d, n in enumerate(arg.shape)))
        for arg, axes in _with_token_axes(name)
    ]


def emit(arch, job):
    name, tokens = job  # No count stands for one that is given at run time.
    examples = [arg.example() for arg in arguments(name, tokens or RunTime(counts(name)[-1]))]
    graph = codegen.from_torch(EVERY[name].fn, examples)
    return codegen.emit(graph, "nvidia", arch, triton="installed")


def measure(name, tokens, fixed, run_time):
    workload = EVERY[name]
    args = [arg.make("cuda") for arg in arguments(name, tokens)]
    calls = [partial(launcher.ready(), *args) for launcher in (fixed, run_time)]
    right = is_right(workload.fn, args, calls[1]())
    if workload.group == "small":
        rounds = [[wall_time_us(call, 3) for call in calls] for _ in range(5)]
        times = [min(own) for own in zip(*rounds, strict=True)]
    else:
        times = race(*calls, replays=_REPLAYS)
    row = {"tokens": tokens, "right": right, "fixed": times[0]}
    return row | {"run-time": times[1] if right else math.nan}


def _parse():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help="workloads or groups; by default all")
    parser.add_argument("--save", type=Path, help="write the results as JSON")
    parser.add_argument("--arch", default="sm_90", help="this machine's")
    options = parser.parse_args()
    if unknown := set(options.names) - {*EVERY, *(w.group for w in EVERY.values())}:
        parser.error(f"no workload or group is called {', '.join(sorted(unknown))}")
    wanted = set(options.names or EVERY)
    names = [name for name, workload in EVERY.items() if {name, workload.group} & wanted]
    return options, sorted(names, key=lambda name: EVERY[name].group == "small")


def main():
    options, names = _parse()
    jobs = [(name, tokens) for name in names for tokens in (None, *counts(name))]
    emit(options.arch, ("bias_gelu", 1))  # The workers then start with everything imported.
    with multiprocessing.get_context("fork").Pool() as pool:  # Before CUDA starts.
        bundles = pool.imap(partial(emit, options.arch), jobs)
        if (present := require_gpu("nvidia")) != options.arch:
            raise SystemExit(f"this machine needs --arch {present}")
        launchers = dict(zip(jobs, map(start_launcher, bundles), strict=True))
    rows = {}
    for name, tokens in (job for job in jobs if job[1]):
        row = measure(name, tokens, launchers[name, tokens], launchers[name, None])
        row["ratio"] = row["run-time"] / row["fixed"]
        rows.setdefault(name, []).append(row)
        times = f"{row['fixed']:.1f} us fixed, {row['run-time']:.1f} run-time"
        print(f"{name}, {tokens}: {times}", file=sys.stderr)
        save(options.save, rows)
    print(size_table(rows))
    raise SystemExit(0 if all(row["right"] for own in rows.values() for row in own) else 1)


if __name__ == "__main__":
    torch.manual_seed(0)
    main()
