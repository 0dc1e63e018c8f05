"""The files that the back end emits, and its check of them."""

import subprocess
from itertools import pairwise

import pytest
from ascend.graphs import TARGET, graph_of, plan_of

from codegen.gen.constants import constants_file, constants_layout
from codegen.gen.targets import find_target
from codegen.gen.targets.ascend.checking import check_kernel
from codegen.ir.builder import Builder
from codegen.ir.errors import CheckError


def emitted(types, make, target=TARGET):
    plan = plan_of(graph_of(types, make))
    return plan, target.emit(plan)


def run_host(folder, plan, sources, calls):
    """Links the host code to launch functions that print their arguments, and runs `calls`."""
    main = ["#include <cstdio>", f'#include "{plan.name}_host.h"']
    for kernel in plan.kernels:
        parameters = [f"uint8_t* p{n}" for n in range(len(kernel.buffers))]
        parameters += [f"int64_t p{len(kernel.buffers) + n}" for n in range(len(kernel.sizes))]
        prints = "".join(f'printf(" %ld", (long)p{n});' for n in range(len(parameters)))
        main.append(
            f"void Launch_{kernel.name}(uint32_t blocks, void*, {', '.join(parameters)}) "
            f'{{ printf("%u", blocks); {prints} puts(""); }}'
        )
    main += [
        f"using namespace codegen::{plan.name};",
        "void* At(long address) { return (void*)address; }",
        'void Show(const char* refusal) { puts(refusal ? refusal : "done"); }',
        f"int main() {{ {calls} }}",
    ]
    for name, text in {**sources.host, "main.cpp": "\n".join(main)}.items():
        (folder / name).write_text(text)
    command = ["g++", "-std=c++17", "-Wall", "-Werror", "main.cpp", f"{plan.name}_host.cpp"]
    subprocess.run(command, cwd=folder, check=True)
    return subprocess.check_output([folder / "a.out"], text=True).splitlines()


def test_the_host_checks_sizes_and_pointers_before_it_launches(tmp_path):
    plan, sources = emitted("f32[m, n]", lambda x: x.max(1))
    lines = run_host(
        tmp_path,
        plan,
        sources,
        "Show(Run(nullptr, At(64), At(128), At(4096), -1, 5));"
        "Show(Run(nullptr, At(64), At(128), At(4096), 5, 0));"
        "Show(Run(nullptr, nullptr, At(128), At(4096), 5, 5));"
        "Show(Run(nullptr, nullptr, nullptr, At(4096), 0, 5));"
        "Show(Run(nullptr, At(64), At(128), At(4096), 1000000, 5));",
    )
    assert lines[0] == "m must not be negative"
    assert "max" in lines[1]
    assert lines[2] == "x0 is null"
    assert lines[3:] == ["done", "48 64 128 1000000 5", "done"]


def test_the_host_refuses_rows_too_far_apart_for_one_copy(tmp_path):
    plan, sources = emitted("f32[m, n]", lambda x: x.T + 1)
    (line,) = run_host(tmp_path, plan, sources, "Show(Run(0, At(8), At(16), 0, 2, 1L << 31));")
    assert "4 GiB" in line


def test_scratch_lies_in_the_workspace_and_constants_come_from_their_file(tmp_path):
    plan, sources = emitted(
        "f32[1000000, 2]", lambda x: (x * x.builder.constant(value=[1.0, 2.0])).sum()
    )
    (offset,), data = constants_layout(plan).offsets.values(), constants_file(plan)
    files = {"good": data, "short": data[:-1], "long": data + b" "}
    for name, content in (files | {"other": data.replace(b"F32", b"I32")}).items():
        (tmp_path / name).write_bytes(content)
    reads = (tmp_path / name for name in ("short", "long", "other", "missing", "good"))
    lines = run_host(
        tmp_path,
        plan,
        sources,
        "float memory[kConstantsBytes / 4];"
        + "".join(f'Show(ReadConstants("{path}", memory));' for path in reads)
        + f'printf("%zu %g\\n", WorkspaceBytes(), memory[{offset // 4 + 1}]);'
        "Show(Run(nullptr, At(1), At(3), nullptr, At(4096)));"
        "Show(Run(nullptr, At(1), At(3), At(8192), nullptr));"
        "Show(Run(nullptr, At(1), At(3), At(8192), At(4096)));",
    )
    assert [line.split()[-1] for line in lines[:5]] == [*["kernels"] * 3, "opened", "done"]
    workspace, second = lines[5].split()
    assert int(workspace) >= sum(int(buffer.type.nbytes) for buffer in plan.scratch) > 0
    assert (second, *lines[6:8]) == ("2", "constants is null", "workspace is null")
    passed = [set(map(int, line.split()[1:])) for line in lines[8:-1]]
    assert passed == [{1, 8192 + offset, 4096}, {4096, 3}]


def test_scratch_buffers_that_live_at_once_do_not_overlap(tmp_path):
    plan, sources = emitted("f32[1000000, 2]", lambda x: x.sum() / x.max())
    *launches, _ = run_host(tmp_path, plan, sources, "Show(Run(0, At(1), At(2), At(4096)));")
    passed = zip(plan.kernels[-1].buffers, map(int, launches[-1].split()[1:]), strict=True)
    spans = sorted((at, at + int(b.type.nbytes)) for b, at in passed if b in plan.scratch)
    assert len(spans) > 1
    assert all(end <= start for (_, end), (start, _) in pairwise(spans))


def test_the_grid_follows_the_chip():
    grids = {
        arch: emitted("f32[4096, 4096]", abs, find_target("ascend", arch))[1].kernels[0].grid
        for arch in ("910B1", "910B2", "910B3", "910B4")
    }
    assert list(grids.values()) == ["48", "48", "40", "40"]


def test_names_that_the_back_end_uses_itself_do_not_collide():
    builder = Builder("select")
    names = ["pipe", "work", "block", "stream", "workspace", "blocks", "part", "x", "x_gm"]
    values = [builder.input(name, "f32[x_ptr, mte2_to_v]") for name in names]
    plan = plan_of(builder.build(sum(values).softmax()))
    for kernel, source in zip(plan.kernels, TARGET.emit(plan).kernels, strict=True):
        assert check_kernel(kernel.name, source.file, source.text)[0].tool == "g++"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Abs(", "Absolute(", "g.. rejected"),
        ("TPipe pipe;", "TPipe pipe; TBuf<> big; pipe.InitBuffer(big, 190000);", "reserves"),
        ("void graph_kernel", "void other", "does not define"),
    ],
)
def test_check_reads_the_file_as_it_stands(old, new, message):
    (source,) = emitted("f32[64]", abs)[1].kernels
    with pytest.raises(CheckError, match=message):
        check_kernel("graph_kernel", source.file, source.text.replace(old, new))


def test_check_also_runs_bisheng_where_it_is_installed(tmp_path, monkeypatch):
    (source,) = emitted("f32[64]", abs)[1].kernels
    tool = tmp_path / "bisheng"
    tool.write_text('#!/bin/sh\n[ "$1" = --npu-arch=dav-2201 ] && grep -q Abs "$3"\n')
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    results = check_kernel("graph_kernel", source.file, source.text)
    assert [result.tool for result in results] == ["g++", "bisheng"]
    with pytest.raises(CheckError, match="bisheng rejected"):
        check_kernel("graph_kernel", source.file, source.text.replace("Abs", "Exp"))
