"""Times the partitioner on large graphs, and exits 1 if it is over its budget.

python scripts/benchmark_partition.py [--graph chain] [--way fuse] [--ops 100000]

Each figure is the least CPU time of some runs, each in a fresh process. Building the graph is not
timed, but counts towards the peak memory.
"""

import argparse
import multiprocessing
import random
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from codegen import Builder, FusionOptions
from codegen.gen.fusion.driver import partition
from codegen.gen.fusion.profit import fuse
from codegen.gen.passes.simplify import simplify
from codegen.gen.schedule.search import Scheduler
from codegen.gen.targets import find_target

MOST_SECONDS = 10
MOST_MEGABYTES = 1000
MOST_GROWTH = 15  # For ten times the ops.


def chain(ops):
    """In random order, so that no two areas are alike and each has to be scheduled."""
    b, choose = Builder("chain"), random.Random(0).choice
    x = b.input("x", "f32[4096, 1024]")
    for _ in range(ops):
        x = b.op(choose(["neg", "abs", "exp", "sqrt"]), x)
    return b.build(x)


def fan(ops):
    """One value has half the ops as its consumers, and a tree adds them up again."""
    b = Builder("fan")
    hub = b.input("x", "f32[4096, 1024]").exp()
    level = [hub * (number + 2.0) for number in range(ops // 2)]
    while len(level) > 1:
        pairs = zip(level[::2], level[1::2], strict=False)
        level = [left + right for left, right in pairs] + level[len(level) & ~1 :]
    return b.build(*level)


def transformer(ops):
    """Blocks of attention and a gated MLP. They share one mask."""

    def stack(blocks):
        b = Builder("transformer")
        x = b.input("x", "bf16[512, 1024]")
        mask = b.input("mask", "f32[512, 512]")
        for _ in range(blocks):
            x = _block(b, x, mask)
        return _primitives(b.build(x))

    each = len(stack(2).nodes) - len(stack(1).nodes)
    return stack(-(-ops // each))


def _block(b, x, mask):
    def weight(*shape):
        return b.input(f"w{len(b.inputs)}", f"bf16{list(shape)}")

    matmul = b.matmul

    def heads(value):
        return matmul(value, weight(1024, 1024)).reshape([512, 16, 64]).transpose([1, 0, 2])

    normed = x.layer_norm(weight(1024), weight(1024))
    q, k, v = heads(normed), heads(normed), heads(normed)
    scores = (matmul(q, k.transpose([0, 2, 1])) * 0.125 + mask).softmax().cast("bf16")
    x = x + matmul(matmul(scores, v).transpose([1, 0, 2]).reshape(x.shape), weight(1024, 1024))
    normed = x.rms_norm(weight(1024))
    hidden = matmul(normed, weight(1024, 4096)).silu() * matmul(normed, weight(1024, 4096))
    return x + matmul(hidden, weight(4096, 1024))


def _primitives(graph):
    return simplify(graph, find_target("nvidia").machine.native_ops, {})


def fuse_for_nvidia(graph):
    target = find_target("nvidia")
    return fuse(graph, Scheduler(target.machine, target.fits), FusionOptions())


GRAPHS = {"chain": chain, "fan": fan, "transformer": transformer}
WAYS = {"partition": partition, "fuse": fuse_for_nvidia}


def run(graph_name, way, ops):
    find_target("nvidia")  # Imports the back end.
    graph = GRAPHS[graph_name](ops)
    start = time.process_time()
    areas = len(WAYS[way](graph).areas)
    return time.process_time() - start, peak_megabytes(), areas


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def best_run(repeats, measure, *case):
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        return min(pool.submit(measure, *case).result() for _ in range(repeats))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--graph", choices=GRAPHS, action="append")
    parser.add_argument("--way", choices=WAYS, action="append")
    parser.add_argument("--ops", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if options.ops < 100 or options.repeats < 1:
        parser.error("--ops must be at least 100, and --repeats at least 1")
    few, many, missed = options.ops // 10, options.ops, False
    print(f"| Graph | Function | {few:,} ops | {many:,} ops | Growth | Peak memory | Areas |")
    print("|---" * 7 + "|")
    for graph in options.graph or GRAPHS:
        for way in options.way or WAYS:
            short, _, _ = best_run(options.repeats, run, graph, way, few)
            long, megabytes, areas = best_run(options.repeats, run, graph, way, many)
            missed |= long > min(MOST_SECONDS, MOST_GROWTH * short) or megabytes > MOST_MEGABYTES
            figures = f"{short:.2f} s | {long:.2f} s | {long / short:.1f}x | {megabytes:.0f} MB"
            print(f"| {graph} | `{way}` | {figures} | {areas:,} |", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
