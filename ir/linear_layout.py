"""Layouts as linear maps over GF(2), from a place in the hardware to a position in a tensor."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .errors import ArgumentError
from .layouts import Blocked

Position = tuple[int, ...]
Bases = tuple[Position, ...]

LEVELS = ("register", "lane", "warp", "block")


def is_power_of_two(number: int) -> bool:
    return number > 0 and number.bit_count() == 1


def flatten(position: Sequence[int], shape: Sequence[int]) -> int:
    """The row-major index. Where sizes are powers of two, this keeps XOR."""
    index = 0
    for coordinate, size in zip(position, shape, strict=True):
        index = index * size + coordinate
    return index


def unflatten(index: int, shape: Sequence[int]) -> Position:
    return tuple(index // math.prod(shape[dim + 1 :]) % size for dim, size in enumerate(shape))


def bases_along(dim: int, start: int, stop: int, rank: int) -> Bases:
    """Steps of `start`, twice that and so on along `dim`, all below `stop`."""
    return tuple(
        tuple(1 << bit if other == dim else 0 for other in range(rank))
        for bit in range(start.bit_length() - 1, stop.bit_length() - 1)
    )


@dataclass(frozen=True, slots=True)
class LinearLayout:
    """Each bit of a register, lane, warp or block number has a basis: a position in the tensor.

    A place holds the element at the XOR of the bases of its set bits, so a zero basis makes copies.
    Every element is held somewhere.
    """

    shape: tuple[int, ...]
    register: Bases = ()
    lane: Bases = ()
    warp: Bases = ()
    block: Bases = ()

    def __post_init__(self) -> None:
        _require_powers_of_two("a linear layout's shape", self.shape)
        span = _Span([self._index(basis) for bases in self.levels for basis in bases])
        for bit in range(math.prod(self.shape).bit_length() - 1):
            if span.solve(1 << bit) is None:
                missing = list(unflatten(1 << bit, self.shape))
                raise ArgumentError(f"no thread holds position {missing} of {list(self.shape)}")

    @classmethod
    def from_blocked(cls, layout: Blocked, shape: Sequence[int]) -> LinearLayout:
        rank = len(shape)
        counts = (layout.size_per_thread, layout.threads_per_warp, layout.warps)
        if sorted(layout.order) != list(range(rank)) or any(len(row) != rank for row in counts):
            raise ArgumentError(f"{layout} is not a layout for a tensor of rank {rank}")
        for row in counts:
            _require_powers_of_two("a blocked layout's counts", row)
        covered = [1] * rank

        def deal(row: Sequence[int]) -> Bases:
            bases: list[Position] = []
            for dim in layout.order:
                steps = bases_along(dim, covered[dim], covered[dim] * row[dim], rank)
                bases += (step if step[dim] < shape[dim] else (0,) * rank for step in steps)
                covered[dim] *= row[dim]
            return tuple(bases)

        box, lane, warp = map(deal, counts)
        repeats = deal([max(1, size // part) for size, part in zip(shape, covered, strict=True)])
        return cls(tuple(shape), box + repeats, lane, warp)

    @property
    def levels(self) -> tuple[Bases, ...]:
        """The bases of each of `LEVELS`."""
        return self.register, self.lane, self.warp, self.block

    @property
    def register_count(self) -> int:
        return 1 << len(self.register)

    def apply(self, register: int = 0, lane: int = 0, warp: int = 0, block: int = 0) -> Position:
        """The position of the element that a place holds."""
        index = 0
        place = (register, lane, warp, block)
        for level, number, bases in zip(LEVELS, place, self.levels, strict=True):
            if not 0 <= number < 1 << len(bases):
                raise ArgumentError(f"there is no {level} {number} among {1 << len(bases)}")
            for bit, basis in enumerate(bases):
                if number >> bit & 1:
                    index ^= self._index(basis)
        return unflatten(index, self.shape)

    def find_register(
        self, position: Sequence[int], lane: int = 0, warp: int = 0, block: int = 0
    ) -> int | None:
        """The lowest register in which a thread holds `position`, or None if it has none."""
        rest = self._index(position) ^ self._index(self.apply(0, lane, warp, block))
        return _Span([self._index(basis) for basis in self.register]).solve(rest)

    def locate(self, position: Sequence[int]) -> tuple[int, ...]:
        """The register, lane, warp and block of the first thread that holds `position`."""
        span = _Span([self._index(basis) for bases in self.levels for basis in bases])
        bits = span.solve(self._index(position))
        assert bits is not None
        return unflatten(bits, [1 << len(bases) for bases in reversed(self.levels)])[::-1]

    def reshape(self, shape: Sequence[int]) -> LinearLayout:
        """The layout after a row-major reshape that leaves every element in its register."""
        if math.prod(shape) != math.prod(self.shape):
            raise ArgumentError(f"cannot reshape {list(self.shape)} to {list(shape)}")
        return self._moved(shape, lambda basis: unflatten(self._index(basis), shape))

    def transpose(self, order: Sequence[int]) -> LinearLayout:
        """Likewise for a transpose: dimension `i` of the result is dimension `order[i]`."""
        if sorted(order) != list(range(len(self.shape))):
            raise ArgumentError(f"{list(order)} is not an order of {len(self.shape)} dimensions")

        def permute(position: Position) -> Position:
            return tuple(position[dim] for dim in order)

        return self._moved(permute(self.shape), permute)

    def __str__(self) -> str:
        """As the body of a `#ttg.linear<{...}>` attribute."""
        return ", ".join(
            f"{level} = {[list(basis) for basis in bases]}"
            for level, bases in zip(LEVELS, self.levels, strict=True)
        )

    def _moved(self, shape: Sequence[int], move: Callable[[Position], Position]) -> LinearLayout:
        return LinearLayout(tuple(shape), *(tuple(map(move, bases)) for bases in self.levels))

    def _index(self, position: Sequence[int]) -> int:
        if len(position) != len(self.shape) or not all(
            0 <= coordinate < size for coordinate, size in zip(position, self.shape, strict=True)
        ):
            raise ArgumentError(f"position {list(position)} is outside {list(self.shape)}")
        return flatten(position, self.shape)


def _require_powers_of_two(what: str, sizes: Sequence[int]) -> None:
    if not all(map(is_power_of_two, sizes)):
        raise ArgumentError(f"{what} must be powers of two, not {list(sizes)}")


class _Span:
    """What XORs of some bit vectors can reach, by Gaussian elimination.

    A vector that earlier ones already reach is never used, which makes each solution the lowest.
    """

    def __init__(self, vectors: Sequence[int]) -> None:
        self._pivots: dict[int, tuple[int, int]] = {}  # By top bit: a vector, and its solution.
        for number, vector in enumerate(vectors):
            rest, used = self._reduce(vector)
            if rest:
                self._pivots[rest.bit_length()] = rest, used | 1 << number

    def solve(self, target: int) -> int | None:
        """A bit for each vector to take."""
        rest, used = self._reduce(target)
        return None if rest else used

    def _reduce(self, vector: int) -> tuple[int, int]:
        used = 0
        while pivot := self._pivots.get(vector.bit_length()):
            vector, used = vector ^ pivot[0], used ^ pivot[1]
        return vector, used
