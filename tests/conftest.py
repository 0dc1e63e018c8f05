"""Shared fixtures, what may be skipped, and the flag that refreshes the golden files."""

import os
import sys
from types import SimpleNamespace

import pytest

from codegen import MissingToolError
from codegen.gen.cli import main
from codegen.gen.running.device import find_gpu


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the `codegen` command in this process, and gives its `code`, `out` and `err`."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["codegen", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        out, err = capsys.readouterr()
        if err.startswith("error: mlir-") and "was not found" in err:
            raise MissingToolError(err.removeprefix("error: ").strip())
        return SimpleNamespace(code=ending.value.code, out=out, err=err)

    return run


def pytest_addoption(parser):
    parser.addoption("--update-golden", action="store_true", help="Rewrite tests/golden/.")
    parser.addoption(
        "--full-size",
        action="store_true",
        help="Also run the cases that take gigabytes or minutes.",
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and find_gpu("nvidia") is None:
        pytest.skip("needs an NVIDIA GPU, and a CUDA build of torch")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """pip cannot install MLIR's tools, so a test that misses them skips, with the way to."""
    try:
        return (yield)
    except Exception as error:
        cause = getattr(error, "inner_exception", error)  # torch.compile wraps a backend's errors.
        if isinstance(cause, MissingToolError) and str(cause).startswith("mlir-"):
            pytest.skip(str(cause))
        raise


def _refuse_skip_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"only GPU tests may skip in CI: {report.longrepr}"
        vars(report).pop("wasxfail", None)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if item.get_closest_marker("gpu") else _refuse_skip_in_ci(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _refuse_skip_in_ci((yield))
