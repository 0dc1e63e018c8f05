"""The wheel, which gathers ir/, gen/ and templates/ under one package."""

import os
import subprocess
import sys
import zipfile

from hatchling.builders.wheel import WheelBuilder
from support import ROOT

from codegen.gen.targets import TARGET_NAMES


def test_the_wheel_holds_every_file_and_emits_outside_the_checkout(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    site = tmp_path / "site"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    for folder in ("ir", "gen", "templates"):
        for path in (ROOT / folder).rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                assert (site / "codegen" / path.relative_to(ROOT)).is_file()

    script = (
        "import sys, codegen\n"
        "graph = codegen.load(sys.argv[1])\n"
        "for target in sys.argv[2:]: codegen.write_bundle(codegen.emit(graph, target), target)\n"
        "print(codegen.gen.render.templates.__file__)"
    )
    command = [sys.executable, "-c", script, ROOT / "examples" / "swiglu.yaml", *TARGET_NAMES]
    environment = os.environ | {"PYTHONPATH": str(site)}
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert printed.startswith(str(site))
    assert all((tmp_path / target / "manifest.json").is_file() for target in TARGET_NAMES)
