"""Compares our synchronisation pass with pyasc's on five programs, on the CPU model.

python -m venv pyasc-env && pyasc-env/bin/pip install pyasc==1.1.1
python scripts/compare_ascend_sync.py pyasc-env/bin/python

Each program is written once, with no syncs, and translated for pyasc statement by statement.
"""

import argparse
import re
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from codegen.gen.targets.ascend.handwritten import CORE, Element, ProgramBuilder, Route, source
from codegen.gen.targets.ascend.program import statements as s
from codegen.gen.targets.ascend.program.values import Number, Variable, View
from codegen.gen.targets.ascend.simulator import Launch, build
from codegen.ir.errors import CheckError

TILE, TRIPS, BLOCKS, FLOAT = 4096, 32, 8, Element.FLOAT


class Streaming(ProgramBuilder):
    """Each block takes `TRIPS` tiles of x and y, and gives as many of z."""

    def __init__(self, name):
        super().__init__(name)
        self.x, self.y, self.z = (self.global_tensor(name, FLOAT) for name in "xyz")

    @contextmanager
    def tiles(self):
        with self.loop("trip", TRIPS) as trip:
            yield (CORE * TRIPS + trip) * TILE

    def plain(self, *names):
        return [self.buffer(name, FLOAT, TILE) for name in names]

    @contextmanager
    def queued(self, **routes):
        queues = {name: self.queue(f"{name}_queue", r, 4 * TILE) for name, r in routes.items()}
        tensors = [self.allocate(name, queue, FLOAT) for name, queue in queues.items()]
        yield tensors
        for tensor in tensors:
            self.free(tensor)


def multiply_add(k):
    """z = x * y + x, through queues."""
    (t,) = k.plain("t")
    with k.tiles() as at, k.queued(a=Route.IN, b=Route.IN, c=Route.OUT) as (a, b, c):
        k.load(a, k.x[at], TILE)
        k.load(b, k.y[at], TILE)
        k.call("Mul", t, a, b, over=TILE)
        k.call("Add", c, t, a, over=TILE)
        k.store(k.z[at], c, TILE)


def two_chains(k):
    """Two independent chains of four instructions, interleaved, and their sum."""
    t, u = k.plain("t", "u")
    with k.tiles() as at, k.queued(a=Route.IN, b=Route.IN, c=Route.OUT) as (a, b, c):
        k.load(a, k.x[at], TILE)
        k.load(b, k.y[at], TILE)
        for name in ("Abs", "Sqrt", "Exp", "Ln"):
            k.call(name, t, a if name == "Abs" else t, over=TILE)
            k.call(name, u, b if name == "Abs" else u, over=TILE)
        k.call("Add", c, t, u, over=TILE)
        k.store(k.z[at], c, TILE)


