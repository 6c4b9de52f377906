"""Runs the scenarios inside desktop Slicer. Its argument is the JSON file for their outcomes, then any names to run.

Clicks on buttons and rows go through Qt, and clicks in a view through that view's interactor.
"""

import json
import re
import sys
import time
import traceback
from pathlib import Path

import numpy as np
import qt
import slicer

sys.path.append(str(Path(__file__).parents[3]))

from airwaytree.panel import study, widgets
from Testing.panel import scenarios
from Testing.scene.fixtures import overlaps

# Slicer logs these without the extension too: on closing a scene with two segmentations, and on loading one with an
# oblique slice view.
SLICERS_OWN = r"item for segmentation node  (Second|Next) |invalid orientation preset name: Reformat"


def settle(seconds=0.05):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        slicer.app.processEvents()
        time.sleep(0.01)


class AnsweredDialogs:
    """`qt`, with file dialogs that give one answer instead of opening."""

    def __init__(self, answer):
        self.QFileDialog = self
        self.getExistingDirectory = self.getOpenFileName = self.getSaveFileName = lambda *_: str(answer)


class DesktopUser:
    """The counterpart of `user.User`."""

    def __init__(self, module_name):
        slicer.util.selectModule("Data")
        slicer.util.selectModule(module_name)
        self.widget = slicer.util.getModuleWidget(module_name)
        self.panel, self.logic = self.widget.panel, self.widget.logic
        settle()

    def turn_to(self, name):
        widget, tabs = slicer.util.findChild(self.panel.widget, name), self.panel.shared.tabs
        for index in range(tabs.count):
            if tabs.widget(index).isAncestorOf(widget):
                tabs.currentIndex = index
        settle()
        return widget

    def reach(self, name):
        widget = self.turn_to(name)
        assert widget.visible and widget.enabled, f"{name} cannot be used"
        return widget

    def click(self, name, file=None):
        study.qt = widgets.qt = AnsweredDialogs(file)
        try:
            self.reach(name).click()
        finally:
            study.qt = widgets.qt = qt
        settle()

    def choose(self, name, text, exactly=False):
        box = self._box(name)
        texts = [box.itemText(index) for index in range(box.count)]
        box.currentIndex = next(
            n for n, one in enumerate(texts) if one == text or (not exactly and one.startswith(text))
        )
        box.activated(box.currentIndex)
        settle()

    def offered(self, selector):
        widget = self.reach(selector)
        return [widget.nodeFromIndex(index).GetName() for index in range(widget.nodeCount())]

    def _box(self, name):
        widget = self.reach(name)
        return widget if isinstance(widget, qt.QComboBox) else widget.findChild("QComboBox")

    def rows(self):
        table = self.panel.ui.branchTable
        return [[table.item(r, c).text() for c in range(table.columnCount)] for r in range(table.rowCount)]

    def click_row(self, name):
        table = self.reach("branchTable")
        item = table.item([row[0].rstrip("?") for row in self.rows()].index(name), 0)
        table.scrollToItem(item)
        place = qt.QPointF(table.visualItemRect(item).center())
        for kind in (qt.QEvent.MouseButtonPress, qt.QEvent.MouseButtonRelease):
            event = qt.QMouseEvent(kind, place, qt.Qt.LeftButton, qt.Qt.LeftButton, qt.Qt.NoModifier)
            slicer.app.sendEvent(table.viewport(), event)
        settle()

    def press_down(self):
        slicer.app.sendEvent(
            self.reach("branchTable"), qt.QKeyEvent(qt.QEvent.KeyPress, qt.Qt.Key_Down, qt.Qt.NoModifier)
        )
        settle()

    def read(self, name):
        widget = self.turn_to(name)
        return (widget.currentText if isinstance(widget, qt.QComboBox) else widget.text) if widget.visible else ""

    def wait(self):
        while self.panel.watcher.job:
            settle()

    def apply(self):
        self.click("applyButton")
        self.wait()

    def press_place(self):
        toolbar = slicer.util.findChild(slicer.util.mainWindow(), "MarkupsToolBar")
        toolbar.findChild("qSlicerMarkupsPlaceWidget").placeButton().click()
        settle()

    def click_in_a_view(self, point):
        widget = slicer.app.layoutManager().sliceWidget("Red")
        view = widget.mrmlSliceNode()
        view.JumpSliceByCentering(*point)
        settle()
        x, y = (np.linalg.inv(slicer.util.arrayFromVTKMatrix(view.GetXYToRAS())) @ [*point, 1])[:2].round()
        slicer.util.clickAndDrag(widget, start=(int(x), int(y)), end=(int(x), int(y)), steps=2)
        settle()

    def backgrounds(self):
        layout = slicer.app.layoutManager()
        names = ("Red", "Green", "Yellow")
        return {layout.sliceWidget(name).sliceLogic().GetBackgroundLayer().GetVolumeNode() for name in names}

    def show_in_red_view(self, volume):
        slicer.app.layoutManager().sliceWidget("Red").mrmlSliceCompositeNode().SetBackgroundVolumeID(volume.GetID())
        settle()

    def overlapping_labels(self):
        """How many labels each view shows, and those that overlap."""
        slicer.util.forceRenderAllViews()
        shown = [one for one in self.panel.view_keeper.overlays.values() if one.view.IsMappedInLayout()]
        counts = {one.view.GetLayoutName(): len(one.boxes()) for one in shown}
        return counts, [pair for one in shown for pair in overlaps(one.boxes(), one.renderer.GetSize())]


def labels_never_overlap(user_at):
    user = scenarios.named(user_at)
    counts, overlapping = user.overlapping_labels()
    assert counts["1"] > 25 and counts["Green"] >= 3 and counts["Red"] >= 1 and not overlapping, (counts, overlapping)


def the_samples_load(user_at):
    import SampleData

    assert SampleData.downloadSample("SyntheticAirways").IsA("vtkMRMLSegmentationNode")
    assert SampleData.downloadSample("SyntheticChestCT").GetImageData().GetScalarRange()[0] < -900


def reload_keeps_the_panel(user_at):
    rows = scenarios.named(user_at).rows()
    slicer.util.reloadScriptedModule(scenarios.LABELING)
    settle()
    panel = slicer.util.getModuleWidget(scenarios.LABELING).panel
    assert panel.widget.visible and panel.ui.branchTable.rowCount == len(rows) > 30


def logged_since(first):
    """Warnings and errors in the application's log."""
    log = slicer.app.errorLogModel()
    levels = {n: log.data(log.index(n, 2)) for n in range(first, log.logEntryCount())}
    texts = [log.logEntryDescription(n) for n, level in levels.items() if level not in ("Debug", "Info", "Status")]
    return [text for text in texts if not re.search(SLICERS_OWN, text)]


def outcome(scenario):
    """What went wrong, closing the scene included, or "" if nothing did."""
    first, problems = slicer.app.errorLogModel().logEntryCount(), []
    try:
        scenario(DesktopUser)
    except Exception:
        problems.append(traceback.format_exc())
    slicer.mrmlScene.Clear()
    settle()
    return "\n".join(problems + logged_since(first))


def main(out, *names):
    own = {one.__name__: one for one in (labels_never_overlap, the_samples_load, reload_keeps_the_panel)}
    chosen = {name: one for name, one in (scenarios.SCENARIOS | own).items() if name in names or not names}
    slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
    try:
        Path(out).write_text(json.dumps({name: outcome(scenario) for name, scenario in chosen.items()}, indent=1))
    finally:
        slicer.util.exit()


if __name__ == "__main__":
    qt.QTimer.singleShot(0, lambda arguments=sys.argv[1:]: main(*arguments))
