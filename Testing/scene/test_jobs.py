import os
import subprocess
import sys
import time

import pytest
import slicer

from airwaytree.errors import InputError
from airwaytree.scene.jobs import Job


def start(code, tmp_path, monkeypatch):
    (tmp_path / "child.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return Job().start("child", [], lambda: "finished")


def is_alive(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:  # noqa: PTH123
            return stat.read().split()[2] != "Z"
    except OSError:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_cancel_ends_the_interpreter_behind_slicers_launcher(tmp_path, monkeypatch):
    launcher = tmp_path / "PythonSlicer"
    launcher.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    launcher.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(slicer, "app", object(), raising=False)
    job = start(
        "import os, time\nprint('progress 1 2', os.getpid(), flush=True)\ntime.sleep(60)", tmp_path, monkeypatch
    )
    while job.running() and not job.progress()[0]:
        time.sleep(0.02)
    interpreter = int(job.progress()[2])
    assert interpreter != job.process.pid and is_alive(interpreter)
    job.cancel()
    for _ in range(500):
        if is_alive(interpreter):
            time.sleep(0.02)
    assert not is_alive(interpreter) and not job.folder.exists()


def test_a_childs_sentence_is_passed_on_and_a_crash_is_not_taken_for_one(tmp_path, monkeypatch):
    assert start("pass", tmp_path, monkeypatch).wait() == "finished"
    with pytest.raises(InputError, match=r"^Café is empty\.$"):
        start("raise SystemExit('airwaytree: Caf\\xe9 is empty.')", tmp_path, monkeypatch).wait()
    with pytest.raises(RuntimeError, match="stopped unexpectedly"):
        start("1 / 0", tmp_path, monkeypatch).wait()


def test_the_worker_starts_without_slicers_libraries():
    code = "import sys, airwaytree.scene.worker; print(*{'slicer', 'vtkmodules'} & set(sys.modules))"
    assert not subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip()
