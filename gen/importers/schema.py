"""The JSON Schema of graph files, built from the ops' definitions."""

from __future__ import annotations

from typing import Any

from ...ir.dtypes import DType
from ...ir.ops import ALIASES, OPS, attribute_spellings, make_op
from ...ir.ops.base import Op
from ...ir.ops.pointwise import Pointwise
from .reader import NODE_KEYS, VERSION

Schema = dict[str, Any]

_NAME: Schema = {"type": "string", "minLength": 1}
_UNBOUNDED = 1000


def operand_counts(name: str) -> range:
    return make_op(name, {}).arity if OPS[name] is Pointwise else OPS[name].operand_counts


def attribute_schemas(kind: type[Op]) -> dict[str, Schema]:
    properties = kind.model_json_schema(by_alias=False)["properties"]
    return {
        name: {key: value for key, value in schema.items() if key != "title"}
        for name, schema in properties.items()
        if name != "op"
    }


def _one_or_list(item: Schema, counts: range) -> Schema:
    most = {"maxItems": counts[-1]} if counts[-1] < _UNBOUNDED else {}
    listed = {"type": "array", "items": item, "minItems": counts[0], **most}
    return {"anyOf": [item, listed]} if 1 in counts else listed


def _node_rule(kind: type[Op], counts: range, names: list[str]) -> Schema:
    operand = {"type": ["string", "number", "boolean"]} if kind is Pointwise else _NAME
    properties: Schema = dict.fromkeys(NODE_KEYS, True) | {"args": _one_or_list(operand, counts)}
    rules: list[Schema] = [{"required": ["args"]}] if counts[0] else []
    for name, schema in attribute_schemas(kind).items():
        spellings = attribute_spellings(kind)[name]
        properties |= dict.fromkeys(spellings, schema)
        if kind.model_fields[name].is_required():
            rules.append({"oneOf": [{"required": [spelling]} for spelling in spellings]})
    then = {"properties": properties, "additionalProperties": False}
    return {
        "if": {"properties": {"op": {"enum": names}}, "required": ["op"]},
        "then": then | ({"allOf": rules} if rules else {}),
    }


def graph_schema() -> Schema:
    groups: dict[tuple[type[Op], range], list[str]] = {}
    for spelling in sorted([*OPS, *ALIASES]):
        name = ALIASES.get(spelling, spelling)
        groups.setdefault((OPS[name], operand_counts(name)), []).append(spelling)
    node = {
        "type": "object",
        "required": ["name", "op"],
        "properties": {"name": _NAME, "op": {"enum": sorted([*OPS, *ALIASES])}},
        "allOf": [_node_rule(*group, names) for group, names in groups.items()],
    }
    tensor_type = {
        "description": f"A dtype ({', '.join(DType)}) and its sizes.",
        "type": "string",
        "pattern": r"^\s*[\w.]+\s*(\[.*\])?\s*$",
        "examples": ["bf16[tokens, 4096]"],
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "codegen graph",
        "type": "object",
        "required": ["outputs"],
        "additionalProperties": False,
        "properties": {
            "$schema": {"type": "string"},
            "version": {"const": VERSION},
            "name": _NAME,
            "inputs": {"type": ["object", "null"], "additionalProperties": tensor_type},
            "nodes": {"type": ["array", "null"], "items": node},
            "outputs": _one_or_list(_NAME, range(1, _UNBOUNDED + 1)),
        },
    }
