"""The `mode` and `options` of `torch.compile`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from ...ir.errors import ArgumentError
from ...ir.ops import suggestion
from ..targets import find_target
from .report import Report

_MODES: dict[str | None, dict[str, Any]] = {
    None: {},
    "default": {},
    "reduce-overhead": {"cuda_graphs": True},
}
_PRODUCTS = ("fastest", "codegen", "vendor")


@dataclass(frozen=True)
class Options:
    simulate: str | None = None
    arch: str | None = None
    products: str = "fastest"
    cuda_graphs: bool = False
    report: Callable[[Report], object] | None = None


def read_options(mode: str | None, given: Mapping[str, Any]) -> Options:
    if mode not in _MODES:
        raise ArgumentError(f"unknown mode {mode!r}; choose from default, reduce-overhead")
    known = [field.name for field in fields(Options)]
    for key in given.keys() - known:
        hint = suggestion(str(key), known) or f"; the options are {', '.join(known)}"
        raise ArgumentError(f"unknown option {key!r}{hint}")
    options = Options(**_MODES[mode], **given)
    if options.products not in _PRODUCTS:
        raise ArgumentError(f"products is {options.products!r}; choose from {', '.join(_PRODUCTS)}")
    if options.report is not None and not callable(options.report):
        raise ArgumentError("report must be a function that takes a report, such as print")
    if options.simulate is not None:
        find_target(options.simulate, options.arch)
    elif options.arch is not None:
        raise ArgumentError("arch goes with simulate; a GPU gets kernels for its own architecture")
    return options
