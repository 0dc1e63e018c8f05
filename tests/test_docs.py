"""The manual's examples run, its excerpts are real, and its links lead somewhere."""

import re
import shlex
import shutil

import pytest
import torch
from support import ROOT

import codegen

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
# An example is run unless a comment on the line above says what it needs.
_BLOCK = re.compile(
    r"^(?:<!-- needs ([^\n]*) -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL
)


def blocks(page, language, gpu=False):
    found = _BLOCK.findall(page.read_text(encoding="utf-8"))
    wanted = ("a GPU" if gpu else "", language)
    return [code for needs, kind, code in found if (needs, kind) == wanted]


def commands(page, gpu=False):
    lines = "".join(blocks(page, "sh", gpu)).replace("\\\n", " ")
    found = re.findall(r"(?:^|&& \.venv/bin/)codegen (.*)", lines, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in found]


def prose(page):
    return _BLOCK.sub("", page.read_text(encoding="utf-8"))


def name_of(page):
    return str(page.relative_to(ROOT))


def pages_with(examples):
    return pytest.mark.parametrize(
        ("page", "gpu"),
        [
            pytest.param(page, gpu, id=name_of(page), marks=[pytest.mark.gpu] * gpu)
            for page in PAGES
            for gpu in (False, True)
            if examples(page, gpu)
        ],
    )


@pytest.fixture
def beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pages_with(lambda page, gpu: blocks(page, "python", gpu))
def test_python_examples_run(page, gpu, beside_the_examples):
    names = {"__name__": __name__, "codegen": codegen, "torch": torch, "F": torch.nn.functional}
    for code in blocks(page, "python", gpu):
        exec(compile(code, name_of(page), "exec"), names)


@pages_with(commands)
def test_commands_succeed(page, gpu, cli, beside_the_examples):
    for command in commands(page, gpu):
        result = cli(*command)
        assert result.code == 0, f"{command}: {result.err}"


def test_the_readme_shows_a_real_graph_and_parts_of_its_kernels(tmp_path):
    readme = ROOT / "README.md"
    (tmp_path / "shown.yaml").write_text(blocks(readme, "yaml")[0])
    graph = codegen.load(tmp_path / "shown.yaml")
    assert graph == codegen.load(ROOT / "examples" / "add_rmsnorm.yaml")
    for language, target in (("mlir", "nvidia"), ("cpp", "ascend")):
        bundle = codegen.emit(graph, target)
        kernel = re.sub(r"(?m)^ +", "", bundle.files[bundle.kernels[0].file])
        for part in blocks(readme, language)[0].split("...\n"):
            _, found, kernel = kernel.partition(part)
            assert found, part


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        file, _, anchor = link.partition("#")
        path = page.parent / file if file else page
        assert path.exists(), link
        assert not anchor or anchor in anchors(path), link


def test_the_readme_lists_every_page():
    readme = prose(ROOT / "README.md")
    assert not [page for page in (ROOT / "docs").glob("*.md") if f"({name_of(page)})" not in readme]
