"""Walks the nodes of a graph, of its subgraphs and of the functions that it calls."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    helper,
)

from ....ir.builder import Value
from ....ir.errors import GraphError, UnsupportedError
from .files import dtype_of, tensor_bytes
from .folding import FoldingBuilder
from .rule import RULES, Call
from .schemas import Schema, find_schema

MAX_NESTING = 40
MAX_STEPS = 1_000_000  # Functions and loops multiply, so a small file can hold any number.


@dataclass(frozen=True)
class Scope:
    opsets: Mapping[str, int]
    # None stands for what a refused node would have made, and for an input that is left out.
    values: MutableMapping[str, Value | None] = field(default_factory=dict)
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)  # The caller's.
    absent: frozenset[str] = frozenset()  # A function's inputs that its caller left out.
    prefix: str = ""
    depth: int = 0


def label(name: str | bytes) -> str:
    """Protocol buffers give bytes for a string that is not UTF-8."""
    text = name.decode(errors="replace") if isinstance(name, bytes) else name
    return text if text.isprintable() and text else ascii(text)


def opsets_of(owner: ModelProto | FunctionProto) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in owner.opset_import}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _reads(node: NodeProto) -> Iterator[str]:
    """Its inputs, and all that its subgraphs could take from outside."""
    yield from node.input
    for attribute in node.attribute:
        if attribute.type == AttributeProto.GRAPH:
            yield from (info.name for info in attribute.g.output)
            yield from (name for inner in attribute.g.node for name in _reads(inner))


def _live(nodes: Sequence[NodeProto], outputs: Iterable[str]) -> tuple[list[NodeProto], set[str]]:
    needed, live = set(outputs) - {""}, []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.output):
            live.append(node)
            needed.update(filter(None, _reads(node)))
    return live[::-1], needed


def _python_value(attribute: AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


class Translator:
    def __init__(self, builder: FoldingBuilder, model: ModelProto, file: Path | None) -> None:
        self._builder = builder
        self._file = file
        self._functions = {(_domain(f.domain), f.name, f.overload): f for f in model.functions}
        self._refusals: list[str] = []
        self._steps = 0

    @contextmanager
    def noting_refusal(self, subject: str, scope: Scope | None = None) -> Iterator[None]:
        """At the top level the walk goes on, so that one message lists all that is unsupported."""
        try:
            yield
        except GraphError as error:
            raise GraphError(f"{subject}: {error}") from None
        except UnsupportedError as error:
            if scope and scope.depth:
                raise UnsupportedError(f"{subject}: {error}") from None
            self._refusals.append(f"{subject}: {error}")

    def whole_graph(self, graph: GraphProto, scope: Scope) -> list[Value]:
        outputs = self._graph(graph, scope)
        if count := len(self._refusals):
            parts = "1 part is" if count == 1 else f"{count} parts are"
            raise UnsupportedError("\n  ".join([f"{parts} not supported:", *self._refusals]))
        return outputs

    def _graph(self, graph: GraphProto, scope: Scope) -> list[Value]:
        outputs = [info.name for info in graph.output]
        nodes, needed = _live(graph.node, outputs)
        own = scope.values.maps[0] if isinstance(scope.values, ChainMap) else scope.values
        for tensor in graph.initializer:
            if tensor.name in needed and tensor.name not in own:
                scope.values[tensor.name] = None
                with self.noting_refusal(f"initializer {tensor.name!r}", scope):
                    value = scope.values[tensor.name] = self._tensor(tensor)
                    self._builder.christen(
                        value, scope.prefix + label(tensor.name), not scope.depth
                    )
        for sparse in graph.sparse_initializer:
            scope.values[sparse.values.name] = None
            with self.noting_refusal(f"initializer {sparse.values.name!r}", scope):
                raise UnsupportedError("graphs have no sparse tensors")
        self._walk(nodes, needed, scope)
        return [value for name in outputs if (value := _look_up(name, scope)) is not None]

    def _subgraph(self, outer: Scope, graph: GraphProto, inputs: Sequence[Value]) -> list[Value]:
        if len(inputs) != len(graph.input):
            raise GraphError(f"its subgraph takes {len(graph.input)} inputs, not {len(inputs)}")
        given: dict[str, Value | None] = {
            i.name: x for i, x in zip(graph.input, inputs, strict=True)
        }
        stem = self._builder.stem
        values = ChainMap(given, outer.values)
        outputs = self._graph(
            graph, replace(outer, values=values, prefix=f"{stem}/", depth=outer.depth + 1)
        )
        self._builder.stem = stem
        return outputs

    def _tensor(self, tensor: TensorProto) -> Value:
        data = tensor_bytes(tensor, self._file)
        return self._builder.stored(dtype_of(tensor.data_type), tensor.dims, data)

    def _walk(self, nodes: Sequence[NodeProto], needed: set[str], scope: Scope) -> None:
        builder = self._builder
        for node in nodes:
            self._steps += 1
            if scope.depth > MAX_NESTING or self._steps > MAX_STEPS:
                raise GraphError("functions and loops nest too deeply, or expand too far")
            first = next(filter(None, node.output))
            builder.stem = scope.prefix + label(first)
            results: Sequence[Value | None] = [None] * len(node.output)
            count = len(builder.nodes)
            op = label(node.op_type)
            subject = f"its {op}" if scope.depth else f"node {node.name or first!r} ({op})"
            with self.noting_refusal(subject, scope):
                results = (
                    self._node(node, [name in needed for name in node.output], scope) or results
                )
            for name, value in zip(node.output, results, strict=False):
                scope.values[name] = value
                is_new = value is not None and len(builder.nodes) > count
                if (
                    value is not None
                    and name
                    and is_new
                    and value.name == next(reversed(builder.nodes))
                ):
                    builder.christen(value, scope.prefix + label(name), not scope.depth)
                    count = len(builder.nodes)

    def _node(self, node: NodeProto, wanted: list[bool], scope: Scope) -> Sequence[Value | None]:
        """Gives nothing if the op is supported, but follows one that is not."""
        domain = _domain(node.domain)
        attributes = {
            a.name: scope.attributes[a.ref_attr_name] if a.ref_attr_name else a
            for a in node.attribute
            if not a.ref_attr_name or a.ref_attr_name in scope.attributes
        }
        inputs = [_look_up(name, scope) if name else None for name in node.input]
        follows_refusal = bool(self._refusals) and any(
            name not in scope.absent and scope.values.get(name, True) is None
            for name in filter(None, _reads(node))
        )
        if function := self._functions.get((domain, node.op_type, node.overload)):
            defaults = {attribute.name: attribute for attribute in function.attribute_proto}
            if follows_refusal:
                return ()
            return self._expand(function, inputs, defaults | attributes, wanted, scope)
        if domain not in scope.opsets:
            raise UnsupportedError(f"the model imports no opset for the domain {domain!r:.60}")
        schema = find_schema(domain, node.op_type, scope.opsets[domain])
        has_rule = not domain and node.op_type in RULES
        if not has_rule and not schema.has_body:
            raise UnsupportedError("this op has no translation")
        schema.check(node, attributes, scope.absent)
        if follows_refusal:
            return ()
        dtypes = schema.output_dtypes(inputs, len(wanted))
        attributes = {**schema.defaults, **attributes}
        if not has_rule:
            body = schema.body(node, attributes, inputs)
            return self._expand(body, inputs, attributes, wanted, scope)
        results = self._apply_rule(node, schema, inputs, attributes, scope)
        if any(wanted[len(results) :]):
            raise UnsupportedError(f"only {len(results)} of its outputs can be computed")
        return [
            self._builder.convert(value, dtype or value.dtype)
            for value, dtype in zip(results, dtypes, strict=False)
        ]

    def _apply_rule(
        self,
        node: NodeProto,
        schema: Schema,
        inputs: list[Value | None],
        attributes: Mapping[str, AttributeProto],
        scope: Scope,
    ) -> Sequence[Value]:
        call = Call(
            self._builder,
            node.op_type,
            schema.definition.since_version,
            {name: _python_value(attribute) for name, attribute in attributes.items()},
            len(node.output),
            self._tensor,
            partial(self._subgraph, scope),
        )
        try:
            results = RULES[node.op_type](call, *inputs)
        except (ArithmeticError, LookupError, ValueError):
            # Ranks and lengths that ONNX forbids, which the rules do not each test for.
            listed = ", ".join(str(value.type) for value in inputs if value is not None)
            raise GraphError(f"its attributes and its inputs ({listed}) do not fit") from None
        return [results] if isinstance(results, Value) else results

    def _expand(
        self,
        function: FunctionProto,
        inputs: Sequence[Value | None],
        attributes: Mapping[str, AttributeProto],
        wanted: list[bool],
        outer: Scope,
    ) -> list[Value | None]:
        if len(inputs) > len(function.input) or any(wanted[len(function.output) :]):
            raise GraphError("it has more inputs or outputs than its function")
        values = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
        scope = Scope(
            {**outer.opsets, **opsets_of(function)},
            values,
            attributes,
            frozenset(name for name, value in values.items() if value is None),
            f"{self._builder.stem}/",
            outer.depth + 1,
        )
        outputs = [
            name * is_wanted for name, is_wanted in zip(function.output, wanted, strict=False)
        ]
        self._walk(*_live(function.node, outputs), scope)
        return [_look_up(name, scope) if name else None for name in outputs]


def _look_up(name: str, scope: Scope) -> Value | None:
    if name not in scope.values:
        raise GraphError(f"nothing defines {name!r:.100} before it is used")
    return scope.values[name]
