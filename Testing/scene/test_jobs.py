import os
import subprocess
import sys
import time

import pytest
import slicer

from airwaytree.errors import InputError
from airwaytree.scene.jobs import Job
from airwaytree.scene.stored import Choices, Packed, pack
from airwaytree.synthetic import synthetic_airways


def start_with_launcher(script, tmp_path, monkeypatch):
    """In the application the worker is started by PythonSlicer, a launcher whose child is the interpreter."""
    launcher = tmp_path / "PythonSlicer"
    launcher.write_text(f"#!/bin/sh\n{script}\n")
    launcher.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(slicer, "app", object(), raising=False)
    return Job("fit", str)


def is_alive(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:  # noqa: PTH123
            return stat.read().split()[2] != "Z"
    except OSError:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_cancel_ends_the_interpreter_behind_slicers_launcher(tmp_path, monkeypatch):
    script = 'sleep 60 &\necho "[1, 2, \\"$!\\"]" >> "$3/progress.jsonl"\nwait'
    job = start_with_launcher(script, tmp_path, monkeypatch)
    while job.running() and not job.progress()[0]:
        time.sleep(0.02)
    interpreter = int(job.progress()[2])
    assert interpreter != job.process.pid and is_alive(interpreter)
    job.cancel()
    for _ in range(500):
        if is_alive(interpreter):
            time.sleep(0.02)
    assert not is_alive(interpreter) and not job.folder.exists()


def test_an_error_arrives_with_its_setting(tmp_path):
    choices = Choices(atlas=str(tmp_path / "Café\n.npz")).to_text()
    tree = pack(Packed(synthetic_airways().tree))
    with pytest.raises(InputError, match="Café\n") as raised:
        Job("report", str, tree=tree, choices=choices, title="", ct=None).wait()
    assert raised.value.setting == "atlas"


@pytest.mark.skipif(sys.platform == "win32", reason="uses a shell script")
def test_a_crash_is_not_taken_for_the_users_mistake(tmp_path, monkeypatch):
    with pytest.raises(RuntimeError, match="stopped unexpectedly") as raised:
        start_with_launcher("echo 'airwaytree: no'; exit 3", tmp_path, monkeypatch).wait()
    assert "airwaytree: no" in raised.value.__notes__[0]


def test_the_worker_starts_without_slicers_libraries():
    code = "import sys, airwaytree.scene.worker; print(*{'slicer', 'vtkmodules'} & set(sys.modules))"
    assert not subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip()
