"""What the tests of products share."""

from dataclasses import replace

import codegen
from codegen.gen.bundle import make_bundle
from codegen.gen.pipeline import lower
from codegen.gen.schedule.search import Scheduler
from codegen.gen.targets import find_target
from codegen.ir.dtypes import DType

GPUS = ("sm_90", "sm_80", "sm_86", "sm_100", "gfx90a", "gfx942", "gfx950", "gfx1100")


def target_for(arch):
    vendor = {"sm_": "nvidia", "gfx": "amd"}.get(arch[:3])
    return find_target(vendor, arch) if vendor else find_target(arch)


def graph_of(function, *types):
    builder = codegen.Builder("f")
    outputs = function(*(builder.input(f"x{number}", type) for number, type in enumerate(types)))
    return builder.build(*(outputs if isinstance(outputs, tuple) else [outputs]))


def matrix_plan(graph, target, choose=lambda ways: ways[0]):
    """Even for a small graph, since this machine has one core for any other way."""
    scheduler = Scheduler(replace(target.machine, cores=1), target.fits, choose)
    plan = lower(graph, target, scheduler=scheduler).plan
    assert with_products(plan)
    return plan


def with_products(plan):
    return [kernel for kernel in plan.kernels if kernel.sections[0].dots]


def assert_compiles(plan, target):
    """Gives the resources of each kernel with products. Exact f32 may use no matrix instruction."""
    reports = {r.kernel: r.resources for r in codegen.check(make_bundle(plan, target))}
    for kernel in with_products(plan):
        resources, dtype = reports[kernel.name], kernel.sections[0].dots[0].left.dtype
        assert resources["matrix_instructions"] or dtype is DType.F32
        assert resources["shared_bytes"] <= target.architecture.shared_kilobytes * 1024
    return [reports[kernel.name] for kernel in with_products(plan)]
