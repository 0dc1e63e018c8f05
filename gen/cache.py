"""Where build products that can be made again are kept between runs."""

import hashlib
import os
from pathlib import Path

from ..ir.errors import ArgumentError
from .atomic import replace_file


def cache_path(kind: str, *contents: str) -> Path:
    """A path, not yet created, that belongs to these `contents` alone."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("CODEGEN_CACHE_DIR") or home / "codegen") / kind
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ArgumentError(
            f"{folder}: {error.strerror}; set CODEGEN_CACHE_DIR to a folder that can be written"
        ) from None
    return folder / hashlib.sha256("\0".join(contents).encode()).hexdigest()[:32]


def write_entry(path: Path, data: bytes) -> None:
    """Whole or not at all, however many processes write it at once."""
    replace_file(path, hashlib.sha256(data).digest() + data)


def read_entry(path: Path) -> bytes | None:
    """None if it is absent or damaged."""
    try:
        stored = path.read_bytes()
    except FileNotFoundError:
        return None
    digest, data = stored[:32], stored[32:]
    return data if hashlib.sha256(data).digest() == digest else None
