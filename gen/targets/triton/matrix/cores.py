"""Each family of matrix hardware: its instructions, and the layouts that they want."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from .....ir.dtypes import DType
from .....ir.layouts import Accumulator, Blocked, Layout

COARSE_DEPTH = 128  # How many products a coarse instruction sums before they are added into an f32.


@dataclass(frozen=True)
class Instruction:
    """`fma` stands for ordinary exact arithmetic, where the matrix hardware would round."""

    family: Literal["wgmma", "mma", "mfma", "wmma", "fma"]
    version: int
    depth: int
    depth_per_thread: int
    speed: float  # Against the architecture's rate for 16-bit floats.
    widens_to: DType | None = None  # The operands are converted, exactly, once in registers.
    is_coarse: bool = False  # Its sums keep about 14 bits, so each tile's is added into an f32.
    most_columns: int = 256  # Of one wgmma.

    def result_layout(self, warps: tuple[int, int], columns: int, warp_size: int) -> Layout:
        if self.family == "fma":
            across = min(16, columns // (4 * warps[1]))
            return Blocked((4, 4), (warp_size // across, across), warps, (1, 0))
        width = {"wgmma": min(columns, self.most_columns), "mma": 8}.get(self.family, 16)
        return Accumulator(self.family, self.version, warps, (16, width, self.depth))


@dataclass(frozen=True)
class MatrixCores:
    instructions: Mapping[DType, Instruction]
    tiles: tuple[tuple[int, int, int], ...]  # As `MatrixUnit` has them.
    least_rows: int
    copies: Literal["tensor", "asynchronous", "registers"]  # How tiles reach shared memory.


def _table(
    half: Instruction, byte: Instruction, single: Instruction, fp8: Instruction | None = None
) -> dict[DType, Instruction]:
    fp8 = fp8 or replace(half, widens_to=DType.F16)
    eights = {DType.I8: byte, DType.F8E4M3: fp8, DType.F8E5M2: fp8}
    return {DType.F16: half, DType.BF16: half, DType.F32: single, **eights}


_FMA = Instruction("fma", 0, 1, 0, 0.05)
_SMALL_TILES = ((128, 64, 128), (64, 64, 128), (64, 32, 256), (32, 32, 128), (32, 32, 64))
_TILES = ((128, 256, 64), (128, 128, 128), (128, 128, 64), *_SMALL_TILES)
_HOPPER_TILES = (
    *((128, 256, 128), (256, 128, 128), (192, 128, 128), (128, 128, 256), (128, 128, 128)),
    *((192, 64, 128), (128, 64, 256), (128, 64, 128), (128, 64, 64), (128, 32, 256)),
    *((64, 128, 256), (64, 64, 256), (64, 64, 128), (64, 32, 512), (64, 32, 64)),
)

WGMMA = MatrixCores(
    _table(
        Instruction("wgmma", 3, 16, 2, 1),
        Instruction("wgmma", 3, 32, 4, 2, most_columns=128),
        _FMA,
        Instruction("wgmma", 3, 32, 4, 2, is_coarse=True),
    ),
    _HOPPER_TILES,
    least_rows=64,
    copies="tensor",
)
MMA = MatrixCores(
    _table(Instruction("mma", 2, 16, 2, 1), Instruction("mma", 2, 32, 4, 2), _FMA),
    _TILES,
    least_rows=16,
    copies="asynchronous",
)
_FP8_MMA = Instruction("mma", 2, 32, 4, 2, is_coarse=True)
MMA_WITH_FP8 = replace(
    MMA, instructions={**MMA.instructions, DType.F8E4M3: _FP8_MMA, DType.F8E5M2: _FP8_MMA}
)
WMMA = MatrixCores(
    _table(Instruction("wmma", 1, 16, 16, 1), Instruction("wmma", 1, 16, 16, 1), _FMA),
    _TILES,
    least_rows=16,
    copies="registers",
)


def mfma(version: int, half_depth: int, byte_depth: int, fp8_depth: int = 0) -> MatrixCores:
    """Version 3 multiplies only the FNUZ kinds of 8-bit float, which graphs lack."""
    depths = ((half_depth, 1.0), (byte_depth, byte_depth / half_depth), (4, 0.125))
    half, byte, single = (Instruction("mfma", version, n, n // 4, speed) for n, speed in depths)
    fp8 = Instruction("mfma", version, fp8_depth, fp8_depth // 4, 1) if fp8_depth else None
    return MatrixCores(_table(half, byte, single, fp8), _TILES, least_rows=16, copies="registers")
