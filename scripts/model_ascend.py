"""Prints the modelled time and pipe shares of workloads on an Ascend 910B1. Nothing is measured.

python scripts/model_ascend.py [WORKLOAD ...] [--tiles LANES ...]
"""

import argparse
from dataclasses import replace

import torch
from workloads import WORKLOADS

from codegen.gen.importers.pytorch import from_torch
from codegen.gen.pipeline import lower
from codegen.gen.schedule.search import Scheduler
from codegen.gen.targets import find_target

TARGET = find_target("ascend")


def model(workload, lanes=None):
    """`lanes` replaces the size of tile that the scheduler aims for."""
    examples = [torch.empty(arg.shape, dtype=arg.dtype, device="meta") for arg in workload.args]
    machine = replace(TARGET.machine, tile_elements=lanes or TARGET.machine.tile_elements)
    scheduler = Scheduler(machine, TARGET.fits)
    plan = lower(from_torch(workload.fn, examples), TARGET, scheduler=scheduler).plan
    return TARGET.simulator(plan).time({})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="by default, the stream group")
    parser.add_argument("--tiles", type=int, nargs="+", help="compare these sizes of tile instead")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no workload {min(unknown)}; choose from {', '.join(WORKLOADS)}")
    columns = options.tiles or ["Modelled us", "Pipes, busiest first", "UB bytes"]
    print("| Workload |", *(f"{column} |" for column in columns))
    print("|---" * (len(columns) + 1) + "|")
    for name in options.workloads or [n for n, w in WORKLOADS.items() if w.group == "stream"]:
        if options.tiles:
            cells = [f"{model(WORKLOADS[name], n).microseconds:.0f}" for n in options.tiles]
        else:
            report = model(WORKLOADS[name])
            shares = sorted(report.busy.items(), key=lambda share: -share[1])
            busy = ", ".join(f"{pipe} {share:.1%}" for pipe, share in shares if pipe != "S")
            cells = [f"{report.microseconds:.0f}", busy, report.reserved["UB"]]
        print(f"| {name} |", *(f"{cell} |" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
