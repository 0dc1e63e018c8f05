"""How TTGIR spells types and layouts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ....ir.layouts import (
    Accumulator,
    Blocked,
    DotOperand,
    Layout,
    NvmmaShared,
    SharedLayout,
    Sliced,
    SwizzledShared,
)
from ....ir.names import Namer
from .program import Kind, Type, Value
from .versions import Syntax

_ALIASES: dict[type, str] = {
    Blocked: "blocked",
    Sliced: "slice",
    Accumulator: "mma",
    DotOperand: "operand",
    NvmmaShared: "shared",
    SwizzledShared: "swizzled",
}


def spell_shape(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


def _cta_bases(cta_split: Sequence[int]) -> list[list[int]]:
    """The step in parts for each bit of a CTA's number, the last dimension fastest."""
    dims = range(len(cta_split))
    return [
        [1 << bit if other == dim else 0 for other in dims]
        for dim in reversed(dims)
        for bit in range(cta_split[dim].bit_length() - 1)
    ]


def spell_encoding(encoding: NvmmaShared) -> str:
    fields = [
        f"swizzlingByteWidth = {encoding.swizzle_bytes}",
        f"transposed = {str(encoding.transposed).lower()}",
        f"elementBitWidth = {encoding.element_bits}",
    ]
    # Triton prints no rank beside a CTA split, but cannot parse the result without it.
    if encoding.rank != 2:
        fields.append(f"rank = {encoding.rank}")
    if bases := _cta_bases(encoding.cta_split):
        fields.append(f"CGALayout = {bases}")
    return f"#ttg.nvmma_shared<{{{', '.join(fields)}}}>"


class Spelling:
    """Of one module, which gives each layout of its `values` an alias. It runs on `ctas` blocks."""

    def __init__(self, values: Iterable[Value], syntax: Syntax, ctas: int = 1) -> None:
        self._syntax = syntax
        self._ctas = ctas
        self._namer = Namer()
        self._aliases: dict[Layout | SharedLayout, str] = {}
        for value in values:
            self._name(value.type.layout)

    def for_templates(self) -> dict[str, object]:
        return {
            "layouts": {alias: self._layout(layout) for layout, alias in self._aliases.items()},
            "type": self._type,
            "types": lambda values: ", ".join(self._type(value.type) for value in values),
            "names": lambda values: ", ".join(f"%{value.name}" for value in values),
        }

    def _name(self, layout: Layout | SharedLayout | None) -> None:
        if layout is not None and layout not in self._aliases:
            if isinstance(layout, Sliced | DotOperand):
                self._name(layout.parent)
            self._aliases[layout] = "#" + self._namer.unique(_ALIASES.get(type(layout), "linear"))

    def _type(self, type: Type) -> str:
        inside = f"!tt.ptr<{type.element}>" if type.is_pointer else type.element
        if not type.shape:
            return inside
        inside = f"{spell_shape(type.shape)}x{inside}"
        if type.layout is not None:
            inside += f", {self._aliases[type.layout]}"
        if type.kind is Kind.SHARED:
            return f"!ttg.memdesc<{inside}, #smem, mutable>"
        around = self._syntax.descriptor if type.kind is Kind.DESCRIPTOR else "tensor<{}>"
        return around.format(inside)

    def _layout(self, layout: Layout | SharedLayout) -> str:
        match layout:
            case NvmmaShared():
                return spell_encoding(layout)
            case Blocked():
                name = "blocked"
                fields = (
                    f"sizePerThread = {list(layout.size_per_thread)}, "
                    f"threadsPerWarp = {list(layout.threads_per_warp)}, "
                    f"warpsPerCTA = {list(layout.warps)}, "
                    + self._order(layout.order, layout.cta_split)
                )
            case SwizzledShared():
                name = "swizzled_shared"
                fields = (
                    f"vec = {layout.vector}, perPhase = {layout.rows_per_phase}, "
                    f"maxPhase = {layout.phases}, {self._order(layout.order, ())}"
                )
            case Sliced(dim, parent):
                name, fields = "slice", f"dim = {dim}, parent = {self._aliases[parent]}"
            case DotOperand(side, parent, depth):
                name, fields = "dot_op", f"opIdx = {side}, parent = {self._aliases[parent]}"
                fields += f", kWidth = {depth}" * bool(depth)
            case Accumulator("mfma", version, warps, instruction):
                name = "amd_mfma"
                fields = (
                    f"version = {version}, warpsPerCTA = {list(warps)}, "
                    f"instrShape = {list(instruction)}, isTransposed = true"
                )
            case Accumulator("wmma", version, warps):
                name, dealt = "amd_wmma", self._syntax.spell_wmma_warps(warps)
                fields = f"version = {version}, isTranspose = true, {dealt}"
            case Accumulator(_, version, warps, instruction):
                name = "nvidia_mma"
                fields = (
                    f"versionMajor = {version}, versionMinor = 0, warpsPerCTA = {list(warps)}, "
                    f"instrShape = {list(instruction[:version])}"
                )
            case _:
                name, fields = "linear", str(layout)
        return f"#ttg.{name}<{{{fields}}}>"

    def _order(self, order: Sequence[int], cta_split: Sequence[int]) -> str:
        bases = _cta_bases(cta_split)
        # A layout must cover the whole cluster, so the CTAs beyond its split hold copies.
        bases += [[0] * len(order)] * (self._ctas.bit_length() - 1 - len(bases))
        return f"order = {list(order)}" + f", CGALayout = {bases}" * bool(bases)
