"""A plan's stored tensors, as a safetensors file that goes beside the kernels."""

import json

from ..ir.kernel import Buffer
from ..ir.plan import Plan

CONSTANTS_FILE = "constants.safetensors"
_ALIGNMENT = 16


def _layout(plan: Plan) -> tuple[bytes, dict[Buffer, int]]:
    """The header, and each tensor's place after it. The format allows no gaps, so fillers pad."""
    entries, places, end = {}, {}, 0
    for buffer, data in plan.constants.items():
        places[buffer], filler = end, -len(data) % _ALIGNMENT
        shape = [int(size) for size in buffer.type.shape]
        parts = [(buffer.name, buffer.type.dtype.upper(), shape, len(data))]
        parts += [(f"{buffer.name}.padding", "U8", [filler], filler)] * bool(filler)
        for name, dtype, dims, length in parts:
            entries[name] = {"dtype": dtype, "shape": dims, "data_offsets": [end, end + length]}
            end += length
    text = json.dumps(entries).encode()
    text += b" " * (-(8 + len(text)) % _ALIGNMENT)
    return len(text).to_bytes(8, "little") + text, places


def constant_offsets(plan: Plan) -> dict[Buffer, int]:
    """Where each tensor starts in the file, so that host code can upload the file as it is."""
    header, places = _layout(plan)
    return {buffer: len(header) + place for buffer, place in places.items()}


def constants_file(plan: Plan) -> bytes:
    padded = (data + bytes(-len(data) % _ALIGNMENT) for data in plan.constants.values())
    return b"".join([_layout(plan)[0], *padded])