def short_rows(k):
    """An inner loop over 64 disjoint rows of a tile."""
    (t,) = k.plain("t")
    with k.tiles() as at, k.queued(a=Route.IN, c=Route.OUT) as (a, c):
        k.load(a, k.x[at], TILE)
        with k.loop("row", TILE // 64) as row:
            k.call("Mul", t[row * 64], a[row * 64], a, over=64)
        k.call("Abs", c, t, over=TILE)
        k.store(k.z[at], c, TILE)


def scalar_reads(k):
    """A scalar loop picks 16 elements of a vector result, which then joins a sum."""
    t, u = k.plain("t", "u")
    k.call("Duplicate", u, 0.0, over=TILE)
    with k.tiles() as at, k.queued(a=Route.IN, c=Route.OUT) as (a, c):
        k.load(a, k.x[at], TILE)
        k.call("Abs", t, a, over=TILE)
        with k.loop("lane", 16) as lane:
            k.set(u[lane], k.get("picked", t[lane * 64]))
        k.call("Add", c, t, u, over=TILE)
        k.store(k.z[at], c, TILE)


def plain_buffers(k):
    """z = exp(x), with no queues."""
    t, u = k.plain("t", "u")
    with k.tiles() as at:
        k.load(t, k.x[at], TILE)
        k.call("Exp", u, t, over=TILE)
        k.store(k.z[at], u, TILE)


PROGRAMS = multiply_add, two_chains, short_rows, scalar_reads, plain_buffers

# pyasc's compiler object wants CANN, but its passes and its printer need only the options.
_PYASC_MAIN = """
from asc.codegen.function_visitor import CodegenOptions
from asc.codegen.specialization import PointerArgType, Specialization
from asc.runtime.compiler import CompileOptions, Compiler

class Passes(Compiler):
    def __init__(self):
        self.options = CompileOptions(insert_sync=True)

pointers = dict.fromkeys({pointers!r}, PointerArgType(asc.float32))
module = {name}._run_codegen(Specialization(pointers, {{}}), CodegenOptions())
Passes().run_passes(module)
print(Passes.run_translation(module))
"""


def in_pyasc(program):
    pointers = [tensor.pointer for tensor in program.tensors]
    lines = ["pipe = asc.TPipe()"]
    for tensor in program.tensors:
        lines += [f"{tensor.name} = asc.GlobalTensor()"]
        lines += [f"{tensor.name}.set_global_buffer({tensor.pointer})"]
    for queue in program.queues:
        lines += [f"{queue.name} = asc.TQue(asc.TPosition.{queue.route.positions[0]}, 1)"]
        lines += [f"pipe.init_buffer({queue.name}, {queue.slots}, {queue.nbytes})"]
    for buffer in program.buffers:
        lines += [f"{buffer.name} = asc.TBuf(asc.TPosition.VECCALC)"]
        lines += [f"pipe.init_buffer({buffer.name}, {buffer.nbytes})"]
    parameters = ", ".join(f"{pointer}: asc.GlobalAddress" for pointer in pointers)
    body = "".join(f"    {line}\n" for line in (*lines, *_translated(program.body)))
    head = f"import asc\n\n@asc.jit\ndef {program.name}({parameters}):\n"
    main = _PYASC_MAIN.format(name=program.name, pointers=pointers)
    return head + body.replace(str(CORE), "asc.get_block_idx()") + main


def _translated(body):
    for statement in body:
        match statement:
            case s.Declare(tensor, home):
                yield f"{tensor.name} = {home.name}.get(asc.float32)"
            case s.Allocate(tensor, queue):
                yield f"{tensor.name} = {queue.name}.alloc_tensor(asc.float32)"
            case s.Free(tensor, queue):
                yield f"{queue.name}.free_tensor({tensor.name})"
            case s.Let(name, _, read):
                yield f"{name} = {read.view.tensor.name}.get_value({read.view.offset})"
            case s.Write(target, value):
                yield f"{target.tensor.name}.set_value({target.offset}, {_operand(value)})"
            case s.Instruction(name, target, sources, shape):
                is_copy = isinstance(shape, s.Runs)
                operands = ", ".join(map(_operand, (target, *sources)))
                count = shape.length if is_copy else shape.count
                yield f"asc.{'data_copy' if is_copy else name.lower()}({operands}, {count})"
            case s.For(variable, _, stop, _, inner):
                yield f"for {variable} in range({stop}):"
                yield from (f"    {line}" for line in _translated(inner))


def _operand(value):
    match value:
        case View(tensor, _, offset):
            return tensor.name + f"[{offset}:]" * (offset != 0)
        case Number(number) | Variable(number):
            return str(number)


def run(name, text, *extra, auto_sync):
    """The output and the report, or None and the fault."""
    x, y = np.random.default_rng(0).standard_normal((2, BLOCKS * TRIPS * TILE), np.float32)
    buffers = {"x": x, "y": y, "z": np.empty_like(x), "ffts": np.zeros(1, "u8")}
    executable = build({f"{name}.cpp": text})
    try:
        launch = Launch(name, BLOCKS, ("x", "y", "z", *extra))
        return buffers["z"], executable.run([launch], buffers, outputs=["z"], auto_sync=auto_sync)
    except CheckError as fault:
        return None, str(fault)


def cells(result):
    if isinstance(result, str):
        return re.sub(r".*?: (.*?):.*; (?:the event )?(\S+) would.*", r"\1: no \2 | | ", result)
    counts = {kind: count / BLOCKS / TRIPS for kind, count in result.syncs.items()}
    barriers = f"{counts['barriers']:.0f}"
    flags = f"{counts['flags'] + counts['queue_flags']:.0f}"
    assumed = f" (+{counts['automatic']:.0f})" * (round(counts["automatic"]) > 0)
    return f"{barriers} | {flags}{assumed} | {result.microseconds:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="an interpreter that has pyasc")
    python = parser.parse_args().python
    print("| Program | Our barriers | Flag pairs | us | pyasc's barriers | Flag pairs | us |")
    print("|---" * 7 + "|")
    for write in PROGRAMS:
        write(builder := Streaming(write.__name__))
        program = builder.finish()
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "program.py").write_text(in_pyasc(program))
            text = subprocess.check_output([python, Path(folder, "program.py")], text=True)
        z, ours = run(program.name, source(program), auto_sync=False)
        # pyasc adds a parameter, and builds with auto-sync.
        their_z, theirs = run(program.name, text, "ffts", auto_sync=True)
        if their_z is not None:
            np.testing.assert_array_equal(z, their_z)
        print(f"| {write.__doc__.rstrip('.')} | {cells(ours)} | {cells(theirs)} |", flush=True)


if __name__ == "__main__":
    main()
