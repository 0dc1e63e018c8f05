"""The instructions: each one's pipe, element types, footprints and argument order."""

from dataclasses import dataclass
from enum import Enum, auto

from .....ir.errors import ArgumentError
from ..hardware import BLOCK_BYTES, MAX_REPEAT_STRIDE, MAX_REPEATS, MAX_RUNS, Element, Pipe
from .statements import Count, Instruction, Repeats, Runs
from .values import LocalTensor, View


class Span(Enum):
    """How much of an operand an instruction touches."""

    SCALAR = auto()  # Not a view at all.
    LANES = auto()  # An element for each lane.
    LANES_OR_SCALAR = auto()
    BITS = auto()  # A bit for each lane.
    ANY = auto()  # Whatever the tensor holds.
    RESULTS = auto()  # An element for each repeat; its repeat stride counts elements.
    EIGHTS = auto()  # Eight consecutive elements for each repeat.
    FIRST_BLOCK = auto()
    LOCAL_RUNS = auto()
    GLOBAL_RUNS = auto()


@dataclass(frozen=True)
class Row:
    """`spans` starts with the target's. A form is the call's text for one kind of shape."""

    pipe: Pipe
    elements: frozenset[Element]  # Of the first operand that holds lanes.
    spans: tuple[Span, ...]
    forms: dict[type, str]
    starts_on_scalar: bool = False  # S writes the first block, and then V waits for S.


_FLOATS = frozenset({Element.HALF, Element.FLOAT})
_SIGNED = _FLOATS | {Element.INT16, Element.INT32}
_SHORTS = frozenset({Element.INT16, Element.UINT16})
_SHIFTED = _SHORTS | {Element.INT32, Element.UINT32}
_MOVED = _FLOATS | _SHIFTED | {Element.BFLOAT16}
_ALL = frozenset(Element)

_LANES, _SCALAR = Span.LANES, Span.SCALAR
_COUNTED: dict[type, str] = {Count: "{name}({operands}, {count})"}
_LANEWISE = _COUNTED | {Repeats: "{name}({operands}, {lanes}, {times}, {{{strides}}})"}
_REDUCE = "{name}({operands}, {lanes}, {times}, {repeat[0]}, {block[1]}, {repeat[1]}"


def _vector(
    names: str, elements: frozenset[Element], spans: tuple[Span, ...], forms: dict[type, str]
) -> dict[str, Row]:
    return dict.fromkeys(names.split(), Row(Pipe.V, elements, spans, forms))


def _with_mode(enum: str) -> dict[type, str]:
    return {Count: f"{{name}}({{operands}}, {enum}::{{mode}}, {{count}})"}


TABLE: dict[str, Row] = {
    "Load": Row(
        Pipe.MTE2,
        _ALL,
        (Span.LOCAL_RUNS, Span.GLOBAL_RUNS),
        {Runs: "DataCopyPad({operands}, {runs}, {padding})"},
    ),
    "Store": Row(
        Pipe.MTE3,
        _ALL,
        (Span.GLOBAL_RUNS, Span.LOCAL_RUNS),
        {Runs: "DataCopyPad({operands}, {runs})"},
    ),
    **_vector("Add Sub Mul Max Min", _SIGNED, (_LANES,) * 3, _LANEWISE),
    # FusedMulAdd gives target * first + second. Its write orders all that its read would.
    **_vector("Div FusedMulAdd", _FLOATS, (_LANES,) * 3, _LANEWISE),
    **_vector("And Or", _SHORTS, (_LANES,) * 3, _LANEWISE),
    **_vector("Adds Muls Maxs Mins", _SIGNED, (_LANES, _LANES, _SCALAR), _LANEWISE),
    **_vector("ShiftLeft ShiftRight", _SHIFTED, (_LANES, _LANES, _SCALAR), _COUNTED),
    **_vector("Exp Ln Sqrt Abs", _FLOATS, (_LANES,) * 2, _LANEWISE),
    **_vector("Not", _SHORTS, (_LANES,) * 2, _LANEWISE),
    **_vector("Cast", _ALL, (_LANES,) * 2, _with_mode("RoundMode")),
    "CreateVecIndex": Row(Pipe.V, _SIGNED, (_LANES, _SCALAR), _COUNTED, starts_on_scalar=True),
    **_vector(
        "Duplicate",
        _MOVED,
        (_LANES, _SCALAR),
        _COUNTED | {Repeats: "{name}({operands}, {lanes}, {times}, {strides})"},
    ),
    **_vector(
        "Compare", _FLOATS | {Element.INT32}, (Span.BITS, _LANES, _LANES), _with_mode("CMPMODE")
    ),
    **_vector(
        "CompareScalar",
        _FLOATS | {Element.INT32},
        (Span.BITS, _LANES, _SCALAR),
        _with_mode("CMPMODE"),
    ),
    **_vector(
        "Select", _FLOATS, (_LANES, Span.BITS, _LANES, Span.LANES_OR_SCALAR), _with_mode("SELMODE")
    ),
    **_vector("Gather", _MOVED, (_LANES, Span.ANY, _LANES, _SCALAR), _COUNTED),
    **_vector(
        "Brcb",
        _MOVED,
        (_LANES, Span.EIGHTS),
        {Repeats: "{name}({operands}, {times}, {{{block[0]}, {repeat[0]}}})"},
    ),
    **_vector("WholeReduceSum", _FLOATS, (Span.RESULTS, _LANES), {Repeats: _REDUCE + ")"}),
    **_vector(
        "WholeReduceMax WholeReduceMin",
        _FLOATS,
        (Span.RESULTS, _LANES),
        {Repeats: _REDUCE + ", ReduceOrder::ORDER_ONLY_VALUE)"},
    ),
}


