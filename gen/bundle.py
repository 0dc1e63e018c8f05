"""A bundle: kernels, the host code that runs them, and a manifest that lists both."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    SerializerFunctionWrapHandler,
    StringConstraints,
    model_serializer,
)

from ..ir.condition import Condition, Range
from ..ir.graph import Graph
from ..ir.kernel import Buffer
from ..ir.plan import Plan
from ..ir.types import parse_size
from .constants import CONSTANTS_FILE, constants_file
from .garbage import without_full_collections
from .importers.writer import to_json
from .schedule.nest import estimate_size
from .targets.base import Target
from .weightless import without_weights

MANIFEST = "manifest.json"

# A manifest may have been edited, and its file names must not lead out of the bundle's folder.
FileName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class TensorInfo(_Record):
    name: str
    label: str  # The graph's own name for it.
    type: str


class Argument(_Record):
    name: str
    kind: Literal["descriptor", "read", "write", "size"]
    type: str


class When(_Record):
    """A launch is made only if `size`, a product of run-time sizes, is in one of the ranges."""

    size: str
    ranges: list[Range]

    @property
    def condition(self) -> Condition:
        return Condition(parse_size(self.size), tuple(self.ranges))


class KernelInfo(_Record):
    name: str
    file: FileName
    ops: list[str]
    grid: str  # The blocks launched, as a Python expression in the run-time sizes.
    arguments: list[Argument]
    options: dict[str, bool | int]
    when: When | None = None

    def runs_at(self, sizes: Mapping[str, int]) -> bool:
        """A size that is not given counts as typical."""
        when = self.when.condition if self.when else None
        return when is None or when.includes(estimate_size(when.size, sizes))

    @model_serializer(mode="wrap")
    def _without_absent(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in serialise(self).items() if value is not None}


class Reference(_Record):
    """The graph that the kernels compute."""

    file: FileName
    weights: dict[str, str]  # Inputs of that graph that stand for constants, and each one's name.


class Manifest(_Record):
    format: Literal["codegen-bundle"]
    version: Literal[1]
    name: str
    target: str
    arch: str
    sizes: list[str]
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    scratch: list[TensorInfo]
    constants: list[TensorInfo]
    kernels: list[KernelInfo]  # In the order that they run.
    files: list[FileName]  # All but the manifest.
    binaries: list[FileName] = []  # Those of the files that are compiled kernels.
    triton: list[str] = []  # The releases that can read a GPU bundle's kernels.
    reference: Reference | None = None

    @property
    def data_files(self) -> set[str]:
        """The files that are not text."""
        return {CONSTANTS_FILE, *self.binaries}

    @property
    def distinct_kernels(self) -> list[KernelInfo]:
        """The last launch of each. One kernel may be launched many times, on other buffers."""
        return list({kernel.name: kernel for kernel in self.kernels}.values())


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    files: dict[str, str]
    data: dict[str, bytes] = field(default_factory=dict)  # The files that are not text.

    @property
    def kernels(self) -> list[KernelInfo]:
        return self.manifest.kernels

    @property
    def contents(self) -> Mapping[str, bytes]:
        return self.data | {name: text.encode() for name, text in self.files.items()}


@without_full_collections()
def make_bundle(plan: Plan, target: Target, graphs: Sequence[Graph] = ()) -> Bundle:
    """`graphs` are the forms of the plan's graph, from the user's on. The bundle keeps one."""
    sources = target.emit(plan)
    files = {**{source.file: source.text for source in sources.kernels}, **sources.host}
    data = {CONSTANTS_FILE: constants_file(plan)} if plan.constants else {}
    data |= sources.binaries
    reference = None
    if graphs:
        graph, weights = without_weights(graphs, plan)
        reference = Reference(file=f"{plan.name}_graph.json", weights=weights)
        files[reference.file] = to_json(graph)

    def describe(*buffers: Buffer) -> list[TensorInfo]:
        return [TensorInfo(name=b.name, label=b.label, type=str(b.type)) for b in buffers]

    kernels = [
        KernelInfo(
            name=kernel.name,
            file=source.file,
            ops=list(kernel.ops),
            grid=source.grid,
            arguments=[
                *(Argument(name=n, kind="descriptor", type=t) for n, t in source.descriptors),
                *(Argument(name=b.name, kind="read", type=str(b.type)) for b in kernel.reads),
                *(Argument(name=b.name, kind="write", type=str(b.type)) for b in kernel.writes),
                *(Argument(name=size, kind="size", type=source.size_type) for size in kernel.sizes),
            ],
            options=dict(source.options),
            when=When(size=str(kernel.when.size), ranges=list(kernel.when.ranges))
            if kernel.when
            else None,
        )
        for kernel, source in zip(plan.kernels, sources.kernels, strict=True)
    ]
    manifest = Manifest(
        format="codegen-bundle",
        version=1,
        name=plan.name,
        target=target.name,
        arch=target.arch,
        sizes=[size.name for size in plan.sizes],
        inputs=describe(*plan.inputs),
        outputs=describe(*plan.outputs),
        scratch=describe(*plan.scratch),
        constants=describe(*plan.constants),
        kernels=kernels,
        files=[*files, *data],
        binaries=list(sources.binaries),
        triton=list(sources.triton),
        reference=reference,
    )
    return Bundle(manifest, files | {MANIFEST: manifest.model_dump_json(indent=2) + "\n"}, data)
