"""The functions that `import codegen` offers. Heavy imports wait until they are needed."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..ir.errors import ArgumentError, CheckError
from ..ir.graph import Graph
from .bundle import Bundle, make_bundle
from .fusion.profit import FusionOptions
from .pipeline import Compilation, lower
from .targets import find_target
from .targets.base import Compiled, Target
from .tuning.file import TuningSource

if TYPE_CHECKING:
    from .running.simulation import Simulation


def require_graph(graph: object) -> None:
    if not isinstance(graph, Graph):
        raise ArgumentError(
            f"expected a Graph, not {type(graph).__name__}; "
            "get one from codegen.load, codegen.from_torch or Builder.build"
        )


def require_bundle(bundle: object) -> None:
    if not isinstance(bundle, Bundle):
        raise ArgumentError(
            f"expected a Bundle, not {type(bundle).__name__}; "
            "get one from codegen.emit or codegen.read_bundle"
        )


def _lower(
    graph: Graph, target: Target, fusion: FusionOptions | None, tuning: TuningSource | None
) -> Compilation:
    require_graph(graph)
    return lower(graph, target, fusion, tuning=tuning)


def emit(
    graph: Graph,
    target: str,
    arch: str | None = None,
    *,
    fusion: FusionOptions | None = None,
    tuning: TuningSource | None = None,
    triton: str | None = None,
    binaries: bool = False,
) -> Bundle:
    """The kernels and their host code. Needs no device, and no compiler but for `binaries`."""
    chosen = find_target(target, arch, triton=triton, binaries=binaries)
    compilation = _lower(graph, chosen, fusion, tuning)
    return make_bundle(compilation.plan, chosen, (graph, compilation.primitives))


def check(bundle: Bundle) -> list[Compiled]:
    """Compiles each kernel with the target's real tools. Raises CheckError if one is rejected."""
    require_bundle(bundle)
    manifest = bundle.manifest
    if not manifest.kernels:
        raise CheckError(f"{manifest.name} has no kernels to check")
    return find_target(manifest.target, manifest.arch).check(manifest, bundle.files)


def simulate(
    graph: Graph,
    target: str,
    arch: str | None = None,
    *,
    fusion: FusionOptions | None = None,
    tuning: TuningSource | None = None,
) -> Simulation:
    """A function that runs the target's kernels on the CPU, given NumPy arrays or CPU tensors."""
    from .running.simulation import Simulation

    chosen = find_target(target, arch)
    return Simulation(_lower(graph, chosen, fusion, tuning).plan, chosen)


def compile(
    graph: Graph,
    target: str = "nvidia",
    arch: str | None = None,
    *,
    fusion: FusionOptions | None = None,
    tuning: TuningSource | None = None,
) -> Callable[..., Any]:
    """A function that runs the kernels on this machine's GPU, given tensors that are there."""
    from .running.device import require_arch, start_launcher
    from .targets.triton.toolchain import start_compiler

    require_graph(graph)
    chosen = find_target(target, require_arch(target, arch), triton="installed")
    start_compiler()
    return start_launcher(make_bundle(_lower(graph, chosen, fusion, tuning).plan, chosen)).ready()
