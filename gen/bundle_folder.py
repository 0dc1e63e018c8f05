"""Bundles on disk: writing one without harming other files, reading one, and comparing two."""

import difflib
import os
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from ..ir.errors import ArgumentError, first_problem
from .atomic import replace_files, writing_in
from .bundle import MANIFEST, Bundle, Manifest


def _read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        return Manifest.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise ArgumentError(f"{folder} is not a bundle: it has no {MANIFEST}") from None
    except OSError as error:
        raise ArgumentError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ArgumentError(f"{path} is not UTF-8 text") from None
    except ValidationError as error:
        raise ArgumentError(f"{path} is not a bundle's manifest ({first_problem(error)})") from None


def _require_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise ArgumentError(f"{folder} is a file; the output must be a folder")


def _owned_files(folder: Path) -> list[str]:
    """What an earlier `write_bundle` put there."""
    if not (folder / MANIFEST).exists():
        return []
    return list(dict.fromkeys([*_read_manifest(folder).files, MANIFEST]))


def read_bundle(folder: str | os.PathLike[str]) -> Bundle:
    folder = Path(folder)
    manifest = _read_manifest(folder)
    files, data = {}, {}
    for name in dict.fromkeys([*manifest.files, *(k.file for k in manifest.kernels), MANIFEST]):
        try:
            if name in manifest.data_files:
                data[name] = (folder / name).read_bytes()
            else:
                files[name] = (folder / name).read_text(encoding="utf-8-sig")
        except FileNotFoundError:
            raise ArgumentError(f"{folder / name} is in the manifest, but is missing") from None
        except OSError as error:
            raise ArgumentError(f"{folder / name}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise ArgumentError(f"{folder / name} is not UTF-8 text") from None
    return Bundle(manifest, files, data)


def write_bundle(bundle: Bundle, folder: str | os.PathLike[str]) -> None:
    """Replaces the bundle in `folder`, stale kernels too, and never a file that is someone else's.

    A kill or a full disk leaves the old bundle or the new one, and never a mixture.
    """
    folder, contents = Path(folder), bundle.contents
    _require_folder(folder)
    with writing_in(folder):
        owned = _owned_files(folder)
        for name, content in contents.items():
            path = folder / name
            is_free = not os.path.lexists(path)
            if not (
                is_free or (path.is_file() and (name in owned or path.read_bytes() == content))
            ):
                raise ArgumentError(
                    f"{path} is not from an earlier bundle; move it or choose another folder"
                )
        stale = [name for name in owned if name not in contents and (folder / name).is_file()]
        replace_files(folder, contents, stale)


def diff_bundle(bundle: Bundle, folder: str | os.PathLike[str]) -> Iterator[str]:
    """The lines of a unified diff from `folder` to `bundle`. Line endings are not a difference."""
    folder, contents = Path(folder), bundle.contents
    _require_folder(folder)
    for name in dict.fromkeys([*contents, *_owned_files(folder)]):
        path = folder / name
        old, new = path.read_bytes() if path.is_file() else b"", contents.get(name, b"")
        if name in bundle.data or b"\0" in old:
            yield from [f"{path} differs"] * (old != new)
            continue
        before, after = (text.decode("utf-8-sig", "replace").splitlines() for text in (old, new))
        yield from difflib.unified_diff(before, after, str(path), f"{name} (emitted)", lineterm="")
