"""Where build products that can be made again are kept between runs."""

import hashlib
import os
from pathlib import Path


def cache_path(kind: str, *contents: str) -> Path:
    """A path, not yet created, that belongs to these `contents` alone."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("CODEGEN_CACHE_DIR") or home / "codegen") / kind
    folder.mkdir(parents=True, exist_ok=True)
    return folder / hashlib.sha256("\0".join(contents).encode()).hexdigest()[:32]
