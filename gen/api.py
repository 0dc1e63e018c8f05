"""The functions that `import codegen` offers. Heavy imports wait until they are needed."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..ir.errors import ArgumentError
from ..ir.graph import Graph
from .bundle import Bundle, make_bundle
from .fusion.profit import FusionOptions
from .pipeline import Compilation, lower
from .targets import find_target
from .targets.base import Compiled, Target

if TYPE_CHECKING:
    from .running.simulation import Simulation


def require_graph(graph: object) -> None:
    if not isinstance(graph, Graph):
        raise ArgumentError(
            f"expected a Graph, not {type(graph).__name__}; "
            "get one from codegen.load, codegen.from_torch or Builder.build"
        )


def _lower(
    graph: Graph, target: str, arch: str | None, fusion: FusionOptions | None
) -> tuple[Compilation, Target]:
    require_graph(graph)
    chosen = find_target(target, arch)
    return lower(graph, chosen, fusion), chosen


def emit(
    graph: Graph, target: str, arch: str | None = None, *, fusion: FusionOptions | None = None
) -> Bundle:
    """The kernels and their host code, as text. Needs no compiler and no device."""
    compilation, chosen = _lower(graph, target, arch, fusion)
    return make_bundle(compilation.plan, chosen)


def check(bundle: Bundle) -> list[Compiled]:
    """Compiles each kernel with the target's real tools. Raises CheckError if one is rejected."""
    if not isinstance(bundle, Bundle):
        raise ArgumentError(
            f"expected a Bundle, not {type(bundle).__name__}; "
            "get one from codegen.emit or codegen.read_bundle"
        )
    manifest = bundle.manifest
    return find_target(manifest.target, manifest.arch).check(manifest, bundle.files)


def simulate(
    graph: Graph, target: str, arch: str | None = None, *, fusion: FusionOptions | None = None
) -> Simulation:
    """A function that runs the target's kernels on the CPU, given NumPy arrays or CPU tensors."""
    from .running.simulation import Simulation

    compilation, chosen = _lower(graph, target, arch, fusion)
    return Simulation(compilation.plan, chosen)


def compile(
    graph: Graph,
    target: str = "nvidia",
    arch: str | None = None,
    *,
    fusion: FusionOptions | None = None,
) -> Callable[..., Any]:
    """A function that runs the kernels on this machine's GPU, given tensors that are there."""
    from .running.device import load_launcher, require_gpu

    require_graph(graph)
    find_target(target, arch)
    present = require_gpu(target)
    if arch is not None and arch.lower() != present:
        raise ArgumentError(f"this machine's GPU is {present}, which cannot run kernels for {arch}")
    return load_launcher(emit(graph, target, present, fusion=fusion))
