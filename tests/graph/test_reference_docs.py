"""The generated pages are current, and the examples agree with them."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml
from write_reference_docs import pages

from codegen.gen.importers import load, save
from codegen.gen.importers.schema import graph_schema

EXAMPLES = Path(__file__).parents[2] / "examples"
VALIDATOR = jsonschema.Draft202012Validator(graph_schema())
FILES = sorted(path.name for path in EXAMPLES.iterdir() if path.suffix in (".yaml", ".json"))


def test_pages_are_current():
    stale = [path.name for path, text in pages().items() if path.read_text("utf-8") != text]
    assert not stale, "run scripts/write_reference_docs.py"


def test_the_schema_is_one():
    assert VALIDATOR.check_schema(graph_schema()) is None


@pytest.mark.parametrize("name", FILES)
def test_example_files_fit_the_schema(name):
    assert list(VALIDATOR.iter_errors(yaml.safe_load((EXAMPLES / name).read_text()))) == []


@pytest.mark.parametrize("name", [*FILES, "rope.py:rope", "quantize.py:graph"])
def test_saved_examples_fit_the_schema(name, tmp_path):
    graph, path = load(EXAMPLES / name), tmp_path / "saved.json"
    save(graph, path)
    assert list(VALIDATOR.iter_errors(json.loads(path.read_text()))) == []
    assert load(path) == graph


@pytest.mark.parametrize(
    "node",
    [
        {"op": "expo", "args": ["x"]},
        {"op": "add", "args": ["x"]},
        {"op": "cast", "args": ["x"]},
        {"op": "sum", "args": ["x"], "axs": 0},
        {"op": "gelu", "args": ["x"], "approximate": "tan"},
    ],
)
def test_the_schema_rejects_bad_nodes(node):
    document = {"inputs": {"x": "f32[4]"}, "nodes": [{"name": "y", **node}], "outputs": ["y"]}
    assert not VALIDATOR.is_valid(document)
