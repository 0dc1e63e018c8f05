"""Reads a model's file, and the tensors stored in it or beside it."""

from __future__ import annotations

import math
import mmap
from pathlib import Path

from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto, numpy_helper

from ....ir.dtypes import DType
from ....ir.errors import GraphError, UnsupportedError

DAMAGED = "is not an ONNX model, or is truncated or corrupt"
ELEMENT_TYPES: dict[DType, int] = {
    DType.BOOL: TensorProto.BOOL,
    DType.U8: TensorProto.UINT8,
    DType.I8: TensorProto.INT8,
    DType.I32: TensorProto.INT32,
    DType.I64: TensorProto.INT64,
    DType.F8E4M3: TensorProto.FLOAT8E4M3FN,
    DType.F8E5M2: TensorProto.FLOAT8E5M2,
    DType.F16: TensorProto.FLOAT16,
    DType.BF16: TensorProto.BFLOAT16,
    DType.F32: TensorProto.FLOAT,
}
_DTYPES = {code: dtype for dtype, code in ELEMENT_TYPES.items()}
_LFS_POINTER = b"version https://git-lfs"
_MAX_MODEL_BYTES = 2**31  # Protocol buffers go no further.


def dtype_of(code: int) -> DType:
    if code in _DTYPES:
        return _DTYPES[code]
    if not code or code not in TensorProto.DataType.values():
        raise GraphError(f"{code} is not an element type")
    raise UnsupportedError(f"graphs have no {TensorProto.DataType.Name(code).lower()} type")


def read_model(file: Path) -> ModelProto:
    try:
        if not file.is_file():
            raise GraphError("is not a regular file" if file.exists() else "No such file")
        if not (size := file.stat().st_size):
            raise GraphError("is empty")
        if size >= _MAX_MODEL_BYTES:
            raise GraphError("is over ONNX's limit of 2 GiB; save its weights as external data")
        with file.open("rb") as stream:  # Mapping it saves a copy of the weights.
            data = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        if data[: len(_LFS_POINTER)] == _LFS_POINTER:
            raise GraphError("is a Git LFS pointer, not the model; run `git lfs pull`")
        return ModelProto.FromString(memoryview(data))  # type: ignore[arg-type]
    except OSError as error:
        raise GraphError(error.strerror) from None
    except DecodeError:
        raise GraphError(DAMAGED) from None


def tensor_bytes(tensor: TensorProto, model_file: Path | None) -> bytes:
    """Little-endian and row-major."""
    length = math.prod(tensor.dims) * dtype_of(tensor.data_type).itemsize
    if min(tensor.dims, default=0) < 0:
        raise GraphError("it has a negative size")
    if tensor.data_location == TensorProto.EXTERNAL:
        data = _external_bytes(tensor, length, model_file)
    elif tensor.HasField("raw_data"):
        data = tensor.raw_data
    else:
        try:
            data = numpy_helper.to_array(tensor).tobytes()
        except ValueError:
            raise GraphError(f"its elements do not fill the shape {list(tensor.dims)}") from None
    if len(data) != length:
        raise GraphError(f"the shape {list(tensor.dims)} takes {length} bytes, not {len(data)}")
    return data


def _external_bytes(tensor: TensorProto, length: int, model_file: Path | None) -> bytes:
    entries = {entry.key: str(entry.value) for entry in tensor.external_data}
    location, offset = entries.get("location", ""), entries.get("offset", "0")
    subject = f"its external data {location!r:.100}"
    if model_file is None:
        raise GraphError(f"{subject} has no folder to be in; pass the model's path")
    if not offset.isdecimal() or entries.get("length", str(length)) != str(length):
        raise GraphError(f"{subject} has an offset or a length that does not fit {length} bytes")
    try:
        file = (model_file.parent / location).resolve()
        # A model hub's cache links the model and its data alike to files in one other folder.
        folders = (model_file.parent.resolve(), model_file.resolve().parent)
        strays = Path(location).is_absolute() or ".." in Path(location).parts
        if strays or not any(map(file.is_relative_to, folders)):
            raise GraphError(f"{subject} is outside the model's folder")
        if not file.is_file():
            raise GraphError(f"{subject} is missing, or is not a regular file")
        if file.stat().st_size < int(offset) + length:
            raise GraphError(f"{subject} is truncated: it ends before byte {int(offset) + length}")
        with file.open("rb") as stream:
            stream.seek(int(offset))
            return stream.read(length)
    except (OSError, RuntimeError, ValueError) as error:  # The last two: a loop of links, a NUL.
        raise GraphError(f"{subject} cannot be read: {getattr(error, 'strerror', error)}") from None
