"""For kernels written instruction by instruction: a builder in, synchronised AscendC out."""

from ....ir.errors import UnsupportedError
from .hardware import MAX_BUFFERS, Element, Memory, Route
from .memory import place
from .printing.formatting import formatted
from .printing.kernel import kernel_text, memory_shares
from .program.builder import ProgramBuilder
from .program.statements import (
    CORE,
    CORES,
    Fractals,
    KernelProgram,
    Matrix,
    Product,
    Program,
    Repeats,
    Runs,
    Squares,
)
from .sync import find_faults, synchronise

__all__ = [
    "CORE",
    "CORES",
    "Element",
    "Fractals",
    "Matrix",
    "Memory",
    "Product",
    "ProgramBuilder",
    "Repeats",
    "Route",
    "Runs",
    "Squares",
    "find_faults",
    "source",
    "synchronise",
]


def source(program: Program) -> str:
    """The C++ file for `program`, with its temporaries placed and all its syncs inserted."""
    placed = place(program)
    buffers = len(placed.buffers) + sum(queue.slots for queue in placed.queues)
    if not placed.fits:
        raise UnsupportedError(f"{program.name} needs {', '.join(memory_shares(placed))}")
    if buffers > MAX_BUFFERS:
        raise UnsupportedError(f"{program.name} needs {buffers} buffers; a core has {MAX_BUFFERS}")
    return formatted({"kernel": kernel_text(KernelProgram.of(synchronise(placed)))})["kernel"]
