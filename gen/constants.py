"""A plan's stored tensors, as a safetensors file that goes beside the kernels.

Host code copies the whole file to the device and adds offsets to that address. So it parses
nothing, and checks only that the file has the length and the header that it was written for.
"""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

from ..ir.dtypes import DType
from ..ir.kernel import Buffer
from ..ir.plan import Plan

CONSTANTS_FILE = "constants.safetensors"
_ALIGNMENT = 32  # Serves vector loads, tensor descriptors and Ascend's blocks.
_SPELLINGS = {DType.F8E4M3: "F8_E4M3", DType.F8E5M2: "F8_E5M2"}


@dataclass(frozen=True)
class ConstantsLayout:
    header: bytes
    offsets: Mapping[Buffer, int]  # From the start of the file.
    nbytes: int
    file: str = CONSTANTS_FILE

    @property
    def header_crc(self) -> int:
        return zlib.crc32(self.header)


def constants_layout(plan: Plan) -> ConstantsLayout:
    """The format allows no gaps, so filler tensors keep the others aligned."""
    entries, places, end = {}, {}, 0
    for buffer, data in plan.constants.items():
        places[buffer], filler = end, -len(data) % _ALIGNMENT
        dtype = _SPELLINGS.get(buffer.type.dtype, buffer.type.dtype.upper())
        parts = [(buffer.name, dtype, [int(size) for size in buffer.type.shape], len(data))]
        parts += [(f"{buffer.name}.padding", "U8", [filler], filler)] * bool(filler)
        for name, dtype, dims, length in parts:
            entries[name] = {"dtype": dtype, "shape": dims, "data_offsets": [end, end + length]}
            end += length
    text = json.dumps(entries).encode()
    text += b" " * (-(8 + len(text)) % _ALIGNMENT)
    header = len(text).to_bytes(8, "little") + text
    offsets = {buffer: len(header) + place for buffer, place in places.items()}
    return ConstantsLayout(header, offsets, len(header) + end)


def constants_file(plan: Plan) -> bytes:
    parts = [constants_layout(plan).header]
    for data in plan.constants.values():
        parts += [data, bytes(-len(data) % _ALIGNMENT)]
    return b"".join(parts)
