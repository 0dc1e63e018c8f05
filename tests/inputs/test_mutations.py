"""A damaged file gives kernels or a clean error. CODEGEN_MUTATIONS sets how many are tried."""

import os
import random
from collections import Counter
from contextlib import suppress

import pytest
from inputs.mutations import GRAPHS, MODELS, mutate_bytes, mutate_model, mutate_text

import codegen
from codegen.gen.importers.document import read_yaml
from codegen.gen.importers.reader import read_graph
from codegen.gen.importers.writer import to_json
from codegen.gen.targets import TARGET_NAMES

COUNT = int(os.environ.get("CODEGEN_MUTATIONS", "150"))
AS_JSON = [to_json(read_graph(read_yaml(text), "g")) for text in GRAPHS]

pytestmark = pytest.mark.filterwarnings("error")  # A stray warning is no clean error either.


def damaged(suffix, generator):
    if suffix == ".onnx":
        model = generator.choice(MODELS)
        if generator.random() < 0.2:
            return mutate_bytes(model.SerializeToString(), generator)
        return mutate_model(model, generator).SerializeToString()
    text = generator.choice(GRAPHS if suffix == ".yaml" else AS_JSON)
    if generator.random() < 0.1:
        return mutate_bytes(text.encode(), generator)
    return mutate_text(text, generator).encode()


def outcome(file, target):
    try:
        graph = codegen.load(file)
    except codegen.CodegenError as error:
        assert str(error).startswith(f"{file}:")
        assert all(line.isprintable() and len(line) < 1000 for line in str(error).split("\n"))
        return "refused"
    codegen.save(graph, saved := file.with_name("saved.yaml"))
    assert to_json(codegen.load(saved)) == to_json(graph)
    with suppress(codegen.UnsupportedError):
        codegen.emit(graph, target)
        return "emitted"
    return "unsupported"


@pytest.mark.parametrize("suffix", [".yaml", ".json", ".onnx"])
def test_graph_files(suffix, tmp_path):
    file, outcomes = tmp_path / f"g{suffix}", Counter()
    for seed in range(COUNT):
        generator = random.Random(f"{suffix} {seed}")
        file.write_bytes(damaged(suffix, generator))
        outcomes[outcome(file, generator.choice(TARGET_NAMES))] += 1
    print(outcomes)
    assert min(outcomes["refused"], outcomes["emitted"]) > COUNT // 10


@pytest.mark.parametrize("target", ["linalg", "ascend"])
def test_a_bundles_manifest_graph_and_constants(target, cli, tmp_path):
    b = codegen.Builder("f")
    graph = b.build(y=b.input("x", "f32[n, 3]") * b.constant([1.0, 5.0, 2.0]))
    contents, codes = codegen.emit(graph, target).contents, Counter()
    for seed in range(COUNT // 5):
        generator = random.Random(f"{target} {seed}")
        name = generator.choice(["manifest.json"] * 2 + ["f_graph.json", "constants.safetensors"])
        data = contents[name]
        if generator.random() < 0.2:
            data = mutate_bytes(data, generator)
        else:
            data = mutate_text(data.decode("latin-1"), generator).encode("latin-1", "replace")
        for file, content in (contents | {name: data}).items():
            (tmp_path / file).write_bytes(content)
        result = cli("verify", tmp_path)
        assert result.err.startswith("error: ") or "y: " in result.out or result.code == 0
        codes[result.code] += 1
    assert codes[0] and codes[2]
