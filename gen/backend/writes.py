"""Turns a functional update of part of an input back into a write to that part.

AOTAutograd spells `cache[:, at] = new` as a whole new cache, and copies that over the old one.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import fx

from .nodes import aliases, example

_aten = torch.ops.aten
_IN_PLACE: dict[Any, Any] = {
    _aten.index_put.default: _aten.index_put_.default,
    _aten.index_copy.default: _aten.index_copy_.default,
    _aten.index_add.default: _aten.index_add_.default,
    _aten.scatter.src: _aten.scatter_.src,
}
_VIEWS: dict[Any, Any] = {
    _aten.slice_scatter.default: _aten.slice.Tensor,
    _aten.select_scatter.default: _aten.select.int,
}


def _views_of(node: fx.Node) -> Iterator[fx.Node]:
    unseen = [node]
    while unseen:
        yield (view := unseen.pop())
        unseen += filter(aliases, view.users)


def write_in_place(graph: fx.Graph) -> None:
    position = {node: number for number, node in enumerate(graph.nodes)}
    for copy in graph.find_nodes(op="call_function", target=_aten.copy_.default):
        whole, update = copy.args[:2]
        updates: list[fx.Node] = []
        while _is_update(update) and (not updates or len(update.users) == 1):
            updates.insert(0, update)
            update = update.args[0]
        if update is whole and updates and _is_safe(whole, updates, copy, position):
            for update in updates:
                _rewrite(graph, update, whole, position)
            copy.replace_all_uses_with(whole)
            graph.erase_node(copy)


def _is_update(node: fx.Node) -> bool:
    return node.target in _IN_PLACE or node.target in _VIEWS


def _is_safe(
    whole: fx.Node, updates: list[fx.Node], copy: fx.Node, position: dict[fx.Node, int]
) -> bool:
    """The old contents must have no later reader, and the new ones must not leave the graph."""
    old, new = set(_views_of(whole)), set(_views_of(updates[-1]))
    readers = {user for view in old for user in view.users} - old - {copy, updates[0]}
    sources = {arg for update in updates for arg in _other_inputs(update)}
    leaving = {user for view in new for user in view.users} - {copy}
    return (
        whole.op == "placeholder"
        and str(example(whole).stride()) == str(example(updates[-1]).stride())
        and all(position[reader] < position[updates[0]] for reader in readers)
        and old.isdisjoint(sources)
        and all(position[user] < position[copy] for user in leaving)
        and not any(user.target is _aten.copy_.default for user in leaving)
    )


def _other_inputs(update: fx.Node) -> list[fx.Node]:
    found: list[fx.Node] = []
    fx.node.map_arg((update.args[1:], update.kwargs), found.append)
    return found


def _rewrite(
    graph: fx.Graph, update: fx.Node, whole: fx.Node, position: dict[fx.Node, int]
) -> None:
    with graph.inserting_before(update):
        if update.target in _IN_PLACE:
            args = (whole, *update.args[1:])
            written = graph.call_function(_IN_PLACE[update.target], args, update.kwargs)
        else:
            view, (_, part, *place) = _VIEWS[update.target], update.args
            written = graph.call_function(view, (whole, *place), update.kwargs)
            written.meta["val"] = view(example(whole), *fx.node.map_arg(place, example))
            position[written] = position[update]
            written = graph.call_function(_aten.copy_.default, (written, part))
    written.meta["val"] = example(written.all_input_nodes[0])
    position[written] = position[update]
    update.replace_all_uses_with(whole)
    graph.erase_node(update)
