"""Spells a Triton function's types, layouts and numbers, and hands it to the template."""

from __future__ import annotations

import math
import struct

from ....ir.kernel import Kernel
from ....ir.layouts import Blocked, Layout, SharedLayout, Sliced
from ....ir.names import Namer
from ...render import render
from .architectures import Architecture
from .program import Function, Op, Type, walk

_CONVERSIONS = ["extf", "truncf", "extsi", "extui", "trunci", "sitofp", "uitofp", "fptosi"]
# The syntax of each op that is not `%r = op %a, %b : type`.
_FORMS = {
    **{f"arith.{name}": "conversion" for name in _CONVERSIONS},
    **dict.fromkeys(
        (
            "tt.splat",
            "tt.broadcast",
            "tt.expand_dims",
            "tt.reshape",
            "tt.trans",
            "ttg.convert_layout",
            "amdg.concat",
        ),
        "view",
    ),
    **dict.fromkeys(("arith.cmpf", "arith.cmpi"), "comparison"),
    **dict.fromkeys(("arith.select", "tt.addptr"), "two types"),
    "arith.constant": "constant",
    "tt.get_program_id": "program id",
    "tt.make_range": "range",
    "tt.extern_elementwise": "extern",
    "tt.elementwise_inline_asm": "instruction",
    "tt.join": "join",
    "tt.split": "split",
    "tt.load": "load",
    "tt.store": "store",
    "tt.reduce": "reduce",
    "scf.for": "for",
    "scf.if": "if",
}
_ALIASES: dict[type, str] = {Blocked: "blocked", Sliced: "slice"}


def print_function(function: Function, kernel: Kernel, architecture: Architecture) -> str:
    aliases: dict[Layout | SharedLayout, str] = {}
    namer = Namer()

    def name_layout(layout: Layout | SharedLayout | None) -> None:
        if layout is not None and layout not in aliases:
            if isinstance(layout, Sliced):
                name_layout(layout.parent)
            aliases[layout] = "#" + namer.unique(_ALIASES.get(type(layout), "linear"))

    def spell_type(type: Type) -> str:
        element = f"!tt.ptr<{type.element}>" if type.is_pointer else type.element
        if type.layout is None:
            return element
        return f"tensor<{'x'.join(map(str, type.shape))}x{element}, {aliases[type.layout]}>"

    for op in walk(function.body):
        for result in op.results:
            name_layout(result.type.layout)
    return render(
        "triton/kernel.ttgir.j2",
        function=function,
        kernel=kernel,
        architecture=architecture,
        aliases=aliases,
        forms=_FORMS,
        type=spell_type,
        names=lambda values: ", ".join(f"%{value.name}" for value in values),
        types=lambda values: ", ".join(spell_type(value.type) for value in values),
        literal=_literal,
    )


def _literal(constant: Op) -> str:
    value, type = constant.attributes["value"], constant.results[0].type
    if not isinstance(value, float):
        text = str(bool(value)).lower() if type.element == "i1" and type.layout else str(value)
    elif math.isfinite(value):
        text = next(
            t for t in (f"{value:.{n}e}" for n in range(1, 17)) if _bits(float(t)) == _bits(value)
        )
        text = repr(float(text)) if 1e-4 <= abs(value) < 1e15 or not value else text
    else:
        text = f"0x{_bits(value):08X}"
    return f"dense<{text}>" if type.layout else text


def _bits(value: float) -> int:
    """As an f32. Decimal text just above the largest one stands for infinity."""
    value = math.copysign(math.inf, value) if abs(value) > 3.4028235e38 else value
    return int.from_bytes(struct.pack(">f", value))
