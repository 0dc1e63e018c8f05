"""Prints the modelled time and pipe shares of workloads on an Ascend 910B1. Nothing is measured.

python scripts/model_ascend.py [WORKLOAD ...]
"""

import argparse

import numpy as np
import torch
from workloads import WORKLOADS

from codegen.gen.importers.pytorch import from_torch
from codegen.gen.pipeline import lower
from codegen.gen.targets import find_target

PIPES = ("V", "MTE2", "MTE3", "S")


def model(name):
    workload = WORKLOADS[name]
    examples = [torch.empty(arg.shape, dtype=arg.dtype, device="meta") for arg in workload.args]
    target = find_target("ascend")
    plan = lower(from_torch(workload.fn, examples), target).plan
    buffers = {  # The model's time does not depend on the values.
        buffer.name: np.zeros(buffer.type.concrete_shape({}), buffer.type.dtype.numpy)
        for buffer in (*plan.inputs, *plan.constants, *plan.outputs, *plan.scratch)
    }
    return target.simulator(plan).run(buffers, {})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="by default, the stream group")
    options = parser.parse_args()
    print(f"| Workload | Modelled us | {' | '.join(PIPES)} | UB bytes |")
    print("|---" * (len(PIPES) + 3) + "|")
    for name in options.workloads or [n for n, w in WORKLOADS.items() if w.group == "stream"]:
        report = model(name)
        shares = " | ".join(f"{report.busy[pipe]:.0%}" for pipe in PIPES)
        print(
            f"| {name} | {report.microseconds:.0f} | {shares} | {report.reserved['UB']} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
