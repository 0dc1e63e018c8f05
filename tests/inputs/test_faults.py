"""Kills, full disks, and tools that crash or are missing."""

import errno
import os
import resource
import shutil
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest
from support import ROOT

import codegen
from codegen.gen.atomic import replace_file
from codegen.gen.cache import cache_path, read_entry, write_entry
from codegen.gen.targets import TARGET_NAMES

EXAMPLE = ROOT / "examples" / "swiglu.yaml"
MINE = {"notes.txt": b"mine"}
_CHANGES = ("open", "os.rename", "os.symlink", "os.link", "os.remove", "os.mkdir", "os.rmdir")


def graph_of(name, factor):
    b = codegen.Builder(name)
    return b.build(y=b.input("x", "f32[5, 3]") * factor + b.constant([factor, 5.0, 2.0]))


@pytest.fixture(scope="module")
def bundles():
    """They share some files' names and no file's contents, and each has files of its own."""
    return [codegen.emit(graph_of(*given), "nvidia") for given in (("old", 3.0), ("next", 4.0))]


def readable(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*") if path.is_file()}


def assert_holds_only(folder, contents):
    assert readable(folder) == contents
    assert all(stat.S_ISREG(path.lstat().st_mode) for path in folder.iterdir())


def in_a_child(prepare, work):
    """The child's exit code: 0 if the work ended, 2 if it gave a clean error."""
    if not (child := os.fork()):
        code = 1
        try:
            prepare()
            work()
            code = 0
        except codegen.CodegenError:
            code = 2
        finally:
            os._exit(code)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def at_step(step, mishap):
    """Arranges `mishap` just before that one of the process's calls to the file system."""
    steps = count()

    def hook(event, _):
        if event in _CHANGES and next(steps) == step:
            mishap()

    return lambda: sys.addaudithook(hook)


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def fill_the_disk():
    raise OSError(errno.ENOSPC, "No space left on device")


def limit_files_to(nbytes):
    """The kernel then cuts a write short, as it does on a full disk."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (nbytes, nbytes))


forks = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@forks
@pytest.mark.parametrize("mishap", [kill, fill_the_disk])
@pytest.mark.parametrize("has_old", [True, False])
def test_a_mishap_at_any_step_leaves_one_whole_bundle(mishap, has_old, bundles, tmp_path):
    old, new = bundles
    before, after = (old.contents if has_old else {}) | MINE, new.contents | MINE
    seen = set()
    for step in count():
        (folder := tmp_path / str(step)).mkdir()
        for name, content in before.items():
            (folder / name).write_bytes(content)
        code = in_a_child(at_step(step, mishap), lambda: codegen.write_bundle(new, folder))
        assert readable(folder) in (before, after)
        seen.add((code, readable(folder) == after))
        codegen.write_bundle(old, folder)  # It also clears what was left.
        assert_holds_only(folder, old.contents | MINE)
        if code == 0 and step > 20:
            break
    failure = -signal.SIGKILL if mishap is kill else 2
    assert seen == {(failure, False), (failure, True), (0, True)}


@forks
def test_a_write_that_is_cut_short_changes_nothing(bundles, tmp_path, monkeypatch):
    old, new = bundles
    monkeypatch.setenv("CODEGEN_CACHE_DIR", str(tmp_path / "cache"))
    codegen.write_bundle(old, tmp_path / "out")
    codegen.save(graph_of("old", 3.0), tmp_path / "g.yaml")
    write_entry(entry := cache_path("kernels", "key"), b"old")

    def everything():
        return {path: path.is_dir() or path.read_bytes() for path in tmp_path.rglob("*")}

    before = everything()
    for work in (
        lambda: codegen.write_bundle(new, tmp_path / "out"),
        lambda: codegen.write_bundle(new, tmp_path / "new" / "deeper"),
        lambda: codegen.save(graph_of("new", 4.0), tmp_path / "g.yaml"),
        lambda: write_entry(entry, bytes(1000)),
    ):
        assert in_a_child(limit_files_to(100), work) == 2
        assert everything() == before


@forks
def test_a_kill_at_any_step_leaves_a_whole_cache_entry(tmp_path):
    write_entry(entry := tmp_path / "entry", b"old")
    for step in count():
        code = in_a_child(at_step(step, kill), lambda: write_entry(entry, b"new"))
        assert read_entry(entry) in (b"old", b"new")
        if code == 0:
            break
    assert step > 1 and read_entry(entry) == b"new"


@pytest.mark.parametrize("lacking", ["symlink_to", "hardlink_to"])
def test_a_file_system_without_links(lacking, bundles, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(Path, lacking, refuse)
    for bundle in bundles:
        codegen.write_bundle(bundle, tmp_path)
        assert_holds_only(tmp_path, bundle.contents)


def test_writers_to_one_folder_take_turns(bundles, tmp_path):
    def write(bundle):
        for _ in range(20):
            codegen.write_bundle(bundle, tmp_path)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, bundles))
    assert_holds_only(tmp_path, codegen.read_bundle(tmp_path).contents)


def test_what_stands_in_an_old_files_place_is_kept(bundles, tmp_path):
    old, new = bundles
    codegen.write_bundle(old, out := tmp_path / "out")
    (tmp_path / "precious").write_text("mine")
    for name in ("old_kernel.ttgir", "launcher.py"):
        (out / name).unlink()
    (out / "old_kernel.ttgir").mkdir()
    (out / "launcher.py").symlink_to(tmp_path / "precious")
    (out / "next_kernel.ttgir").symlink_to(tmp_path / "not yet")
    with pytest.raises(codegen.ArgumentError, match=r"next_kernel\.ttgir is not from an earlier"):
        codegen.write_bundle(new, out)
    (out / "next_kernel.ttgir").unlink()
    codegen.write_bundle(new, out)
    assert readable(out) == new.contents and (out / "old_kernel.ttgir").is_dir()
    assert readable(tmp_path) == {"precious": b"mine"}


def test_another_targets_bundle_is_replaced_whole(cli, tmp_path):
    for target in TARGET_NAMES:
        assert cli("emit", EXAMPLE, "-t", target, "-o", tmp_path).code == 0
        assert_holds_only(tmp_path, codegen.emit(codegen.load(EXAMPLE), target).contents)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    replace_file(pipe, b"picture")
    assert (os.read(reader, 100), pipe.is_fifo()) == (b"picture", True)
    os.close(reader)


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_output_that_cannot_be_written_is_an_error(unbuffered, tmp_path):
    command = [sys.executable, "-c", "from codegen.gen.cli import main; main()"]
    with (tmp_path / "out").open("wb") as out:
        done = subprocess.run(
            [*command, "emit", EXAMPLE, "-t", "linalg"],
            stdout=out,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": unbuffered},
            preexec_fn=limit_files_to(100),
        )
    assert (done.returncode, done.stderr) == (2, "error: [Errno 27] File too large\n")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEGEN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def crashing(name, tmp_path, monkeypatch):
    """Puts first on the PATH a tool that writes the start of its result, and dies."""
    (tool := tmp_path / "bin" / name).parent.mkdir(exist_ok=True)
    tool.write_text(
        "#!/bin/sh\n"
        'while [ $# -gt 1 ]; do [ "$1" = -o ] && echo half > "$2"; shift; done\n'
        "echo half; kill -KILL $$\n"
    )
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tool.parent), prepend=":")
    return tool


@pytest.mark.parametrize(
    ("tool", "command", "target"),
    [
        ("g++", "check", "ascend"),
        ("g++", "verify", "ascend"),
        ("mlir-opt-22", "check", "linalg"),
        ("mlir-opt-22", "verify", "affine"),
    ],
)
def test_a_crashing_compiler_leaves_no_entry(
    tool, command, target, cli, cache, tmp_path, monkeypatch
):
    crashing(tool, tmp_path, monkeypatch)
    result = cli(command, EXAMPLE, "-t", target)
    assert (result.code, result.out) == (1, "")
    assert tool.removesuffix("-22") in result.err and "crashed" in result.err
    assert not [path for path in cache.rglob("*") if path.is_file() and path.stat().st_size]


def test_a_crashing_ptxas_leaves_the_bundle_and_the_cache(cli, cache, tmp_path, monkeypatch):
    command = ["emit", EXAMPLE, "-t", "nvidia", "-o", tmp_path / "out"]
    cli(*command)
    before = readable(tmp_path / "out")
    tool = crashing("ptxas", tmp_path, monkeypatch)
    banner = '[ "$1" = --version ] && echo "release 12.8, V12.8.93" && exit\n'
    tool.write_text(tool.read_text().replace("\n", "\n" + banner, 1))
    monkeypatch.setenv("TRITON_PTXAS_PATH", str(tool))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    result = cli(*command, "--binaries")
    assert result.code == 1 and "swiglu_kernel" in result.err and "ptxas" in result.err.lower()
    assert_holds_only(tmp_path / "out", before)
    assert not [path for path in cache.rglob("*") if path.is_file()]


def test_a_cache_that_cannot_be_made_is_named(cli, cache):
    cache.write_text("a file")
    result = cli("check", EXAMPLE, "-t", "ascend")
    assert result.code == 2 and "set CODEGEN_CACHE_DIR" in result.err


@pytest.mark.parametrize(
    ("hidden", "command", "advice"),
    [
        ("triton", "check g.yaml -t nvidia", "pip install"),
        ("triton", "emit g.yaml -t amd --binaries -o out", "pip install"),
        ("clang_format", "emit g.yaml -t ascend -o out", "pip install clang-format"),
        ("onnx", "emit g.onnx -t amd -o out", "pip install onnx"),
        ("torch", "emit g.pt2 -t amd -o out", "pip install torch"),
        ("g++", "check g.yaml -t ascend", "apt install g++"),
        ("mlir-opt", "check g.yaml -t affine", "apt-get install mlir-22-tools"),
        ("mlir-runner", "verify g.yaml -t linalg", "apt-get install mlir-22-tools"),
    ],
)
def test_a_missing_tool_is_named_with_how_to_get_it(hidden, command, advice, tmp_path):
    for suffix in ("yaml", "onnx", "pt2"):
        shutil.copy(EXAMPLE, tmp_path / f"g.{suffix}")
    script = f"import sys; sys.modules[{hidden!r}] = None; from codegen.gen.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, *command.split()],
        cwd=tmp_path,
        env=os.environ | {"PATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    assert hidden.replace("_", "-") in done.stderr.lower() and advice in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("target", TARGET_NAMES)
def test_check_never_passes_on_nothing(target, cli, tmp_path):
    (tmp_path / "g.yaml").write_text("inputs:\n  x: f32[0]\noutputs: [x]")
    result = cli("check", tmp_path / "g.yaml", "-t", target)
    assert (result.code, result.out) == (1, "") and "no kernels" in result.err
    with pytest.raises(codegen.CheckError, match="no kernels"):
        codegen.check(codegen.emit(codegen.load(tmp_path / "g.yaml"), target))

    bundle = codegen.emit(codegen.load(EXAMPLE), target)
    (kernel,) = bundle.kernels
    for text in ("", "// Nothing.\n", bundle.files[kernel.file].replace(kernel.name, "another")):
        codegen.write_bundle(replace(bundle, files=bundle.files | {kernel.file: text}), tmp_path)
        result = cli("check", tmp_path)
        assert (result.code, result.out) == (1, "") and kernel.name in result.err
