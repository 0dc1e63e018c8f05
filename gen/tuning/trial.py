"""One area on its own: a plan for it, inputs at full size, and whether two results agree."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import torch

from ...ir.dtypes import DType
from ...ir.expr import Expr
from ...ir.kernel import Buffer
from ...ir.names import Namer
from ...ir.ops.contractions import Einsum
from ...ir.plan import Plan, Size
from ...ir.types import TensorType
from ..fusion.profit import imports
from ..pipeline import make_kernel
from ..running.samples import integer_bound
from ..schedule.machine import Machine
from ..schedule.schedules import Schedule
from ..schedule.trace import Work

_F32_SUM_ERROR = 2.0**-15  # Of a long sum in another order, against the largest result.
_UNDECIDED_SHARE = 1e-3  # Of integers made from floats, such as positions, that rounding may flip.
_PRODUCT_SCALE = 0.25  # Keeps sums of products where a softmax of them is well conditioned.


def area_plan(work: Work, schedule: Schedule, machine: Machine, names: Namer) -> Plan:
    """An area's tensors need not show the run-time sizes, so each size has an input of its own."""
    names = Namer([buffer.name for buffer in schedule.scratch], within=names)
    sizes = [
        Size(size, Buffer(names.unique(f"{size}_ruler"), _ruler(size), size), 0)
        for size in work.graph.sizes
    ]
    return Plan(
        name="trial",
        inputs=(*_read(work), *(size.buffer for size in sizes)),
        outputs=tuple(buffer for _, buffer in work.exports),
        scratch=schedule.scratch,
        constants={},
        sizes=tuple(sizes),
        requirements=(),
        kernels=tuple(
            make_kernel(names.unique("trial_kernel"), parts, work.nodes, work.graph)
            for parts in schedule.launches(machine)
        ),
    )


def _ruler(size: str) -> TensorType:
    return TensorType(DType.U8, (Expr.of(size),))


def _read(work: Work) -> list[Buffer]:
    return [work.buffers[name] for name in imports(work.nodes)]


def area_inputs(
    work: Work, sizes: Mapping[str, int], device: str, *, positive: bool = False
) -> list[torch.Tensor]:
    """Made on the device, where a billion random numbers take no time."""
    generator = torch.Generator(device).manual_seed(0)
    scale = _PRODUCT_SCALE if any(isinstance(node.op, Einsum) for node in work.nodes) else 1.0
    bound = integer_bound(work.graph, sizes)

    def make(declared: TensorType) -> torch.Tensor:
        shape, dtype = declared.concrete_shape(sizes), declared.dtype
        if dtype.is_float:
            values = torch.randn(shape, generator=generator, device=device).mul_(scale)
            values = values.abs_() if positive else values
        else:
            limits = (0, 2) if dtype is DType.BOOL else (1, min(bound, int(dtype.limits[1])))
            values = torch.randint(*limits, shape, generator=generator, device=device)
        return values.to(getattr(torch, dtype.long_name))

    types = [*(buffer.type for buffer in _read(work)), *map(_ruler, work.graph.sizes)]
    return list(map(make, types))


def has_nan(outputs: Sequence[torch.Tensor]) -> bool:
    return any(bool(output.float().isnan().any()) for output in outputs)


def disagreement(
    work: Work, expected: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]
) -> str | None:
    """Two right schedules differ only in the order of their sums, and in roundings after those."""
    dtypes = {work.graph.types[name].dtype for name in imports(work.nodes)}
    floats = [dtype for dtype in dtypes | {n.type.dtype for n in work.nodes} if dtype.is_float]
    coarsest = max([_F32_SUM_ERROR, *(min(d.epsilon, DType.BF16.epsilon) for d in floats)])
    for (_, buffer), right, ours in zip(work.exports, expected, outputs, strict=True):
        dtype = buffer.type.dtype
        if not right.numel():
            continue
        if dtype.is_float and not dtype.is_fp8:
            allowed = 2 * coarsest * right.nan_to_num(0, 0, 0).abs().max().item()
            wrong = ~torch.isclose(ours, right, rtol=0, atol=allowed, equal_nan=True)
            undecided = 0
        else:
            wrong = ours.float() != right.float() if dtype.is_fp8 else ours != right
            undecided = int(_UNDECIDED_SHARE * right.numel()) if floats else 0
        if (count := int(wrong.count_nonzero())) > undecided:
            return f"{count} of the {right.numel()} elements of {buffer.label!r} are wrong"
    return None


def spoil(outputs: Sequence[torch.Tensor]) -> None:
    """The next schedule may be given the same memory, and must not find the answer in it."""
    for output in outputs:
        output.view(-1).view(torch.uint8).fill_(0xFF)
