"""Makes a failing case smaller, one step at a time, for as long as it still fails."""

from contextlib import suppress
from dataclasses import replace

from codegen import Builder, GraphError
from codegen.ir.expr import Expr
from codegen.ir.types import TensorType

from .cases import without_unread_inputs


def shrink(case, still_fails, most_tries=200):
    tried = {case.text()}
    while smaller := next(filter(still_fails, _untried(case, tried, most_tries)), None):
        case = smaller
    return case


def _untried(case, tried, most):
    for change in _changes(case):
        with suppress(GraphError):
            smaller = _changed(case, **change)
            if len(tried) <= most and smaller.text() not in tried and smaller.is_valid():
                tried.add(smaller.text())
                yield smaller


def _changes(case):
    """Arguments of `_changed`, with the largest gains first."""
    graph = case.graph
    yield from ({"outputs": [name]} for name in graph.outputs)
    yield from ({"outputs": [node.name]} for node in graph.nodes)
    yield from ({"cut": node.name} for node in reversed(graph.nodes))
    for left_out in graph.outputs:
        yield {"outputs": [name for name in graph.outputs if name != left_out]}
    for node in graph.nodes:
        yield from ({"bypass": (node.name, operand)} for operand in node.operands)
    yield {"data": "normal"}
    yield from ({"resize": (Expr.of(name), size)} for name, size in case.sizes.items())
    fixed = {size.constant or 0 for type in graph.inputs.values() for size in type.shape}
    for size in sorted(fixed, reverse=True):
        yield from ({"resize": (size, less)} for less in (1, 2, size // 2) if 0 < less < size)


def _changed(case, outputs=None, cut=None, bypass=(None, None), resize=(None, None), data=None):
    """`cut` becomes an input. `bypass` and `resize` are each something and what replaces it."""

    def resized(value):
        if isinstance(value, tuple):
            return tuple(map(resized, value))
        is_that_size = isinstance(value, Expr) and resize[0] is not None and value == resize[0]
        return Expr.of(resize[1]) if is_that_size else value

    graph, builder = case.graph, Builder(case.graph.name)
    values = {
        name: builder.input(name, TensorType(type.dtype, resized(type.shape)))
        for name, type in graph.types.items()
        if name in graph.inputs or name == cut
    }
    for node in graph.nodes:
        if node.name == bypass[0]:
            values[node.name] = values[bypass[1]]
        elif node.name != cut:
            op = node.op.model_copy(update={k: resized(v) for k, v in vars(node.op).items()})
            args = [values[arg] if isinstance(arg, str) else arg for arg in node.args]
            values[node.name] = builder.apply(op, args, node.name)
    kept = graph.outputs if outputs is None else outputs
    graph = without_unread_inputs(builder.build(*map(values.__getitem__, kept)).pruned())
    if not graph.nodes:
        raise GraphError("nothing is left")
    sizes = {name: case.sizes[name] for name in graph.sizes}
    return replace(case, graph=graph, sizes=sizes, data=data or case.data)
