"""Bundles on disk."""

import json

import pytest

from codegen import ArgumentError, Builder, emit, read_bundle, write_bundle
from codegen.gen.bundle_folder import diff_bundle


def bundle_of(name="f", table=(1.0, 5.0, 2.0, 7.0)):
    b = Builder(name)
    return emit(
        b.build(b.mul(b.input("x", "f32[n, 4]"), b.constant(list(table)), name="y")), "nvidia"
    )


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def folder(tmp_path):
    write_bundle(bundle_of(), tmp_path / "out")
    return tmp_path / "out"


def test_a_bundle_comes_back_whole(folder):
    assert read_bundle(folder) == bundle_of()
    assert set(contents(folder)) == {*bundle_of().manifest.files, "manifest.json"}


def test_the_manifest_describes_each_kernel(folder):
    (kernel,) = json.loads((folder / "manifest.json").read_text())["kernels"]
    assert (kernel["name"], kernel["file"]) == ("f_kernel", "f_kernel.ttgir")
    assert "y" in kernel["ops"]
    assert [a["kind"] for a in kernel["arguments"]] == ["read", "read", "write", "size"]
    assert eval(kernel["grid"], {"n": 0}) == 0 < eval(kernel["grid"], {"n": 1})


def test_stale_kernels_go_and_other_files_stay(folder):
    (folder / "notes.txt").write_text("mine")
    write_bundle(bundle_of("g"), folder)
    assert contents(folder) == {**bundle_of("g").contents, "notes.txt": b"mine"}


@pytest.mark.parametrize("name", ["launcher.py", "manifest.json"])
def test_someone_elses_file_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(ArgumentError, match=name):
        write_bundle(bundle_of(), tmp_path)
    assert contents(tmp_path) == {name: b"{}"}


@pytest.mark.parametrize("name", ["../precious", "/precious", ".."])
def test_an_edited_manifest_cannot_lead_out_of_the_folder(folder, name):
    (folder.parent / "precious").write_text("mine")
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"files": [name]}))
    for use in (read_bundle, lambda folder: write_bundle(bundle_of(), folder)):
        with pytest.raises(ArgumentError, match=r"not a bundle's manifest \(files\.0"):
            use(folder)
    assert (folder.parent / "precious").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("f_kernel.ttgir", None, "f_kernel.ttgir is in the manifest, but is missing"),
        ("f_kernel.ttgir", b"\xff\xfe", "f_kernel.ttgir is not UTF-8"),
        ("manifest.json", None, "it has no manifest.json"),
        ("manifest.json", b"{", "not a bundle's manifest"),
        ("manifest.json", b"\xff\xfe", "manifest.json is not UTF-8"),
    ],
)
def test_a_damaged_bundle(folder, name, content, message):
    (folder / name).unlink()
    if content:
        (folder / name).write_bytes(content)
    with pytest.raises(ArgumentError, match=message):
        read_bundle(folder)


def test_line_endings_and_a_byte_order_mark_are_no_difference(folder):
    for name, text in bundle_of().files.items():
        (folder / name).write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert not list(diff_bundle(bundle_of(), folder))
    assert read_bundle(folder) == bundle_of()


def test_a_diff_shows_stale_kernels_and_changed_constants(folder):
    assert f"--- {folder / 'f_kernel.ttgir'}" in diff_bundle(bundle_of("g"), folder)
    changed = diff_bundle(bundle_of(table=(1.0, 5.0, 3.0, 7.0)), folder)
    assert list(changed) == [f"{folder / 'constants.safetensors'} differs"]
