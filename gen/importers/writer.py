"""Writes a graph as YAML or JSON text, one node to a line."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from ...ir.dtypes import Scalar
from ...ir.graph import Graph, Node
from ...ir.names import printable
from ...ir.ops.base import parse_number
from .reader import VERSION

# Words that some YAML reader would not take for a string.
_SPECIAL = frozenset({"yes", "no", "on", "off", "true", "false", "null"})
_LONGEST_KEY = 1024  # That YAML reads with no `?` before it.


@dataclass(frozen=True)
class _Tagged:
    """A number that YAML would otherwise confuse with a value of the same name."""

    number: Scalar


def _fields(node: Node, names: Container[str] = ()) -> dict[str, Any]:
    args = [
        _Tagged(arg) if not isinstance(arg, str) and _flow(arg, yaml=True) in names else arg
        for arg in node.args
    ]
    listed = {"args": args} if args else {}
    return {"name": node.name, "op": node.op.op, **listed, **node.op.attributes()}


def _flow(value: Any, *, yaml: bool) -> str:
    if isinstance(value, _Tagged):
        return f"!!{type(value.number).__name__} {_flow(value.number, yaml=True)}"
    if isinstance(value, dict):
        pairs = (f"{_flow(k, yaml=yaml)}: {_flow(v, yaml=yaml)}" for k, v in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(_flow(item, yaml=yaml) for item in value)}]"
    if isinstance(value, float) and not math.isfinite(value):
        dotted = str(value).replace("inf", ".inf").replace("nan", ".nan")
        return dotted if yaml else f'"{dotted}"'
    if yaml and isinstance(value, float):
        return re.sub(r"^(-?\d)e", r"\1.0e", repr(value))  # YAML 1.1 wants the point.
    if yaml and isinstance(value, str) and _is_plain(value):
        return value
    text = json.dumps(value, ensure_ascii=False)
    return printable(text) if yaml and not text.isprintable() else text  # YAML has those escapes.


def _is_plain(text: str) -> bool:
    word = re.fullmatch(r"[A-Za-z_][\w.]*", text, re.ASCII)
    return bool(word) and text.lower() not in _SPECIAL and parse_number(text) is None


def to_yaml(graph: Graph) -> str:
    lines = [f"version: {VERSION}", f"name: {_flow(graph.name, yaml=True)}", "inputs:"]
    for name, kind in graph.inputs.items():
        key = _flow(name, yaml=True)
        lines.append(f"  {key}: {kind}" if len(key) < _LONGEST_KEY else f"  ? {key}\n  : {kind}")
    lines.append("nodes:")
    lines += [f"  - {_flow(_fields(node, graph.types), yaml=True)}" for node in graph.nodes]
    return "\n".join([*lines, f"outputs: {_flow(graph.outputs, yaml=True)}\n"])


def to_json(graph: Graph) -> str:
    inputs = {name: str(declared) for name, declared in graph.inputs.items()}
    nodes = ",".join(f"\n    {_flow(_fields(node), yaml=False)}" for node in graph.nodes)
    fields = [
        f'"version": {VERSION}',
        f'"name": {_flow(graph.name, yaml=False)}',
        f'"inputs": {_flow(inputs, yaml=False)}',
        f'"nodes": [{nodes}\n  ]',
        f'"outputs": {_flow(graph.outputs, yaml=False)}',
    ]
    return "{\n  " + ",\n  ".join(fields) + "\n}\n"
