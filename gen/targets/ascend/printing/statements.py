"""Spells statements, one to a line."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields

from .....ir.expr import ZERO, Expr
from .....ir.names import Namer, comment
from ..hardware import BLOCK_BYTES, Element
from ..program import statements as s
from ..program.instructions import TABLE
from ..program.values import LocalTensor
from .scalars import condition, expression, operand, tensor

_ROUNDINGS = {Element.HALF: ", QuantMode_t::F322F16", Element.BFLOAT16: ", QuantMode_t::F322BF16"}


@dataclass(frozen=True)
class OwnNames:
    """What printing adds to the names of a program."""

    pipe: str
    flags: Mapping[s.Flag, str]
    counters: frozenset[str]

    @staticmethod
    def of(program: s.Program) -> "OwnNames":
        names = Namer(program.names)
        flags = {f: names.identifier(f"{f.setter}_to_{f.waiter}") for f in program.flags}
        counters = frozenset(x.variable for x in s.walk(program.body) if isinstance(x, s.For))
        return OwnNames(names.unique("pipe"), flags, counters)


def event(flag: s.Flag) -> str:
    return f"HardEvent::{flag.setter}_{flag.waiter}"


def listing(program: s.Program) -> str:
    return "\n".join(lines(program.body, OwnNames.of(program)))


def lines(body: Iterable[s.Statement], names: OwnNames) -> Iterator[str]:
    previous = None
    for statement in body:
        is_main_loop = isinstance(statement, s.For) and statement.step == s.CORES
        starts_stretch = is_main_loop or isinstance(statement, s.Comment)
        if starts_stretch and previous and not isinstance(previous, s.Comment):
            yield ""
        previous = statement
        if s.blocks(statement):
            yield from _compound(statement, names)
        else:
            yield _line(statement, names)


def _compound(statement: s.Statement, names: OwnNames) -> list[str]:
    text = [_line(statement, names)]
    for arm, block in enumerate(s.blocks(statement)):
        if arm and block:
            text.append("} else {")
        text += (line and f"    {line}" for line in lines(block, names))
    text.append("}")
    if isinstance(statement, s.For):
        # The analyses need every loop variable to be distinct, but a reader does not.
        stem = re.sub(r"_\d+$", "", statement.variable)
        if stem in names.counters and not any(re.search(rf"\b{stem}\b", line) for line in text):
            return [re.sub(rf"\b{statement.variable}\b", stem, line) for line in text]
    return text


def _line(statement: s.Statement, names: OwnNames) -> str:
    match statement:
        case s.Instruction():
            return _call(statement) + ";"
        case s.Let(name, element, value):
            return f"const {element} {name} = {operand(value)};"
        case s.Write(target, value):
            return f"{tensor(target)}.SetValue({expression(target.offset)}, {operand(value)});"
        case s.Declare(local, None):
            return f"LocalTensor<{local.element}> {local.name};  // {local.length} elements"
        case s.Declare(local, home, start) if home:
            return f"auto {local.name} = {home.name}.{_getter(local, start, home.nbytes)};"
        case s.Allocate(local, queue):
            return f"auto {local.name} = {queue.name}.AllocTensor<{local.element}>();"
        case s.Enqueue(local, queue):
            return f"{queue.name}.EnQue({local.name});"
        case s.Dequeue(local, queue):
            return f"{local.name} = {queue.name}.DeQue<{local.element}>();"
        case s.Free(local, queue):
            return f"{queue.name}.FreeTensor({local.name});"
        case s.Barrier(pipe):
            return f"PipeBarrier<PIPE_{pipe or 'ALL'}>();"
        case s.SetFlag(flag) | s.WaitFlag(flag):
            return f"{type(statement).__name__}<{event(flag)}>({names.flags[flag]});"
        case s.Comment(text):
            return f"// {comment(text)}"
        case s.For(name, start, stop, step):
            advance = f"++{name}" if step == 1 else f"{name} += {expression(step)}"
            bounds = f"{name} = {expression(start)}; {name} < {expression(stop)}"
            return f"for (int64_t {bounds}; {advance}) {{"
        case s.If(guards):
            return f"if ({condition(guards)}) {{"
    raise AssertionError(statement)


def _getter(local: LocalTensor, start: int, available: int) -> str:
    if local.nbytes == available:
        return f"Get<{local.element}>()"
    return f"GetWithOffset<{local.element}>({local.length}, {start})"


def _call(instruction: s.Instruction) -> str:
    shape = instruction.shape
    blanks: dict[str, object]
    if isinstance(shape, s.Repeats):
        block, repeat = shape.block_strides, shape.repeat_strides
        blanks = {"lanes": shape.lanes, "times": shape.times, "block": block, "repeat": repeat}
        blanks["strides"] = ", ".join(map(str, block + repeat))
    elif isinstance(shape, s.Runs):
        blanks = _copy_fields(instruction, shape)
    else:
        blanks = {f.name: expression(Expr.of(getattr(shape, f.name))) for f in fields(shape)}
        blanks["rounding"] = _ROUNDINGS.get(instruction.target.element, "")
        if isinstance(shape, s.Product):
            is_first = {0: "true", None: f"{blanks['done']} == 0"}.get(Expr.of(shape.done).constant)
            blanks |= {"is_first": is_first or "false", "paired": ", true" * shape.paired}
    operands = ", ".join(map(operand, (instruction.target, *instruction.sources)))
    form = TABLE[instruction.name].forms[type(shape)]
    return form.format(name=instruction.name, operands=operands, mode=instruction.mode, **blanks)


def _copy_fields(instruction: s.Instruction, runs: s.Runs) -> dict[str, object]:
    """The hardware takes gaps rather than pitches: bytes in global memory, blocks on the chip."""
    element = instruction.target.element
    nbytes = runs.length * element.size
    arguments = [nbytes]
    if runs.count != 1:
        filled = (runs.lead * element.size + nbytes).ceil_div(BLOCK_BYTES)
        gaps = [
            runs.global_pitch * element.size - nbytes,
            runs.local_pitch * element.size // BLOCK_BYTES - filled,
        ]
        is_load = isinstance(instruction.target.tensor, LocalTensor)
        arguments += [runs.count, *(gaps if is_load else gaps[::-1])]
        while len(arguments) > 2 and arguments[-1] == ZERO:
            arguments.pop()
    lead = "" if runs.lead == 0 else expression(runs.lead)
    return {
        "runs": f"Bytes({', '.join(map(expression, arguments))})",
        "padding": f"Padding<{element}>({lead})",
    }
