"""Concatenates and splits tensors by renaming registers, so that nothing crosses threads."""

from __future__ import annotations

from collections.abc import Sequence

from ....ir.layouts import Blocked
from ....ir.linear_layout import LinearLayout
from .architectures import Vendor
from .concat_mapping import Distributed, Step, join_steps, map_concat, map_interleave, split_steps
from .program import Op, Type, Value
from .writer import Writer


def _linear(type: Type) -> LinearLayout:
    assert isinstance(type.layout, Blocked)
    return LinearLayout.from_blocked(type.layout, type.shape)


def join_values(
    writer: Writer, vendor: Vendor, parts: Sequence[Value], whole: Type, dim: int, interleaved: bool
) -> Value:
    source, result = _linear(parts[0].type), _linear(whole)
    operands = [Distributed(whole.element, source)] * len(parts)
    joined = Distributed(whole.element, result)
    mapping = map_interleave(operands, joined, dim) if interleaved else map_concat(operands, joined)
    writer.note(f"{writer.stem} is joined in registers; operand:register is {mapping}")
    kind = "interleaving" if interleaved else "concat"
    what = f"the {kind} of {len(parts)} tiles of {list(source.shape)} into {list(result.shape)}"
    if vendor.concat_op and not interleaved:
        _note_means(writer, what, [vendor.concat_op])
        return writer.op(vendor.concat_op, whole, *parts)
    steps = join_steps(source, result, dim, interleaved=interleaved)
    _note_means(writer, what, [step.op for step in steps])
    return _rename(writer, parts, steps, whole)[0]


def split_value(writer: Writer, whole: Value, part: Type, dim: int) -> list[Value]:
    """Every n-th element along `dim`, for each of the n starts."""
    steps = split_steps(_linear(whole.type), _linear(part), dim, interleaved=True)
    what = f"the split of {list(whole.type.shape)} into alternating tiles of {list(part.shape)}"
    _note_means(writer, what, [step.op for step in steps])
    return _rename(writer, [whole], steps, part.of(whole.type.element))


def _note_means(writer: Writer, what: str, ops: Sequence[str]) -> None:
    """For `codegen explain` alone: in the kernel, the ops speak for themselves."""
    writer.notes.append(f"{writer.stem}: {what} stays in each thread, by {', '.join(ops)}")


def _rename(
    writer: Writer, values: Sequence[Value], steps: Sequence[Step], last: Type
) -> list[Value]:
    for step in steps:
        type = last if step is steps[-1] else Type(last.element, step.layout.shape, step.layout)
        if step.op == "tt.join":
            half = len(values) // 2
            pairs = zip(values[:half], values[half:], strict=True)
            values = [writer.op(step.op, type, *pair) for pair in pairs]
        elif step.op == "tt.split":
            sides = [[writer.value(f"{v.name}.{n}", type) for v in values] for n in ("even", "odd")]
            for value, even, odd in zip(values, *sides, strict=True):
                writer.append(Op(step.op, (even, odd), (value,)))
            values = [*sides[0], *sides[1]]
        else:
            order = {"order": ", ".join(map(str, step.order))} if step.order else {}
            values = [writer.op(step.op, type, value, **order) for value in values]
    return list(values)
