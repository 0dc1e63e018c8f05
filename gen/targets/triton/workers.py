"""The processes that run Triton's compiler for this one, so that it can get on with other work."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Hashable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from pathlib import Path

SCRIPT = Path(__file__).with_name("compile_worker.py")


class Workers:
    """They end when this process does."""

    def __init__(self) -> None:
        self._pipe, far_end = multiprocessing.Pipe()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  The thread closes it.
        with far_end:
            # -P keeps the script's folder, whose modules have common names, off its import path.
            self._process = subprocess.Popen(
                [sys.executable, "-P", str(SCRIPT)],
                stdin=far_end.fileno(),
                stdout=self._log,
                stderr=self._log,
                start_new_session=True,  # A Ctrl-C that this process survives must not end them.
            )
        self._numbers = count()
        self._pending: dict[int, Future[bytes | str]] = {}
        self._sending = threading.Lock()
        self.last_words: str | None = None
        threading.Thread(target=self._receive, name="codegen-triton", daemon=True).start()

    def submit(self, job: Mapping[str, object]) -> Future[bytes | str]:
        """The binary, or else what the compiler printed."""
        future = Future[bytes | str]()
        with self._sending, suppress(OSError):
            if self.last_words is None:
                self._pending[number := next(self._numbers)] = future
                self._pipe.send((number, job))
            else:
                future.set_result(self.last_words)
        return future

    def _receive(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                number, made = self._pipe.recv()
                self._pending.pop(number).set_result(made)
        self._process.wait()
        with self._sending, self._log, self._pipe:
            self._log.seek(0)
            self.last_words = self._log.read().decode(errors="replace")
        for future in self._pending.values():
            future.set_result(self.last_words)


_RUNNING: dict[Hashable, Workers] = {}


def workers_for(compiler: Hashable) -> Workers:
    """`compiler` has whatever Triton reads only when it is imported."""
    key = os.getpid(), compiler
    if key not in _RUNNING or _RUNNING[key].last_words is not None:
        _RUNNING[key] = Workers()
    return _RUNNING[key]
