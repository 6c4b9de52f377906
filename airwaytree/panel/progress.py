"""Watches a child process from the panel, without blocking it."""

from collections.abc import Callable
from typing import Any

import qt

from airwaytree.scene.jobs import Job

POLL_MS = 100


class JobWatcher:
    def __init__(self, ui: Any, guarded: Callable[[Callable[[], None]], Callable[[], None]]) -> None:
        self.ui = ui
        self.job: Job | None = None
        self._finished = guarded(self._finish)
        self._timer = qt.QTimer()
        self._timer.interval = POLL_MS
        self._timer.connect("timeout()", self._poll)
        self._show(False)

    def watch(self, job: Job, then: Callable[[Any], None]) -> None:
        """Call `then` with the job's result, unless it fails or is cancelled."""
        self.job, self._then = job, then
        self.ui.progressBar.maximum = 0
        self._show(True)
        self._timer.start()

    def cancel(self) -> None:
        if job := self._release():
            job.cancel()

    def _poll(self) -> None:
        if self.job and self.job.running():
            done, self.ui.progressBar.maximum, self.ui.statusLabel.text = self.job.progress()
            self.ui.progressBar.value = done
            self.ui.statusLabel.visible = True
        elif self.job:
            self._finished()

    def _finish(self) -> None:
        if job := self._release():
            self._then(job.wait())

    def _release(self) -> Job | None:
        job, self.job = self.job, None
        self._timer.stop()
        self._show(False)
        return job

    def _show(self, running: bool) -> None:
        self.ui.progressBar.visible = running
        self.ui.cancelButton.visible = running
