"""The host code that launches a plan, its PyTorch binding, and the CMake file for both."""

from collections.abc import Iterator, Sequence

from .....ir.dtypes import DType
from .....ir.expr import ZERO, Expr
from .....ir.kernel import Buffer
from .....ir.names import Namer
from .....ir.plan import Plan, Requirement
from ....constants import constants_layout
from ....render import render
from ..hardware import MAX_GAP_BYTES, NPU_ARCH
from ..program.statements import Instruction, KernelProgram, Runs, walk
from .scalars import condition, expression

_SCRATCH_ALIGNMENT = 512  # Copies are fastest from addresses aligned to this.
_LOCALS = ("stream", "workspace", "blocks", "device", "guard", "refusal", "constants")
_SCALAR_TYPES = {
    DType.BOOL: "at::kBool",
    DType.U8: "at::kByte",
    DType.I8: "at::kChar",
    DType.I32: "at::kInt",
    DType.I64: "at::kLong",
    DType.F16: "at::kHalf",
    DType.BF16: "at::kBFloat16",
    DType.F32: "at::kFloat",
}


def host_files(
    plan: Plan,
    programs: Sequence[KernelProgram],
    grids: Sequence[Expr],
    kernel_files: Sequence[str],
) -> dict[str, str]:
    sizes = [size.name for size in plan.sizes]
    passed = (*plan.inputs, *plan.outputs)
    names = Namer([*sizes, *(b.name for b in (*passed, *plan.constants, *plan.scratch))])
    files = Namer(file.removesuffix(".cpp") for file in kernel_files)
    stem = files.unique(f"{plan.name}_host")
    binding = files.unique(f"{plan.name}_torch")
    scratch, end = [], ZERO
    for buffer in plan.scratch:
        scratch.append((buffer, expression(end)))
        end += buffer.type.nbytes.ceil_div(_SCRATCH_ALIGNMENT) * _SCRATCH_ALIGNMENT
    requirements = [
        *(Requirement(Expr.of(size), f"{size} must not be negative") for size in sizes),
        *plan.requirements,
        *dict.fromkeys(limit for program in programs for limit in _copy_limits(program)),
    ]
    context = {
        "plan": plan,
        "stem": stem,
        "binding": binding,
        **{name: names.unique(name) for name in _LOCALS},
        "sizes": sizes,
        "pointers": [(b, b in plan.outputs, _has_elements(b)) for b in passed],
        "stored": constants_layout(plan),
        "scratch": scratch,
        "workspace_bytes": expression(end),
        "refusals": [(condition([-r.margin - 1]), r.reason) for r in requirements],
        "launches": list(zip(plan.kernels, programs, map(expression, grids), strict=True)),
        "kernel_files": kernel_files,
        "npu_arch": NPU_ARCH,
        "scalar_types": {buffer: _SCALAR_TYPES[buffer.type.dtype] for buffer in passed},
        "shapes": {b: f"{{{', '.join(map(expression, b.type.shape))}}}" for b in passed},
        "schema": _schema(plan),
    }
    return {
        f"{stem}.h": render("ascend/host.h.j2", **context),
        f"{stem}.cpp": render("ascend/host.cpp.j2", **context),
        f"{binding}.cpp": render("ascend/torch.cpp.j2", **context),
        "CMakeLists.txt": render("ascend/CMakeLists.txt.j2", **context),
    }


def _schema(plan: Plan) -> str:
    inputs = ", ".join(f"Tensor {buffer.name}" for buffer in plan.inputs)
    outputs = ", ".join("Tensor" for _ in plan.outputs)
    return f"{plan.name}({inputs}) -> {outputs if len(plan.outputs) == 1 else f'({outputs})'}"


def _copy_limits(program: KernelProgram) -> Iterator[Requirement]:
    for statement in walk(statement for part in program.parts for statement in part.body):
        if isinstance(statement, Instruction) and isinstance(statement.shape, Runs):
            pitch = statement.shape.global_pitch * statement.target.element.size
            if pitch.constant is None:
                reason = f"rows of {pitch} bytes are too far apart for one copy; the limit is 4 GiB"
                yield Requirement(MAX_GAP_BYTES - pitch, reason)


def _has_elements(buffer: Buffer) -> str:
    """The test for that, or nothing if it always has."""
    numel = buffer.type.numel
    return "" if numel.constant else condition([numel - 1])
