"""Whether two accesses can touch the same byte."""

from collections.abc import Iterable

from .....ir.expr import ZERO, Call, Expr, Factor
from ..hardware import Memory
from ..program.statements import For, Let
from ..program.values import LocalTensor
from .outline import Access, Node, Outline

_UNBOUNDED = 1 << 62
_TRIPS_APART = "trips apart"  # A symbol that no program can have.
Range = tuple[int, int]


class Overlaps:
    """`across` is the loop in an earlier trip of which `first` ran; None means the same trip."""

    def __init__(self, outline: Outline) -> None:
        self._definitions = outline.definitions
        self._known: dict[tuple[int, int, Node | None], bool] = {}
        self._reaches: dict[int, int] = {}
        self._ranges: dict[str, Range] = {}
        named = {node.statement.name for node in outline.nodes if isinstance(node.statement, Let)}
        self._loaded = named - set(outline.definitions)  # These may be negative, or vary.
        for node in outline.nodes:
            if isinstance(loop := node.statement, For):
                low, high = self._range(loop.start)[0], self._range(loop.stop)[1] - 1
                if loop.start.constant is not None and loop.step.constant:
                    high -= (high - low) % loop.step.constant
                self._ranges[loop.variable] = low, max(low, high)

    def __call__(self, first: Access, second: Access, across: Node | None) -> bool:
        key = first.number, second.number, across
        if key not in self._known:
            shared = [loop for loop in first.node.loops if loop in second.node.loops]
            fixed = shared[: shared.index(across)] if across else shared
            pair = first, second, _loops(fixed), _loops([across] if across else [])
            tensor = first.region.tensor
            if not isinstance(tensor, LocalTensor):
                self._known[key] = self._as_intervals(*pair)
            else:  # Sets of bytes lose a stride that is known only at run time.
                varies = tensor == second.region.tensor and tensor.memory is not Memory.UB
                self._known[key] = self._as_sets(*pair) and (
                    not varies or self._as_intervals(*pair)
                )
        return self._known[key]

    def _expand(self, value: Expr) -> Expr:
        return value.substitute(self._definitions)

    # The chip's memories are small enough for sets of bytes, kept as the bits of an integer.

    def _as_sets(self, first: Access, second: Access, fixed: list[For], across: list[For]) -> bool:
        if not self._reach(first) & self._reach(second):
            return False
        starts = [self._expand(access.region.start) for access in (first, second)]
        trips_apart = None
        for loop in fixed + across:  # What moves both alike between trips can be left out.
            slope = starts[0].stride(loop.variable)
            if slope is None or slope != starts[1].stride(loop.variable):
                continue
            distance = (slope * loop.step).constant
            if not distance or distance < 0:
                continue
            if loop in across:
                low, high = self._ranges[loop.variable]
                trips_apart = (high - low) // int(loop.step), distance
            starts = [start - slope * loop.variable for start in starts]
        early, late = self._bytes(first, starts[0]), self._bytes(second, starts[1])
        if early is None or late is None:
            return True
        if trips_apart:
            most, distance = trips_apart
            late = _repeat(late << distance, min(most, early.bit_length() // distance), distance)
        return early & late != 0

    def _reach(self, access: Access) -> int:
        """Every byte that it may touch in any trip."""
        if access.number not in self._reaches:
            assert isinstance(access.region.tensor, LocalTensor)
            whole = ((1 << access.region.tensor.nbytes) - 1) << access.base
            known = self._bytes(access, self._expand(access.region.start))
            self._reaches[access.number] = whole if known is None else known
        return self._reaches[access.number]

    def _bytes(self, access: Access, start: Expr) -> int | None:
        """Every byte that it may touch if it starts at `start`; None if that is not known."""
        assert isinstance(access.region.tensor, LocalTensor)
        limit = access.region.tensor.nbytes
        touched, lowest = self._shape(access, limit), 0
        for monomial, coefficient in start.terms:
            low, high = self._range(Expr({monomial: 1}))
            if touched is None or (high - low) * abs(coefficient) > limit:
                return None
            lowest += min(low * coefficient, high * coefficient)
            touched = _repeat(touched, high - low + 1, abs(coefficient))
        if touched is None or not 0 <= lowest <= limit:
            return None
        return ((touched << lowest) & ((1 << limit) - 1)) << access.base

    def _shape(self, access: Access, limit: int) -> int | None:
        region = access.region
        touched = (1 << max(0, min(self._range(region.length)[1], limit))) - 1
        for count, stride in region.steps:
            if stride.constant is None:
                return None
            most = min(self._range(count)[1], limit // (stride.constant or limit) + 1)
            touched = _repeat(touched, most, stride.constant)
        return touched

    def _range(self, value: Expr) -> Range:
        if value.constant is not None:
            return value.constant, value.constant
        lowest = highest = 0
        for monomial, coefficient in self._expand(value).terms:
            corners = [coefficient]
            for factor in monomial:
                corners = [corner * end for corner in corners for end in self._factor_range(factor)]
            lowest, highest = lowest + min(corners), highest + max(corners)
        return lowest, highest

    def _factor_range(self, factor: Factor) -> Range:
        if not isinstance(factor, Call):
            return self._ranges.get(factor, (-_UNBOUNDED, _UNBOUNDED))
        left, right = self._range(factor.left), self._range(factor.right)
        if factor.kind == "min":
            return min(left[0], right[0]), min(left[1], right[1])
        return 0, right[1] - 1 if factor.kind == "mod" else left[1] // max(right[0], 1)

    # Global memory is compared as intervals with symbolic ends.

    def _as_intervals(
        self, first: Access, second: Access, fixed: list[For], across: list[For]
    ) -> bool:
        early, late = (self._interval(access, fixed + across) for access in (first, second))
        if early is None or late is None:
            return True
        for loop in across:
            later = {loop.variable: loop.step * (Expr.of(_TRIPS_APART) + 1) + loop.variable}
            late = late[0].substitute(later), late[1].substitute(later)
        return not ((late[0] - early[1]).is_nonnegative or (early[0] - late[1]).is_nonnegative)

    def _interval(self, access: Access, kept: list[For]) -> tuple[Expr, Expr] | None:
        """Its first byte and its end, over every trip of the loops that are not `kept`."""
        region = access.region
        reach = sum(((count - 1) * stride for count, stride in region.steps), ZERO)
        low, high = self._expand(region.start), self._expand(region.start + reach + region.length)
        for loop in reversed(_loops(access.node.loops)):
            if any(loop is other for other in kept):
                continue
            slopes = low.stride(loop.variable), high.stride(loop.variable)
            if any(slope is None or not slope.is_nonnegative for slope in slopes):
                return None
            low = low.substitute({loop.variable: self._expand(loop.start)})
            high = high.substitute({loop.variable: self._expand(loop.stop) - 1})
        return (low, high) if self._loaded.isdisjoint(low.symbols | high.symbols) else None


def _loops(nodes: Iterable[Node]) -> list[For]:
    return [node.statement for node in nodes if isinstance(node.statement, For)]


def _repeat(bits: int, count: int, stride: int) -> int:
    """`count` copies of `bits`, `stride` apart."""
    copies = 1
    while copies < count and stride:
        more = min(copies, count - copies)
        bits |= bits << (more * stride)
        copies += more
    return bits if count > 0 else 0
