"""What the pipeline asks of a back end."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from ...ir.kernel import Section
from ...ir.plan import Plan
from ..schedule.machine import Machine

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ..bundle import Manifest

# Runs a plan on the CPU, given every buffer by name and the run-time sizes. It fills the outputs
# in place, and raises CheckError on a fault.
Simulator = Callable[[Mapping[str, "NDArray[Any]"], Mapping[str, int]], None]


@dataclass(frozen=True)
class KernelSource:
    file: str
    text: str
    grid: str  # The blocks launched, as a Python expression in the run-time sizes.
    options: Mapping[str, int | bool] = field(default_factory=dict)  # For its compiler or launch.
    size_type: str = "i64"  # How it takes a run-time size.
    notes: tuple[str, ...] = ()  # What the back end decided, for `codegen explain`.
    descriptors: tuple[tuple[str, str], ...] = ()  # Its first arguments, by name and type.


@dataclass(frozen=True)
class Sources:
    kernels: tuple[KernelSource, ...]  # One for each kernel of the plan, in order.
    host: Mapping[str, str]  # File name to text.
    binaries: Mapping[str, bytes] = field(default_factory=dict)
    triton: tuple[str, ...] = ()  # The releases of Triton that can read the kernels.


@dataclass(frozen=True)
class Compiled:
    """What a real compiler made of one kernel."""

    kernel: str
    tool: str
    resources: Mapping[str, int]


class Target(Protocol):
    """A back end for one architecture."""

    @property
    def name(self) -> str: ...

    @property
    def arch(self) -> str: ...

    @property
    def machine(self) -> Machine: ...

    @property
    def simulated_by(self) -> str:
        """What `simulator` runs on, to complete "simulated by ..."."""

    def fits(self, section: Section) -> bool:
        """Whether one block has room for it. If not, the scheduler offers smaller tiles."""

    def emit(self, plan: Plan) -> Sources: ...

    def check(self, manifest: Manifest, files: Mapping[str, str]) -> list[Compiled]:
        """Compiles a bundle's kernels as they stand; raises CheckError if one is rejected."""

    def simulator(self, plan: Plan, sources: Sources | None = None) -> Simulator:
        """With `sources`, it runs that text, and needs only each kernel's grid and arguments."""
