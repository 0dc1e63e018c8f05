"""Races the matrix products and attention that may be slow against the vendor's library."""

from __future__ import annotations

import json
import statistics
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import torch
from torch import fx

from ...ir.errors import CodegenError
from ..atomic import replace_file
from ..cache import cache_path
from ..importers.fx import op_name
from .building import Workshop
from .cuda_graphs import capture
from .nodes import example, is_number, results_of, signature, size_sources
from .regions import Dataflow, Region
from .strides import hint

_PRODUCTS = frozenset({"mm", "bmm", "mv", "dot", "addmm", "baddbmm", "addmv", "_int_mm"})
_MEASURED = ("sm_90",)  # Where our products have been timed beside the library's.
_FLUSH_BYTES = 128 << 20
_REPLAYS = 9
_LAUNCH_US = 1.5  # What a kernel of the library loses by not overlapping its neighbours' ends.


def is_product(node: fx.Node) -> bool:
    name = op_name(node)
    return name in _PRODUCTS or name.startswith(("_scaled_dot_product", "_scaled_mm"))


def slower_products(
    flow: Dataflow, ours: Collection[fx.Node], workshop: Workshop, device: torch.device
) -> dict[fx.Node, str]:
    """Those to leave to the library, each with the reason."""
    kinds: dict[str, list[fx.Node]] = {}
    for node in filter(is_product, ours):
        if workshop.target.arch not in _MEASURED or not _is_known_fast(node):
            kinds.setdefault(signature(node), []).append(node)
    regions = {key: region for key, nodes in kinds.items() if (region := flow.region(nodes[:1]))}
    for region in regions.values():
        with suppress(CodegenError):
            workshop.start(region.graph)
    slower: dict[fx.Node, str] = {}
    for key, region in regions.items():
        try:
            own, theirs = _times(key, region, workshop, device)
        except CodegenError as error:
            slower |= dict.fromkeys(kinds[key], str(error))
            continue
        shapes = " x ".join(str(list(example(arg).shape)) for arg in _factors(region.ops[0]))
        reason = f"the library takes {theirs:.1f} us for {shapes}, and our kernel {own:.1f}"
        for node in kinds[key]:
            saved = _fusion_us(node, flow, ours, workshop.target.machine.bytes_per_us)
            if own > theirs + _LAUNCH_US + saved:
                slower[node] = reason
    return slower


def _is_known_fast(node: fx.Node) -> bool:
    """Racing costs seconds. A 16-bit product that TMA can feed is level with the library.

    So is attention under a mask, which alone would have to be read, and in place often need not.
    """
    factors = list(map(example, _factors(node)))
    is_masked = sum(isinstance(arg, fx.Node) for arg in node.args) == 4
    width = hint(factors[0].shape[-1])
    return (op_name(node) in ("mm", "addmm") or (is_masked and width in (32, 64, 128))) and all(
        factor.dtype in (torch.float16, torch.bfloat16)
        and sorted(hint(step) % 8 for step in factor.stride()[-2:]) == [0, 1]
        and hint(factor.storage_offset()) % 8 == 0
        for factor in factors
    )


def _factors(node: fx.Node) -> list[fx.Node]:
    tensors = [arg for arg in node.args if isinstance(arg, fx.Node) and not is_number(arg)]
    return tensors[1:3] if "add" in op_name(node) else tensors[:2]


def _fusion_us(node: fx.Node, flow: Dataflow, ours: Collection[fx.Node], rate: float) -> float:
    """The pass that a product saves if only pointwise ops lie between it and the next ones."""
    chain, unseen = set(), [r for result in results_of(node) for r in flow.readers[result]]
    while unseen:
        reader = unseen.pop()
        if reader in chain or (reader.op == "call_function" and is_product(reader)):
            continue
        if reader not in ours or torch.Tag.pointwise not in reader.target.tags:  # type: ignore[union-attr]
            return 0
        chain.add(reader)
        unseen += flow.readers[reader]
    result = example(results_of(node)[0])
    return _LAUNCH_US + 2 * hint(result.numel()) * int(result.itemsize) / rate if chain else 0


def _times(key: str, region: Region, workshop: Workshop, device: torch.device) -> list[float]:
    """Ours and the library's. They are kept, so that a later run makes the same choice."""
    run = workshop.finish(region.graph)
    sizes = [[hint(size) for size in example(arg).shape] for arg in region.inputs]
    precision = str(torch.backends.cuda.matmul.fp32_precision)
    setting = torch.cuda.get_device_name(device), torch.__version__, precision
    path = cache_path("products", key, str(sizes), workshop.start(region.graph).digest, *setting)
    with suppress(OSError, ValueError, TypeError):
        own, theirs = map(float, json.loads(path.read_text()))
        return [own, theirs]
    with torch.cuda.device(device), torch.no_grad(), torch.autocast("cuda", enabled=False):
        values = {arg: _sample(example(arg)) for arg in region.inputs}
        buffers = [layout.buffer(values[arg]) for arg, layout in region.inputs.items()]
        if region.sizes is not None:
            given = map(size_sources(region.ops[0].graph).__getitem__, region.sizes)
            shape = [hint(example(n) if d is None else example(n).shape[d]) for n, d in given]
            buffers.insert(0, torch.empty([*shape, 0], dtype=torch.uint8, device=device))
        times = race(lambda: run(*buffers), lambda: _in_pytorch(region, dict(values)))
    replace_file(path, json.dumps(times).encode())
    return times


def _sample(like: torch.Tensor) -> torch.Tensor:
    """Random, since a GPU multiplies zeros faster; but not from the user's generator."""
    sizes, steps = (list(map(hint, numbers)) for numbers in (like.shape, like.stride()))
    offset = hint(like.storage_offset())
    spans = [(size - 1) * step for size, step in zip(sizes, steps, strict=True)]
    count = offset + max(sum(spans), 0) + max(steps, default=0) + 1  # With the last row's gap.
    generator = torch.Generator(like.device).manual_seed(0)
    noise = torch.randn(count, generator=generator, dtype=torch.bfloat16, device=like.device)
    return noise.to(like.dtype).as_strided(sizes, steps, offset)


def _in_pytorch(region: Region, values: dict[fx.Node, Any]) -> None:
    for node in region.body:
        args, kwargs = fx.node.map_arg(
            (node.args, node.kwargs),
            lambda arg: hint(example(arg)) if is_number(arg) else values[arg],
        )
        values[node] = node.target(*args, **kwargs)  # type: ignore[operator]


def race(*calls: Callable[[], object], replays: int = _REPLAYS) -> list[float]:
    """Median microseconds of device time. The cache is cold, as it is for a model's weights."""
    graphs = []
    for call in calls:
        call()
        graphs.append(capture(call)[0])
    flush = torch.empty(_FLUSH_BYTES // 4, dtype=torch.float32, device="cuda")
    events: list[list[Any]] = [[] for _ in graphs]
    for _ in range(replays):
        for graph, pairs in zip(graphs, events, strict=True):
            pairs.append([torch.Event(enable_timing=True) for _ in range(2)])
            flush.zero_()
            pairs[-1][0].record()
            graph.replay()
            pairs[-1][1].record()
    torch.cuda.synchronize()
    return [1e3 * statistics.median(a.elapsed_time(b) for a, b in pairs) for pairs in events]
