"""Replaces a user's files whole or not at all, even if the process is killed or the disk fills."""

import errno
import fcntl
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from ..ir.errors import ArgumentError

_SWITCH = ".codegen-switch"
# How a file system says that it has no links or no locks, as FAT and some shared folders do.
_LACKING = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS, errno.ENOLCK, errno.EXDEV, errno.EBADF)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ArgumentError(f"{path}: {error.strerror}") from None


@contextmanager
def _where_supported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _LACKING:
            raise


def replace_file(file: Path, data: bytes) -> None:
    with _naming(file):
        if file.exists() and not file.is_file():  # A pipe or a device must stay what it is.
            file.write_bytes(data)
            return
        target = Path(os.path.realpath(file))  # A link keeps pointing at the contents.
        draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
        try:
            draft.write_bytes(data)
            if target.exists():
                draft.chmod(target.stat().st_mode & 0o777)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    """Makes the folder, and takes turns with other writers. A new one that stays empty goes."""
    with _naming(folder):
        missing = [path for path in (folder, *folder.parents) if not path.exists()]
        try:
            folder.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                with _where_supported():
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
                _settle(folder)
                yield
            finally:
                os.close(descriptor)
        finally:
            for path in missing:
                with suppress(OSError):
                    path.rmdir()


def replace_files(folder: Path, contents: Mapping[str, bytes], stale: Collection[str]) -> None:
    """Inside `writing_in`. At every moment the folder reads as all old, or as all new.

    Each name first becomes a link to its old contents, through one link called `current`. Turning
    that one changes them all. The files then take their links' places.
    """
    switch = folder / _SWITCH
    try:
        (switch / "new").mkdir(parents=True)
        for name, content in contents.items():
            (switch / "new" / name).write_bytes(content)
        with _where_supported():
            _switch(folder, [*contents, *stale])
            return
        _restore(folder)
        for name in contents:
            (switch / "new" / name).replace(folder / name)
        for name in stale:
            (folder / name).unlink(missing_ok=True)
    finally:
        _settle(folder)


def _switch(folder: Path, names: list[str]) -> None:
    switch = folder / _SWITCH

    def point(path: Path, target: str) -> None:
        (switch / "link").symlink_to(target)
        (switch / "link").replace(path)

    (switch / "old").mkdir()
    point(switch / "current", "old")
    for name in names:
        if (folder / name).exists():
            (switch / "old" / name).hardlink_to((folder / name).resolve())
        point(folder / name, f"{_SWITCH}/current/{name}")
    point(switch / "current", "new")


def _restore(folder: Path) -> None:
    """Puts in each link's place what it leads to, which changes nothing that a reader sees."""
    for path in list(folder.iterdir()):
        if path.is_symlink() and (target := path.readlink()).parent == Path(_SWITCH, "current"):
            if path.exists():
                (folder / target).replace(path)
            else:
                path.unlink()


def _settle(folder: Path) -> None:
    """Ends a switch, whether it is this process's or that of one which was killed."""
    if (folder / _SWITCH).exists():
        _restore(folder)
        shutil.rmtree(folder / _SWITCH)
