"""The tuning file: for each distinct area and architecture, the schedule that won."""

from __future__ import annotations

import os
from collections.abc import Container
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from ...ir.errors import ArgumentError, first_problem
from ..atomic import replace_file


class TuningWarning(UserWarning):
    """An entry no longer applies, so the cost model chose instead."""


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Measured(_Record):
    """A build reads only `sizes`, to find which of an area's alternatives was tuned."""

    device: str
    sizes: dict[str, int]
    untuned_us: float
    tuned_us: float
    tried: int
    rejected: list[str]  # Why, for each schedule that was wrong or did not compile.


class Entry(_Record):
    graph: str
    ops: list[str]
    arch: str
    area: str  # A hash of its structure.
    schedule: list[list[str]]  # For each phase, the tiles of each section.
    tiled_for: dict[str, int] = {}  # The run-time sizes at which the scheduler offers it.
    measured: Measured

    @property
    def subject(self) -> str:
        shown = self.ops if len(self.ops) < 5 else [*self.ops[:2], "...", self.ops[-1]]
        return f"{', '.join(shown)} of {self.graph}"


class Tuning(_Record):
    format: Literal["codegen-tuning"]
    version: Literal[1]
    entries: list[Entry]

    @staticmethod
    def of(entries: list[Entry]) -> Tuning:
        return Tuning(format="codegen-tuning", version=1, entries=entries)

    @staticmethod
    def read(path: str | os.PathLike[str]) -> Tuning:
        try:
            return Tuning.model_validate_json(Path(path).read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise ArgumentError(f"{path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise ArgumentError(f"{path} is not UTF-8 text") from None
        except ValidationError as error:
            cause = first_problem(error)
            raise ArgumentError(f"{path} is not a tuning file of version 1 ({cause})") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        replace_file(Path(path), (self.model_dump_json(indent=2) + "\n").encode())

    def updated(self, newer: Tuning, current: Container[str] = ()) -> Tuning:
        """Entries for other graphs and architectures stay, unless they are for the same area.

        So do those from other sizes, if their areas are among the `current` ones.
        """

        def replaces(new: Entry, old: Entry) -> bool:
            if old.area in current and old.measured.sizes != new.measured.sizes:
                return False
            return old.arch == new.arch and (old.graph == new.graph or old.area == new.area)

        kept = (old for old in self.entries if not any(replaces(new, old) for new in newer.entries))
        return Tuning.of([*kept, *newer.entries])


TuningSource = Tuning | str | os.PathLike[str]
