"""Prints the Python module that runs a plan's kernels without this package."""

from collections.abc import Sequence

from ....ir.expr import Expr
from ....ir.kernel import Buffer
from ....ir.plan import Plan
from ....ir.types import strides
from ...constants import CONSTANTS_FILE, constant_offsets
from ...render import render
from ...workspace import plan_workspace
from .architectures import Architecture
from .indexing import MAX_SIZE
from .program import Function

LAUNCHER = "launcher.py"


def _tuple(items: Sequence[object]) -> str:
    return f"({', '.join(map(str, items))}{',' * (len(items) == 1)})"


def print_launcher(plan: Plan, functions: Sequence[Function], architecture: Architecture) -> str:
    workspace = plan_workspace(plan)
    addresses = {buffer: f"_{buffer.name}_at" for buffer in (*plan.inputs, *plan.outputs)}
    addresses |= {b: str(Expr.of("_scratch") + at) for b, at in workspace.offsets.items()}
    addresses |= {b: f"_constants + {at}" for b, at in constant_offsets(plan).items()}

    def shape(buffer: Buffer) -> str:
        return _tuple(buffer.type.shape)

    return render(
        "triton/launcher.py.j2",
        plan=plan,
        architecture=architecture,
        launches=[
            {
                "kernel": kernel,
                "starts_early": function.starts_early,
                "threads": function.warps * architecture.warp_size,
                "arguments": [*(addresses[buffer] for buffer in kernel.buffers), *kernel.sizes],
            }
            for kernel, function in zip(plan.kernels, functions, strict=True)
        ],
        dtypes=sorted({buffer.type.dtype for buffer in (*plan.inputs, *plan.outputs)}),
        shape=shape,
        strides=lambda buffer: _tuple(strides(buffer.type.shape)),
        workspace_bytes=workspace.nbytes,
        constants_file=CONSTANTS_FILE,
        max_size=MAX_SIZE,
    )
