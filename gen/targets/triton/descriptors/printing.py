"""Prints a program from `ProgramBuilder` as TTGIR, with or without its descriptors' encodings."""

from __future__ import annotations

import math
from collections.abc import Iterable

from .....ir.errors import UnsupportedError
from .....ir.layouts import Blocked, NvmmaShared, SwizzledShared
from .....ir.names import Namer
from ....render import render
from ..program import Function, Kind, Type, walk
from .encodings import cta_bases, spell_encoding, spell_shape
from .facts import defined_values

_FORMS = {
    "ub.poison": "one type",
    "arith.select": "one type",
    "tt.make_tensor_descriptor": "make",
    "ttng.reinterpret_tensor_descriptor": "reinterpret",
    "tt.descriptor_load": "load",
    "tt.descriptor_gather": "gather",
    "tt.descriptor_store": "store",
    "tt.descriptor_reduce": "store",
    "tt.descriptor_scatter": "scatter",
    "ttg.local_alloc": "alloc",
    "ttg.local_store": "local store",
    "tt.call": "call",
    "scf.for": "for",
    "scf.while": "while",
    "scf.if": "if",
}
_TYPES = {
    Kind.VALUE: "tensor<{}>",
    Kind.SHARED: "!ttg.memdesc<{}, #ttg.shared_memory, mutable>",
    Kind.DESCRIPTOR: "!tt.tensordesc<tensor<{}>>",
}


def print_program(functions: Iterable[Function]) -> str:
    program = tuple(functions)
    for function in program:
        for op in walk(function.body):
            if op.name not in _FORMS:
                raise UnsupportedError(f"{function.name}: print_program cannot print {op.name}")
    types = (value.type for function in program for value in defined_values(function))
    layouts = dict.fromkeys(type.layout for type in types if type.layout)
    splits = (layout.cta_split for layout in layouts if isinstance(layout, Blocked | NvmmaShared))
    ctas = max(map(math.prod, splits), default=1)
    namer = Namer()
    aliases = {
        layout: "#" + namer.unique("blocked" if isinstance(layout, Blocked) else "shared")
        for layout in layouts
    }

    def spell_type(type: Type) -> str:
        if not type.shape:
            return f"!tt.ptr<{type.element}>" if type.is_pointer else type.element
        layout = f", {aliases[type.layout]}" if type.layout else ""
        return _TYPES[type.kind].format(f"{spell_shape(type.shape)}x{type.element}{layout}")

    return render(
        "triton/descriptors/program.ttgir.j2",
        functions=program,
        ctas=ctas,
        warps=max((function.warps for function in program), default=1),
        layouts={alias: _spell_layout(layout, ctas) for layout, alias in aliases.items()},
        forms=_FORMS,
        type=spell_type,
        names=lambda values: ", ".join(f"%{value.name}" for value in values),
        types=lambda values: ", ".join(spell_type(value.type) for value in values),
    )


def _spell_layout(layout: object, ctas: int) -> str:
    if isinstance(layout, NvmmaShared):
        return spell_encoding(layout)
    if isinstance(layout, Blocked):
        name, bases = "blocked", cta_bases(layout.cta_split)
        fields = (
            f"sizePerThread = {list(layout.size_per_thread)}, "
            f"threadsPerWarp = {list(layout.threads_per_warp)}, warpsPerCTA = {list(layout.warps)}"
        )
    elif isinstance(layout, SwizzledShared):
        name, bases = "swizzled_shared", []
        fields = (
            f"vec = {layout.vector}, perPhase = {layout.rows_per_phase}, maxPhase = {layout.phases}"
        )
    else:
        raise UnsupportedError(f"print_program cannot print a {type(layout).__name__} layout")
    # A layout must cover the whole cluster, so the CTAs beyond its split hold copies.
    bases += [[0] * len(layout.order)] * (ctas.bit_length() - 1 - len(bases))
    cluster = f", CGALayout = {bases}" if bases else ""
    return f"#ttg.{name}<{{{fields}, order = {list(layout.order)}{cluster}}}>"
