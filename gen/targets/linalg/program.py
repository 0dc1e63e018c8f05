"""The target program: MLIR functions on memrefs, in linalg form or in affine form.

The linalg form computes in `Generic` ops, and the affine form in `For` nests. Index expressions
name loop variables, iterators, run-time sizes, and values of type index.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from ....ir.expr import ZERO, Expr
from ....ir.marks import Mark

LANE = ".lane"
CASTS = frozenset(
    f"arith.{name}"
    for name in (
        *("extf", "truncf", "extsi", "extui", "trunci"),
        *("sitofp", "uitofp", "fptosi", "index_cast", "bitcast"),
    )
)


@dataclass(frozen=True, slots=True)
class Value:
    """A scalar. One with a `literal` is a constant, and needs no statement to define it."""

    name: str
    type: str = "f32"
    literal: str | None = None


@dataclass(frozen=True, slots=True)
class MemRef:
    """Dense and row-major, unless it has `strides`."""

    name: str
    element: str
    shape: tuple[Expr, ...]
    strides: tuple[Expr, ...] | None = None
    offset: Expr = ZERO


@dataclass(frozen=True, slots=True)
class Place:
    memref: MemRef
    indices: tuple[Expr, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class _Statement:
    comment: str = ""


@dataclass(frozen=True, slots=True)
class Compute(_Statement):
    """An op of the arith or math dialect."""

    result: Value
    op: str
    operands: tuple[Value, ...]
    predicate: str = ""
    mark: Mark | None = None  # Printed as `reduction_axes` and `reduction_type`.


@dataclass(frozen=True, slots=True)
class Apply(_Statement):
    """The least of some index expressions; usually there is just one."""

    result: Value
    values: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Dim(_Statement):
    """The size of a memref's dimension; with no memref, the position along an iterator."""

    result: Value
    dim: int
    memref: MemRef | None = None


@dataclass(frozen=True, slots=True)
class Load(_Statement):
    result: Value
    place: Place
    dialect: str = "affine"


@dataclass(frozen=True, slots=True)
class Store(_Statement):
    value: Value
    place: Place
    dialect: str = "affine"


@dataclass(frozen=True, slots=True)
class Choice:
    """`result` is `taken` if a branch's body ran, and `otherwise` if not."""

    result: Value
    taken: Value
    otherwise: Value


@dataclass(frozen=True, slots=True)
class If(_Statement):
    """Runs `body` where no margin is negative, or on a `condition` that stands in for them."""

    margins: tuple[Expr, ...]
    body: tuple[Statement, ...]
    choice: Choice | None = None
    condition: Value | None = None


@dataclass(frozen=True, slots=True)
class Carry:
    """`inside` is `initial`, then the last trip's `next`; `result` is its value after the loop."""

    inside: Value
    initial: Value
    next: Value
    result: Value


@dataclass(frozen=True, slots=True)
class For(_Statement):
    """Counts from `start` to the least of `stops`."""

    variable: str
    start: Expr
    stops: tuple[Expr, ...]
    body: tuple[Statement, ...]
    step: int = 1
    carries: tuple[Carry, ...] = ()
    attributes: tuple[str, ...] = ()  # Unit attributes.
    dialect: str = "affine"


@dataclass(frozen=True, slots=True)
class Range:
    """An iterator of a structured op, from `start` to the least of `stops`."""

    name: str
    stops: tuple[Expr, ...]
    reduces: bool = False
    start: Expr = ZERO
    is_carried: bool = False  # A loop around the op accumulates along the same axis.

    @property
    def axis(self) -> str:
        """What indices call it. A tile of one lane leaves that name to the loop around it."""
        return self.name.removesuffix(LANE)

    @property
    def count(self) -> Expr:
        return reduce(Expr.min, (stop - self.start for stop in self.stops))


@dataclass(frozen=True, slots=True)
class Output:
    """The body sees the element at `place` as `argument`, and replaces it by `yielded`."""

    place: Place
    argument: Value
    yielded: Value


@dataclass(frozen=True, slots=True)
class Generic(_Statement):
    """Any structured op. A named one, such as `linalg.reduce`, has iterators and a body too."""

    iterators: tuple[Range, ...]
    inputs: tuple[Load, ...]
    outputs: tuple[Output, ...]
    body: tuple[Statement, ...]
    op: str = "linalg.generic"


@dataclass(frozen=True, slots=True)
class Alloc(_Statement):
    memref: MemRef


@dataclass(frozen=True, slots=True)
class Dealloc(_Statement):
    memref: MemRef


@dataclass(frozen=True, slots=True)
class Subview(_Statement):
    memref: MemRef
    source: MemRef
    offsets: tuple[Expr, ...]
    steps: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Reshape(_Statement):
    """Each group lists the dimensions, on the side that has more, that make one on the other."""

    memref: MemRef
    source: MemRef
    groups: tuple[tuple[int, ...], ...]

    @property
    def expands(self) -> bool:
        return len(self.memref.shape) > len(self.source.shape)


@dataclass(frozen=True, slots=True)
class Call(_Statement):
    callee: str
    memrefs: tuple[MemRef, ...]
    sizes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Assert(_Statement):
    condition: Value
    message: str


Statement = (Compute | Apply | Dim | Load | Store | If | For | Generic) | (
    Alloc | Dealloc | Subview | Reshape | Call | Assert
)


@dataclass(frozen=True, slots=True)
class Function:
    name: str
    memrefs: tuple[MemRef, ...]
    sizes: tuple[str, ...]
    body: tuple[Statement, ...]
    operator_type: str | None = None


def commented(comment: str, body: Sequence[Statement]) -> list[Statement]:
    """The statements, with a comment above them if there is one."""
    return [replace(body[0], comment=comment or body[0].comment), *body[1:]] if body else []


def walk(body: Sequence[Statement]) -> Iterator[Statement]:
    """Every statement in order, each before those inside it."""
    for statement in body:
        yield statement
        if isinstance(statement, If | For | Generic):
            yield from walk(statement.body)


def rewrite(
    body: Sequence[Statement], rule: Callable[[Statement], Sequence[Statement]]
) -> tuple[Statement, ...]:
    """Replaces each statement by what `rule` makes of it, inner ones first."""
    made: list[Statement] = []
    for statement in body:
        if isinstance(statement, If | For | Generic):
            statement = replace(statement, body=rewrite(statement.body, rule))
        made += rule(statement)
    return tuple(made)


def defined_names(function: Function) -> set[str]:
    names = {*function.sizes, *(memref.name for memref in function.memrefs)}
    for statement in walk(function.body):
        match statement:
            case Compute() | Apply() | Dim() | Load():
                names.add(statement.result.name)
            case Alloc() | Subview() | Reshape():
                names.add(statement.memref.name)
            case If(choice=Choice(result=result)):
                names.add(result.name)
            case For():
                names.add(statement.variable)
                names.update(v.name for c in statement.carries for v in (c.inside, c.result))
            case Generic():
                names.update(iterator.name for iterator in statement.iterators)
                names.update(load.result.name for load in statement.inputs)
                names.update(output.argument.name for output in statement.outputs)
    return names
