"""Checks kernels with the real compiler. That needs Triton, but no GPU."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from ....ir.errors import CheckError, MissingToolError
from ..base import Compiled
from .architectures import Architecture


def require_triton() -> None:
    if find_spec("triton") is None:
        raise MissingToolError("compiling GPU kernels needs Triton: pip install 'triton==3.6.*'")


def compile_kernels(kernels: Mapping[str, str], architecture: Architecture) -> list[Compiled]:
    """`kernels` has each one's text under its name."""
    require_triton()
    vendor = architecture.vendor
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{number}.ttgir" for number in range(len(kernels))]
        for file, text in zip(files, kernels.values(), strict=True):
            Path(folder, file).write_text(text, encoding="utf-8")
        request = {
            "target": [vendor.backend, architecture.triton_arch, architecture.warp_size],
            "options": vendor.compile_options,
            "files": files,
        }
        # -P keeps this folder, whose modules have common names, off the worker's import path.
        command = [sys.executable, "-P", str(Path(__file__).with_name("compile_worker.py"))]
        worker = subprocess.run(
            command, input=json.dumps(request), cwd=folder, capture_output=True, text=True
        )
    reports = [json.loads(line) for line in worker.stdout.splitlines() if line.startswith('{"')]
    if len(reports) < len(kernels):
        name, lines = list(kernels)[len(reports)], worker.stderr.strip().splitlines()
        cause = next(
            (line for line in lines if "error" in line.lower()), lines[-1] if lines else ""
        )
        cause = cause.replace(files[len(reports)], f"{name}.ttgir")
        raise CheckError(f"Triton rejects {name} for {architecture.name}: {cause or 'it crashed'}")
    return [
        Compiled(name, f"Triton {report['version']}", report["resources"])
        for name, report in zip(kernels, reports, strict=True)
    ]
