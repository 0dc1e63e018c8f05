"""What ONNX's own definition of an op says: its attributes, its types and its function body."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, SupportsInt, cast

from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto, defs, helper

from ....ir.builder import Value
from ....ir.dtypes import DType
from ....ir.errors import GraphError, UnsupportedError
from .files import ELEMENT_TYPES

OLDEST_OPSET = 11
NEWEST_OPSET = 29  # The last whose changes the rules have been checked against.


@dataclass(frozen=True)
class Schema:
    definition: defs.OpSchema
    opset: int
    defaults: Mapping[str, AttributeProto]
    attribute_types: Mapping[str, int]
    required: frozenset[str]
    inputs: tuple[tuple[str, bool], ...]  # Each one's type variable, and whether it is needed.
    outputs: tuple[str, ...]

    @property
    def has_body(self) -> bool:
        return bool(self.definition.has_function or self._varies)  # type: ignore[attr-defined]

    @property
    def _varies(self) -> bool:
        return bool(self.definition.has_context_dependent_function)  # type: ignore[attr-defined]

    def check(
        self, node: NodeProto, attributes: Mapping[str, AttributeProto], absent: frozenset[str]
    ) -> None:
        definition = self.definition
        left_out = (n for n, name in enumerate(node.input) if not name or name in absent)
        if not definition.min_input <= len(node.input) <= definition.max_input or any(
            self.inputs[min(position, len(self.inputs) - 1)][1] for position in left_out
        ):
            raise GraphError(f"opset {self.opset} does not allow it these {len(node.input)} inputs")
        if not definition.min_output <= len(node.output) <= definition.max_output:
            raise GraphError(f"opset {self.opset} does not allow it {len(node.output)} outputs")
        for name in sorted(self.required - attributes.keys()):
            raise GraphError(f"needs the attribute {name!r}")
        for name, attribute in attributes.items():
            if name not in self.attribute_types:
                raise GraphError(f"has no attribute {name!r:.60} in opset {self.opset}")
            if attribute.type != self.attribute_types[name]:
                raise GraphError(f"its attribute {name!r} has the wrong type")

    def output_dtypes(self, inputs: Sequence[Value | None], count: int) -> list[DType | None]:
        """None for an output whose type no input settles."""
        bound: dict[str, DType] = {}
        for position, value in enumerate(inputs):
            variable = self.inputs[min(position, len(self.inputs) - 1)][0]
            if (
                variable
                and value is not None
                and bound.setdefault(variable, value.dtype) != value.dtype
            ):
                raise GraphError(
                    f"its inputs must have one type, not {bound[variable]} and {value.dtype}"
                )
        return [bound.get(self.outputs[min(n, len(self.outputs) - 1)]) for n in range(count)]

    def body(
        self,
        node: NodeProto,
        attributes: Mapping[str, AttributeProto],
        inputs: Sequence[Value | None],
    ) -> FunctionProto:
        definition: Any = self.definition
        if not self._varies:
            version = self._nearest(definition.function_opset_versions)
            function = FunctionProto.FromString(definition.get_function_with_opset_version(version))
            for entry in function.opset_import:  # An op that opset 11 kept is defined in its terms.
                entry.version = entry.version if entry.domain else max(entry.version, OLDEST_OPSET)
            return function
        resolved = NodeProto(op_type=node.op_type, input=node.input, output=node.output)
        for name, attribute in attributes.items():
            resolved.attribute.append(attribute)
            resolved.attribute[-1].name = name
        try:
            text = definition.get_context_dependent_function_with_opset_version(
                self._nearest(definition.context_dependent_function_opset_versions),
                resolved.SerializeToString(),
                [_type_proto(value).SerializeToString() for value in inputs],
            )
        except Exception as error:  # ONNX's C++ raises types that share no narrower base.
            raise GraphError(f"ONNX cannot expand it: {error}") from None
        if not text:
            raise UnsupportedError("ONNX has no definition of it for these inputs and attributes")
        return FunctionProto.FromString(text)

    def _nearest(self, versions: Sequence[int]) -> int:
        """Each body means the same, but is written in the ops of another opset."""
        return max(
            (version for version in versions if version <= self.opset), default=min(versions)
        )


def _type_proto(value: Value | None) -> TypeProto:
    if value is None:
        return TypeProto()
    shape = [str(size) if size.symbols else int(size) for size in value.shape]
    return helper.make_tensor_type_proto(ELEMENT_TYPES[value.dtype], shape)


@cache
def find_schema(domain: str, op: str, opset: int) -> Schema:
    try:
        definition = defs.get_schema(op, opset, domain)
    except (defs.SchemaError, TypeError):
        where = f"opset {opset}" if not domain else f"the domain {domain!r:.60}"
        raise UnsupportedError(f"ONNX defines no such op in {where}") from None
    if not domain:
        since, installed = definition.since_version, defs.onnx_opset_version()
        if opset > installed:
            raise UnsupportedError(f"the onnx package ends at opset {installed}; upgrade it")
        if since > NEWEST_OPSET:
            raise UnsupportedError(f"its meaning in opset {since} is newer than this importer")
        if opset < OLDEST_OPSET and defs.get_schema(op, OLDEST_OPSET).since_version != since:
            raise UnsupportedError(
                f"its meaning in opset {opset} is older than opset {OLDEST_OPSET}'s; "
                "convert the model with onnx.version_converter"
            )
    attributes, optional = definition.attributes, defs.OpSchema.FormalParameterOption.Optional
    return Schema(
        definition,
        opset,
        {name: a.default_value for name, a in attributes.items() if a.default_value.type},
        {name: int(cast(SupportsInt, a.type)) for name, a in attributes.items()},
        frozenset(name for name, a in attributes.items() if a.required),
        tuple((p.type_str * p.is_homogeneous, p.option != optional) for p in definition.inputs),
        tuple(p.type_str for p in definition.outputs),
    )
