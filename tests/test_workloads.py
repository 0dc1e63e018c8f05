"""The benchmark's workloads, traced from PyTorch: right when small, and compiled at full size."""

from functools import cache

import pytest
import torch
from support import assert_right, reduced_workloads
from workloads import WORKLOADS

import codegen
from codegen.gen.running.arrays import to_array
from codegen.gen.targets import TARGET_NAMES

REDUCED = reduced_workloads()
FULL = {name: WORKLOADS[name] for name in (key.rpartition("-")[0] for key in REDUCED)}


def on_targets(workloads, targets):
    """tests/ascend/test_workloads.py has the stream group on Ascend."""
    pairs = [
        (name, target)
        for name, workload in workloads.items()
        for target in targets
        if (workload.group, target) != ("stream", "ascend")
    ]
    return pytest.mark.parametrize(("name", "target"), pairs)


@cache
def traced(name, most_arguments=None):
    workload = REDUCED.get(name) or FULL[name]
    args = workload.args[:most_arguments]
    examples = [torch.empty(arg.shape, dtype=arg.dtype, device="meta") for arg in args]
    return codegen.from_torch(workload.fn, examples)


@on_targets(REDUCED, TARGET_NAMES)
def test_right_in_simulation(name, target):
    torch.manual_seed(0)
    inputs = [to_array(arg.make("cpu")) for arg in REDUCED[name].args]
    assert_right(traced(name), inputs, codegen.simulate(traced(name), target).run(inputs))


@on_targets(FULL, ["nvidia", "amd", "ascend"])
def test_full_size_compiles(name, target):
    # For Ascend, partitioning all 48 tensors of gradient_norm takes most of a minute.
    bundle = codegen.emit(traced(name, 8 if target == "ascend" else None), target)
    reports = codegen.check(bundle)
    assert {report.kernel for report in reports} == {kernel.name for kernel in bundle.kernels}
    if FULL[name].group == "stream":
        for report in reports:
            assert report.resources["spilled_bytes"] == 0
            assert report.resources["widest_load_bytes"] == 16
