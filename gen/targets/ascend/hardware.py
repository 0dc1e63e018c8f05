"""Facts about a vector core of the Atlas A2 (Ascend 910B)."""

from __future__ import annotations

from enum import Enum, StrEnum

from ....ir.dtypes import DType

BLOCK_BYTES = 32  # Operands in the unified buffer start on a block, and strides count blocks.
REPEAT_BLOCKS = 8
REPEAT_BYTES = REPEAT_BLOCKS * BLOCK_BYTES
MAX_REPEATS = 255
MAX_REPEAT_STRIDE = 255
MAX_RUNS = 4095
MAX_GAP_BYTES = 2**32 - 1
UNIFIED_BYTES = 184 * 1024  # Of 192 KiB; Select keeps its scratch in the rest.
MAX_BUFFERS = 64
EVENT_IDS = 8  # For each ordered pair of pipes, shared between queues and flags.

NPU_ARCH = "dav-2201"
VECTOR_CORES = {"910B1": 48, "910B2": 48, "910B3": 40, "910B4": 40}


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


class Pipe(StrEnum):
    """Pipes run concurrently, and one pipe overlaps its own instructions. S alone is serial."""

    S = "S"  # Scalar.
    V = "V"  # Vector.
    MTE2 = "MTE2"  # Copies in.
    MTE3 = "MTE3"  # Copies out.


class Route(Enum):
    """What a queue orders: its producer before its consumer, and back again for a reused buffer."""

    IN = Pipe.MTE2, Pipe.V
    OUT = Pipe.V, Pipe.MTE3
    THROUGH = Pipe.MTE2, Pipe.MTE3

    def __init__(self, producer: Pipe, consumer: Pipe) -> None:
        self.producer = producer
        self.consumer = consumer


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
