"""The releases of Triton that we write for. A new one is one more row."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from ....ir.errors import ArgumentError, MissingToolError
from ....ir.layouts import Accumulator
from .program import Function, walk


@dataclass(frozen=True)
class Syntax:
    descriptor: str  # A tensor descriptor's type, around its shape, element and layout.
    wmma_warps: str  # How a WMMA layout deals tiles to warps: as counts, or as linear bases.
    # How a load gives its eviction policy, and a store its cache modifier.
    cache_hints: tuple[str, str] = ("evictionPolicy = {}", "cacheModifier = {}")

    def spell_wmma_warps(self, warps: tuple[int, int]) -> str:
        rows, columns = ([1 << bit for bit in range(n.bit_length() - 1)] for n in warps)
        bases = [[0, step] for step in columns] + [[step, 0] for step in rows]
        return self.wmma_warps.format(counts=list(warps), bases=f"warp = {bases}" * bool(bases))


_CACHE_POLICIES = (
    "{{cachePolicy = #tt.cache_policy<cache_modifier = none, eviction_policy = {}>}}",
    "{{cachePolicy = #tt.cache_policy<cache_modifier = {}, eviction_policy = evict_normal>}}",
)
VERSIONS = {
    "3.6": Syntax("!tt.tensordesc<tensor<{}>>", "warpsPerCTA = {counts}"),
    "3.7": Syntax("!tt.tensordesc<tensor<{}>>", "ctaLayout = {{{bases}}}"),
    "3.8": Syntax("!tt.tensordesc<{}>", "ctaLayout = {{{bases}}}"),
    "3.9": Syntax("!tt.tensordesc<{}>", "ctaLayout = {{{bases}}}", _CACHE_POLICIES),
}
OLDEST, *_, NEWEST = VERSIONS
_INSTALL = f"pip install 'triton>={OLDEST},<={NEWEST}.99'"


def installed_triton() -> str:
    """Its full version. Importing Triton is slow, and vendors rename the distribution."""
    spec = find_spec("triton")
    text = Path(spec.origin).read_text(encoding="utf-8") if spec and spec.origin else ""
    if found := re.search(r"""__version__ = ['"](\d+\.\d+[^'"]*)""", text):
        return found[1]
    raise MissingToolError(f"compiling GPU kernels needs Triton: {_INSTALL}")


def release(version: str) -> str:
    """The row of `VERSIONS` for a version such as 3.7.1, or for "installed"."""
    full = installed_triton() if version == "installed" else str(version)
    if (row := ".".join(full.split(".")[:2])) in VERSIONS:
        return row
    if version == "installed":
        raise MissingToolError(f"Triton {full} is installed, which we do not write for: {_INSTALL}")
    raise ArgumentError(f"unknown Triton {version!r}; choose from {', '.join(VERSIONS)}, installed")


def readers(functions: Iterable[Function], written_for: str) -> list[str]:
    """The releases that spell these functions alike. Most kernels use nothing that differs."""
    has_descriptors = has_wmma = has_hints = False
    for function in functions:
        layouts = (value.type.layout for op in walk(function.body) for value in op.results)
        has_descriptors |= bool(function.tensor_maps)
        has_wmma |= any(isinstance(x, Accumulator) and x.family == "wmma" for x in layouts)
        attributes = (op.attributes for op in walk(function.body))
        has_hints |= any(given.get("eviction") or given.get("cache") for given in attributes)
    ours = VERSIONS[written_for]
    return [
        version
        for version, theirs in VERSIONS.items()
        if (not has_descriptors or theirs.descriptor == ours.descriptor)
        and (not has_wmma or theirs.wmma_warps == ours.wmma_warps)
        and (not has_hints or theirs.cache_hints == ours.cache_hints)
    ]
