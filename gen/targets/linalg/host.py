"""The host entry: a function that checks sizes, holds the scratch memory and calls the kernels."""

from __future__ import annotations

from collections.abc import Sequence

from ....ir.expr import Expr
from ....ir.kernel import Buffer, Kernel
from ....ir.plan import Plan
from ...constants import CONSTANTS_FILE
from .arithmetic import Arithmetic, constant
from .printing import print_function
from .program import Alloc, Apply, Assert, Call, Dealloc, Dim, Function, Value
from .shapes import memref_of

HOST_FILE = "host.mlir"


def entry_name(graph: str) -> str:
    """The graph's name alone could be that of a C function, such as `exp`."""
    return f"run_{graph}"


def entry_buffers(plan: Plan) -> tuple[Buffer, ...]:
    return (*plan.inputs, *plan.constants, *plan.outputs)


def print_host(plan: Plan, kernels: Sequence[Function]) -> str:
    writer = Arithmetic()
    _read_sizes(plan, writer)
    users: dict[Buffer, list[Kernel]] = {buffer: [] for buffer in plan.scratch}
    for kernel in plan.kernels:
        for buffer in filter(users.__contains__, kernel.buffers):
            users[buffer].append(kernel)
    for kernel, function in zip(plan.kernels, kernels, strict=True):
        scratch = [buffer for buffer in kernel.buffers if buffer in users]
        writer.body += (Alloc(memref_of(b)) for b in scratch if users[b][0] is kernel)
        writer.body.append(
            Call(function.name, tuple(map(memref_of, kernel.buffers)), function.sizes)
        )
        writer.body += (Dealloc(memref_of(b)) for b in scratch if users[b][-1] is kernel)
    memrefs = tuple(map(memref_of, entry_buffers(plan)))
    entry = Function(entry_name(plan.name), memrefs, (), tuple(writer.body))
    heading = [
        f"Runs the kernels of {plan.name} in order. The caller allocates the outputs.",
        *(f"  input {buffer.name}: {buffer.type}" for buffer in plan.inputs),
        *(f"  constant {b.name}: {b.type}, from {CONSTANTS_FILE}" for b in plan.constants),
        *(f"  output {buffer.name}: {buffer.type}" for buffer in plan.outputs),
    ]
    return print_function(
        entry, heading, list({kernel.name: kernel for kernel in kernels}.values())
    )


def _read_sizes(plan: Plan, writer: Arithmetic) -> None:
    """The types check the fixed dimensions, and assertions the others."""

    def require(name: str, left: Expr, test: str, right: Value, message: str) -> None:
        wanted = Value(f"{name}.wanted", "index")
        writer.body.append(Apply(wanted, (left,)))
        writer.body.append(Assert(writer.apply(f"{name}.holds", test, wanted, right), message))

    for size in plan.sizes:
        writer.body.append(Dim(Value(size.name, "index"), size.dim, memref_of(size.buffer)))
    for number, requirement in enumerate(plan.requirements):
        margin, zero = requirement.margin, constant(0, "index")
        require(f"requirement.{number}", margin, "greater_equal", zero, requirement.reason)
    defining = {(size.buffer, size.dim) for size in plan.sizes}
    for buffer in entry_buffers(plan):
        for dim, extent in enumerate(buffer.type.shape):
            if extent.symbols and (buffer, dim) not in defining:
                given = Value(f"{buffer.name}.dim{dim}", "index")
                writer.body.append(Dim(given, dim, memref_of(buffer)))
                message = f"argument {buffer.label!r} must be {buffer.type}"
                require(given.name, extent, "equal", given, message)
