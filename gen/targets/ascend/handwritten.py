"""For kernels written instruction by instruction: a builder in, synchronised AscendC out."""

from .hardware import Element, Route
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
    return formatted({"kernel": kernel_text(synchronise(place(program)))})["kernel"]
