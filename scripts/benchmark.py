"""Times the workloads on a GPU, beside eager PyTorch and torch.compile.

    python scripts/benchmark.py                      # everything that codegen can compile
    python scripts/benchmark.py stream layernorm_backward --save results.json
    python scripts/benchmark.py --peers results.json # reuse saved peers while tuning

A time is reported only if the same run found the outputs right on fresh random inputs.
"""

import argparse
import json
import math
import sys
import time
from pathlib import Path

import torch
import triton
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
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
        error, theirs = ((x.double() - truth).abs().max().item() for x in (ours, eager))
        rounding = torch.finfo(ours.dtype).eps if ours.is_floating_point() else 0
        if not error <= 2 * theirs + rounding * truth.abs().max().item():
            return False
    return True


def time_peers(workload, args, clock):
    # A graph is already being replayed for the large rows, and cannot hold another.
    autotune = "max-autotune" if workload.group == "small" else "max-autotune-no-cudagraphs"
    times = {"eager": clock(lambda: workload.fn(*args))}
    for name, mode in (("compile", "default"), ("max-autotune", autotune)):
        torch.compiler.reset()
        compiled, start = torch.compile(workload.fn, mode=mode, dynamic=False), time.perf_counter()
        compiled(*args)
        times[f"{name} seconds"] = time.perf_counter() - start
        times[name] = clock(lambda: compiled(*args))  # noqa: B023
    return times


def measure(workload, saved_peers, tunes):
    args = [arg.make("cuda") for arg in workload.args]
    clock = wall_time_us if workload.group == "small" else device_time_us
    start = time.perf_counter()
    ours = codegen.compile(codegen.from_torch(workload.fn, args), "nvidia")
    row = {"group": workload.group, "compile_seconds": time.perf_counter() - start}
    if tunes:
        graph, start = codegen.from_torch(workload.fn, args), time.perf_counter()
        tuning = codegen.tune(graph, "nvidia")
        row["tuning_seconds"] = time.perf_counter() - start
        row["tuning"] = [entry.measured.model_dump() for entry in tuning.entries]
        ours = codegen.compile(graph, "nvidia", tuning=tuning)
    row["right"] = is_right(workload.fn, args, ours(*args))
    peers = saved_peers or time_peers(workload, args, clock)
    row = {key: value for key, value in peers.items() if not key.startswith("tuning")} | row
    row["codegen"] = clock(lambda: ours(*args)) if row["right"] else math.nan
    row["speedup"] = min(row[name] for name in PEERS) / row["codegen"]
    return row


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


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help="workloads or groups; by default all")
    parser.add_argument("--save", type=Path, help="write the results as JSON")
    parser.add_argument("--peers", type=Path, help="take the peers' times from saved results")
    parser.add_argument("--tune", action="store_true", help="tune each workload before timing it")
    options = parser.parse_args()
    if unknown := set(options.names) - {*WORKLOADS, *(w.group for w in WORKLOADS.values())}:
        parser.error(f"no workload or group is called {', '.join(sorted(unknown))}")
    saved = json.loads(options.peers.read_text())["rows"] if options.peers else {}
    warm_up()
    rows = {}
    for name, workload in WORKLOADS.items():
        if not options.names or {name, workload.group} & set(options.names):
            try:
                rows[name] = measure(workload, saved.get(name), options.tune)
            except codegen.UnsupportedError as error:
                print(f"{name} is not supported: {error}")
            else:
                print(f"{name}: {rows[name]['codegen']:.1f} us", file=sys.stderr)
                save(options.save, rows, peers_from_this_run=not saved, tuned=options.tune)
    print(workload_table(rows))
    raise SystemExit(0 if all(row["right"] for row in rows.values()) else 1)


if __name__ == "__main__":
    main()
