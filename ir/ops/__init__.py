"""Every op of the graph, and how a name and attributes become one."""

from bisect import bisect
from collections.abc import Mapping
from functools import cache

from pydantic import AliasChoices, ValidationError

from ..errors import GraphError
from . import assembly, contractions, neural, pointwise, reductions, sources, views
from .base import Op

OPS: dict[str, type[Op]] = {
    name: kind
    for module in (pointwise, views, assembly, sources, reductions, contractions, neural)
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
    import difflib

    # Comparing is slow, so of a great many choices only those that start most alike are tried.
    at = bisect(choices := sorted(choices), word)
    lowered = {choice.lower()[:80]: choice for choice in choices[max(at - 1000, 0) : at + 1000]}
    close = difflib.get_close_matches(word := word.lower()[:80], lowered, 2)
    if len({difflib.SequenceMatcher(None, choice, word).ratio() for choice in close}) == 1:
        close.sort(key=lambda choice: choice[:1] != word[:1])  # The first letter is seldom wrong.
    return f"; did you mean {lowered[close[0]]!r}?" if close else ""


def op_class(name: str) -> type[Op]:
    try:
        return OPS[ALIASES.get(name, name)]
    except KeyError:
        bare = name.rpartition(".")[2].lower().removeprefix("reduce")  # Of torch.add or ReduceSum.
        raise GraphError(f"unknown op {name!r}{suggestion(bare, [*OPS, *ALIASES])}") from None


def attribute_names(kind: type[Op]) -> list[str]:
    return [name for name in kind.model_fields if name != "op"]


def attribute_spellings(kind: type[Op]) -> dict[str, list[str]]:
    """Each attribute's own name, then its names in other libraries."""
    aliases = {name: kind.model_fields[name].validation_alias for name in attribute_names(kind)}
    return {
        name: list(map(str, alias.choices)) if isinstance(alias, AliasChoices) else [name]
        for name, alias in aliases.items()
    }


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
        raise GraphError(_explain(error, kind, attributes)) from None


def _explain(error: ValidationError, kind: type[Op], attributes: Mapping[str, object]) -> str:
    # A misspelt attribute is also a missing one, and the spelling is the cause.
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    field, known = str(problem["loc"][0]), attribute_spellings(kind)
    if problem["type"] == "missing" and len(problem["loc"]) == 1:
        return f"needs the attribute {field!r}"
    if problem["type"] != "extra_forbidden":
        cause = problem["msg"].lower().replace("input should", "should").replace("tuple", "list")
        return f"{field} is {attributes.get(field)!r:.60}: {cause}"
    for name, spellings in known.items():
        if field in spellings:
            return f"gives {name} twice, once as {field!r}"
    hint = suggestion(field, [spelling for group in known.values() for spelling in group])
    hint = hint or f"; it takes {', '.join(known) or 'none'}"
    return f"has no attribute {field!r:.60}{hint}"
