"""For kernels written instruction by instruction: a builder in, synchronised AscendC out."""

from ....ir.errors import UnsupportedError
from .hardware import MAX_BUFFERS, UNIFIED_BYTES, Element, Route
from .memory import place
from .printing.formatting import formatted
from .printing.kernel import kernel_text
from .program.builder import ProgramBuilder
from .program.statements import CORE, CORES, Program, Repeats, Runs
from .sync import find_faults, synchronise

__all__ = [
    "CORE",
    "CORES",
    "Element",
    "ProgramBuilder",
    "Repeats",
    "Route",
    "Runs",
    "find_faults",
    "source",
    "synchronise",
]


def source(program: Program) -> str:
    """The C++ file for `program`, with its temporaries placed and all its syncs inserted."""
    placed = place(program)
    buffers = len(placed.buffers) + sum(queue.slots for queue in placed.queues)
    if placed.unified_bytes > UNIFIED_BYTES or buffers > MAX_BUFFERS:
        raise UnsupportedError(
            f"{program.name} needs {placed.unified_bytes} bytes in {buffers} buffers; "
            f"a core has {UNIFIED_BYTES} bytes and {MAX_BUFFERS} buffers"
        )
    return formatted({"kernel": kernel_text(synchronise(placed))})["kernel"]
