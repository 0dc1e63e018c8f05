"""What the shared passes may know of a target. They read this, never the target's name."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...ir.dtypes import DType
from .bounds import ANY_SIZE


@dataclass(frozen=True)
class MatrixUnit:
    """What computes a `Dot`."""

    flops_per_us: Mapping[DType, float]  # Of one core, for each type of operand that it takes.
    tiles: tuple[tuple[int, int, int], ...]  # Rows, columns, and bytes of depth, to try.
    least_tile: tuple[int, int, int]  # Every tile is a multiple of this, in the same units.
    most_held: int  # The longest axis that one tile may cover.
    feed_bytes_per_us: float  # From the cache to one core.
    cores: int
    row_alignment: int = 1  # An operand whose rows do not start on such bytes is slow to load.
    staging_bytes: float = math.inf  # On the core, for the tiles on their way in and out.
    fuses: bool = True  # If not, a kernel with a product only loads, multiplies, casts and stores.


@dataclass(frozen=True)
class Machine:
    native_ops: frozenset[str]  # Pointwise ops outside this set are expanded into those in it.
    cores: int
    blocks_per_core: int  # How many streaming blocks a core needs at once to hide latency.
    tile_elements: int  # The lanes of a streaming block's largest tile.
    max_tile_elements: int  # The most lanes that a block may hold, to keep a row whole.
    min_tile_elements: int  # Tiles shrink no further to spread small work over the cores.
    run_bytes: int  # The contiguous run that memory wants from each tile.
    vector_bytes: int  # Accesses are faster when aligned to this; 0 if alignment does not matter.
    power_of_two_tiles: bool
    inner_tile_multiple: int  # The tile of a section's last axis is a multiple of this.
    max_sections: int  # How many sections one launch can hold.
    bytes_per_us: float
    launch_us: float
    lane_ops_per_us: float = 100_000.0  # Of one core.
    flat_addresses: bool = True  # If not, axes stay apart, to index a tensor's dimensions.
    whole_axes: bool = False  # Sections come untiled, for a later compiler to tile.
    most_size: int = ANY_SIZE  # Its host code refuses a larger run-time size.
    chooses_by_size: bool = False  # Whether its host code can choose kernels at each call.
    cache_bytes: int = 0  # What the cores can read again, between them, without going to memory.
    register_bytes: int = 0  # What a core's blocks share for their tiles; 0 if one runs at a time.
    missing_dtypes: Mapping[DType, str] = field(default_factory=dict)  # With the reason.
    matrix: MatrixUnit | None = None  # Without one, a product is a multiplication and a sum.
