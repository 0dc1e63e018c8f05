"""Replaces a user's file whole or not at all."""

import os
from pathlib import Path

from ..ir.errors import ArgumentError


def replace_file(file: Path, data: bytes) -> None:
    target = file.resolve()  # A link keeps pointing at the contents.
    draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        try:
            draft.write_bytes(data)
            if target.exists():
                draft.chmod(target.stat().st_mode & 0o777)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ArgumentError(f"{file}: {error.strerror}") from None
