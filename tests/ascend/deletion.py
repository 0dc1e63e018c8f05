"""Deletes a kernel's barriers and flag pairs from its text, one at a time, and runs the rest."""

import re

import numpy as np

from codegen.gen.targets.ascend.simulator import Launch, build
from codegen.ir.errors import CheckError

MOST_ELEMENTS = 2**20
_SYNC = re.compile(r"^( *)(PipeBarrier|SetFlag|WaitFlag)(<.*>\(\w*\));$", re.MULTILINE)


def _with_switches(text):
    """Two new parameters say which sync to leave out, and how many blocks to run.

    Also gives each sync's line.
    """
    lines, open_flags = [], {}

    def switch(match):
        indent, call, flag = match.groups()
        number, opened_at = open_flags.pop(flag, (len(lines), indent))
        if number == len(lines):
            lines.append(f"{text.count(chr(10), 0, match.start()) + 1}: {match[0].strip()}")
        # A flag that passes from trip to trip is also set before its loop, and awaited after it.
        if call == "SetFlag" or (call == "WaitFlag" and indent != opened_at):
            open_flags[flag] = number, opened_at
        return f"{indent}if (deleted_ != {number}) {call}{flag};"

    switched = _SYNC.sub(switch, text)
    assert not open_flags
    assert switched.count("deleted_") == len(re.findall("PipeBarrier|SetFlag|WaitFlag", text))
    entry = r"(__aicore__ void \w+\()([^{]*\{)"
    switched = re.sub(entry, r"\1long d_, long b_, \2 deleted_ = d_; blocks_ = b_;", switched)
    switched = re.sub(r"; block <", "; block < blocks_ && block <", switched)
    return f"static long deleted_, blocks_;\n{switched}", lines


def spare_syncs(kernel, text, runs):
    """The syncs without which the model finds no race, at any of the sizes in `runs`.

    Where the sizes are too large, only the first blocks run, on the start of each buffer.
    """
    switched, lines = _with_switches(text)
    executable = build({"kernel.cpp": switched})

    def fault(deleted, sizes):
        lengths = {buffer: buffer.type.numel.evaluate(sizes) for buffer in kernel.buffers}
        buffers = {
            buffer.name: np.ones(min(length, 2 * MOST_ELEMENTS), buffer.type.dtype.numpy)
            for buffer, length in lengths.items()
        }
        blocks = 2 if max(lengths.values()) > 2 * MOST_ELEMENTS else 2**40
        # One core takes every block, so that each trip follows another.
        launch = Launch(kernel.name, 1, (deleted, blocks, *buffers, *map(sizes.get, kernel.sizes)))
        try:
            executable.run([launch], buffers, updated=[buffer.name for buffer in kernel.writes])
        except CheckError as error:
            return str(error)
        return ""

    assert fault(-1, runs[0]) == ""
    assert not any(": race: " in fault(-1, sizes) for sizes in runs[1:])
    return [
        line
        for number, line in enumerate(lines)
        if not any(": race: " in fault(number, sizes) for sizes in runs)
    ]
