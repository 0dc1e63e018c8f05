"""How each pointwise op of the kernel level is spelt in Triton."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ....ir.dtypes import DType
from ....ir.kernel import Pointwise, Tile
from ....ir.layouts import Accumulator, Blocked
from . import fp8
from .architectures import Architecture
from .program import ELEMENTS, Type, Value
from .writer import Writer

_LOG2_E = DType.F32.round(math.log2(math.e))
_CROWDED_LANES = 8192  # From here on, a tile's registers decide how many blocks a core can run.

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

NATIVE_OPS = frozenset({"copy", "where", "neg", "bitwise_not", "sigmoid"}).union(
    FLOAT_OPS, INTEGER_OPS, _APPROXIMATE_OPS, _PREDICATES, _LIBRARY
)


def _comes_in_pairs(type: Type) -> bool:
    """Whether neighbouring elements share a register."""
    if not isinstance(type.layout, Blocked):
        return isinstance(type.layout, Accumulator) and type.shape[1] > 1
    fastest = type.layout.order[0]
    return min(type.layout.size_per_thread[fastest], type.shape[fastest]) > 1


class Arithmetic:
    def __init__(self, writer: Writer, architecture: Architecture) -> None:
        self._writer = writer
        self._architecture = architecture
        self._vendor = architecture.vendor
        self.become_integers: set[Tile] = set()  # Floats that are only rounded, and cast.
        self._unrounded: dict[Value, Value] = {}

    def lower(self, op: Pointwise, args: Sequence[Value], like: Type) -> Value:
        """`args` are in the layout of `like`, and may have sizes of 1 where it has not."""
        writer, name = self._writer, op.result.name
        if op.op == "div" and not op.approximate and op.operands[1].axes != op.result.axes:
            return self._divide_by_shared(writer.spread(args[0], like), args[1], op.result)
        args = [writer.spread(arg, like) for arg in args]
        x = args[-1]
        match op.op:
            case "copy":
                return x
            case "cast":
                return self._cast(x, op.operands[0].dtype, op.result.dtype, name)
            case "where":
                return writer.op("arith.select", x.type, *args, name=name)
            case "neg":
                return writer.binary("arith.mulf" if x.type.is_float else "arith.muli", x, -1, name)
            case "bitwise_not":
                return writer.binary("arith.xori", x, 1 if x.type.element == "i1" else -1, name)
            case "exp" | "exp2" if op.approximate:
                return self._fast_exp2(x, _LOG2_E if op.op == "exp" else 1, name)
            case "tanh" if op.approximate and (fast := self._instruction("tanh", x, name)):
                return fast
            case "sigmoid":
                return self._sigmoid(x, op.approximate, name)
            case "rsqrt" if not op.approximate:
                root = writer.op(FLOAT_OPS["sqrt"], x.type, x)
                return writer.binary(FLOAT_OPS["div"], writer.constant(1, x.type), root, name)
            case "trunc_divide" | "fmod" if not x.type.is_float:
                return self._divide_integers(op.op, args[0], x, name)
        if op.op in _PREDICATES:
            return writer.compare(_PREDICATES[op.op][not x.type.is_float], args[0], x, name)
        table = FLOAT_OPS | _APPROXIMATE_OPS if op.approximate else FLOAT_OPS
        if spelling := (table if x.type.is_float else INTEGER_OPS).get(op.op):
            return writer.op(spelling, x.type, *args, name=name)
        return self._library(op.op, args, name)

    def _library(self, op: str, args: Sequence[Value], name: str = "") -> Value:
        symbol = self._vendor.library_function.format(_LIBRARY[op])
        return self._writer.op(
            "tt.extern_elementwise", args[0].type, *args, name=name, symbol=symbol, meaning=op
        )

    def _instruction(self, meaning: str, x: Value, name: str) -> Value | None:
        if text := self._vendor.instructions.get(meaning):
            op = "tt.elementwise_inline_asm"
            return self._writer.op(
                op, x.type, x, name=name, text=text, meaning=meaning, constraints="=r,r", packed=1
            )
        return None

    def _fast_exp2(self, x: Value, scale: float, name: str = "") -> Value:
        x = x if scale == 1 else self._writer.binary("arith.mulf", x, scale)
        return self._instruction("exp2", x, name) or self._writer.op(
            "math.exp2", x.type, x, name=name
        )

    def _sigmoid(self, x: Value, approximate: bool, name: str) -> Value:
        """The divisor is at least 1, so the hardware's reciprocal is within a unit of it."""
        writer = self._writer
        if approximate:
            power = self._fast_exp2(x, -_LOG2_E)
        else:
            power = self._library("exp", [writer.binary("arith.mulf", x, -1)])
        divisor = writer.binary("arith.addf", power, 1)
        return self._instruction("reciprocal", divisor, name) or writer.binary(
            "arith.divf", writer.constant(1, x.type), divisor, name
        )

    def _divide_integers(self, op: str, a: Value, b: Value, name: str) -> Value:
        """LLVM leaves a divisor of 0 undefined, and -1 too with the lowest dividend.

        By either, the quotient is `a * b` and the remainder 0. A constant divisor folds the test.
        """
        writer = self._writer
        is_awkward = writer.compare("ult", writer.binary("arith.addi", b, 1), 2)
        divisor = writer.op("arith.select", b.type, is_awkward, writer.constant(1, b.type), b)
        if op == "fmod":
            return writer.binary(INTEGER_OPS[op], a, divisor, name)
        quotients = writer.binary("arith.muli", a, b), writer.binary(INTEGER_OPS[op], a, divisor)
        return writer.op("arith.select", b.type, is_awkward, *quotients, name=name)

    def _divide_by_shared(self, x: Value, divisor: Value, result: Tile) -> Value:
        """Markstein's correction of x times the reciprocal, which many lanes then share."""
        writer, small = self._writer, divisor.type
        # The reciprocal of a tiny divisor would overflow, so both sides are scaled up.
        is_tiny = writer.compare("olt", writer.op("math.absf", small, divisor), 2.0**-96)
        scales = (writer.constant(value, small) for value in (2.0**32, 1))
        scale = writer.op("arith.select", small, is_tiny, *scales)
        x, divisor = (writer.binary("arith.mulf", value, scale) for value in (x, divisor))
        inverse = writer.binary(FLOAT_OPS["div"], writer.constant(1, small), divisor)
        rough = writer.binary("arith.mulf", x, inverse)
        negated, name = writer.binary("arith.mulf", divisor, -1), result.name
        text = self._vendor.instructions.get("corrected product")
        if (
            text
            and math.prod(x.type.shape) >= _CROWDED_LANES
            and result not in self.become_integers
        ):
            # The same steps a lane at a time: step by step, ptxas keeps two values for every lane.
            return writer.op(
                "tt.elementwise_inline_asm",
                x.type,
                *(writer.spread(value, x.type) for value in (x, inverse, negated)),
                name=name,
                text=text,
                meaning="corrected product",
                constraints="=r,r,r,r",
                packed=1,
            )
        if result in self.become_integers:
            is_huge = writer.compare("oeq", inverse, 0)
            negated = writer.op("arith.select", small, is_huge, inverse, negated)
        remainder = writer.op("math.fma", x.type, rough, writer.spread(negated, x.type), x)
        exact = writer.op("math.fma", x.type, remainder, writer.spread(inverse, x.type), rough)
        if result in self.become_integers:  # An integer has no infinity, and one zero.
            return exact
        # Infinities and zeros spoil the correction, and need none.
        return writer.op(
            "arith.select", x.type, writer.compare("one", exact, 0), exact, rough, name=name
        )

    def widen_fp8(self, x: Value, source: DType, wanted: DType) -> Value:
        return fp8.widen(self._writer, self._architecture, x, source, wanted)

    def _cast(self, x: Value, source: DType, wanted: DType, name: str) -> Value:
        writer = self._writer
        if wanted is DType.BOOL:
            return writer.compare(_PREDICATES["not_equal"][not source.is_float], x, 0, name)
        if source.is_fp8:
            return self.widen_fp8(x, source, wanted)
        if wanted.is_fp8:
            return fp8.narrow(writer, self._architecture, x, wanted)
        signed = source not in (DType.BOOL, DType.U8)
        if not source.is_float and not wanted.is_float:
            return writer.resize(x, ELEMENTS[wanted], signed=signed, name=name)
        if x in self._unrounded and (
            rounded := self._instruction("round to bf16", self._unrounded[x], name)
        ):
            return rounded
        text = self._vendor.instructions.get("widen bf16 pair")
        if text and source is DType.BF16 and _comes_in_pairs(x.type):
            op = "tt.elementwise_inline_asm"
            return writer.op(
                op,
                x.type.of("f32"),
                x,
                name=name,
                text=text,
                meaning="copy",
                constraints="=r,=r,r",
                packed=2,
            )
        if source.is_float and wanted.is_float:
            op = "arith.extf" if wanted is DType.F32 else "arith.truncf"
        else:
            op = "arith.fptosi" if source.is_float else "arith.sitofp" if signed else "arith.uitofp"
        result = writer.op(op, x.type.of(ELEMENTS[wanted]), x, name=name)
        if wanted is DType.BF16:
            self._unrounded[result] = x
        return result
