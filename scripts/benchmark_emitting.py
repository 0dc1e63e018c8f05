"""Times `emit` on BERT-base and on ten times its layers, and exits 1 if it grows too fast.

python scripts/benchmark_emitting.py [--target nvidia] [--layers alike]

Each figure is from the quickest of some runs, each in a fresh process. Time is CPU time, and memory
is what emitting adds to the process's peak. Imports and building the graph count for neither.
"""

import argparse
import sys
import time

from benchmark_partition import best_run, peak_megabytes

import codegen

DEPTH = 12
MOST_GROWTH = 12  # For ten times the layers.
TARGETS = ["nvidia", "amd", "ascend", "linalg", "affine"]
LAYERS = ["alike", "distinct", "run-time"]


def bert(depth, layers):
    """Distinct layers differ in width, scale and epsilon. Run-time ones take any batch."""
    b, batch = codegen.Builder("bert"), "batch" if layers == "run-time" else 8

    def weight(*shape):
        return b.input(f"w{len(b.inputs)}", f"f16{list(shape)}")

    def linear(x, width):
        return b.linear(x, weight(width, x.shape[-1]), weight(width))

    def heads(x):
        return linear(x, 768).reshape([batch, 512, 12, 64]).transpose([0, 2, 1, 3])

    x = b.input("x", f"f16[{batch}, 512, 768]")
    mask = b.input("mask", f"f16[{batch}, 1, 1, 512]")
    for layer in range(depth):
        number = layer if layers == "distinct" else 0
        eps, scale = 1e-6 * (1 + number), 0.125 + 1e-4 * number
        q, k, v = heads(x), heads(x), heads(x)
        scores = (q @ k.transpose([0, 1, 3, 2]) * scale + mask).softmax()
        attended = (scores @ v).transpose([0, 2, 1, 3]).reshape(x.shape)
        x = (x + linear(attended, 768)).layer_norm(weight(768), weight(768), eps=eps)
        hidden = linear(x, 3072 + 64 * number).gelu()
        x = (x + linear(hidden, 768)).layer_norm(weight(768), weight(768), eps=eps)
    return b.build(x)


def run(target, depth, layers):
    small = codegen.Builder("small")
    codegen.emit(small.build(small.input("x", "f32[64]").exp()), target)  # Imports the back end.
    graph = bert(depth, layers)
    start, megabytes = time.process_time(), peak_megabytes()
    manifest = codegen.emit(graph, target).manifest
    return time.process_time() - start, peak_megabytes() - megabytes, len(manifest.distinct_kernels)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--target", choices=TARGETS, action="append")
    parser.add_argument("--layers", choices=LAYERS, action="append")
    parser.add_argument("--repeats", type=int, choices=range(1, 10), default=1)
    options = parser.parse_args()
    sizes = f"{DEPTH} layers | {10 * DEPTH} layers"
    print(f"| Target | Layers | {sizes} | Growth in time | Growth in memory |")
    print("|---" * 6 + "|")
    missed = False
    for target in options.target or TARGETS:
        for layers in options.layers or LAYERS:
            few, many = (
                best_run(options.repeats, run, target, depth, layers)
                for depth in (DEPTH, 10 * DEPTH)
            )
            cells = [f"{s:.1f} s, {mb:.0f} MB, {kernels} kernels" for s, mb, kernels in (few, many)]
            growths = many[0] / few[0], many[1] / few[1]
            missed |= max(growths) > MOST_GROWTH
            cells += (f"{growth:.1f}x" for growth in growths)
            print(f"| {target} | {layers} | {' | '.join(cells)} |", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
