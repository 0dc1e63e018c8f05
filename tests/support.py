"""What several test files share."""

from dataclasses import replace
from pathlib import Path

from differential.schedules import any_plan
from workloads import I64, WORKLOADS

from codegen.gen.running.accuracy import judge
from codegen.gen.running.simulation import Simulation
from codegen.gen.targets import find_target

ROOT = Path(__file__).parent.parent

# Each workload's argument shapes, reduced to whole tiles and then to ragged ones.
_SHAPES = {
    "bias_gelu": ([(8, 2048), (2048,)], [(37, 1003), (1003,)]),
    "swiglu": ([(8, 2048)], [(37, 2 * 333)]),
    "add_rmsnorm": ([(8, 4096), (8, 4096), (4096,)], [(37, 1001), (37, 1001), (1001,)]),
    "layernorm": ([(16, 768), (768,), (768,)], [(37, 768), (768,), (768,)]),
    "masked_softmax": ([(2, 2, 8, 1000), (2, 1, 1, 1000)], [(3, 2, 7, 77), (3, 1, 1, 77)]),
    "qk_norm_rope": (
        [(8, 32, 128), (8, 8, 128), (128,), (128,), (8, 1, 64), (8, 1, 64)],
        [(7, 5, 36), (7, 3, 36), (36,), (36,), (7, 1, 18), (7, 1, 18)],
    ),
    "transpose_add": ([(128, 256), (256, 128)], [(67, 131), (131, 67)]),
    "rmsnorm_quant": ([(4, 7168), (7168,)], [(37, 384), (384,)]),
    "softmax_long": ([(2, 131072)], [(3, 50021)]),
    "cross_entropy_with_grad": ([(4, 32768), (4,)], [(5, 50257), (5,)]),
    "layernorm_backward": (
        [(512, 1024), (512, 1024), (1024,), (512, 1), (512, 1)],
        [(1031, 333), (1031, 333), (333,), (1031, 1), (1031, 1)],
    ),
    "silu_backward_bias_grad": ([(2048, 128)] * 2, [(1031, 75)] * 2),
    "groupnorm_silu": ([(2, 64, 32, 32), (64,), (64,)], [(3, 96, 7, 11), (96,), (96,)]),
    "channel_stats": ([(4, 28, 28, 64)], [(3, 37, 41, 19)]),
    "gradient_norm": ([(256, 64 * n) for n in (1, 2, 3, 8)], [(37, 19), (1031, 67), (3, 5)]),
    "linear_gelu": ([(128, 512), (256, 512), (256,)], [(137, 328), (75, 328), (75,)]),
    "gated_mlp": ([(128, 256), (128, 256), (128, 256)], [(137, 203), (88, 203), (88, 203)]),
    "linear_add_layernorm": (
        [(256, 256), (256, 256), (256, 256), (256,), (256,)],
        [(201, 72), (256, 72), (201, 256), (256,), (256,)],
    ),
    "softcap_attention": ([(1, 2, 384, 128)] * 3, [(2, 1, 333, 40)] * 3),
    "gated_pair_bias_attention": (
        [*[(2, 2, 384, 32)] * 4, (1, 2, 384, 384)],
        [*[(3, 2, 77, 24)] * 4, (1, 2, 77, 77)],
    ),
    "linear_cross_entropy": (
        [(128, 384), (1024, 384), (128,)],
        [(75, 328), (1003, 328), (75,)],
    ),
    "nearest_centroid": ([(256, 128), (512, 128)], [(203, 40), (333, 40)]),
    "narrow_mlp": ([(256, 128), (512, 128), (128, 512)], [(203, 72), (328, 72), (72, 328)]),
    "decode_add_rmsnorm": ([(8, 4096), (8, 4096), (4096,)], [(3, 4099), (3, 4099), (4099,)]),
    "decode_qk_norm_rope": (
        [(8, 32, 128), (8, 8, 128), (128,), (128,), (8, 1, 64), (8, 1, 64)],
        [(3, 7, 80), (3, 1, 80), (80,), (80,), (3, 1, 40), (3, 1, 40)],
    ),
    "decode_sample": ([(4, 151936)] * 2, [(3, 50257)] * 2),
}


def reduced_workloads():
    """Workloads small enough to simulate, by `name-reduced` and `name-ragged`."""
    found = {}
    for name, variants in _SHAPES.items():
        workload = WORKLOADS[name]
        for variant, shapes in zip(("reduced", "ragged"), variants, strict=True):
            classes = max(max(shape) for shape in shapes)
            args = [
                replace(arg, shape=shape, scale=classes if arg.dtype == I64 else arg.scale)
                for arg, shape in zip(workload.args, shapes, strict=False)
            ]
            found[f"{name}-{variant}"] = replace(workload, args=tuple(args))
    return found


def assert_right(graph, inputs, outputs):
    outputs = outputs if isinstance(outputs, tuple | list) else [outputs]
    wrong = [verdict for verdict in judge(graph, inputs, outputs) if not verdict.is_right]
    assert not wrong, f"{wrong}\n{graph}"


def rewritten(region, change):
    """A Triton region with `change(op)` for each op, which is dropped if that is None."""
    ops = (
        replace(op, regions=tuple(rewritten(r, change) for r in op.regions)) for op in region.ops
    )
    return replace(region, ops=tuple(new for op in ops if (new := change(op))))


def any_schedule(graph, target_name, seed, arch=None):
    """A plan from legal schedules picked at random, on a machine so small that all kinds arise."""
    target = find_target(target_name, arch)
    return any_plan(graph, target, seed), target


def simulate_any_schedule(graph, target_name, seed):
    return Simulation(*any_schedule(graph, target_name, seed))
