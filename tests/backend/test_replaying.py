"""When a recording is replayed, made again or passed over. A stand-in plays the CUDA graph."""

import ctypes
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from codegen.gen.backend import cuda_graphs


def at(address):
    """As a recorded kernel does, it knows a tensor by its address alone."""
    return torch.frombuffer((ctypes.c_float * 4).from_address(address), dtype=torch.float32)


@pytest.fixture
def scaled(monkeypatch):
    """A replayer of `(x * w, w[1:])`, and what it has recorded and replayed."""
    seen = SimpleNamespace(recorded=0, replayed=0, addresses=None)

    def program(args):
        x, w = args
        y = x * w
        seen.addresses = [tensor.data_ptr() for tensor in (x, w, y)]
        return y, w[1:]

    def capture(call):
        results, addresses = call(), seen.addresses
        seen.recorded += 1

        def replay():
            x, w, y = map(at, addresses)
            y.copy_(x * w)
            seen.replayed += 1

        return SimpleNamespace(replay=replay), results

    monkeypatch.setattr(cuda_graphs, "capture", capture)
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda device: 0, raising=False)
    graph = make_fx(lambda x, w: (x * w, w[1:]))(torch.ones(4), torch.ones(4)).graph
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    return cuda_graphs.Replayer(program, graph, torch.device("cpu")), seen


def test_an_input_that_moves_is_copied_from_then_on(scaled):
    (run, seen), w = scaled, torch.randn(4)
    for x in [torch.randn(4) for _ in range(8)]:
        assert torch.equal(run([x, w])[0], x * w)
    assert (seen.recorded, seen.replayed) == (2, 7)
    assert run([x, w])[1].data_ptr() == w[1:].data_ptr()


def test_a_result_that_is_held_is_not_overwritten(scaled):
    (run, seen), x, w = scaled, torch.zeros(4), torch.ones(4)
    held = [run([x.add_(1), w])[0][2:] for _ in range(6)]
    assert [float(view[0]) for view in held] == [1, 2, 3, 4, 5, 6]
    assert (seen.recorded, seen.replayed) == (3, 3)
    held.clear()
    assert torch.equal(run([x.add_(1), w])[0], x)
    assert (seen.recorded, seen.replayed) == (3, 4)
