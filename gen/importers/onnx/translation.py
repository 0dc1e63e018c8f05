"""Walks the nodes of a graph, of its subgraphs and of the functions that it calls."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import zip_longest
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
from ....ir.names import printable
from .files import dtype_of, tensor_bytes
from .folding import FoldingBuilder
from .rule import RULES, Call
from .schemas import Schema, find_schema

MAX_NESTING = 40
MAX_STEPS = 300_000  # Functions and loops multiply, so a small file can hold any number.


@dataclass(frozen=True)
class Scope:
    opsets: Mapping[str, int]
    # None stands for what a refused node would have made, and for an input that is left out.
    values: MutableMapping[str, Value | None] = field(default_factory=dict)
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)  # The caller's.
    absent: frozenset[str] = frozenset()  # A function's inputs that its caller left out.
    prefix: str = ""  # Of the names of its values.
    callers: tuple[str, ...] = ()  # The nodes that it lies within, as messages name them.
    repeats: int = 1  # How often the loops around it are sure to run it.


class _Incomplete(Exception):
    """A subgraph lacks an output, for a reason that has been noted."""


def label(name: str | bytes) -> str:
    """Protocol buffers give bytes for a string that is not UTF-8."""
    return (name.decode(errors="backslashreplace") if isinstance(name, bytes) else name) or "''"


def opsets_of(owner: ModelProto | FunctionProto) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in owner.opset_import}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _function_key(node: NodeProto) -> tuple[str, str, str]:
    return _domain(node.domain), node.op_type, node.overload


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
        self._counts: dict[tuple[str, str, str], int] = {}
        self._refusals: dict[str, None] = {}
        self._steps = 0

    @contextmanager
    def noting_refusal(self, subject: str, scope: Scope) -> Iterator[None]:
        """The walk goes on past what is unsupported, so that one message lists it all."""
        try:
            yield
        except GraphError as error:
            raise GraphError(f"{subject}: {error}") from None
        except UnsupportedError as error:
            self._refusals[": ".join([*scope.callers, subject, str(error)])] = None
        except _Incomplete:
            pass

    def whole_graph(self, graph: GraphProto, scope: Scope) -> list[Value]:
        with suppress(_Incomplete):
            outputs = self._graph(graph, scope)
            if not self._refusals:
                return outputs
        parts = "1 part is" if len(self._refusals) == 1 else f"{len(self._refusals)} parts are"
        raise UnsupportedError("\n  ".join([f"{parts} not supported:", *self._refusals]))

    def _graph(self, graph: GraphProto, scope: Scope) -> list[Value]:
        outputs = [info.name for info in graph.output]
        nodes, needed = _live(graph.node, outputs)
        own = scope.values.maps[0] if isinstance(scope.values, ChainMap) else scope.values
        firsts: dict[str, TensorProto] = {}
        for tensor in graph.initializer:
            if (first := firsts.setdefault(tensor.name, tensor)) is not tensor and first != tensor:
                raise GraphError(f"two different initializers are called {tensor.name!r:.100}")
            if tensor.name in needed and tensor.name not in own:
                scope.values[tensor.name] = None
                with self.noting_refusal(f"initializer {tensor.name!r}", scope):
                    stored = scope.values[tensor.name] = self._tensor(tensor)
                    self._christen(stored, tensor.name, scope)
        for sparse in graph.sparse_initializer:
            scope.values[sparse.values.name] = None
            with self.noting_refusal(f"initializer {sparse.values.name!r}", scope):
                raise UnsupportedError("graphs have no sparse tensors")
        self._walk(nodes, needed, scope)
        values = [value for name in outputs if (value := _look_up(name, scope)) is not None]
        if len(values) < len(outputs):
            raise _Incomplete
        return values

    def _subgraph(
        self, outer: Scope, graph: GraphProto, inputs: Sequence[Value], repeats: int = 1
    ) -> list[Value]:
        if len(inputs) != len(graph.input):
            raise GraphError(f"its subgraph takes {len(graph.input)} inputs, not {len(inputs)}")
        scope = replace(outer, values=ChainMap({}, outer.values), repeats=outer.repeats * repeats)
        scope.values.update(zip((info.name for info in graph.input), inputs, strict=True))
        return self._graph(graph, scope)

    def _christen(self, value: Value, name: str, scope: Scope) -> None:
        self._builder.christen(value, scope.prefix + label(name), is_reserved=not scope.callers)

    def _tensor(self, tensor: TensorProto) -> Value:
        data = tensor_bytes(tensor, self._file)
        return self._builder.stored(dtype_of(tensor.data_type), tensor.dims, data)

    def _expanded(self, nodes: Sequence[NodeProto], depth: int) -> int:
        """How many they are with their functions' nodes, counted before any is translated."""
        if depth > MAX_NESTING:
            raise GraphError(f"functions and loops nest too deeply: the limit is {MAX_NESTING}")
        keys = map(_function_key, nodes) if self._functions else ()
        called = [key for key in keys if key in self._functions]
        for key in called:
            if key not in self._counts:
                self._counts[key] = self._expanded(self._functions[key].node, depth + 1)
        return len(nodes) + sum(self._counts[key] for key in called)

    def _walk(self, nodes: Sequence[NodeProto], needed: set[str], scope: Scope) -> None:
        builder = self._builder
        self._steps += len(nodes)
        if max(self._steps, scope.repeats * self._expanded(nodes, len(scope.callers))) > MAX_STEPS:
            raise GraphError(f"functions and loops expand past the limit of {MAX_STEPS:,} nodes")
        for node in nodes:
            first = next(filter(None, node.output))
            subject = f"node {label(node.name or first)!r} ({printable(label(node.op_type))})"
            builder.stem = scope.prefix + label(first)
            inner = replace(scope, prefix=f"{builder.stem}/", callers=(*scope.callers, subject))
            count = len(builder.nodes)
            results: Sequence[Value | None] = ()
            with self.noting_refusal(subject, scope):
                results = self._node(node, [name in needed for name in node.output], inner)
            newest = next(reversed(builder.nodes)) if len(builder.nodes) > count else None
            for name, value in zip_longest(node.output, results[: len(node.output)]):
                if name and name in scope.values and not scope.callers:
                    raise GraphError(f"{subject}: {name!r:.100} is already defined")
                scope.values[name] = value
                if name and value is not None and value.name == newest:
                    self._christen(value, name, scope)

    def _node(self, node: NodeProto, wanted: list[bool], scope: Scope) -> Sequence[Value | None]:
        """Gives nothing if the op is supported, but follows one that is not."""
        domain = _domain(node.domain)
        attributes = {
            a.name: scope.attributes[a.ref_attr_name] if a.ref_attr_name else a
            for a in node.attribute
            if not a.ref_attr_name or a.ref_attr_name in scope.attributes
        }
        if len({a.name for a in node.attribute}) < len(node.attribute):
            raise GraphError("it gives an attribute twice")
        inputs = [_look_up(name, scope) if name else None for name in node.input]
        if function := self._functions.get(_function_key(node)):
            defaults = {attribute.name: attribute for attribute in function.attribute_proto}
            return self._expand(function, node, defaults | attributes, wanted, scope)
        if domain not in scope.opsets:
            raise UnsupportedError(f"the model imports no opset for the domain {domain!r:.60}")
        schema = find_schema(domain, node.op_type, scope.opsets[domain])
        has_rule = not domain and node.op_type in RULES
        if not has_rule and not schema.has_body:
            raise UnsupportedError("this op has no translation")
        schema.check(node, attributes, scope.absent)
        given = (name for name in node.input if name and name not in scope.absent)
        if any(scope.values[name] is None for name in given):
            return ()
        dtypes = schema.output_dtypes(inputs, len(wanted))
        attributes = {**schema.defaults, **attributes}
        if not has_rule:
            body = schema.body(node, attributes, inputs)
            return self._expand(body, node, attributes, wanted, scope)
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
        except (ArithmeticError, LookupError, TypeError, ValueError):
            # Ranks, lengths and types that ONNX forbids, which the rules do not each test for.
            listed = ", ".join(str(value.type) for value in inputs if value is not None)
            raise GraphError(f"its attributes and its inputs ({listed}) do not fit") from None
        return [results] if isinstance(results, Value) else results

    def _expand(
        self,
        function: FunctionProto,
        node: NodeProto,
        attributes: Mapping[str, AttributeProto],
        wanted: list[bool],
        outer: Scope,
    ) -> list[Value | None]:
        if len(node.input) > len(function.input) or any(wanted[len(function.output) :]):
            raise GraphError("it has more inputs or outputs than its function")
        passed = dict(zip_longest(function.input, node.input, fillvalue=""))
        scope = replace(
            outer,
            opsets={**outer.opsets, **opsets_of(function)},
            values={name: outer.values[given] if given else None for name, given in passed.items()},
            attributes=attributes,
            absent=frozenset(
                n for n, given in passed.items() if not given or given in outer.absent
            ),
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
