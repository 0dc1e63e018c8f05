"""Picks the syntax of each of a Triton function's ops, and hands it to the template."""

from __future__ import annotations

import math
import struct

from ....ir.kernel import Kernel
from ...render import render
from .architectures import Architecture
from .program import Function, Op, walk
from .spelling import Spelling
from .versions import Syntax

_CONVERSIONS = ["extf", "truncf", "extsi", "extui", "trunci", "sitofp", "uitofp", "fptosi"]
# Each of these has a syntax of its own.
_MATRIX_OPS = """
gpu.barrier tt.dot ttg.async_commit_group ttg.async_copy_global_to_local ttg.async_wait
ttg.local_alloc ttg.local_store ttg.memdesc_index ttng.arrive_barrier
ttng.async_tma_copy_global_to_local ttng.async_tma_copy_local_to_global ttng.async_tma_store_wait
ttng.barrier_expect ttng.fence_async_shared ttng.init_barrier ttng.wait_barrier ttng.warp_group_dot
ttng.warp_group_dot_wait
""".split()  # noqa: SIM905
# The syntax of each op that is not `%r = op %a, %b : type`.
_FORMS = {
    **{f"arith.{name}": "conversion" for name in _CONVERSIONS},
    **dict.fromkeys(
        (
            "tt.bitcast",
            "tt.fp_to_fp",
            "tt.splat",
            "tt.broadcast",
            "tt.expand_dims",
            "tt.reshape",
            "tt.trans",
            "ttg.convert_layout",
            "amdg.concat",
            "ttg.local_load",
            "ttg.memdesc_reshape",
            "ttg.memdesc_trans",
        ),
        "view",
    ),
    **dict.fromkeys(("arith.cmpf", "arith.cmpi"), "comparison"),
    **dict.fromkeys(("arith.select", "tt.addptr"), "two types"),
    "arith.constant": "constant",
    **dict.fromkeys(("tt.get_program_id", "tt.get_num_programs"), "program id"),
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
    "ttg.warp_specialize": "partitions",
    **dict.fromkeys(_MATRIX_OPS, "matrix"),
}


def print_function(
    function: Function, kernel: Kernel, architecture: Architecture, syntax: Syntax
) -> str:
    results = (result for op in walk(function.body) for result in op.results)
    return render(
        "triton/kernel.ttgir.j2",
        function=function,
        kernel=kernel,
        architecture=architecture,
        forms=_FORMS,
        literal=_literal,
        cache_hints=syntax.cache_hints,
        **Spelling(results, syntax).for_templates(),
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
    elif type.element == "f16":
        text = f"0x{struct.pack('>e', value).hex().upper()}"
    else:
        assert type.element == "f32", "the other narrow floats have only finite constants"
        text = f"0x{_bits(value):08X}"
    return f"dense<{text}>" if type.layout else text


def _bits(value: float) -> int:
    """As an f32. Decimal text just above the largest one stands for infinity."""
    value = math.copysign(math.inf, value) if abs(value) > 3.4028235e38 else value
    return int.from_bytes(struct.pack(">f", value))
