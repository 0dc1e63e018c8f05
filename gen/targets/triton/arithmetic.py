"""How each pointwise op of the kernel level is spelt in Triton."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ....ir.dtypes import DType
from ....ir.kernel import Pointwise
from .architectures import Vendor
from .program import ELEMENTS, Value
from .writer import Writer

FLOAT_OPS = {
    "add": "arith.addf",
    "sub": "arith.subf",
    "mul": "arith.mulf",
    "div": "tt.precise_divf",
    "fma": "math.fma",
    "abs": "math.absf",
    "sqrt": "tt.precise_sqrt",
    "exp2": "math.exp2",
    "maximum": "arith.maximumf",
    "minimum": "arith.minimumf",
}
INTEGER_OPS = {
    "add": "arith.addi",
    "sub": "arith.subi",
    "mul": "arith.muli",
    "abs": "math.absi",
    "maximum": "arith.maxsi",
    "minimum": "arith.minsi",
    "trunc_divide": "arith.divsi",
    "fmod": "arith.remsi",
    "bitwise_and": "arith.andi",
    "bitwise_or": "arith.ori",
    "bitwise_xor": "arith.xori",
}
# Within two units of the last place, and several times cheaper.
_APPROXIMATE_OPS = {"div": "arith.divf", "sqrt": "math.sqrt", "rsqrt": "math.rsqrt"}
_PREDICATES = {  # For floats, and for integers.
    "equal": ("oeq", "eq"),
    "not_equal": ("une", "ne"),
    "less": ("olt", "slt"),
    "less_equal": ("ole", "sle"),
    "greater": ("ogt", "sgt"),
    "greater_equal": ("oge", "sge"),
}
# From the vendor's math library, which gives them their C names.
_LIBRARY = {
    name: name
    for name in ["exp", "expm1", "log", "log2", "log1p", "sin", "cos", "tanh", "erf", "pow", "fmod"]
}
_LIBRARY |= {"floor": "floor", "ceil": "ceil", "trunc": "trunc", "round": "rint"}

NATIVE_OPS = frozenset({"copy", "where", "neg", "bitwise_not"}).union(
    FLOAT_OPS, INTEGER_OPS, _APPROXIMATE_OPS, _PREDICATES, _LIBRARY
)


def lower_pointwise(writer: Writer, vendor: Vendor, op: Pointwise, args: Sequence[Value]) -> Value:
    """`args` have the result's shape."""
    name, x = op.result.name, args[-1]
    type, is_float = x.type, x.type.is_float
    match op.op:
        case "copy":
            return x
        case "cast":
            return _cast(writer, x, op.operands[0].dtype, op.result.dtype, name)
        case "where":
            return writer.op("arith.select", type, *args, name=name)
        case "neg":
            return writer.binary("arith.mulf" if is_float else "arith.muli", x, -1, name)
        case "bitwise_not":
            return writer.binary("arith.xori", x, 1 if type.element == "i1" else -1, name)
        case "exp" if op.approximate:
            scaled = writer.binary("arith.mulf", x, DType.F32.round(math.log2(math.e)))
            return writer.op("math.exp2", type, scaled, name=name)
        case "rsqrt" if not op.approximate:
            root = writer.op(FLOAT_OPS["sqrt"], type, x)
            return writer.binary(FLOAT_OPS["div"], writer.constant(1, type), root, name)
        case "trunc_divide" | "fmod" if not is_float:
            # A padding lane may hold zero, and LLVM takes dividing by it as a licence for anything.
            one = writer.constant(1, type)
            args = [args[0], writer.op("arith.select", type, writer.compare("eq", x, 0), one, x)]
    if op.op in _PREDICATES:
        return writer.compare(_PREDICATES[op.op][not is_float], args[0], x, name)
    table = FLOAT_OPS | _APPROXIMATE_OPS if op.approximate else FLOAT_OPS
    if spelling := (table if is_float else INTEGER_OPS).get(op.op):
        return writer.op(spelling, type, *args, name=name)
    symbol = vendor.library_function.format(_LIBRARY[op.op])
    return writer.op("tt.extern_elementwise", type, *args, name=name, symbol=symbol, meaning=op.op)


def _cast(writer: Writer, x: Value, source: DType, wanted: DType, name: str) -> Value:
    if wanted is DType.BOOL:
        return writer.compare(_PREDICATES["not_equal"][not source.is_float], x, 0, name)
    signed = source not in (DType.BOOL, DType.U8)
    if not source.is_float and not wanted.is_float:
        return writer.resize(x, ELEMENTS[wanted], signed=signed, name=name)
    if source.is_float and wanted.is_float:
        op = "arith.extf" if wanted is DType.F32 else "arith.truncf"
    else:
        op = "arith.fptosi" if source.is_float else "arith.sitofp" if signed else "arith.uitofp"
    return writer.op(op, x.type.of(ELEMENTS[wanted]), x, name=name)
