"""Starts, watches and stops the worker. Nothing reaches the scene or a user's files until it has succeeded."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import slicer

import airwaytree
from airwaytree.errors import InputError
from airwaytree.images import CT
from airwaytree.scene import worker
from airwaytree.scene.i18n import tr as _


class Job:
    """One of `worker.Tasks`, running in a child process. `wait` for it or `cancel` it.

    `finish` takes the task's result to the scene. `inputs` are the nodes whose removal makes the job pointless.
    """

    def __init__(self, task: str, finish: Callable[[Any], Any], inputs: Sequence[Any] = (), **arguments: Any) -> None:
        self.task, self._finish = task, finish
        self.inputs = [node for node in inputs if node is not None]
        self._scratch = tempfile.TemporaryDirectory(prefix="airwaytree-job-", ignore_cleanup_errors=True)
        self.folder = Path(self._scratch.name)
        arguments = {key: self._for_worker(value) for key, value in arguments.items()}
        (self.folder / worker.REQUEST).write_text(json.dumps({"task": task, "arguments": arguments}), encoding="utf-8")
        (self.folder / worker.PROGRESS).touch()
        python = shutil.which("PythonSlicer") if hasattr(slicer, "app") else None
        with (self.folder / "log.txt").open("wb") as log:
            self.process = subprocess.Popen(
                [python or sys.executable, "-m", worker.__name__, str(self.folder)],
                cwd=Path(airwaytree.__file__).parents[1],  # so that the child imports this very package
                env=os.environ | {"PYTHONIOENCODING": "utf-8"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )

    def _for_worker(self, value: Any) -> Any:
        return worker.written(value, self.folder) if isinstance(value, CT) else value

    def running(self) -> bool:
        return self.process.poll() is None

    def progress(self) -> tuple[int, int, str]:
        """Steps done, their total (0 while unknown), and a message."""
        *whole_lines, _being_written = (self.folder / worker.PROGRESS).read_text("utf-8").split("\n")
        done, total, message = json.loads(whole_lines[-1]) if whole_lines else (0, 0, _("Working..."))
        return done, total, message

    def wait(self) -> Any:
        """Block until the work is done, and return its result. Raises InputError or OSError as the work did."""
        try:
            if self.process.wait():
                message = _("the computation stopped unexpectedly, with exit status {status}")
                error = RuntimeError(message.format(status=self.process.returncode))
                error.add_note((self.folder / "log.txt").read_text("utf-8", errors="replace")[-4000:])
                raise error
            reply = json.loads((self.folder / worker.REPLY).read_text("utf-8"))
            if "input_error" in reply:
                raise InputError(*reply["input_error"])
            if "os_error" in reply:
                raise OSError(*reply["os_error"])
            return self._finish(reply["result"])
        finally:
            self.cancel()

    def cancel(self) -> None:
        """Stop the work, and leave the scene and all files as they were."""
        # PythonSlicer is a launcher and fitting has workers, so the child's whole family has to go.
        if self.running() and sys.platform == "win32":
            command = ["taskkill", "/F", "/T", "/PID", str(self.process.pid)]
            subprocess.run(command, capture_output=True, creationflags=subprocess.CREATE_NO_WINDOW)
        elif self.running():
            with suppress(ProcessLookupError, PermissionError):  # it has just ended by itself
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._scratch.cleanup()
