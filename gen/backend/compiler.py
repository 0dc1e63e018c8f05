"""Compiles one graph of ATen ops: decides who runs each op, builds the regions, and joins them."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch.utils._python_dispatch import _disable_current_modes

from ...ir.errors import ArgumentError, CodegenError
from ..garbage import without_full_collections
from ..importers.fx import label
from .building import Workshop
from .constants import fold_numbers, fold_positions
from .cuda_graphs import Replayer, obstacle
from .host import host_program
from .nodes import Support, aliases, is_number, is_piece, results_of, size_hints, tensors_of
from .options import Options
from .products import is_product, slower_products
from .regions import Dataflow, Region, Step
from .report import Report
from .writes import write_in_place

_NO_GPU = 'no tensor is on a GPU; options={"simulate": "nvidia"} runs the kernels on the CPU'


@without_full_collections()  # A backward graph is compiled later, when it first runs.
def compile_graph(
    options: Options, phase: str, module: fx.GraphModule, example_inputs: Sequence[Any]
) -> Callable[[list[Any]], Any]:
    # AOTAutograd may come back to its own graph, so the rewriting is done on a copy.
    graph = fx.Graph()
    graph.output(graph.graph_copy(module.graph, {}))
    with _disable_current_modes():
        fold_numbers(module, graph)
        fold_positions(graph)
    write_in_place(graph)
    device = _device(graph, options)
    floating, ours, refused = _sort_nodes(graph, device)
    if device.type == "cpu" and not options.simulate:
        warnings.warn(f"codegen leaves a graph to PyTorch: {_NO_GPU}", stacklevel=1)
        refused |= dict.fromkeys(ours, _NO_GPU)
    flow, workshop = Dataflow(graph, floating), Workshop(options, device, size_hints(graph))
    with _disable_current_modes():  # From here, tensors are real.
        if options.products == "vendor":
            refused |= dict.fromkeys(filter(is_product, ours), 'products is "vendor"')
        elif options.products == "fastest" and device.type == "cuda":
            refused |= slower_products(flow, ours, workshop, device)
        steps = _build(flow, flow.steps(ours.keys() - refused.keys()), workshop, refused)
        regions = [step for step in steps if isinstance(step, Region)]
        # Nothing waits for the kernels here: they compile while Dynamo builds its guards.
        runners = {str(r.graph): workshop.start(r.graph).launcher.run for r in regions}
        program = host_program(module, flow, steps, runners, device)
    notes = []
    if options.cuda_graphs and device.type == "cuda":
        if reason := obstacle(graph, device):
            notes.append(f"not replayed as a CUDA graph: {reason}")
        else:
            program = Replayer(program, graph, device)
    if options.report is not None:
        compiled = Counter(label(op) for region in regions for op in region.ops)
        others = Counter((label(node), reason) for node, reason in refused.items())
        kernels = [kernel for region in regions for kernel in workshop.launches(region.graph)]
        options.report(Report(phase, compiled, others, kernels, notes))

    def run(args: list[Any]) -> Any:
        return program(args)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def _device(graph: fx.Graph, options: Options) -> torch.device:
    devices = (tensor.device for node in graph.nodes for tensor in tensors_of(node))
    gpu = next((device for device in devices if device.type == "cuda"), None)
    if gpu is not None and options.simulate:
        raise ArgumentError(f"simulate takes CPU tensors, but one is on {gpu}")
    return gpu or torch.device("cpu")


def _sort_nodes(
    graph: fx.Graph, device: torch.device
) -> tuple[set[fx.Node], dict[fx.Node, None], dict[fx.Node, str]]:
    """Views and sizes; the ops that we can compute, in order; and the rest, with reasons."""
    support = Support(graph, device)
    floating: set[fx.Node] = set()
    ours: dict[fx.Node, None] = {}
    refused: dict[fx.Node, str] = {}
    for node in graph.nodes:
        if node.op != "call_function":
            continue
        if is_piece(node):
            floating |= {node} if node.args[0] in floating else set()
        elif is_number(node) and not label(node).startswith("aten._local"):
            if node.users and _reads_only_sizes(node):
                floating.add(node)
        elif reason := support.refusal(node):
            if not aliases(node) and (tensors_of(node) or is_number(node)):
                refused[node] = reason
        elif aliases(node):
            floating.add(node)
        elif results_of(node):
            ours[node] = None
    return floating, ours, refused


def _reads_only_sizes(node: fx.Node) -> bool:
    return label(node).startswith("aten.sym_") or all(map(is_number, node.all_input_nodes))


def _build(
    flow: Dataflow, steps: list[Step], workshop: Workshop, refused: dict[fx.Node, str]
) -> list[fx.Node | Region]:
    """A region that the target refuses is halved, until the op at fault is left to PyTorch."""
    built: list[fx.Node | Region] = []
    unbuilt = steps[::-1]
    while unbuilt:
        if isinstance(step := unbuilt.pop(), fx.Node):
            built.append(step)
            continue
        try:
            if region := flow.region(step):
                workshop.start(region.graph)
                built.append(region)
        except CodegenError as error:
            if half := len(step) // 2:
                unbuilt += [step[half:], step[:half]]
            else:
                refused[step[0]] = str(error)
                built += dict.fromkeys([step[0], *results_of(step[0])])
    return built
