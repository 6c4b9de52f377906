"""Every scenario on the stand-ins and, where AIRWAYTREE_SLICER names its executable, in the desktop application."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from Testing.panel.scenarios import SCENARIOS

ROOT = Path(__file__).parents[2]
ONLY_IN_THE_APPLICATION = ["labels_never_overlap", "the_samples_load", "reload_keeps_the_panel"]


@pytest.mark.parametrize("name", SCENARIOS)
def test_on_the_stand_ins(user_at, slice_views, name):
    SCENARIOS[name](user_at)


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """What went wrong in each scenario, from one run of the application."""
    if not (executable := os.environ.get("AIRWAYTREE_SLICER")):
        pytest.skip("needs desktop Slicer: set AIRWAYTREE_SLICER")
    out = tmp_path_factory.mktemp("slicer") / "outcomes.json"
    modules = [ROOT / "AirwayTreeHMM", ROOT / "AirwayAtlasLabeling"]
    options = ["--no-splash", "--ignore-slicerrc", "--additional-module-paths", *modules]
    script = ["--python-script", ROOT / "Testing/panel/desktop/in_slicer.py", out]
    environment = {key: value for key, value in os.environ.items() if key not in ("QT_QPA_PLATFORM", "PYTHONPATH")}
    subprocess.run([executable, *options, *script], env=environment, timeout=900, check=False)
    return json.loads(out.read_text())


@pytest.mark.parametrize("name", [*SCENARIOS, *ONLY_IN_THE_APPLICATION])
def test_in_the_application(outcomes, name):
    assert not outcomes[name], outcomes[name]
