"""A function's `OperatorType`: the highest kind of op in it."""

from collections.abc import Iterator
from dataclasses import replace

from .program import Function, Generic, Load, Place, Store, walk

OPERATOR_TYPES = (
    *("Default", "Elementwise", "Broadcast", "Reshape", "Transpose"),
    *("Reduction", "Matmul", "Conv"),
)
REDUCING = OPERATOR_TYPES[OPERATOR_TYPES.index("Reduction") :]


def current_spelling(operator_type: str | None) -> str | None:
    return "Reduction" if operator_type == "Reduce" else operator_type


def classify(function: Function) -> Function:
    """Gives a function in linalg form its type. One that it has already is never lowered."""
    kinds = [current_spelling(function.operator_type) or "Default"]
    kinds += (kind for op in walk(function.body) if isinstance(op, Generic) for kind in _kinds(op))
    return replace(function, operator_type=max(kinds, key=OPERATOR_TYPES.index))


def _kinds(generic: Generic) -> Iterator[str]:
    yield "Elementwise"
    if any(iterator.reduces or iterator.is_carried for iterator in generic.iterators):
        yield "Reduction"
    inner = (op for op in walk(generic.body) if isinstance(op, Load | Store))
    places = [access.place for access in (*generic.inputs, *inner)]
    for place in (*places, *(output.place for output in generic.outputs)):
        yield _kind(place, [iterator.axis for iterator in generic.iterators])


def _kind(place: Place, axes: list[str]) -> str:
    order = [axis for index in place.indices for axis in axes if axis in index.symbols]
    if list(dict.fromkeys(order)) != [axis for axis in axes if axis in order]:
        return "Transpose"
    for index, size in zip(place.indices, place.memref.shape, strict=True):
        if size != 1 and not any(index.terms == (((axis,), 1),) for axis in axes):
            return "Reshape"
    return "Broadcast" if len(order) < len(axes) else "Elementwise"
