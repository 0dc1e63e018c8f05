"""The instructions: each one's pipe, element types, footprints and argument order."""

from dataclasses import dataclass
from enum import Enum, auto

from .....ir.errors import ArgumentError
from .....ir.expr import Expr
from ..hardware import (
    BLOCK_BYTES,
    FRACTAL_LINES,
    FRACTALS_IN_TURN,
    MAX_MATRIX_PITCH,
    MAX_REPEAT_STRIDE,
    MAX_REPEATS,
    MAX_RUNS,
    Element,
    Memory,
    Pipe,
)
from .statements import Count, Fractals, Instruction, Matrix, Product, Repeats, Runs, Squares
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
    GLOBAL_ROWS = auto()
    STRIPS = auto()
    STRIPS_OF_SUMS = auto()
    FRACTALS_READ = auto()
    FRACTALS_WRITTEN = auto()
    LEFT = auto()
    RIGHT = auto()
    SUMS = auto()


# Where an operand must be, if not in the unified buffer. None is global memory.
_MEMORIES: dict[Span, tuple[Memory | None, ...]] = {
    Span.GLOBAL_RUNS: (None,),
    Span.GLOBAL_ROWS: (None,),
    Span.STRIPS: (Memory.L1,),
    Span.STRIPS_OF_SUMS: (Memory.L0C,),
    Span.FRACTALS_READ: (Memory.L1,),
    Span.FRACTALS_WRITTEN: (Memory.L0A, Memory.L0B),
    Span.LEFT: (Memory.L0A,),
    Span.RIGHT: (Memory.L0B,),
    Span.SUMS: (Memory.L0C,),
}
_LOOSER_ALIGNMENTS = {Span.RESULTS: 1, Span.STRIPS_OF_SUMS: 2 * BLOCK_BYTES}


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
MULTIPLIED = _FLOATS | {Element.BFLOAT16, Element.INT8}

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
    "LoadMatrix": Row(
        Pipe.MTE2,
        MULTIPLIED,
        (Span.STRIPS, Span.GLOBAL_ROWS),
        {Matrix: "DataCopy({operands}, RowsIn({rows}, {columns}, {pitch}, {strip}))"},
    ),
    "LoadData": Row(
        Pipe.MTE1,
        MULTIPLIED,
        (Span.FRACTALS_WRITTEN, Span.FRACTALS_READ),
        {
            Fractals: "LoadData({operands}, Fractals({count}, {source_stride}, {target_stride}))",
            Squares: "LoadDataWithTranspose({operands}, "
            "Squares({count}, {source_stride}, {target_stride}, {split}))",
        },
    ),
    "Zero": Row(
        Pipe.MTE1,
        _MOVED,
        (Span.FRACTALS_WRITTEN,),
        {Fractals: "ZeroFractals({operands}, {count}, {target_stride})"},
    ),
    # Like FusedMulAdd, it may read its target.
    "Mmad": Row(
        Pipe.M,
        MULTIPLIED,
        (Span.SUMS, Span.LEFT, Span.RIGHT),
        {Product: "Mmad({operands}, Sides({m}, {n}, {k}, {is_first}{paired}))"},
    ),
    "Fixpipe": Row(
        Pipe.FIX,
        _FLOATS | {Element.BFLOAT16, Element.INT32},
        (Span.GLOBAL_ROWS, Span.STRIPS_OF_SUMS),
        {Matrix: "Fixpipe({operands}, RowsOut({rows}, {columns}, {pitch}, {strip}{rounding}))"},
    ),
}


def spanned_views(instruction: Instruction) -> list[tuple[View, Span]]:
    """The target, then the views that are read."""
    operands = (instruction.target, *instruction.sources)
    pairs = zip(operands, TABLE[instruction.name].spans, strict=True)
    return [(operand, span) for operand, span in pairs if isinstance(operand, View)]


def takes_its_turn(instruction: Instruction) -> bool:
    """Whether it is a product so large that the hardware orders it after others that are."""
    if not isinstance(shape := instruction.shape, Product):
        return False
    down, across = ((Expr.of(side).constant or 0) // FRACTAL_LINES for side in (shape.m, shape.n))
    return max(shape.fewest, down * across) >= FRACTALS_IN_TURN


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
    element = next(view.element for view, span in views if span not in (Span.BITS, Span.SUMS))
    if element not in row.elements:
        return f"the hardware has it for {', '.join(sorted(row.elements))}, not {element}"
    for view, span in views:
        memory = view.tensor.memory if isinstance(view.tensor, LocalTensor) else None
        if memory not in _MEMORIES.get(span, (Memory.UB,)):
            return f"{view.tensor.name} is in the wrong memory"
        alignment = _LOOSER_ALIGNMENTS.get(span, memory.alignment if memory else 1)
        if (view.offset.constant or 0) * view.element.size % alignment:
            return f"{view.tensor.name}[{view.offset}] does not start on {alignment} bytes"
    if isinstance(shape, Product):
        sums = Element.INT32 if element is Element.INT8 else Element.FLOAT
        if [view.element for view, _ in views] != [sums, element, element]:
            return f"it multiplies two matrices of {element} into {sums}"
    pitch = Expr.of(shape.pitch).constant if isinstance(shape, Matrix) else None
    if row.pipe is Pipe.MTE2 and pitch and pitch > MAX_MATRIX_PITCH:
        return f"its rows are at most {MAX_MATRIX_PITCH} elements apart"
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
