"""Makes a graph of a YAML or JSON document, and says on which line it is wrong."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ...ir.builder import Builder, Value, node_error
from ...ir.dtypes import Scalar
from ...ir.errors import GraphError
from ...ir.graph import Graph
from ...ir.ops import make_op, suggestion
from ...ir.ops.base import Op, parse_number
from .document import Bare, Fields, Items, LineError, Typed

VERSION = 1
NODE_KEYS = ("name", "op", "args")
_TOP_KEYS = ["$schema", "version", "name", "inputs", "nodes", "outputs"]
_NULLS = ("", "~", "null", "Null", "NULL")


@dataclass(slots=True)
class _Entry:
    name: str
    op: Op
    args: list[Any]
    line: int

    def error(self, cause: str) -> LineError:
        return LineError(self.line, str(node_error(cause, self.name, self.op.op)))


def read_graph(document: Any, default_name: str) -> Graph:
    if not isinstance(document, Fields):
        found = "is empty" if _is_null(document) else "is not a mapping"
        raise LineError(1, f"the file {found}; a graph has inputs, nodes and outputs")
    _check_top_level(document)
    name = _name(document.get("name", default_name), document.lines.get("name", 1), "the name")
    builder = Builder(name)
    values = _read_inputs(document, builder)
    entries = _read_entries(document, values)
    for entry in entries.values():
        entry.args = [_argument(arg, entry, values, entries) for arg in entry.args]
    for entry in _in_order(entries):
        args = [values[arg] if isinstance(arg, str) else arg for arg in entry.args]
        try:
            values[entry.name] = builder.apply(entry.op, args, entry.name)
        except GraphError as error:
            raise LineError(entry.line, str(error)) from None
    outputs = _read_outputs(document, values)
    try:
        return builder.build(*outputs)
    except GraphError as error:
        raise LineError(document.lines.get("inputs", 1), str(error)) from None


def _is_null(value: Any) -> bool:
    return value is None or (isinstance(value, Bare) and value in _NULLS)


def _name(value: Any, line: int, role: str) -> str:
    if not isinstance(value, str):
        raise LineError(line, f"{role} must be one word or string, not a list or a mapping")
    if not value or (isinstance(value, Typed) and value == "null"):
        raise LineError(line, f"{role} is empty")
    return str(value)


def _listed(value: Any) -> list[Any]:
    """One item may stand for a list of it."""
    return value if isinstance(value, list) else [] if value == "" else [value]


def _check_top_level(document: Fields) -> None:
    if (version := document.get("version", str(VERSION))) not in (f"{VERSION}", f"{VERSION}.0"):
        cause = f"version {version!s:.60} is not known; this release reads version {VERSION}"
        raise LineError(document.lines["version"], cause)
    for key in document:
        if key not in _TOP_KEYS:
            hint = suggestion(key, _TOP_KEYS) or f"; a graph has {', '.join(_TOP_KEYS[1:])}"
            raise LineError(document.lines[key], f"unknown key {key!r:.60}{hint}")


def _read_inputs(document: Fields, builder: Builder) -> dict[str, Value]:
    inputs = document.get("inputs")
    if _is_null(inputs):
        return {}
    if not isinstance(inputs, Fields):
        cause = "inputs must map each name to a type, as in x: f32[tokens, 64]"
        raise LineError(document.lines["inputs"], cause)
    values = {}
    for name, declared in inputs.items():
        line = inputs.lines[name]
        if not isinstance(declared, str) or _is_null(declared):
            raise LineError(line, f"input {name!r} needs a type such as f32[tokens, 64]")
        try:
            values[name] = builder.input(_name(name, line, "an input's name"), str(declared))
        except GraphError as error:
            raise LineError(line, str(error)) from None
    return values


def _read_entries(document: Fields, inputs: Mapping[str, Value]) -> dict[str, _Entry]:
    nodes = document.get("nodes")
    if _is_null(nodes):
        return {}
    if not isinstance(nodes, Items):
        cause = "nodes must be a list, as in - {name: y, op: exp, args: [x]}"
        raise LineError(document.lines["nodes"], cause)
    entries: dict[str, _Entry] = {}
    for node, line in zip(nodes, nodes.lines, strict=True):
        entry = _read_entry(node, line)
        if entry.name in inputs:
            raise entry.error("an input has this name already")
        if entries.setdefault(entry.name, entry) is not entry:
            raise entry.error(f"the node on line {entries[entry.name].line} has this name already")
    return entries


def _read_entry(node: Any, line: int) -> _Entry:
    if not isinstance(node, Fields):
        raise LineError(line, "a node must be a mapping, as in {name: y, op: exp, args: [x]}")
    for key in ("name", "op"):
        if key not in node:
            subject = f"node {node['name']!r:.60}" if "name" in node else "a node"
            raise LineError(line, f"{subject} has no {key!r}{_misspelling(node, key)}")
    name = _name(node["name"], line, "a node's name")
    op = _name(node["op"], line, f"the op of node {name!r}")
    attributes = {key: _attribute(key, node[key]) for key in node if key not in NODE_KEYS}
    try:
        return _Entry(name, make_op(op, attributes), _listed(node.get("args", "")), line)
    except GraphError as error:
        cause = str(error)
        if "args" not in node and (hint := _misspelling(node, "args", "inputs", "operands")):
            cause = f"has no 'args'{hint}"
        raise LineError(line, str(node_error(cause, name, op))) from None


def _misspelling(node: Fields, *spellings: str) -> str:
    close = [key for key in node if key not in NODE_KEYS and suggestion(key, list(spellings))]
    return f"; did you mean that by {close[0]!r}?" if close else ""


def _attribute(key: str, value: Any) -> Any:
    if isinstance(value, list):
        return tuple(_attribute(key, item) for item in value)
    if not isinstance(value, Bare):
        return value
    if key == "data":  # Base64 can look like a number.
        return str(value)
    if value in _NULLS:
        return None
    # `inf` may be the name of a size. Where it is not, the op reads it as a number.
    number = parse_number(value)
    return str(value) if number is None or (value.isalpha() and type(number) is float) else number


def _argument(
    text: Any, entry: _Entry, inputs: Mapping[str, Value], entries: Mapping[str, _Entry]
) -> str | Scalar:
    if not isinstance(text, str):
        raise entry.error("args must be names and numbers, not lists or mappings")
    if (text in entries or text in inputs) and not isinstance(text, Typed):
        if isinstance(text, Bare) and not text.isalpha() and parse_number(text) is not None:
            raise entry.error(f'{text} is both a name and a number; write "{text}" for the name')
        return str(text)
    if (number := parse_number(text)) is None:
        raise entry.error(_unknown(text, [*inputs, *entries]))
    return number


def _unknown(name: str, known: list[str]) -> str:
    hint = "; write a list as [a, b]" if "," in name else suggestion(name, known)
    return f"no input or node is called {name!r:.60}{hint}"


def _in_order(entries: Mapping[str, _Entry]) -> Iterator[_Entry]:
    """Each node after those it reads, and otherwise in the file's order."""
    done: set[str] = set()
    for root, entry in entries.items():
        path = {} if root in done else {root: iter(entry.args)}
        while path:
            name = next(reversed(path))
            needed = next((arg for arg in path[name] if arg in entries and arg not in done), None)
            if needed is None:
                done.add(path.popitem()[0])
                yield entries[name]
            elif needed in path:
                names = list(path)
                cycle = [*names[names.index(needed) :], needed]
                shown = cycle if len(cycle) < 12 else [*cycle[:8], "...", *cycle[-2:]]
                raise entries[needed].error(f"is in a cycle: {' reads '.join(shown)}")
            else:
                path[needed] = iter(entries[needed].args)


def _read_outputs(document: Fields, values: Mapping[str, Value]) -> list[Value]:
    line = document.lines.get("outputs", 1)
    names = [_name(name, line, "an output") for name in _listed(document.get("outputs", ""))]
    if not names:
        raise LineError(line, "the graph has no outputs; list them, as in outputs: [y]")
    for name in names:
        if name not in values:
            raise LineError(line, f"outputs: {_unknown(name, list(values))}")
    return [values[name] for name in names]
