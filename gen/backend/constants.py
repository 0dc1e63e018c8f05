"""Turns stored numbers into fills, which cost a kernel nothing and need no copy to the GPU."""

from __future__ import annotations

import operator

import torch
from torch import fx

from .nodes import example, tensors_of

_aten = torch.ops.aten


def fold_numbers(module: fx.GraphModule, graph: fx.Graph) -> None:
    """`torch.tensor(0.0, device="cuda")` is traced as a copy of a tensor that is on the CPU."""
    for node in graph.find_nodes(op="call_function", target=_aten.lift_fresh_copy.default):
        (source,) = node.all_input_nodes
        if source.op != "get_attr" or example(node).dim():
            continue
        number = operator.attrgetter(str(source.target))(module).item()
        devices = {tensor.device for user in node.users for tensor in tensors_of(user)}
        is_private = all(user.op != "output" for user in node.users)
        if len(devices) == 1 and is_private and example(node).is_cpu:
            with example(node).fake_mode:
                node.meta["val"] = torch.empty((), dtype=example(node).dtype, device=devices.pop())
        node.target, node.args = _aten.full.default, ([], number)
        node.kwargs = {"dtype": example(node).dtype, "device": example(node).device}
        if not source.users:
            graph.erase_node(source)
