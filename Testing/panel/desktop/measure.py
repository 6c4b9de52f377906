"""In desktop Slicer, from each CT to named bronchi: how long the window is held up, and whether labels overlap.

Slicer --python-script Testing/panel/desktop/measure.py PICTURE_FOLDER CT...

A time is the processor time of the window's thread in one step, without rendering.
"""

import sys
import time
from pathlib import Path

import qt
import slicer

sys.path.append(str(Path(__file__).parents[3]))

from Testing.panel.desktop.in_slicer import DesktopUser, logged_since, settle

SCREENS = [(1366, 768), (1920, 1080)]


def held_up(action):
    with slicer.util.RenderBlocker():
        start = time.thread_time()
        action()
        seconds = time.thread_time() - start
    return round(seconds, 2)


def apply(panel):
    """The longest of the click and of each job's end."""
    times = [held_up(panel.shared.applyButton.click)]
    while panel.watcher.job:
        panel.watcher.job.process.wait()
        times.append(held_up(panel.watcher._poll))
    return max(times)


def measure(ct, pictures):
    first_entry, user = slicer.app.errorLogModel().logEntryCount(), DesktopUser("AirwayAtlasLabeling")
    slicer.util.loadVolume(str(ct))
    ui, row = user.panel.ui, {"apply_s": apply(user.panel)}
    for width, height in SCREENS:
        slicer.util.mainWindow().setGeometry(0, 0, width, height)
        settle(0.5)
        user.click("resetViewsButton")
        user.reach("branchTable")
        counts, overlapping = user.overlapping_labels()
        row[f"labels_{width}"], row[f"overlaps_{width}"] = sum(counts.values()), len(overlapping)
        slicer.util.mainWindow().grab().save(str(pictures / f"{ct.name}-{width}.png"))
    doubtful = next(n for n, cells in enumerate(user.rows()) if cells[0].endswith("?"))
    row["select_s"] = held_up(lambda: ui.branchTable.selectRow(doubtful))
    row["rename_s"] = held_up(ui.renameButton.click)
    slicer.mrmlScene.Clear()
    settle()
    return row | {"logged": logged_since(first_entry)}


def main(pictures, *cts):
    slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
    try:
        for ct in map(Path, cts):
            print(ct.name, measure(ct, Path(pictures)))
    finally:
        slicer.util.exit()


qt.QTimer.singleShot(0, lambda arguments=sys.argv[1:]: main(*arguments))
