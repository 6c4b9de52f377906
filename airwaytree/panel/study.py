"""Reviewing a study in the labelling panel: its cases one after another, with the least sure first."""

from pathlib import Path
from typing import TYPE_CHECKING

import qt

from airwaytree.errors import InputError, explained
from airwaytree.panel import packages
from airwaytree.panel.widgets import chosen_key, fill_box, percent, select_key
from airwaytree.scene.case import SceneCase
from airwaytree.scene.i18n import tr as _
from airwaytree.scene.jobs import Job
from airwaytree.scene.logic.study import corrections_file, study_cases
from airwaytree.study.folder import COHORT_PAGE, LABELS, SCENE

if TYPE_CHECKING:
    from airwaytree.panel.names import NamesPanel


class StudyReview:
    def __init__(self, panel: "NamesPanel") -> None:
        self.panel, self.logic, self.ui = panel, panel.logic, panel.ui
        self._folder = ""  # of the case that was last asked for
        self.state = ""  # of the study's tables, in words
        self._outdated: list[Path] = []  # the studies whose tables wait for an update
        self._update: Job | None = None
        self._timer = qt.QTimer()
        self._timer.interval = 500
        self._timer.connect("timeout()", self._poll)
        panel.on_click(self.ui.openStudyButton, self._open_study)
        panel.on_click(self.ui.nextCaseButton, self._next)
        self.ui.caseBox.connect("activated(int)", panel.guarded(lambda: self._open(chosen_key(self.ui.caseBox))))

    def show(self, idle: bool) -> None:
        """The list names the case that is shown. Without one, it names the last, which may have failed to open."""
        box, case = self.ui.caseBox, self.panel.case
        shown = case.node.GetParameter("study_folder") if case else self._folder
        self.ui.studyRow.visible = box.findData(shown) >= 0
        self.ui.studyRow.enabled = self.ui.openStudyButton.enabled = idle
        select_key(box, shown if idle else self._folder)
        self.ui.nextCaseButton.enabled = box.currentIndex + 1 < box.count

    def follow_correction(self) -> None:
        """Update the tables in the background. A scene.mrb cannot be rewritten here, so a study with any is left."""
        if (case := self.panel.case) and (path := corrections_file(case)):
            study = path.parents[1]
            if next(study.glob(f"*/{SCENE}"), None):
                self.state = _("The study's tables follow at the next analyze.")
            elif study not in self._outdated:
                self._outdated.append(study)
                self.state = _("The study's tables are being updated.")
                self._timer.start()

    def close(self) -> None:
        self._timer.stop()
        if self._update:
            self._update.cancel()

    def _poll(self) -> None:
        if self._update and self._update.running():
            return
        if self._update:
            self.state = self._outcome(self._update)
        self._update = Job("update_study", str, folder=str(self._outdated.pop(0))) if self._outdated else None
        if not self._update:
            self._timer.stop()
            self.panel.refresh()

    def _outcome(self, job: Job) -> str:
        try:
            job.wait()
            return _("The study's tables are up to date.")
        except (InputError, OSError, RuntimeError) as error:
            reason = explained(error) if isinstance(error, OSError) else str(error)
        self.panel.message = _("The correction is saved. The study's tables follow at the next analyze.")
        return f"{self.panel.message} {reason}"

    def _open_study(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(self.panel.widget, _("A study's folder of results")):
            cases, titles = study_cases(folder), {}
            for_masks = ["zlib_ng"] if any((case.folder / LABELS).exists() for case in cases) else []
            packages.ensure(*for_masks, *(["jinja2", "matplotlib"] if Path(folder, COHORT_PAGE).exists() else []))
            for number, (path, lowest) in enumerate(cases, start=1):
                title = _("{n} of {count}: {name}, {sure}")
                sure = _("no names") if lowest is None else _("lowest {chance}").format(chance=percent(lowest))
                titles[str(path)] = title.format(n=number, count=len(cases), name=path.name, sure=sure)
            fill_box(self.ui.caseBox, titles, "")
            self.panel.shared.tabs.currentIndex = 0
            self._open(chosen_key(self.ui.caseBox))

    def _next(self) -> None:
        self._open(self.ui.caseBox.itemData(self.ui.caseBox.currentIndex + 1))

    def _open(self, folder: str) -> None:
        """The case before is closed first, so that it is never taken for this one. Its corrections are in its file."""
        self._folder = folder
        for case in SceneCase.all(self.panel.scene):
            if case.node.GetParameter("opened_for_review"):
                self.logic.close(case.node)
        self.panel.selection.choose(None)
        self.panel.watcher.watch(self.logic.start_opening(folder, self.panel.atlas), self.panel.go_to)
