"""Triton's own verifier and descriptor-encoding pass, behind one worker process."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path


class Oracle:
    """Each answer is the module as Triton prints it, or None if it is invalid or Triton dies."""

    def __enter__(self):
        pipe = subprocess.PIPE
        command = [sys.executable, "-P", __file__]
        self._worker = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
        )
        return self

    def __exit__(self, *_):
        self._worker.communicate()

    def verified(self, text):
        return self._ask(text, run_pass=False)

    def encoded(self, text):
        return self._ask(text, run_pass=True)

    def _ask(self, text, run_pass):
        print(json.dumps([text, run_pass]), file=self._worker.stdin, flush=True)
        answer = self._worker.stdout.readline()
        assert answer, "the worker has ended; is Triton installed?"
        return json.loads(answer)


def _serve(path):
    import resource

    from triton._C.libtriton import ir, nvidia

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    context = ir.context()
    ir.load_dialects(context)
    nvidia.load_dialects(context)

    def answer(run_pass):
        module = ir.parse_mlir_module(str(path), context)  # This verifies, as running a pass does.
        if run_pass:
            passes = ir.pass_manager(context)
            nvidia.passes.ttnvgpuir.add_optimize_descriptor_encoding(passes)
            passes.run(module, "descriptor encoding")
        print(json.dumps(module.str_nodebug()), flush=True)

    for line in sys.stdin:
        text, run_pass = json.loads(line)
        path.write_text(text)
        # The pass reads out of bounds on some loops, so each request has a fork to itself.
        if not (child := os.fork()):
            try:
                answer(run_pass)
                os._exit(0)
            finally:
                os._exit(1)
        if os.waitpid(child, 0)[1]:
            print("null", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        _serve(Path(folder, "program.ttgir"))
