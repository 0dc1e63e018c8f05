"""Turns values that are known while compiling into fills and counts, which kernels get free."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import torch
from torch import fx

from ..importers.fx import label, op_name, writes
from .nodes import aliases, example, tensors_of
from .strides import is_dense, memory_order

_aten = torch.ops.aten
_MOST_BYTES = 1 << 26
_SEES_MEMORY = (
    "empty",
    "strided",
    "_reshape_alias",
    "view.dtype",
)  # And not only its operands' values.
_LOWEST_HALF = -65504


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


@contextmanager
def _one_thread() -> Iterator[None]:
    """Waking a pool for such small tensors takes far longer than the work."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@_one_thread()
def fold_positions(graph: fx.Graph) -> None:
    """Works out the integers and masks that depend on no input, and restates the plain ones.

    Models derive their masks from positions, by detours that would hide a causal mask's form.
    """
    known: dict[fx.Node, torch.Tensor] = {}
    for node in graph.nodes:
        if _is_foldable(node) and all(arg in known for arg in node.all_input_nodes):
            with suppress(RuntimeError, IndexError):  # Such an op is left to fail when it runs.
                known[node] = _evaluate(node, known)
    _harden_masks(graph, known)
    for node, value in known.items():
        if node.all_input_nodes and not aliases(node) and is_dense(example(node)):
            _restate(node, value.permute(memory_order(example(node))))
    for node in reversed(known):
        if not node.users:
            graph.erase_node(node)


def _evaluate(node: fx.Node, known: Mapping[fx.Node, torch.Tensor]) -> torch.Tensor:
    """What repeats along an axis is held, and computed on, only once."""
    op: Any = _aten.reshape.default if op_name(node) in ("view", "_unsafe_view") else node.target
    read = _core if torch.Tag.pointwise in op.tags else lambda value: value
    args, kwargs = fx.node.map_arg((node.args, node.kwargs), lambda arg: read(known[arg]))
    on_cpu = {"device": "cpu"} if "device" in kwargs else {}
    return _core(op(*args, **{**kwargs, **on_cpu})).expand(example(node).shape)


def _core(value: torch.Tensor) -> torch.Tensor:
    """With a length of 1 along each axis where nothing changes."""
    for dim in sorted(range(value.dim()), key=value.stride):
        first = value.narrow(dim, 0, 1)
        if not value.stride(dim) or torch.equal(value, first.expand_as(value)):
            value = first
    return value


def _harden_masks(graph: fx.Graph, known: Mapping[fx.Node, torch.Tensor]) -> None:
    """For cuDNN, PyTorch masks with a finite number, and only -inf lets tiles be skipped.

    The two give the same weights in any row that keeps a score.
    """
    keeps = cache(lambda mask: mask in known and bool(_core(known[mask]).any(-1).all()))
    for node in graph.find_nodes(op="call_function", target=_aten.where.self):
        mask, kept, fill = node.args
        if _number(kept) == 0 and _number(fill) <= _LOWEST_HALF and _is_bias(node) and keeps(mask):
            with graph.inserting_before(node):
                hard = graph.call_function(_aten.full.default, ([], -math.inf), fill.kwargs)
            hard.meta["val"] = example(fill)
            node.replace_input_with(fill, hard)
            if not fill.users:
                graph.erase_node(fill)


def _is_bias(node: fx.Node) -> bool:
    """Whether it is only added to attention's scores, row for row."""
    return all(
        _is_bias(user)
        if user.target is _aten.expand.default
        else str(user.target).startswith("aten._scaled_dot_product") and node not in user.args[:3]
        for user in node.users
    )


def _number(node: fx.Node) -> float:
    is_scalar = node.target in (_aten.scalar_tensor.default, _aten.full.default)
    number = node.args[-1] if is_scalar and not example(node).dim() else None
    return number if isinstance(number, int | float) else math.nan


def _restate(node: fx.Node, stored: torch.Tensor) -> None:
    """As a fill or a repeated count, if it is one. A view then gives it the strides that it had."""
    like, graph, core = example(node), node.graph, _core(stored)

    def call(op: Any, *args: Any, **kwargs: Any) -> fx.Node:
        with graph.inserting_before(node), like.fake_mode:
            made = graph.call_function(op, args, kwargs)
            made.meta["val"] = op(*fx.node.map_arg(args, example), **kwargs)
        return made

    where = {"dtype": like.dtype, "device": like.device}
    if (count := core.numel()) == 1:
        made = call(_aten.full.default, list(stored.shape), core.item(), **where)
    elif like.dtype is torch.int64 and core.flatten().tolist() == list(range(count)):
        made = call(_aten.view.default, call(_aten.arange.default, count, **where), [*core.shape])
        made = call(_aten.expand.default, made, list(stored.shape))
        made = call(_aten.clone.default, made, memory_format=torch.contiguous_format)
    else:
        return
    order = memory_order(like)
    node.target, node.kwargs = _aten.permute.default, {}
    node.args = made, [order.index(dim) for dim in range(like.dim())]


def _is_foldable(node: fx.Node) -> bool:
    """Floats are not, since the CPU may round them otherwise than the GPU."""
    like = example(node)
    return (
        node.op == "call_function"
        and isinstance(like, torch.Tensor)
        and not (like.is_floating_point() or like.is_complex())
        and all(isinstance(size, int) for size in like.shape)
        and 0 < like.numel() * like.itemsize <= _MOST_BYTES
        and label(node).startswith("aten.")
        and torch.Tag.nondeterministic_seeded not in getattr(node.target, "tags", ())
        and not (writes(node) or any(word in str(node.target) for word in _SEES_MEMORY))
    )
