"""`.pt2` files, and models named as `file.py:name`."""

import zipfile

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import codegen


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.linear = nn.RMSNorm(16), nn.Linear(16, 16)
        self.register_buffer("shift", torch.randn(16), persistent=False)

    def forward(self, x, scale, *, extra):
        h = self.linear(self.norm(x)).relu_().to(torch.float32) + self.shift
        h = F.scaled_dot_product_attention(h, h, h, is_causal=True)
        return {"y": h * scale + extra.view(-1, 2).sum(1)[:, None] * torch.tensor([2.0])}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    model, length = Model(), torch.export.Dim("length", max=99)
    sizes = {"x": {1: length}, "scale": None, "extra": {0: 2 * length}}
    args = (torch.randn(2, 5, 16), 3), {"extra": torch.randn(10)}
    path = tmp_path_factory.mktemp("exported") / "model.pt2"
    torch.export.save(torch.export.export(model, *args, dynamic_shapes=sizes), path)
    return model, path


def test_a_file_keeps_its_weights_and_run_time_sizes(saved):
    model, path = saved
    graph = codegen.load(path)
    assert list(map(str, graph.inputs.values())) == ["f32[2, x_1, 16]", "f32[x_1 * 2]"]
    assert graph.node["linear.weight"].op.op == "tensor" and "rms_norm" in graph.node
    x, extra = torch.randn(2, 7, 16), torch.randn(14)
    expected = model(x, 3, extra=extra)["y"].detach()
    torch.testing.assert_close(codegen.simulate(graph, "nvidia")(x, extra), expected)


@pytest.mark.parametrize("command", ["emit", "explain", "verify"])
def test_commands_take_files_and_scripts(command, saved, cli, tmp_path):
    script = tmp_path / "models.py"
    script.write_text(
        "import torch\n"
        "pair = torch.nn.LayerNorm(8), [torch.ones(3, 8)]\n"
        "def program(): return torch.export.export(pair[0], tuple(pair[1]))\n"
    )
    for source in (saved[1], f"{script}:pair", f"{script}:program"):
        result = cli(command, source, "--target", "nvidia")
        assert result.code == 0, result.err


def test_bad_files_are_named(cli, tmp_path):
    (tmp_path / "text.pt2").write_text("hello")
    with zipfile.ZipFile(tmp_path / "other.pt2", "w") as archive:
        archive.writestr("a/b", "c")
    for name, module in (("pool", nn.MaxPool1d(2)), ("stateful", nn.BatchNorm1d(4))):
        program = torch.export.export(module, (torch.ones(3, 4),))
        torch.export.save(program, tmp_path / f"{name}.pt2")
    causes = {"text": "not an archive", "other": "cannot load", "pool": "max_pool"}
    for name, cause in (causes | {"stateful": "writes to a parameter"}).items():
        result = cli("emit", tmp_path / f"{name}.pt2", "--target", "nvidia")
        assert result.code == 2 and f"{name}.pt2" in result.err and cause in result.err
        assert "Traceback" not in result.err
