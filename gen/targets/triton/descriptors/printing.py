"""Prints a program from `ProgramBuilder` as TTGIR, with or without its descriptors' encodings."""

from __future__ import annotations

import math
from collections.abc import Iterable

from .....ir.errors import UnsupportedError
from .....ir.layouts import Blocked, NvmmaShared
from ....render import render
from ..program import Function, walk
from ..spelling import Spelling
from ..versions import OLDEST, VERSIONS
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


def print_program(functions: Iterable[Function]) -> str:
    program = tuple(functions)
    for function in program:
        for op in walk(function.body):
            if op.name not in _FORMS:
                raise UnsupportedError(f"{function.name}: print_program cannot print {op.name}")
    values = [value for function in program for value in defined_values(function)]
    layouts = (value.type.layout for value in values)
    splits = (layout.cta_split for layout in layouts if isinstance(layout, Blocked | NvmmaShared))
    ctas = max(map(math.prod, splits), default=1)
    return render(
        "triton/descriptors/program.ttgir.j2",
        functions=program,
        ctas=ctas,
        warps=max((function.warps for function in program), default=1),
        forms=_FORMS,
        **Spelling(values, VERSIONS[OLDEST], ctas).for_templates(),
    )
