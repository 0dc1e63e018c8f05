"""Runs checks in child processes, so that a crash or a hang is one more failed case."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from pathlib import Path

from codegen import CheckError, MissingToolError, UnsupportedError

from .cases import draw_case, read_case
from .checks import CHECKS, run_check

_REPLY = "reply: "  # Any other line of a worker's is a compiler's or a sanitizer's.
_SANITIZER = "========= Invalid"


class Worker:
    """Starts its process when first asked, and again after that has ended."""

    def __init__(self, check, patience_s, command=(sys.executable, "-m", __name__)):
        self._check, self._patience_s = check, patience_s
        self._command = [*CHECKS[check].prefix, *command]
        self._process = None

    def ask(self, **request):
        """A reply has a `status`: passed, refused, failed, or unable to check anything."""
        process = self._process or self._start()
        timer = threading.Timer(self._patience_s, self._kill)
        timer.start()
        said, reply = [], None
        with suppress(BrokenPipeError):
            print(json.dumps(request | {"check": self._check}), file=process.stdin, flush=True)
        for line in process.stdout:
            if line.startswith(_REPLY):
                reply = json.loads(line.removeprefix(_REPLY))
                break
            said.append(line.strip())
        has_hung = self._was_killed
        timer.cancel()
        complaint = next((line for line in said if line.startswith(_SANITIZER)), None)
        if reply is None or complaint:
            last = next((line for line in said if "error" in line.lower()), "".join(said[-1:]))
            cause = f"hang: no answer in {self._patience_s:g} s" if has_hung else f"crash: {last}"
            reply = {"status": "failed", "cause": complaint or cause, "is_fatal": True}
        if reply.get("is_fatal"):
            self.close()
        return reply

    def _start(self):
        self._folder, self._was_killed = tempfile.TemporaryDirectory(prefix="campaign-"), False
        paths = [str(Path(__file__).parent.parent), os.environ.get("PYTHONPATH")]
        settings = {
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "TRITON_CACHE_DIR": self._folder.name,
            **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
        }
        self._process = subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | settings,
            errors="replace",
            process_group=0,  # So that its compilers end with it.
        )
        return self._process

    def _kill(self):
        self._was_killed = True
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def close(self):
        if self._process:
            self._kill()
            with suppress(BrokenPipeError), self._process:
                self._process = None
            self._folder.cleanup()


def answer(check, arch, forced=None, seed=None, text=None):
    """For the case of that seed, or the one in that text."""
    check = CHECKS[check]
    try:
        case = read_case(text)[0] if text else draw_case(seed, check.missing_dtypes)
        return {"status": "passed", "counts": run_check(check, case, arch, forced)}
    except UnsupportedError as error:
        return {"status": "refused", "cause": str(error)}
    except (MissingToolError, ModuleNotFoundError) as error:
        return {"status": "unable", "cause": str(error)}
    except CheckError as error:
        return {"status": "failed", "cause": str(error)}
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__} in {Path(frame.filename).name}:{frame.name}: {error}"
        # A fault on a GPU spoils every later launch of the process.
        return {"status": "failed", "cause": cause, "is_fatal": check.needs_gpu}


def _serve():
    for line in sys.stdin:
        before = sum(os.times()[:4])
        reply = answer(**json.loads(line)) | {"cpu_seconds": sum(os.times()[:4]) - before}
        print(f"\n{_REPLY}{json.dumps(reply)}", flush=True)


if __name__ == "__main__":
    _serve()
