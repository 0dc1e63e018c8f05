"""The stream workloads: right at small and ragged sizes, and frugal at full size."""

from functools import cache

import pytest
import torch
from ascend.deletion import spare_syncs
from ascend.graphs import TARGET, plan_of, simulation_of
from support import assert_right
from workloads import WORKLOADS

from codegen.gen.importers.pytorch import from_torch
from codegen.gen.running.arrays import to_array
from codegen.gen.targets.ascend.checking import check_kernel
from codegen.gen.targets.ascend.hardware import UNIFIED_BYTES

# What each size of a workload's arguments becomes: reduced, then ragged.
RESIZED = {
    "bias_gelu": [{16384: 8}, {16384: 37, 8192: 1003}],
    "swiglu": [{8192: 4}, {8192: 37, 28672: 2 * 1003}],
    "add_rmsnorm": [{16384: 16}, {16384: 37, 4096: 1003}],
    "layernorm": [{65536: 64}, {65536: 301}],
    "masked_softmax": [{16: 2, 1000: 128}, {16: 3, 1000: 77}],
    "qk_norm_rope": [{16384: 16}, {16384: 37, 32: 5, 8: 3, 128: 20, 64: 10}],
    "transpose_add": [{8192: 256}, {8192: 301}],
    "rmsnorm_quant": [{16384: 8}, {16384: 37, 7168: 384}],
}


@cache
def traced(name, variant=None):
    workload, sizes = WORKLOADS[name], {} if variant is None else RESIZED[name][variant]
    torch.manual_seed(0)
    tensors = [
        torch.randn([sizes.get(n, n) for n in arg.shape], device="cpu" if sizes else "meta")
        for arg in workload.args
    ]
    tensors = [tensor.to(arg.dtype) for tensor, arg in zip(tensors, workload.args, strict=True)]
    return from_torch(workload.fn, tensors), tensors


def test_every_stream_workload_is_covered():
    assert set(RESIZED) == {name for name, work in WORKLOADS.items() if work.group == "stream"}


@pytest.mark.parametrize("variant", [0, 1], ids=["reduced", "ragged"])
@pytest.mark.parametrize("name", RESIZED)
def test_results(name, variant):
    graph, tensors = traced(name, variant)
    inputs = [to_array(tensor) for tensor in tensors]
    assert_right(graph, inputs, simulation_of(graph).run(inputs))


@pytest.mark.parametrize("name", RESIZED)
def test_full_size_compiles_and_fits_without_scalar_work(name):
    plan = plan_of(traced(name)[0])
    for kernel, source in zip(plan.kernels, TARGET.emit(plan).kernels, strict=True):
        compiled = check_kernel(kernel.name, source.file, source.text)[0]
        assert compiled.resources["ub_bytes"] == source.options["ub_bytes"] <= UNIFIED_BYTES
        assert "GetValue" not in source.text
        assert "PIPE_ALL" not in source.text


@pytest.mark.parametrize("name", RESIZED)
def test_deleting_any_barrier_or_flag_gives_a_race(name):
    plan = plan_of(traced(name, 1)[0])
    for kernel, source in zip(plan.kernels, TARGET.emit(plan).kernels, strict=True):
        assert spare_syncs(kernel, source.text, [{}]) == []
