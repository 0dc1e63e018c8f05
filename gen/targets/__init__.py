"""Back ends: each turns scheduled kernels into source, and can check and run that source."""

from importlib import import_module

from ...ir.errors import ArgumentError
from .base import Target

# A back end is imported only when it is asked for, which keeps start-up short.
_BACK_ENDS = {
    "nvidia": "triton",
    "amd": "triton",
    "ascend": "ascend",
    "linalg": "linalg",
    "affine": "linalg",
}
TARGET_NAMES = tuple(_BACK_ENDS)


def uses_triton(name: str) -> bool:
    return _BACK_ENDS.get(name) == "triton"


def find_target(
    name: str, arch: str | None = None, *, triton: str | None = None, binaries: bool = False
) -> Target:
    """With no `arch`, the target's first. `triton` is a version, or "installed"."""
    if name not in _BACK_ENDS:
        raise ArgumentError(f"unknown target {name!r}; choose from {', '.join(TARGET_NAMES)}")
    is_configured = triton is not None or binaries
    if is_configured and not uses_triton(name):
        raise ArgumentError(f"a Triton version and binaries are for nvidia and amd, not {name}")
    module = import_module(f".{_BACK_ENDS[name]}.target", __name__)
    targets: list[Target] = [
        target.configured(triton, binaries) if is_configured else target
        for target in module.TARGETS
        if target.name == name
    ]
    for target in targets:
        if arch is None or target.arch.lower() == arch.lower():
            return target
    known = ", ".join(target.arch for target in targets)
    raise ArgumentError(f"unknown architecture {arch!r} for {name}; choose from {known}")
