"""What `codegen model` does: runs a hand-written kernel or a graph on the CPU model."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....ir.errors import ArgumentError, GraphError
from ....ir.graph import Graph
from ....ir.types import TensorType
from ...pipeline import lower
from ...running.arrays import Array
from ...running.samples import choose_sizes
from .. import find_target
from .hardware import VECTOR_CORES
from .modelling import ModelledPlan
from .simulator import Launch, Report, build

KERNEL_SUFFIXES = (".cpp", ".cc", ".cxx", ".cce", ".asc")
_ROLES = {"in": "", "out": "outputs", "inout": "updated", "scratch": "scratch"}
_INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"\n]+)"', re.MULTILINE)


@dataclass(frozen=True)
class KernelOptions:
    kernel: str | None
    blocks: int
    auto_sync: bool
    save: Path | None


def model_graph(
    graph: Graph, given: Mapping[str, int], arch: str | None, trace: Path | None
) -> Iterator[str]:
    target, sizes = find_target("ascend", arch), choose_sizes(graph, given, default=37)
    plan = lower(graph, target).plan
    shapes = dict(zip(plan.inputs, graph.inputs.values(), strict=True))
    bound = {size.name: shapes[size.buffer].concrete_shape(sizes)[size.dim] for size in plan.sizes}
    for requirement in plan.requirements:
        if requirement.margin.evaluate(bound) < 0:
            raise ArgumentError(requirement.reason)
    report = ModelledPlan(plan, target.emit(plan), target.arch).time(bound, trace)
    if report is None:
        raise ArgumentError(f"{graph.name} needs no kernel, so there is nothing to model")
    return _describe(report)


def model_kernel(
    file: Path,
    arguments: Sequence[str],
    options: KernelOptions,
    arch: str | None,
    trace: Path | None,
) -> Iterator[str]:
    """The buffer that is the nth argument is called argn, in faults and in `save`."""
    cores = VECTOR_CORES[find_target("ascend", arch).arch]
    generator = np.random.default_rng(0)
    buffers: dict[str, Array] = {}
    roles: dict[str, list[str]] = {role: [] for role in _ROLES.values()}
    passed: list[str | int] = []
    for number, argument in enumerate(arguments, 1):
        role, _, content = argument.partition(":")
        if re.fullmatch(r"[-+]?[0-9]{1,30}", argument):
            passed.append(int(argument))
        elif role in _ROLES and content:
            passed.append(name := f"arg{number}")
            buffers[name] = _array(content, generator)
            roles[_ROLES[role]].append(name)
        else:
            raise ArgumentError(
                f"argument {number}, {argument!r}, must be an integer, or one of "
                f"{', '.join(_ROLES)} with a type or a file, as in in:f32[64] or in:x.npy"
            )
    executable = build(_sources(file))
    if options.kernel is None and len(executable.kernels) > 1:
        raise ArgumentError(f"{file} defines {', '.join(executable.kernels)}; pick with --kernel")
    report = executable.run(
        [Launch(options.kernel or next(iter(executable.kernels)), options.blocks, tuple(passed))],
        buffers,
        outputs=roles["outputs"],
        scratch=roles["scratch"],
        updated=roles["updated"],
        auto_sync=options.auto_sync,
        trace=trace,
        cores=cores,
    )
    if save := options.save:
        save.mkdir(parents=True, exist_ok=True)
        for name in roles["outputs"] + roles["updated"]:
            np.save(save / f"{name}.npy", buffers[name])
    return _describe(report)


def _array(content: str, generator: np.random.Generator) -> Array:
    """A file's contents; or for a type, normal floats or integers from 0 to 7."""
    if content.endswith(".npy"):
        try:
            with Path(content).open("rb") as file:
                return np.lib.format.read_array(file, allow_pickle=False)
        except ValueError as error:
            raise ArgumentError(f"{content} is not a NumPy array: {error}") from None
    try:
        declared = TensorType.parse(content)
    except GraphError as error:
        raise ArgumentError(f"{content}: {error}") from None
    if any(size.constant is None for size in declared.shape):
        raise ArgumentError(f"{content}: every size must be a number")
    shape, dtype = declared.concrete_shape({}), declared.dtype
    values = (
        generator.standard_normal(shape) if dtype.is_float else generator.integers(8, size=shape)
    )
    return np.asarray(values).astype(dtype.numpy)


def _sources(file: Path) -> dict[str, str]:
    """The file, and those of its quoted includes that exist, named from their common folder."""
    texts: dict[str, str] = {}
    pending = [os.path.abspath(file)]
    while pending:
        if (path := pending.pop()) not in texts:
            texts[path] = Path(path).read_text(encoding="utf-8", errors="replace")
            included = (Path(path).parent / name for name in _INCLUDE.findall(texts[path]))
            pending += (os.path.abspath(header) for header in included if header.is_file())
    root = os.path.commonpath([Path(path).parent for path in texts])
    return {os.path.relpath(path, root): text for path, text in texts.items()}


def _describe(report: Report) -> Iterator[str]:
    def listed(values: Mapping[str, float], form: str) -> str:
        found = (
            f"{key.replace('_', ' ')} {value:{form}}" for key, value in values.items() if value
        )
        return ", ".join(found) or "none"

    yield "no faults on the CPU model; nothing ran on an NPU"
    yield f"  modelled time   {report.microseconds:.1f} us"
    yield f"  pipes busy      {listed(report.busy, '.0%')}"
    yield f"  bytes reserved  {listed(report.reserved, 'd')}"
    yield f"  syncs run       {listed(report.syncs, 'd')}"
