"""Takes the tutorial's pictures in desktop Slicer. Its argument is LIDC-IDRI-0002 as one image file."""

import sys
from pathlib import Path

import qt
import slicer

ROOT = Path(__file__).parents[3]
sys.path.append(str(ROOT))

from Testing.panel.desktop.in_slicer import DesktopUser, settle  # noqa: E402

NODULE_RAS = (-59.0, -71.6, -104.5)  # its ground-glass nodule


def save(name):
    settle(0.3)
    slicer.util.forceRenderAllViews()
    slicer.util.mainWindow().grab().save(str(ROOT / "docs" / "images" / f"slicer-{name}.png"))


def main(ct):
    slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
    slicer.util.mainWindow().setGeometry(0, 0, 1366, 768)
    settle(0.5)
    slicer.util.setStatusBarVisible(False)
    user = DesktopUser("AirwayAtlasLabeling")
    slicer.util.loadVolume(ct)
    user.apply()
    save("names")
    user.click_row(next(row[0] for row in user.rows() if row[0].endswith("?")).rstrip("?"))
    save("review")
    user.click("resetViewsButton")
    user.click("placeTargetButton")
    user.click_in_a_view(NODULE_RAS)
    user.wait()
    user.click("profileButton")
    save("route")

    user = DesktopUser("AirwayTreeHMM")
    user.apply()
    user.click("markupsCheck")
    user.choose("resultBox", "Plot of angles")
    user.click("showButton")
    save("rules")
    slicer.util.exit()


qt.QTimer.singleShot(0, lambda ct=sys.argv[1]: main(ct))
