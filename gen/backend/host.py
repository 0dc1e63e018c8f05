"""The host side of a compiled graph, as straight-line Python that FX prints."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any

import torch
from torch import fx

from .nodes import example, is_number, size_sources
from .regions import Dataflow, Region
from .strides import Layout, is_static, memory_order, reinterpret, with_order

Runner = Callable[..., Any]


def _named(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """FX finds a function by its module and name, unless it is one of a kind like this."""

    def call(*args: Any) -> Any:
        return function(*args)

    call.__name__ = call.__qualname__ = name
    return call


def _is_copy(step: fx.Node | Region) -> bool:
    if not isinstance(step, fx.Node) or step.target is not torch.ops.aten.copy_.default:
        return False
    into, source = (example(arg) for arg in step.args[:2])  # type: ignore[arg-type]
    is_whole = step.all_input_nodes[0].op == "placeholder" and not step.users
    return is_whole and isinstance(source, torch.Tensor) and str(into.shape) == str(source.shape)


class _Program:
    def __init__(self, flow: Dataflow, device: torch.device) -> None:
        self.graph = fx.Graph()
        self._flow = flow
        self._device = device
        self._sizes = size_sources(flow.graph)
        self._values: dict[fx.Node, fx.Node] = {}
        self._ours: set[fx.Node] = set()

    def _call(self, function: Callable[..., Any], *args: Any) -> fx.Node:
        if not hasattr(operator, function.__name__):
            function = _named(function, function.__name__.strip("_"))
        return self.graph.call_function(function, args)

    def value(self, node: fx.Node) -> fx.Node:
        """Makes a view, or a size, when it is first wanted."""
        unmade = [node]
        while unmade:
            wanted = unmade[-1]
            if wanted not in self._values and not self._view_at_once(wanted):
                if missing := [a for a in wanted.all_input_nodes if a not in self._values]:
                    unmade += missing
                    continue
                self.add_op(wanted)
            unmade.pop()
        return self._values[node]

    def _view_at_once(self, node: fx.Node) -> bool:
        """A chain of views takes one step, where we laid out the base and so know its strides."""
        view, sources = example(node), self._flow.sources[node]
        if len(sources) != 1 or not sources <= self._ours or not isinstance(view, torch.Tensor):
            return False
        (base,) = sources
        if not is_static(view) or not is_static(example(base)):
            return False
        place = tuple(view.shape), view.stride(), view.storage_offset()
        self._values[node] = self._call(reinterpret, self._values[base], *place)
        return True

    def add_op(self, node: fx.Node) -> None:
        self._values[node] = self.graph.node_copy(node, self.value)

    def add_copies(self, copies: Sequence[Any]) -> None:
        """One launch for many, as after an optimiser's step."""
        written = {copy.args[0] for copy in copies}
        if len(copies) == 1 or any(
            written & (self._flow.sources[copy] - {copy.args[0]}) for copy in copies
        ):
            for copy in copies:
                self.add_op(copy)
            return
        by_kind: dict[Any, list[Any]] = {}
        for copy in copies:
            kind = tuple((example(arg).dtype, example(arg).device) for arg in copy.args[:2])
            by_kind.setdefault(kind, []).append([self.value(arg) for arg in copy.args[:2]])
        for pairs in by_kind.values():
            lists = tuple(map(list, zip(*pairs, strict=True)))
            self.graph.call_function(torch.ops.aten._foreach_copy_.default, lists)

    def add_region(self, region: Region, run: Runner) -> None:
        arguments = [self._buffer(*item) for item in region.inputs.items()]
        if region.sizes is not None:
            shape: Any = [*map(self._size, region.sizes), 0]
            options: Any = {"dtype": torch.uint8, "device": self._device}
            arguments.insert(0, self.graph.call_function(torch.empty, (shape,), options))
        results = self.graph.call_function(_named(run, region.graph.name), tuple(arguments))
        for number, node in enumerate(region.outputs):
            result, expected = results, example(node)
            if len(region.outputs) > 1:
                result = self._call(operator.getitem, results, number)
            order = memory_order(expected)
            if is_static(expected):
                if expected.stride() != torch.empty(expected.shape, device="meta").stride():
                    place = tuple(expected.shape), expected.stride(), 0
                    result = self._call(reinterpret, result, *place)
            elif order != sorted(order):
                result = self._call(with_order, result, order)
            self._values[node] = result
            self._ours.add(node)

    def _buffer(self, node: fx.Node, layout: Layout) -> fx.Node:
        value = self.value(node)
        if example(node).device != self._device:  # A number that PyTorch keeps on the CPU.
            value = self.graph.call_method("to", (value, self._device))
        return value if layout.is_plain else self._call(layout.buffer, value)

    def _size(self, symbol: str) -> fx.Node:
        node, dim = self._sizes[symbol]
        value = self.value(node)
        return value if is_number(node) else self.graph.call_method("size", (value, dim))


def host_program(
    module: fx.GraphModule,
    flow: Dataflow,
    steps: Sequence[fx.Node | Region],
    runners: Mapping[str, Runner],
    device: torch.device,
) -> Callable[[list[Any]], Any]:
    """The function empties the list of inputs, so that each is freed after its last use."""
    program = _Program(flow, device)
    for are_copies, group in groupby(steps, _is_copy):
        if are_copies:
            program.add_copies(list(group))
            continue
        for step in group:
            if isinstance(step, Region):
                program.add_region(step, runners[str(step.graph)])
            else:
                program.add_op(step)
    program.graph.set_codegen(fx.graph._BoxedCodeGen())
    forward: Callable[[list[Any]], Any] = fx.GraphModule(module, program.graph).forward
    return forward
