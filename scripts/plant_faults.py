"""Plants faults in copies of the compiler, one at a time, and sees that the tests catch each.

    python scripts/plant_faults.py [WORD ...]

Words pick faults by name. The copies have no golden files, so only behaviour can catch a fault.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
_COPIED = ("ir", "gen", "templates", "src", "tests", "scripts", "examples")


@dataclass(frozen=True)
class Fault:
    name: str
    file: str
    old: str
    new: str
    tests: str  # Arguments for pytest.

    def planted(self, root: Path) -> str:
        text = (root / self.file).read_text(encoding="utf-8")
        if (count := text.count(self.old)) != 1:
            raise ValueError(f"{self.name}: {self.file} has {self.old!r} {count} times, not once")
        return text.replace(self.old, self.new)


def _cases(words: str) -> str:
    return f"tests/test_numerics.py -k '{words} and schedule'"


FAULTS = [
    Fault(
        "shared: a wrong stride",
        "ir/types.py",
        "result[dim + 1] * shape[dim + 1]",
        "result[dim + 1] * shape[dim]",
        _cases("nvidia"),
    ),
    Fault(
        "shared: a maximum that starts at zero",
        "ir/kernel.py",
        '"max": lowest',
        '"max": 0',
        _cases("nvidia and padding"),
    ),
    Fault(
        "shared: a skipped rescale",
        "gen/schedule/running.py",
        "for tile in (peak, x)",
        "for tile in (higher, x)",
        _cases("nvidia and softmax"),
    ),
    Fault(
        "shared: a cast that does not round",
        "gen/passes/precision.py",
        "name in seen or isinstance(node.op, Cast)",
        "name in seen",
        _cases("nvidia"),
    ),
    Fault(
        "shared: a stored value that is used unrounded",
        "gen/passes/precision.py",
        "seen = set(stored)",
        "seen = set()",
        _cases("nvidia"),
    ),
    Fault(
        "shared: an index that is not kept inside its table",
        "gen/schedule/trace.py",
        'pool.apply("minimum", pool.apply("maximum", index, 0), last)',
        'pool.apply("maximum", index, 0)',
        _cases("nvidia and index"),
    ),
    Fault(
        "shared: a tile too many skipped",
        "gen/schedule/matrix/skipping.py",
        "(room - slope * looped.tile).max(0)",
        "room.max(0)",
        "tests/products/test_fusing.py -k mask",
    ),
    Fault(
        "triton: a dropped mask",
        "gen/targets/triton/memory.py",
        "*positions.inside(axes_of(op)), ",
        "",
        _cases("amd"),
    ),
    Fault(
        "triton: a part of a concat that is read beyond its end",
        "gen/targets/triton/memory.py",
        "*map(positions.place, access.guards), ",
        "",
        _cases("nvidia and index"),
    ),
    Fault(
        "triton: 32-bit offsets",
        "gen/targets/triton/indexing.py",
        'for expr in expressions) else "i64"',
        'for expr in expressions) else "i32"',
        "tests/test_numerics.py -k 'nvidia and beyond'",
    ),
    Fault(
        "triton: a missing wait for a barrier",
        "gen/targets/triton/matrix/group.py",
        "shared.wait(shared.full,",
        "0 and shared.wait(shared.full,",
        "tests/products/test_pipelines.py -k unspoilt",
    ),
    Fault(
        "triton: a wait for one copy too few",
        "gen/targets/triton/matrix/group.py",
        "count=ring.stages - 2",
        "count=ring.stages - 1",
        "tests/products/test_pipelines.py -k unspoilt",
    ),
    Fault(
        "triton: AMD's concat in reverse",
        "gen/targets/triton/renaming.py",
        "vendor.concat_op, whole, *parts)",
        "vendor.concat_op, whole, *parts[::-1])",
        "tests/test_workloads.py -k 'amd and rope'",
    ),
    Fault(
        "triton: a mask that is lost in printing",
        "templates/triton/kernel.ttgir.j2",
        "tt.store {{ names(op.operands) }}",
        "tt.store {{ names(op.operands[:2]) }}",
        "tests/triton/test_printing.py",
    ),
    Fault(
        "triton: workspace that is reused too soon",
        "gen/workspace.py",
        "last_use[buffer] == number",
        "last_use[buffer] >= number",
        "tests/test_workspace.py",
    ),
    Fault(
        "ascend: a lost flag",
        "gen/targets/ascend/printing/statements.py",
        'f"{type(statement).__name__}<{event(flag)}>',
        'f"// {type(statement).__name__}<{event(flag)}>',
        "tests/ascend/test_lowering.py",
    ),
    Fault(
        "ascend: a needed barrier that is pruned",
        "gen/targets/ascend/sync/placement.py",
        "if not flow.run(within_pipes=within_pipes):",
        "if False:",
        "tests/ascend/test_lowering.py",
    ),
    Fault(
        "ascend: tiles that overlap on the chip",
        "gen/targets/ascend/memory/arena.py",
        "other[0].start <= chain[-1].end and chain[0].start <= other[-1].end",
        "other[0].start < chain[-1].end and chain[0].start < other[-1].end",
        _cases("ascend"),
    ),
    Fault(
        "ascend: padding lanes in a sum",
        "gen/targets/ascend/lower/positions.py",
        "if not ragged:",
        "if True:",
        _cases("ascend"),
    ),
    Fault(
        "ascend: overlapping workspace",
        "gen/targets/ascend/printing/host.py",
        "(buffer, expression(end))",
        "(buffer, expression(ZERO))",
        "tests/ascend/test_bundle.py",
    ),
    Fault(
        "linalg: a maximum that drops NaN",
        "gen/targets/linalg/arithmetic.py",
        "arith.maximumf",
        "arith.maxnumf",
        _cases("linalg"),
    ),
    Fault(
        "affine: a last tile that runs past the end",
        "gen/targets/linalg/space.py",
        "*stops * axis.is_ragged",
        "",
        _cases("affine"),
    ),
]


def _pytest(root: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    # -B, since Python could take the bytecode of a planted file for that of the mended one.
    return subprocess.run(
        [sys.executable, "-B", "-m", "pytest", "-x", "-q", "--tb=no", *arguments],
        cwd=root,
        env=os.environ | {"PYTHONPATH": str(root / "src"), "COLUMNS": "400"},
        capture_output=True,
        text=True,
    )


def hunt(fault: Fault) -> tuple[bool, str]:
    """Whether a test fails with the fault and passes without it, and what happened."""
    with tempfile.TemporaryDirectory(prefix="codegen-fault-") as temporary:
        copy = Path(temporary)
        for folder in _COPIED:
            left_out = shutil.ignore_patterns("golden", "__pycache__")
            shutil.copytree(ROOT / folder, copy / folder, symlinks=True, ignore=left_out)
        shutil.copy(ROOT / "pyproject.toml", copy)
        file = copy / fault.file
        original = file.read_bytes()
        file.write_text(fault.planted(copy), encoding="utf-8")
        done = _pytest(copy, *shlex.split(fault.tests))
        if not (failure := re.search(r"^FAILED (.*?) - (.*)", done.stdout, re.MULTILINE)):
            summary = (done.stdout + done.stderr).strip().splitlines()[-1]
            return False, f"{'UNDECIDED' if done.returncode else 'SURVIVED'}: {summary}"
        file.write_bytes(original)
        if _pytest(copy, failure[1]).returncode:
            return False, f"UNDECIDED: {failure[1]} fails without the fault too"
    return True, f"caught by {failure[1]}: {failure[2]:.100}"


def main(words: list[str]) -> int:
    chosen = [fault for fault in FAULTS if not words or any(word in fault.name for word in words)]
    caught = 0
    for fault in chosen:
        is_caught, account = hunt(fault)
        caught += is_caught
        print(f"{fault.name}\n  {account}", flush=True)
    print(f"{caught} of {len(chosen)} faults were caught")
    return int(not chosen or caught < len(chosen))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
