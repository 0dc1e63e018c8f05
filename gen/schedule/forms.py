"""Other ways to write a nest, which suit some shapes better."""

from collections.abc import Iterator

from ...ir.kernel import Store
from .contiguity import flatten, peel
from .machine import Machine
from .nest import Nest
from .unrolling import unroll

_NEGLIGIBLE = 0.25  # Of a launch's time. Less work than this is not worth more search.


def other_forms(nest: Nest, machine: Machine, thorough: bool) -> Iterator[list[Nest]]:
    """Each is a few nests that between them do its work.

    Padding alone seldom costs much, so only a `thorough` search tries a row in pieces.
    """
    if pieces := peel(nest, machine.vector_bytes):
        yield pieces
    is_negligible = nest.bytes / machine.bytes_per_us < _NEGLIGIBLE * machine.launch_us
    # Where tiles are not in registers, padding takes none of their room.
    if is_negligible or not machine.register_bytes:
        return
    if flat := flatten(nest, machine.vector_bytes):
        yield peel(flat, machine.vector_bytes) or [flat]
    if thorough and (unrolled := unroll(nest, machine)):
        yield [unrolled]


def rows_apart_from_columns(nest: Nest, machine: Machine) -> list[Nest] | None:
    """Its stores, by the axes that they reduce, if a row is too long to hold beside column sums."""
    axis = nest.streams[0].contiguous_axis
    if not machine.register_bytes or axis is None or axis not in nest.reduced:
        return None
    if 2 * nest.length(axis) <= machine.max_tile_elements:
        return None
    groups: dict[frozenset[str], list[Store]] = {}
    for store in nest.stores:
        groups.setdefault(Nest(nest.pool, (store,)).reduced, []).append(store)
    # A reduction that two nests computed could differ between them in its last bits.
    if len(groups) < 2 or not all(groups) or sum(map(len, groups)) > len(nest.reduced):
        return None
    return [Nest(nest.pool, tuple(stores)) for stores in groups.values()]
