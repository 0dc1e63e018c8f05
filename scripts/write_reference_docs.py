"""Writes docs/ops.md and docs/graph.schema.json from the ops' definitions."""

import inspect
import json
from pathlib import Path

from codegen.gen.importers.schema import graph_schema, operand_counts
from codegen.ir.ops import ALIASES, OPS, attribute_spellings
from codegen.ir.ops.pointwise import DEFINITIONS, Pointwise, Rule

DOCS = Path(__file__).resolve().parent.parent / "docs"

SECTIONS = {
    "pointwise": "Casts",
    "views": "Views",
    "assembly": "Joining and indexing",
    "sources": "Constants and positions",
    "reductions": "Reductions",
    "contractions": "Products",
    "neural": "Softmax, norms and activations",
}
RESULTS = {
    Rule.SAME: "the promoted type",
    Rule.NUMBER: "the promoted type, which must not be bool",
    Rule.FLOAT: "the promoted type, or f32 for integers and bools",
    Rule.BITS: "the promoted type, which must not be a float",
    Rule.TEST: "bool",
    Rule.SELECT: "the promoted type of the last two; the first is bool",
}
INTRODUCTION = """\
# Ops

<!-- Written by scripts/write_reference_docs.py. Change the definitions in ir/ops/ and run it. -->

Every op can be a node in a [graph file](graphs.md) or a method of the builder. Names follow NumPy,
then `torch.nn.functional`. Other accepted spellings are in parentheses. An attribute shown with a
default is optional. A negative axis counts from the end, and an `axis` of null means every axis.

## Pointwise

Operands broadcast as in NumPy, and any of them may be a bare number. Types promote in the order
bool, u8, i8, i32, i64, f8e4m3, f8e5m2, f16, bf16, f32, except that u8 with i8 is i32, f8e4m3 with
f8e5m2 is f16, an 8-bit float with an integer is f32, and f16 with bf16 is f32. A
bare number takes the tensor's type unless it is of a higher kind: an i32 times 0.5 is f32.
Only the result is narrowed: -1 stays less than every u8, and an i32 is not rounded to meet a bf16.
PyTorch narrows the operands, and so does a graph traced from it.
NaN, infinities, ties and integer division follow PyTorch.

| Operands | Result | Ops |
|---|---|---|"""
POINTWISE_NOTES = """
`round` takes ties to even. `trunc_divide` and `fmod` round the quotient towards zero,
`floor_divide` and `remainder` downwards. `fma(a, b, c)` is `a * b + c`, `clip` takes
`x, low, high`, and `ndtr` is the normal distribution's CDF."""


def spelled(name, others):
    return f"`{name}`" + (f" ({', '.join(others)})" if others else "")


def op_list(names):
    return ", ".join(spelled(n, [alias for alias, op in ALIASES.items() if op == n]) for n in names)


def pointwise_rows():
    for arity in sorted({definition.arity for definition in DEFINITIONS.values()}):
        for rule, result in RESULTS.items():
            names = [name for name, d in DEFINITIONS.items() if (d.arity, d.rule) == (arity, rule)]
            if names:
                yield f"| {arity} | {result} | {op_list(sorted(names))} |"


def attribute_list(kind):
    for name, (_, *others) in attribute_spellings(kind).items():
        field = kind.model_fields[name]
        default = "" if field.is_required() else " = " + json.dumps(field.default).strip('"')
        yield spelled(name + default, others)


def op_row(kind):
    counts = operand_counts(kind.names[0])
    further = "" if len(counts) == 1 else " or more" if len(counts) > 9 else f" to {counts[-1]}"
    cells = [
        op_list(kind.names),
        f"{counts[0]}{further}",
        ", ".join(attribute_list(kind)),
        " ".join(inspect.cleandoc(kind.__doc__).split()),
    ]
    return f"| {' | '.join(cells)} |"


def ops_page():
    lines = [INTRODUCTION, *pointwise_rows(), POINTWISE_NOTES]
    kinds = [kind for kind in dict.fromkeys(OPS.values()) if kind is not Pointwise]
    for module, title in SECTIONS.items():
        lines += [
            "",
            f"## {title}",
            "",
            "| Op | Operands | Attributes | Meaning |",
            "|---" * 4 + "|",
        ]
        lines += [op_row(kind) for kind in kinds if kind.__module__.endswith(f".{module}")]
    return "\n".join(lines) + "\n"


def pages():
    return {
        DOCS / "ops.md": ops_page(),
        DOCS / "graph.schema.json": json.dumps(graph_schema(), indent=1) + "\n",
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
