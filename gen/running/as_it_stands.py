"""Reads back from a bundle, which may have been edited, what running and judging it need."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ...ir.errors import ArgumentError, GraphError
from ...ir.expr import product
from ...ir.graph import Graph
from ...ir.kernel import Axis, Buffer, Kernel, Role, Section
from ...ir.plan import Plan, Requirement, Size
from ...ir.types import MAX_ELEMENTS, TensorType, parse_size
from ..bundle import MANIFEST, Bundle, KernelInfo, TensorInfo
from ..constants import CONSTANTS_FILE
from ..importers.document import LineError, read_json
from ..importers.reader import read_graph
from ..pipeline import requirements
from ..targets.base import KernelSource, Sources
from ..weightless import with_weights


@contextmanager
def _reading(file: str) -> Iterator[None]:
    try:
        yield
    except LineError as error:
        raise GraphError(f"{file}:{error.line}: {error}") from None
    except KeyError as error:
        raise ArgumentError(f"{file} does not fit its bundle, which has no {error}") from None
    except (GraphError, TypeError, ValueError) as error:
        raise ArgumentError(f"{file} does not fit its bundle: {error}") from None


def _constants(bundle: Bundle) -> dict[str, bytes]:
    data, found = bundle.data.get(CONSTANTS_FILE, b""), {}
    start = 8 + int.from_bytes(data[:8], "little")
    with _reading(CONSTANTS_FILE):
        header = json.loads(data[8:start]) if bundle.manifest.constants else {}
        for tensor in bundle.manifest.constants:
            first, end = header[tensor.name]["data_offsets"]
            found[tensor.name] = data[start + first : start + end]
            if TensorType.parse(tensor.type).nbytes != len(found[tensor.name]):
                raise ValueError(f"{tensor.name} is not {tensor.type}")
    return found


def graph_and_plan(bundle: Bundle) -> tuple[Graph, Plan]:
    """The plan comes from the manifest, so it holds whatever options and release made the text."""
    manifest, constants = bundle.manifest, _constants(bundle)
    if (reference := manifest.reference) is None:
        raise ArgumentError(f"the bundle of {manifest.name} holds no graph; emit it again")
    with _reading(reference.file):
        graph = read_graph(read_json(bundle.files[reference.file]), manifest.name)
        graph = with_weights(graph, {name: constants[c] for name, c in reference.weights.items()})
        return graph, _plan(bundle, graph, constants)


def _plan(bundle: Bundle, graph: Graph, constants: dict[str, bytes]) -> Plan:
    manifest = bundle.manifest
    counts = len(manifest.inputs), len(manifest.outputs), len(manifest.sizes)
    if counts != (len(graph.inputs), len(graph.outputs), len(graph.sizes)):
        raise ValueError(f"its inputs, outputs or sizes are not those of {MANIFEST}")
    known: dict[str, Buffer] = {}
    limits: list[Requirement] = []

    def require_sizes(symbols: Iterable[str]) -> None:
        if unknown := set(symbols).difference(manifest.sizes):
            raise KeyError(min(unknown))

    def declare(tensors: list[TensorInfo]) -> tuple[Buffer, ...]:
        for tensor in tensors:
            declared = TensorType.parse(tensor.type)
            known[tensor.name] = Buffer(tensor.name, declared, tensor.label)
            require_sizes(symbol for size in declared.shape for symbol in size.symbols)
            reason = f"{MANIFEST} gives {tensor.name} the type {declared}, which no array can have"
            room = MAX_ELEMENTS - product(size + 1 for size in declared.shape)
            limits.extend(Requirement(margin, reason) for margin in (*declared.shape, room))
        return tuple(known[tensor.name] for tensor in tensors)

    def outline(kernel: KernelInfo) -> Kernel:
        reads, writes, sizes = (
            tuple(argument.name for argument in kernel.arguments if argument.kind == kind)
            for kind in ("read", "write", "size")
        )
        grid = Section((Axis("block", parse_size(kernel.grid), 1, Role.GRID),), ())
        require_sizes([*grid.blocks.symbols, *sizes])
        read, written = (tuple(known[name] for name in names) for names in (reads, writes))
        return Kernel(kernel.name, read, written, sizes, (grid,), tuple(kernel.ops))

    inputs = dict(zip(graph.inputs, declare(manifest.inputs), strict=True))
    names = dict(zip(graph.sizes, manifest.sizes, strict=True))
    return Plan(
        name=manifest.name,
        inputs=tuple(inputs.values()),
        outputs=declare(manifest.outputs),
        scratch=declare(manifest.scratch),
        constants={buffer: constants[buffer.name] for buffer in declare(manifest.constants)},
        sizes=tuple(Size(names[s], inputs[name], dim) for s, (name, dim) in graph.sizes.items()),
        requirements=(*requirements(graph, names), *limits),
        # A GPU bundle runs through its own launcher.
        kernels=() if manifest.triton else tuple(map(outline, manifest.kernels)),
    )


def sources(bundle: Bundle) -> Sources:
    manifest = bundle.manifest
    kernels = tuple(KernelSource(k.file, bundle.files[k.file], k.grid) for k in manifest.kernels)
    others = {MANIFEST, manifest.reference and manifest.reference.file, *(k.file for k in kernels)}
    return Sources(kernels, {name: t for name, t in bundle.files.items() if name not in others})
