"""Every op of the graph, and how a name and attributes become one."""

import difflib
from collections.abc import Mapping
from functools import cache

from pydantic import ValidationError

from ..errors import GraphError
from . import assembly, neural, pointwise, reductions, sources, views
from .base import Op

OPS: dict[str, type[Op]] = {
    name: kind
    for module in (pointwise, views, assembly, sources, reductions, neural)
    for kind in vars(module).values()
    if isinstance(kind, type) and issubclass(kind, Op)
    for name in kind.names
}

# Other spellings, from NumPy and PyTorch.
ALIASES = {
    "absolute": "abs",
    "amax": "max",
    "amin": "min",
    "astype": "cast",
    "broadcast": "broadcast_to",
    "cat": "concat",
    "clamp": "clip",
    "concatenate": "concat",
    "divide": "div",
    "eq": "equal",
    "ge": "greater_equal",
    "gt": "greater",
    "invert": "bitwise_not",
    "le": "less_equal",
    "lt": "less",
    "mod": "remainder",
    "multiply": "mul",
    "ne": "not_equal",
    "negative": "neg",
    "permute": "transpose",
    "power": "pow",
    "rint": "round",
    "subtract": "sub",
    "take_along_axis": "gather",
    "true_divide": "div",
    "unsqueeze": "expand_dims",
}


def suggestion(word: str, choices: list[str]) -> str:
    close = difflib.get_close_matches(word.lower(), choices, 1)
    return f"; did you mean {close[0]!r}?" if close else ""


def op_class(name: str) -> type[Op]:
    try:
        return OPS[ALIASES.get(name, name)]
    except KeyError:
        raise GraphError(f"unknown op {name!r}{suggestion(name, [*OPS, *ALIASES])}") from None


def attribute_names(kind: type[Op]) -> list[str]:
    return [name for name in kind.model_fields if name != "op"]


@cache
def _bare_op(name: str) -> Op:
    return op_class(name)(op=ALIASES.get(name, name))


def make_op(name: str, attributes: Mapping[str, object]) -> Op:
    kind = op_class(name)
    try:
        if not attributes:
            return _bare_op(name)
        return kind.model_validate({**attributes, "op": ALIASES.get(name, name)})
    except ValidationError as error:
        problem = error.errors()[0]
        field, known = str(problem["loc"][0]), attribute_names(kind)
        if problem["type"] == "missing" and len(problem["loc"]) == 1:
            cause = f"needs the attribute {field!r}"
        elif problem["type"] == "extra_forbidden":
            hint = suggestion(field, known) or f"; it takes {', '.join(known) or 'none'}"
            cause = f"has no attribute {field!r}{hint}"
        else:
            cause = f"{field} is {problem['input']!r:.60}: {problem['msg'].lower()}"
        raise GraphError(cause) from None
