"""Facts about the vector and cube cores of the Atlas A2 (Ascend 910B)."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum, StrEnum

from ....ir.dtypes import DType

BLOCK_BYTES = 32  # Operands in the unified buffer start on a block, and strides count blocks.
REPEAT_BLOCKS = 8
REPEAT_BYTES = REPEAT_BLOCKS * BLOCK_BYTES
MAX_REPEATS = 255
MAX_REPEAT_STRIDE = 255
MAX_RUNS = 4095
MAX_GAP_BYTES = 2**32 - 1
MAX_BUFFERS = 64
EVENT_IDS = 8  # For each ordered pair of pipes, shared between queues and flags.

FRACTAL_LINES = 16  # The cube unit works on fractals: this many lines of one block each.
FRACTAL_BYTES = FRACTAL_LINES * BLOCK_BYTES
MAX_MATRIX_PITCH = 65535  # In elements, between the rows that one copy takes into L1.
FRACTALS_IN_TURN = 10  # The hardware orders products that each have this many fractals of sums.

NPU_ARCH = "dav-2201"
VECTOR_CORES = {"910B1": 48, "910B2": 48, "910B3": 40, "910B4": 40}


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


class Core(StrEnum):
    """A kernel runs on one kind. The value is how AscendC says so."""

    VECTOR = "KERNEL_TYPE_AIV_ONLY"
    CUBE = "KERNEL_TYPE_AIC_ONLY"

    def how_many(self, arch: str) -> int:
        return VECTOR_CORES[arch] // (2 if self is Core.CUBE else 1)

    @property
    def pipes(self) -> tuple[Pipe, ...]:
        """Those that can wait for one another. A cube core's scalar pipe only issues."""
        if self is Core.CUBE:
            return Pipe.MTE2, Pipe.MTE1, Pipe.M, Pipe.FIX
        return Pipe.S, Pipe.V, Pipe.MTE2, Pipe.MTE3


class Memory(Enum):
    """A core's own memories: a TBuf's position there, the bytes, and where operands may start."""

    UB = "VECCALC", 184 * 1024, BLOCK_BYTES  # Of 192 KiB; Select keeps its scratch in the rest.
    L1 = "A1", 512 * 1024 - 128, BLOCK_BYTES
    L0A = "A2", 64 * 1024, FRACTAL_BYTES  # The left operand of a product.
    L0B = "B2", 64 * 1024, FRACTAL_BYTES
    L0C = "CO1", 128 * 1024, 2 * FRACTAL_BYTES  # The sums.

    def __init__(self, position: str, nbytes: int, alignment: int) -> None:
        self.position = position
        self.nbytes = nbytes
        self.alignment = alignment

    @property
    def core(self) -> Core:
        return Core.VECTOR if self is Memory.UB else Core.CUBE


UNIFIED_BYTES = Memory.UB.nbytes


def as_resources(reserved: Mapping[Memory, int]) -> dict[str, int]:
    """As a manifest and `codegen check` name them."""
    return {f"{m.name.lower()}_bytes": reserved[m] for m in Memory if m in reserved}


class Pipe(StrEnum):
    """Pipes run concurrently, and one pipe overlaps its own instructions. S alone is serial."""

    S = "S"  # Scalar.
    V = "V"  # Vector.
    MTE2 = "MTE2"  # Copies in.
    MTE3 = "MTE3"  # Copies out.
    MTE1 = "MTE1"  # From L1 to L0A and L0B.
    M = "M"  # Matrix products.
    FIX = "FIX"  # From L0C to global memory.


class Route(Enum):
    """What a queue orders: its producer before its consumer, and back again for a reused buffer."""

    IN = Pipe.MTE2, Pipe.V, Memory.UB, "VECIN"
    OUT = Pipe.V, Pipe.MTE3, Memory.UB, "VECOUT"
    THROUGH = Pipe.MTE2, Pipe.MTE3, Memory.UB, "VECIN VECOUT"
    A1 = Pipe.MTE2, Pipe.MTE1, Memory.L1, "A1"
    B1 = Pipe.MTE2, Pipe.MTE1, Memory.L1, "B1"
    A2 = Pipe.MTE1, Pipe.M, Memory.L0A, "A2"
    B2 = Pipe.MTE1, Pipe.M, Memory.L0B, "B2"
    CO1 = Pipe.M, Pipe.FIX, Memory.L0C, "CO1"

    def __init__(self, producer: Pipe, consumer: Pipe, memory: Memory, positions: str) -> None:
        self.producer = producer
        self.consumer = consumer
        self.memory = memory
        self.positions = positions.split()


class Element(StrEnum):
    """An element type, by its name in AscendC."""

    size: int

    INT8 = "int8_t", 1
    UINT8 = "uint8_t", 1
    INT16 = "int16_t", 2
    UINT16 = "uint16_t", 2
    HALF = "half", 2
    BFLOAT16 = "bfloat16_t", 2
    INT32 = "int32_t", 4
    UINT32 = "uint32_t", 4
    FLOAT = "float", 4
    INT64 = "int64_t", 8

    def __new__(cls, value: str, size: int = 0) -> Element:
        member = str.__new__(cls, value)
        member._value_ = value
        member.size = size
        return member

    @property
    def per_block(self) -> int:
        return BLOCK_BYTES // self.size

    @property
    def per_repeat(self) -> int:
        return REPEAT_BYTES // self.size


IN_MEMORY = {
    DType.BOOL: Element.UINT8,
    DType.U8: Element.UINT8,
    DType.I8: Element.INT8,
    DType.I32: Element.INT32,
    DType.I64: Element.INT64,
    DType.F16: Element.HALF,
    DType.BF16: Element.BFLOAT16,
    DType.F32: Element.FLOAT,
}
