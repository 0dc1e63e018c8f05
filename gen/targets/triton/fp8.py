"""Casts of 8-bit floats: by the hardware where it has them, and else by the shared expansion."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ....ir.dtypes import DType
from .. import fp8
from .architectures import Architecture
from .program import ELEMENTS, Value
from .writer import Writer

_PTX_FORMATS = {DType.F8E4M3: "e4m3x2", DType.F8E5M2: "e5m2x2"}


@dataclass(frozen=True)
class _Arith:
    writer: Writer

    def convert(self, op: str, x: Value, element: str) -> Value:
        dialect = "tt" if op == "bitcast" else "arith"
        return self.writer.op(f"{dialect}.{op}", x.type.of(element), x)

    def binary(self, op: str, left: Value, right: Value | float) -> Value:
        return self.writer.binary(f"arith.{op}", left, right)

    def compare(self, predicate: str, left: Value, right: Value | float) -> Value:
        return self.writer.compare(predicate, left, right)

    def select(self, condition: Value, chosen: float, otherwise: Value) -> Value:
        constant = self.writer.constant(chosen, otherwise.type)
        return self.writer.op("arith.select", otherwise.type, condition, constant, otherwise)


def widen(writer: Writer, machine: Architecture, x: Value, dtype: DType, wanted: DType) -> Value:
    """To f32 or f16."""
    if machine.fp8_casts is None:
        return fp8.widen(_Arith(writer), x, dtype, ELEMENTS[wanted])
    return writer.op("tt.fp_to_fp", x.type.of(ELEMENTS[wanted]), x, name=f"{x.name}.wide")


def narrow(writer: Writer, machine: Architecture, x: Value, dtype: DType) -> Value:
    arith = _Arith(writer)
    if machine.fp8_casts is None or math.prod(x.type.shape) == 1:  # The hardware takes pairs.
        return fp8.narrow(arith, x, dtype)
    if machine.fp8_casts == "ptx":
        return _by_ptx(writer, x, dtype)
    saturated = _by_triton(writer, x, dtype)
    if dtype.saturates:
        return saturated
    overflows = writer.compare("oge", writer.op("math.absf", x.type, x), _halfway(dtype))
    code = arith.convert("bitcast", saturated, "i8")
    code = arith.binary("addi", code, arith.convert("extui", overflows, "i8"))
    return arith.convert("bitcast", code, ELEMENTS[dtype])


def _halfway(dtype: DType) -> float:
    """Infinity is the code after the largest number. A tie rounds up to it, since it is even."""
    return (dtype.largest + 2.0 ** math.frexp(dtype.largest)[1]) / 2


def _by_ptx(writer: Writer, x: Value, dtype: DType) -> Value:
    """On sm_89, Triton's own op truncates to f16 first, which makes ties of what were not.

    Where a pair is packed beside itself or its own top byte, ptxas 12.8 folds the packing into the
    conversion, and reads that half before it is made. So the pair is added to a zero that ptxas
    cannot see: grids have one dimension.
    """
    steps = [
        ".reg .b16 z",
        "mov.u16 z, %ctaid.z",
        f"cvt.rn.satfinite.{_PTX_FORMATS[dtype]}.f32 $0, $2, $1",
        "add.u16 $0, $0, z",
    ]
    if not dtype.saturates:
        steps += (".reg .f32 a", ".reg .pred p")
        for lane, one in (("$1", 1), ("$2", 256)):
            steps += (f"abs.f32 a, {lane}", f"setp.ge.f32 p, a, {_halfway(dtype)}")
            steps.append(f"@p add.u16 $0, $0, {one}")
    return writer.op(
        "tt.elementwise_inline_asm",
        x.type.of(ELEMENTS[dtype]),
        x,
        text=f"{{ {'; '.join(steps)}; }}",
        meaning="narrow",
        constraints="=h,r,r",
        packed=2,
    )


def _by_triton(writer: Writer, x: Value, dtype: DType) -> Value:
    """What the instruction makes of an overflow depends on a mode bit, so it is given none."""
    x = writer.binary("arith.minimumf", x, dtype.largest)
    x = writer.binary("arith.maximumf", x, -dtype.largest)
    return writer.op("tt.fp_to_fp", x.type.of(ELEMENTS[dtype]), x, rounding="rtne")
