"""Long work in a child process, which reads and writes only its own scratch folder until it has succeeded."""

import os
import re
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
from airwaytree.scene import worker
from airwaytree.scene.choices import Choices
from airwaytree.scene.i18n import tr as _

_PROGRESS_LINE = re.compile(r"^progress (\d+) (\d+) ?(.*)\n", re.MULTILINE)
_ERROR_LINE = re.compile(r"^airwaytree: (.*)$", re.MULTILINE)


class Job:
    """Put the child's input in `folder`, `start` it, then `wait` for it or `cancel` it."""

    def __init__(self, inputs: Sequence[Any] = ()) -> None:
        self.inputs = [node for node in inputs if node is not None]  # nodes whose removal makes the job pointless
        self._scratch = tempfile.TemporaryDirectory(prefix="airwaytree-job-", ignore_cleanup_errors=True)
        self.folder = Path(self._scratch.name)
        self._log = self.folder / "log.txt"

    def start_worker(
        self, task: str, packed: str, choices: Choices, detail: str, finish: Callable[[Path], Any]
    ) -> "Job":
        """Run one of `worker`'s tasks. `finish` is given its result file."""
        for name, text in ((worker.PACKED, packed), (worker.CHOICES, choices.to_text()), (worker.DETAIL, detail)):
            (self.folder / name).write_text(text, encoding="utf-8")
        return self.start(worker.__name__, [task, self.folder], lambda: finish(self.folder / worker.RESULT))

    def start(self, module: str, arguments: Sequence[object], finish: Callable[[], Any]) -> "Job":
        """Run `python -m module arguments`. `finish` then takes the child's output from the folder to the scene."""
        self._finish = finish
        python = shutil.which("PythonSlicer") if hasattr(slicer, "app") else None
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [python or sys.executable, "-m", module, *map(str, arguments)],
                cwd=Path(airwaytree.__file__).parents[1],  # so that the child imports this very package
                env=os.environ | {"PYTHONIOENCODING": "utf-8"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        return self

    def running(self) -> bool:
        return self.process.poll() is None

    def progress(self) -> tuple[int, int, str]:
        """Steps done, their total (0 while unknown), and a message."""
        done, total, message = (_PROGRESS_LINE.findall(self._output()) or [(0, 0, _("Working..."))])[-1]
        return int(done), int(total), message

    def wait(self) -> Any:
        """Block until the child has ended, and return what `finish` does."""
        try:
            if self.process.wait():
                raise self._failure()
            return self._finish()
        finally:
            self.cancel()

    def cancel(self) -> None:
        # PythonSlicer is a launcher and fitting has workers, so the child's whole family has to go.
        if self.running() and sys.platform == "win32":
            command = ["taskkill", "/F", "/T", "/PID", str(self.process.pid)]
            subprocess.run(command, capture_output=True, creationflags=subprocess.CREATE_NO_WINDOW)
        elif self.running():
            with suppress(ProcessLookupError, PermissionError):  # it has just ended by itself
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._scratch.cleanup()

    def _output(self) -> str:
        return self._log.read_text(encoding="utf-8", errors="replace")

    def _failure(self) -> Exception:
        if sentences := _ERROR_LINE.findall(self._output()):
            return InputError(" ".join(sentences))
        message = _("the computation stopped unexpectedly, with exit status {status}")
        error = RuntimeError(message.format(status=self.process.returncode))
        error.add_note(self._output()[-4000:])
        return error
