"""Spells the target program's types, maps and constants, for the templates to lay out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ....ir.expr import Expr, Spelling
from ....ir.names import Namer
from ...render import render
from .arithmetic import constant
from .indexing import as_value, settle_indices
from .program import CASTS, Function, Generic, MemRef, Place, Value, defined_names

_AFFINE: Spelling = {"floordiv": "({} floordiv {})", "mod": "({} mod {})"}


def memref_type(memref: MemRef) -> str:
    def known(size: Expr) -> str:
        return "?" if size.symbols else str(size)

    text = "x".join([*map(known, memref.shape), memref.element])
    if memref.strides is not None:
        offset = f", offset: {known(memref.offset)}" * (memref.offset != 0)
        text += f", strided<[{', '.join(map(known, memref.strides))}]{offset}>"
    return f"memref<{text}>"


class _Speller:
    """Gathers the constants that it is asked to name, which then open the function."""

    def __init__(self, function: Function, symbols: frozenset[str]) -> None:
        self._symbols = symbols
        self._names = Namer(defined_names(function))
        self.constants: dict[Value, str] = {}

    def name(self, value: Value | MemRef | Expr | int) -> str:
        if isinstance(value, Expr | int):
            value = as_value(value) if isinstance(value, Expr) else constant(value, "index")
        if isinstance(value, MemRef) or value.literal is None:
            return f"%{value.name}"
        if value not in self.constants:
            self.constants[value] = f"%{self._names.unique(value.name)}"
        return self.constants[value]

    def names(self, values: Iterable[Value | MemRef | Expr]) -> str:
        return ", ".join(map(self.name, values))

    @staticmethod
    def types(*values: Value | MemRef) -> str:
        return ", ".join(v.type if isinstance(v, Value) else memref_type(v) for v in values)

    @staticmethod
    def mixed(sizes: Iterable[Expr]) -> str:
        """Numbers and names, as the memref ops take them."""
        return ", ".join(f"%{size}" if size.symbols else str(size) for size in sizes)

    def subscripts(self, place: Place) -> str:
        def name(symbol: str) -> str:
            return f"symbol(%{symbol})" if symbol in self._symbols else f"%{symbol}"

        return ", ".join(index.spell(_AFFINE, name) for index in place.indices)

    def applied(self, results: Sequence[Expr], *, as_set: bool = False) -> str:
        """An affine map or an integer set, with its operands."""
        used = sorted({symbol for result in results for symbol in result.symbols})
        dims = {n: f"d{k}" for k, n in enumerate(n for n in used if n not in self._symbols)}
        symbols = {n: f"s{k}" for k, n in enumerate(n for n in used if n in self._symbols)}

        def listed(dims: Iterable[str], symbols: Iterable[str]) -> str:
            return f"({', '.join(dims)})[{', '.join(symbols)}]".removesuffix("[]")

        spelt = (e.spell(_AFFINE, (dims | symbols).__getitem__) + " >= 0" * as_set for e in results)
        form = "affine_set<{} : ({})>{}" if as_set else "affine_map<{} -> ({})>{}"
        operands = listed((f"%{n}" for n in dims), (f"%{n}" for n in symbols))
        return form.format(listed(dims.values(), symbols.values()), ", ".join(spelt), operands)

    def bound(self, values: Sequence[Expr]) -> str:
        if len(values) > 1:
            return f"min {self.applied(values)}"
        is_plain = not values[0].symbols or str(values[0]) in self._symbols
        return self.mixed(values) if is_plain else self.applied(values)

    @staticmethod
    def indexing_map(generic: Generic, place: Place) -> str:
        dims = ", ".join(iterator.name for iterator in generic.iterators)
        results = ", ".join(index.spell(_AFFINE) for index in place.indices)
        return f"affine_map<({dims}) -> ({results})>"


def print_function(
    function: Function, heading: Sequence[str] = (), callees: Sequence[Function] | None = None
) -> str:
    """`heading` has lines of comment. A host entry has `callees`, which other files define."""
    function, symbols = settle_indices(function)
    return render(
        "linalg/function.mlir.j2",
        function=function,
        heading=heading,
        callees=callees or (),
        is_entry=callees is not None,
        spell=_Speller(function, symbols),
        casts=CASTS,
    )
