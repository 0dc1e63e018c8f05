"""scripts/plant_faults.py takes minutes, so this only keeps its edits in step with the source."""

import shlex

import pytest
from plant_faults import FAULTS, ROOT


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_each_fault_can_still_be_planted(fault):
    planted = fault.planted(ROOT)
    assert planted != (ROOT / fault.file).read_text(encoding="utf-8")
    assert (ROOT / shlex.split(fault.tests)[0]).is_file()
    if fault.file.endswith(".py"):
        compile(planted, fault.file, "exec")
