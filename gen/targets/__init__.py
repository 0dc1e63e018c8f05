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


def find_target(name: str, arch: str | None = None) -> Target:
    """With no `arch`, the target's first."""
    if name not in _BACK_ENDS:
        raise ArgumentError(f"unknown target {name!r}; choose from {', '.join(TARGET_NAMES)}")
    module = import_module(f".{_BACK_ENDS[name]}.target", __name__)
    targets: list[Target] = [target for target in module.TARGETS if target.name == name]
    for target in targets:
        if arch is None or target.arch.lower() == arch.lower():
            return target
    known = ", ".join(target.arch for target in targets)
    raise ArgumentError(f"unknown architecture {arch!r} for {name}; choose from {known}")
