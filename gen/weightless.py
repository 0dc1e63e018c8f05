"""A graph as a bundle keeps it: its weights become inputs, since the bundle has them already."""

from collections.abc import Mapping, Sequence

from ..ir.graph import Graph, Node
from ..ir.ops.sources import Constant, Tensor
from ..ir.plan import Plan

_MOST_REPEATED_BYTES = 1024  # Of one tensor.


def without_weights(graphs: Sequence[Graph], plan: Plan) -> tuple[Graph, dict[str, str]]:
    """The first of the forms that can do without, and the constant that each new input stands for.

    Where a weight was folded, say into its transpose, only the simplified form has what was stored.
    """
    constants = {data: buffer.name for buffer, data in plan.constants.items()}
    for graph in map(Graph.pruned, graphs):
        ops = {
            n.name: n.op.primitive() if isinstance(n.op, Constant) else n.op for n in graph.nodes
        }
        stored = {name: op.data for name, op in ops.items() if isinstance(op, Tensor)}
        if all(data in constants or len(data) <= _MOST_REPEATED_BYTES for data in stored.values()):
            break
    weights = {name: constants[data] for name, data in stored.items() if data in constants}
    inputs = graph.inputs | {name: graph.types[name] for name in weights}
    nodes = tuple(node for node in graph.nodes if node.name not in weights)
    return Graph(name=graph.name, inputs=inputs, nodes=nodes, outputs=graph.outputs), weights


def with_weights(graph: Graph, weights: Mapping[str, bytes]) -> Graph:
    """With these inputs as stored tensors again."""
    nodes = []
    for name, data in weights.items():
        declared = graph.inputs[name]
        op = Tensor(op="tensor", dtype=declared.dtype, shape=declared.concrete_shape({}), data=data)
        nodes.append(Node(name=name, op=op, args=(), type=op.infer(), source=name))
    inputs = {name: declared for name, declared in graph.inputs.items() if name not in weights}
    return Graph(
        name=graph.name, inputs=inputs, nodes=(*nodes, *graph.nodes), outputs=graph.outputs
    )
