"""Prints the Python module that runs a plan's kernels without this package."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ....ir.expr import Expr
from ....ir.kernel import Buffer
from ....ir.plan import Plan
from ....ir.types import strides
from ...constants import constants_layout
from ...render import render
from ...workspace import plan_workspace
from .architectures import Architecture
from .indexing import MAX_SIZE
from .program import Function, TensorMap

LAUNCHER = "launcher.py"


@dataclass(frozen=True)
class Carried:
    """A kernel's binary, in its bundle."""

    file: str
    image: bytes
    shared_bytes: int
    digest: str  # Of the text and the image together, so that the launcher sees either change.


def carried(texts: Mapping[str, str], architecture: Architecture) -> list[Carried]:
    from .toolchain import require_binaries

    return [
        Carried(
            name + architecture.vendor.binary_suffix,
            binary.image,
            binary.resources["shared_bytes"],
            hashlib.sha256(texts[name].encode() + binary.image).hexdigest(),
        )
        for name, binary in require_binaries(texts, architecture).items()
    ]


def _tuple(items: Sequence[object]) -> str:
    return f"({', '.join(map(str, items))}{',' * (len(items) == 1)})"


def _encode(tensor_map: TensorMap, address: str) -> str:
    """The call that encodes it. The driver counts from the innermost dimension."""
    itemsize = tensor_map.buffer.type.dtype.itemsize
    swizzle = tensor_map.encoding.swizzle_bytes
    *outer, inner = tensor_map.box
    box = (min(inner, swizzle // itemsize), *outer[::-1])  # Triton copies a wider one in strips.
    pitches = [stride * itemsize for stride in tensor_map.strides[-2::-1]]
    start = f" + {tensor_map.start * itemsize}" if tensor_map.start != 0 else ""
    shapes = ", ".join(map(_tuple, (tensor_map.extents[::-1], pitches, box)))
    return f"_tensor_map({address}{start}, {itemsize}, {shapes}, {swizzle})"


def print_launcher(
    plan: Plan,
    functions: Sequence[Function],
    architecture: Architecture,
    tritons: tuple[str, ...],
    binaries: Sequence[Carried],
) -> str:
    workspace = plan_workspace(plan)
    addresses = {buffer: f"_{buffer.name}_at" for buffer in (*plan.inputs, *plan.outputs)}
    addresses |= {b: str(Expr.of("_scratch") + at) for b, at in workspace.offsets.items()}
    constants = constants_layout(plan)
    addresses |= {b: f"_constants + {at}" for b, at in constants.offsets.items()}

    numbers = {name: n for n, name in enumerate(dict.fromkeys(k.name for k in plan.kernels))}

    def shape(buffer: Buffer) -> str:
        return _tuple(buffer.type.shape)

    return render(
        "triton/launcher.py.j2",
        plan=plan,
        architecture=architecture,
        tritons=tritons,
        binaries=binaries,
        launches=[
            {
                "kernel": kernel,
                "number": numbers[kernel.name],
                "starts_early": function.starts_early,
                "threads": (function.warps + function.extra_warps) * architecture.warp_size,
                "blocks": function.blocks(kernel.blocks, Expr.of("_cores")),
                "parameters": " ".join(
                    ["128s"] * len(function.tensor_maps)
                    + ["P"] * len(kernel.buffers)
                    + ["i"] * len(kernel.sizes)
                ),
                "arguments": [
                    *(
                        _encode(m, addresses[kernel.passed_for(m.buffer)])
                        for m in function.tensor_maps
                    ),
                    *(addresses[buffer] for buffer in kernel.buffers),
                    *kernel.sizes,
                ],
            }
            for kernel, function in zip(plan.kernels, functions, strict=True)
        ],
        has_maps=any(function.tensor_maps for function in functions),
        dtypes=sorted({buffer.type.dtype for buffer in (*plan.inputs, *plan.outputs)}),
        shape=shape,
        strides=lambda buffer: _tuple(strides(buffer.type.shape)),
        workspace_bytes=workspace.nbytes,
        constants=constants,
        max_size=MAX_SIZE,
    )