def spanned_views(instruction: Instruction) -> list[tuple[View, Span]]:
    """The target, then the views that are read."""
    operands = (instruction.target, *instruction.sources)
    pairs = zip(operands, TABLE[instruction.name].spans, strict=True)
    return [(operand, span) for operand, span in pairs if isinstance(operand, View)]


def verify(instruction: Instruction) -> None:
    """Refuses what the hardware lacks, as far as that shows without running."""
    if problem := _problem(instruction):
        raise ArgumentError(f"{instruction.name} into {instruction.target.tensor.name}: {problem}")


def _problem(instruction: Instruction) -> str | None:
    row, shape = TABLE.get(instruction.name), instruction.shape
    if row is None:
        return f"no such instruction; choose from {', '.join(TABLE)}"
    if len(instruction.sources) + 1 != len(row.spans):
        return f"it takes {len(row.spans) - 1} sources, not {len(instruction.sources)}"
    if type(shape) not in row.forms:
        return f"it has no form that takes {type(shape).__name__}"
    if ("{mode}" in row.forms[type(shape)]) != bool(instruction.mode):
        return "it takes no mode" if instruction.mode else "it needs a mode"
    for source, span in zip(instruction.sources, row.spans[1:], strict=True):
        if span is not Span.LANES_OR_SCALAR and isinstance(source, View) == (span is _SCALAR):
            return "a tensor stands where a scalar belongs, or the reverse"
    views = spanned_views(instruction)
    element = next(view.element for view, span in views if span is not Span.BITS)
    if element not in row.elements:
        return f"the hardware has it for {', '.join(sorted(row.elements))}, not {element}"
    for view, span in views:
        if isinstance(view.tensor, LocalTensor) == (span is Span.GLOBAL_RUNS):
            return f"{view.tensor.name} is in the wrong memory"
        start = (view.offset.constant or 0) * view.element.size
        if start % BLOCK_BYTES and span not in (Span.GLOBAL_RUNS, Span.RESULTS):
            return f"{view.tensor.name}[{view.offset}] does not start on {BLOCK_BYTES} bytes"
    if isinstance(shape, Runs) and (shape.count.constant or 0) > MAX_RUNS:
        return f"one copy moves at most {MAX_RUNS} runs"
    if isinstance(shape, Repeats):
        if not len(views) == len(shape.block_strides) == len(shape.repeat_strides):
            return f"it needs strides for {len(views)} tensors"
        if shape.lanes > element.per_repeat or shape.times > MAX_REPEATS:
            return f"it takes at most {MAX_REPEATS} repeats of {element.per_repeat} lanes"
        if max(shape.repeat_strides) > MAX_REPEAT_STRIDE:
            return f"a repeat stride is at most {MAX_REPEAT_STRIDE} blocks"
    return None
