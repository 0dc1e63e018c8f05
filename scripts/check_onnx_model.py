"""Emits a whole ONNX text encoder for each target, and compares simulation with onnxruntime.

python scripts/check_onnx_model.py [--model FILE] [--target T ...] [--shape BATCH LENGTH ...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

import codegen

TOLERANCE = 1e-4


def fetch_minilm() -> str:
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def tokens(batch: int, length: int) -> dict[str, np.ndarray]:
    """Every row but the first ends in padding."""
    generator = np.random.default_rng(0)
    lengths = np.r_[length, generator.integers(1, length + 1, batch - 1)]
    return {
        "input_ids": generator.integers(1000, 30000, (batch, length)),
        "attention_mask": (np.arange(length) < lengths[:, None]).astype(np.int64),
        "token_type_ids": generator.integers(0, 2, (batch, length)),
    }


def largest_error(model: str, target: str, shapes: list[tuple[int, int]]) -> float:
    """One set of kernels serves every shape."""
    graph = codegen.load(model)
    simulation = codegen.simulate(graph, target)
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    errors = []
    for shape in shapes:
        inputs = {name: array for name, array in tokens(*shape).items() if name in graph.inputs}
        results = simulation.run([inputs[name] for name in graph.inputs])
        errors += [
            abs(a - b).max() for a, b in zip(results, session.run(None, inputs), strict=True)
        ]
    return float(np.max(errors))


def time_emit(model: str, target: str) -> tuple[str, codegen.Bundle]:
    """The whole command, in a new process: start-up, import, scheduling and writing."""
    with tempfile.TemporaryDirectory() as folder:
        command = [Path(sys.executable).with_name("codegen"), "emit", model, "-t", target]
        start = os.times()
        subprocess.run([*command, "-o", folder], check=True, stdout=subprocess.DEVNULL)
        *_, user, system, wall = np.subtract(os.times(), start)
        return f"{wall:.1f} s | {user + system:.1f} s", codegen.read_bundle(folder)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="by default Xenova/all-MiniLM-L6-v2, from Hugging Face")
    parser.add_argument("--target", action="append")
    parser.add_argument("--shape", action="append", nargs=2, type=int)
    options = parser.parse_args()
    model, matches = options.model or fetch_minilm(), True
    print("| Target | Wall | CPU | Launches | Distinct kernels | Largest error, simulated |")
    print("|---|---|---|---|---|---|")
    for target in options.target or ("nvidia", "amd", "ascend"):
        seconds, bundle = time_emit(model, target)
        error = largest_error(model, target, options.shape or [(1, 5), (3, 37)])
        launches = sum(kernel.runs_at({}) for kernel in bundle.kernels)  # At typical sizes.
        counts = f"{launches} | {len({kernel.file for kernel in bundle.kernels})}"
        print(f"| {target} | {seconds} | {counts} | {error:.1e} |", flush=True)
        matches &= error < TOLERANCE
    return int(not matches)


if __name__ == "__main__":
    sys.exit(main())
