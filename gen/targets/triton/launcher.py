"""Prints the Python module that runs a plan's kernels without this package."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from ....ir.condition import Condition
from ....ir.expr import Expr
from ....ir.kernel import Buffer, Kernel
from ....ir.plan import Plan
from ....ir.types import strides
from ...constants import constants_layout
from ...render import render
from ...workspace import plan_workspaces
from .architectures import Architecture
from .indexing import MAX_SIZE
from .program import Function, TensorMap

LAUNCHER = "launcher.py"
_LAUNCH_US = 4  # Of the host's time.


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


def _openings(kernels: Sequence[Kernel]) -> Iterator[str | None]:
    """For each launch, the `if` or `elif` that it needs, unless it shares the one before."""
    chain: list[Condition] = []
    for when in (kernel.when for kernel in kernels):
        if when is None or chain[-1:] == [when]:
            chain = chain if when else []
            yield None
        else:
            chain = [*chain, when] if all(map(when.excludes, chain)) else [when]
            yield f"{'elif' if len(chain) > 1 else 'if'} {when}:"


def _is_bound_by_launches(plan: Plan, architecture: Architecture) -> bool:
    if plan.sizes or len(plan.kernels) < 2:
        return False
    moved = sum(int(buffer.type.nbytes) for kernel in plan.kernels for buffer in kernel.buffers)
    return moved / (architecture.terabytes_per_second * 1e6) < _LAUNCH_US * len(plan.kernels)


def print_launcher(
    plan: Plan,
    functions: Sequence[Function],
    architecture: Architecture,
    tritons: tuple[str, ...],
    binaries: Sequence[Carried],
) -> str:
    workspaces = plan_workspaces(plan)
    addresses = {buffer: f"_{buffer.name}_at" for buffer in (*plan.inputs, *plan.outputs)}
    names = (f"_place_{number}" for number in count())
    places: dict[Condition | None, dict[Expr, str]] = {}  # Those that each call works out, once.
    for when, workspace in workspaces.items():
        varying = (at for at in workspace.offsets.values() if when or at.symbols)
        places[when] = own = dict(zip(dict.fromkeys(varying), names, strict=False))
        for buffer, at in workspace.offsets.items():
            addresses[buffer] = f"_scratch + {own.get(at, at)}".removesuffix(" + 0")
    constants = constants_layout(plan)
    addresses |= {b: f"_constants + {at}" for b, at in constants.offsets.items()}

    numbers = {kernel.name: number for number, kernel in enumerate(plan.originals)}
    needs: dict[Condition | None, set[int]] = {}
    for kernel in plan.kernels:
        needs.setdefault(kernel.when, set()).add(numbers[kernel.name])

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
                "opening": opening,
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
            for kernel, function, opening in zip(
                plan.kernels, functions, _openings(plan.kernels), strict=True
            )
        ],
        replays=architecture.vendor.has_driver_launch and _is_bound_by_launches(plan, architecture),
        has_maps=any(function.tensor_maps for function in functions),
        dtypes=sorted({buffer.type.dtype for buffer in (*plan.inputs, *plan.outputs)}),
        shape=shape,
        strides=lambda buffer: _tuple(strides(buffer.type.shape)),
        workspace_bytes=workspaces[None].nbytes,
        places=places,
        extras=[(when, workspace.nbytes) for when, workspace in workspaces.items() if when],
        needs={when: sorted(found) for when, found in needs.items()},
        constants=constants,
        max_size=MAX_SIZE,
    )
