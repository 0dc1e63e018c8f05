"""Times the workloads on a GPU, beside eager PyTorch and torch.compile.

    python scripts/benchmark.py                      # the 26 workloads
    python scripts/benchmark.py --unseen             # the second set: other shapes, and new ops
    python scripts/benchmark.py stream layernorm_backward --save results.json
    python scripts/benchmark.py --peers results.json # reuse saved peers while tuning

A time is reported only if the same run found the outputs right on fresh random inputs.
"""

import argparse
import json
import math
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import torch
import triton
from peers import compile_peer, fill_caches
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from unseen_workloads import UNSEEN
from workloads import WORKLOADS
from write_benchmark_docs import PEERS, workload_table

import codegen
from codegen.gen.running.timing import device_time_us, wall_time_us


class Float64(TorchFunctionMode):
    """Keeps a function's own casts to f32 from rounding."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        return (torch.Tensor.double if func is torch.Tensor.float else func)(*args, **kwargs or {})


def is_right(fn, args, results):
    """The error against float64 is at most twice eager's, plus one rounding."""
    with Float64():
        exact = tree_leaves(fn(*(a.double() if a.is_floating_point() else a for a in args)))
    for ours, eager, truth in zip(tree_leaves(results), tree_leaves(fn(*args)), exact, strict=True):
        if (ours.shape, ours.dtype) != (eager.shape, eager.dtype):
            return False
        truth = truth.double()
        error, theirs = ((x.double() - truth).abs().max().item() for x in (ours, eager))
        rounding = torch.finfo(ours.dtype).eps if ours.is_floating_point() else 0
        if not error <= 2 * theirs + rounding * truth.abs().max().item():
            return False
    return True


def _clock(workload):
    return wall_time_us if workload.group == "small" else device_time_us


def measure(workload, tunes):
    args = [arg.make("cuda") for arg in workload.args]
    examples, start = [arg.example() for arg in workload.args], time.perf_counter()
    graph = codegen.from_torch(workload.fn, examples)
    ours = codegen.compile(graph, "nvidia")
    row = {"group": workload.group, "compile_seconds": time.perf_counter() - start}
    runs = {"codegen": ours}
    if tunes:
        start = time.perf_counter()
        tuning = codegen.tune(graph, "nvidia")
        row["tuning_seconds"] = time.perf_counter() - start
        row["tuning"] = [entry.measured.model_dump() for entry in tuning.entries]
        runs["tuned"] = codegen.compile(graph, "nvidia", tuning=tuning)
    row["right"] = all(is_right(workload.fn, args, run(*args)) for run in runs.values())
    for name, run in runs.items():
        row[name] = _clock(workload)(partial(run, *args)) if row["right"] else math.nan
    return row


def measure_peer(workload, peer, is_cached):
    """Its time and, if it started from empty caches, how long it took to compile."""
    args = [arg.make("cuda") for arg in workload.args]
    call = workload.fn if peer == "eager" else compile_peer(workload, peer)
    start = time.perf_counter()
    call(*args)
    seconds = {f"{peer} seconds": time.perf_counter() - start}
    measured = {peer: _clock(workload)(lambda: call(*args))}
    return measured if is_cached or peer == "eager" else measured | seconds


def warm_up():
    """Keeps both compilers' imports out of the first workload's compile time."""
    x = torch.ones(64, device="cuda")
    torch.compile(lambda x: x + 1)(x)
    codegen.compile(codegen.from_torch(lambda x: x + 2, [x]), "nvidia")(x)


def save(path, rows, **notes):
    setting = {
        "device": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "triton": triton.__version__,
        "date": time.strftime("%Y-%m-%d"),
    }
    if path:
        path.write_text(json.dumps(setting | notes | {"rows": rows}, indent=1) + "\n")


def _parse():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help="workloads or groups; by default all")
    parser.add_argument("--unseen", action="store_true", help="run the second set")
    parser.add_argument("--save", type=Path, help="write the results as JSON")
    parser.add_argument("--peers", type=Path, help="take the peers' times from saved results")
    parser.add_argument("--tune", action="store_true", help="time each workload tuned, too")
    parser.add_argument(
        "--workers",
        type=int,
        default=min(16, len(os.sched_getaffinity(0))),
        help="processes that compile the peers; with 0, max-autotune's compile time is measured",
    )
    options = parser.parse_args()
    every = UNSEEN if options.unseen else WORKLOADS
    called = {name: {name, name.split()[0], every[name].group} for name in every}
    if unknown := set(options.names).difference(*called.values()):
        parser.error(f"no workload or group is called {', '.join(sorted(unknown))}")
    wanted = set(options.names or every)
    return options, {name: every[name] for name in every if called[name] & wanted}


def _run(options, workloads):
    saved = json.loads(options.peers.read_text())["rows"] if options.peers else {}
    missing = {name: workload for name, workload in workloads.items() if name not in saved}
    # The first set compares compile times, so there the workers start only once those are taken.
    cached = () if not options.workers else PEERS[1:] if options.unseen else PEERS[2:]
    warm_up()
    rows = {}
    for name, workload in workloads.items():
        peers = {k: v for k, v in saved.get(name, {}).items() if k.split()[0] in PEERS}
        rows[name] = measure(workload, options.tune) | peers
        print(f"{name}: {rows[name]['codegen']:.1f} us", file=sys.stderr)
    for peer in PEERS if missing else ():
        if peer in cached[:1]:
            torch.cuda.empty_cache()
            fill_caches(missing.values(), cached, options.workers)
        for name, workload in missing.items():
            rows[name] |= measure_peer(workload, peer, peer in cached)
            print(f"{name}, {peer}: {rows[name][peer]:.1f} us", file=sys.stderr)
    for row in rows.values():
        row["speedup"] = min(row[peer] for peer in PEERS) / row["codegen"]
    save(options.save, rows, peers_from_this_run=not saved)
    return rows


def main():
    options, workloads = _parse()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as caches:
        for tool in ("CODEGEN", "TORCHINDUCTOR", "TRITON"):
            os.environ[f"{tool}_CACHE_DIR"] = str(Path(caches, tool.lower()))
        rows = _run(options, workloads)
    print(workload_table(rows))
    raise SystemExit(0 if all(row["right"] for row in rows.values()) else 1)


if __name__ == "__main__":
    main()
