"""What `codegen explain` knows. Nodes go by the user's names, and kernels by their position."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict

from ...ir.kernel import Role
from ...ir.marks import Direction


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Modelled(_Record):
    """The cost model's figures. None of them is measured."""

    bytes: int  # To and from memory.
    floor_bytes: int  # Reading each element that is needed once, and writing each result once.
    time_us: float


class AxisReport(_Record):
    name: str
    extent: str
    role: Role
    tile: int


class ReductionReport(_Record):
    node: str
    combiner: str
    axes: list[str]
    direction: Direction


class SectionReport(_Record):
    blocks: int
    axes: list[AxisReport]
    reductions: list[ReductionReport]


class KernelReport(_Record):
    name: str
    ops: list[str]
    reads: list[str]
    writes: list[str]
    modelled: Modelled
    sections: list[SectionReport]
    notes: list[str]  # From the back end.
    program: str  # The kernel level, as text.
    when: str | None = None  # The sizes at which it runs, as Python, unless that is at all.


class AlternativeReport(_Record):
    when: str
    kernels: list[str]  # Their names.


class Merge(_Record):
    """The two nodes are the same one where a rule joined the steps of that node."""

    rule: str
    nodes: tuple[str, str]
    kernel: int  # The first that holds both.


class Refusal(_Record):
    rule: str | None = None  # None if no rule proposed the merge.
    nodes: tuple[str, str]
    kernels: tuple[int, int]
    reason: str


class NodeReport(_Record):
    name: str
    op: str  # `input` for an input.
    type: str
    operands: list[str]
    kernels: list[int]  # Several if it is split or recomputed; none if it needs no work.


class Explanation(_Record):
    name: str
    target: str
    arch: str
    sizes: dict[str, int]  # The run-time sizes that the figures are for.
    modelled: Modelled
    kernels: list[KernelReport]  # In the order that they run.
    at_other_sizes: list[AlternativeReport] = []
    merges: list[Merge]
    refusals: list[Refusal]
    nodes: list[NodeReport]
    outputs: list[str]

    def text(self, *, programs: bool = False) -> str:
        """With `programs`, each kernel's steps are listed too."""
        from .text import describe

        return describe(self, programs)

    def svg(self) -> str:
        """The graph, coloured by kernel."""
        from .picture import draw

        return draw(self)

    def __str__(self) -> str:
        return self.text()
