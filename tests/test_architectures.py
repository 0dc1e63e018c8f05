"""The architectures that are no target's default. The golden tests have those that are."""

import pytest

import codegen
from codegen.gen.targets import find_target
from codegen.gen.targets.ascend.target import TARGETS as ASCEND
from codegen.gen.targets.triton.target import TARGETS as GPUS

OTHERS = [(t.name, t.arch) for t in (*GPUS, *ASCEND) if t != find_target(t.name)]


@pytest.mark.parametrize(("target", "arch"), OTHERS)
def test_a_concat_and_a_split_reduction_compile_and_are_right(target, arch):
    b = codegen.Builder("both")
    x = b.input("x", "bf16[rows, 128]")
    graph = b.build(b.concat(-x[:, 64:], x[:, :64], axis=1) * x.sigmoid(), x.cast("f32").sum(0))
    bundle = codegen.emit(graph, target, arch)
    assert {report.kernel for report in codegen.check(bundle)} == {k.name for k in bundle.kernels}
    assert codegen.verify(graph, target, arch, sizes={"rows": 301}, simulated=True).is_right
