"""The torch_npu binding, built against PyTorch with the CPU standing in for the device."""

import subprocess
from pathlib import Path

import pytest
import torch
from ascend.graphs import TARGET, plan_of

from codegen.gen.constants import CONSTANTS_FILE, constants_file
from codegen.ir.builder import Builder

_HEADERS = {
    "NPUFormat.h": """
enum { ACL_FORMAT_NCHW = 0, ACL_FORMAT_ND = 2, ACL_FORMAT_NCDHW = 30 };
namespace at_npu::native {
inline int64_t get_npu_format(const at::Tensor& x) { return x.size(0) == 29 ? 29 : ACL_FORMAT_ND; }
}""",
    "NPUStream.h": """
namespace c10_npu {
struct Stream { void* stream() const { return nullptr; } };
inline Stream getCurrentNPUStream() { return {}; }
}""",
}
# The kernel's work, in the order of its parameters.
_LAUNCH = """
#include <cstdint>
void Launch_bound_kernel(uint32_t, void*, {parameters}, int64_t n) {{
    for (int64_t i = 0; i < 2 * n; ++i) {{
        ((float*)product)[i] = ((float*)device)[i] * ((float*)scales)[i % 2];
        larger[i] = ((float*)product)[i] > ((float*)limit)[i / 2];
    }}
}}
"""


@pytest.fixture(scope="module")
def op(tmp_path_factory):
    builder = Builder("bound")
    x, limit = builder.input("device", "f32[n, 2]"), builder.input("limit", "f32[n, 1]")
    product = x * builder.constant(value=[2.0, 3.0])
    plan = plan_of(builder.build(product, product > limit))
    roles = zip(
        (*plan.inputs, *plan.constants, *plan.outputs),
        ("device", "limit", "scales", "product", "larger"),
        strict=True,
    )
    (kernel,), roles = plan.kernels, dict(roles)
    parameters = ", ".join(f"uint8_t* {roles[buffer]}" for buffer in kernel.buffers)

    folder = tmp_path_factory.mktemp("binding")
    files = {f"torch_npu/csrc/core/npu/{name}": text for name, text in _HEADERS.items()}
    files |= {"launch.cpp": _LAUNCH.format(parameters=parameters), **TARGET.emit(plan).host}
    (folder / "torch_npu/csrc/core/npu").mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text.replace("PrivateUse1", "CPU"))
    (folder / CONSTANTS_FILE).write_bytes(constants_file(plan))
    root = Path(torch.__file__).parent
    command = ["g++", "-std=c++20", "-shared", "-fPIC", "-Wall", "-Werror", "-o", "bound.so"]
    command += ["-isystem", root / "include", "bound_torch.cpp", "bound_host.cpp", "launch.cpp"]
    subprocess.run([*command, "-L", root / "lib", "-ltorch_cpu", "-lc10"], cwd=folder, check=True)
    torch.ops.load_library(folder / "bound.so")
    return torch.ops.codegen.bound


def test_the_op_passes_its_tensors_on_and_names_a_bad_one(op):
    for n in (0, 5):
        x, limit = torch.randn(n, 2), torch.randn(n, 1)
        product, larger = op(x, limit)
        assert torch.equal(product, x * torch.tensor([2.0, 3.0]))
        assert torch.equal(larger, product > limit)
    for arguments, message in [
        ((x.half(), limit), "device must be Float, not Half"),
        ((x, limit[0]), "limit must have 2 dimensions, not 1"),
        ((x, limit[:3]), r"limit must have the shape \[5, 1\], not \[3, 1\]"),
        ((x.t().contiguous().t(), limit), "device must be contiguous"),
        ((x, limit.to("meta")), "limit must be on cpu, not meta"),
        ((x.to("meta"), limit), "must be on an NPU, not meta"),
        ((torch.ones(29, 2), torch.ones(29, 1)), "device must be in the ND format"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            op(*arguments)
