"""The Slicer logic on synthetic trees: writing results, a correction, and the same results drawn a node a branch."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import slicer

from airwaytree.centerline import Segment, rasterise, read_mask
from airwaytree.scene import headless, write_scene_file
from airwaytree.scene.drawing import GROUPS
from airwaytree.scene.inputs import SEGMENTATION
from airwaytree.scene.labelmaps import fill_segmentation
from airwaytree.scene.names_logic import NamesLogic
from airwaytree.scene.rules_logic import RulesLogic
from airwaytree.synthetic import synthetic_airways
from airwaytree.tree import Tree
from Testing.panel.desktop.user import User
from Testing.scene.rendering import View

PEER_BRANCHES = 600  # beyond this, a node a branch takes minutes


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def tree_with(branches: int) -> Tree:
    """The synthetic tree, cut back or with pairs of twigs added to its tips."""
    tree, random = synthetic_airways().tree, np.random.default_rng(0)
    if branches < len(tree):
        return tree.simplified(tree.generations <= np.sort(tree.generations)[branches])[0]
    parents, points = tree.parents.tolist(), [tree.points[tree.span(b)] for b in range(len(tree))]
    radii, tips = [tree.radii[tree.span(b)] for b in range(len(tree))], np.flatnonzero(tree.child_counts == 0).tolist()
    while len(parents) < branches:
        tip = tips.pop(0)
        ahead = points[tip][-1] - points[tip][0]
        ahead /= np.linalg.norm(ahead)
        aside = np.cross(ahead, random.normal(size=3))
        for side in (0.7, -0.7):
            tips.append(len(parents))
            parents.append(tip)
            points.append(
                points[tip][-1] + np.linspace(0, 7, 10)[:, None] * (ahead + side * aside / np.linalg.norm(aside))
            )
            radii.append(np.full(10, 0.6))
    return Tree.from_branches(parents, points, radii)


def segmentation_of(source: object) -> object:
    mask, node = read_mask(source), slicer.mrmlScene.AddNewNodeByClass(SEGMENTATION, "Case")
    fill_segmentation(node, mask, np.ones(len(mask), dtype=np.uint8), [Segment(1, "airway", (1, 1, 1))])
    return node


def a_curve_a_branch(tree: Tree) -> None:
    """The usual way to show a centerline tree in Slicer."""
    for branch in range(len(tree)):
        curve = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsCurveNode")
        slicer.util.updateMarkupsControlPointsFromArray(curve, tree.points[tree.span(branch)])


def row(title: str, source: object) -> str:
    scene, rules, names = headless.start().scene, RulesLogic(), NamesLogic()
    node = segmentation_of(source)
    whole = seconds(lambda: (rules.process(node), names.process(node)))
    case, analysis = names.case(node), names.analysis(node)
    writing, nodes = [], []
    for group, draw in GROUPS.items():
        case.remove_results(group)
        before = scene.GetNumberOfNodes()
        writing.append(seconds(lambda draw=draw: draw(case, analysis)))
        nodes.append(scene.GetNumberOfNodes() - before + 1)  # with the case's own node
    trachea = int(analysis.tree.ids[0])
    times = [
        whole,
        *writing,
        seconds(lambda: names.rename(node, trachea, "Trachea")),
        seconds(lambda: names.delete(node, int(analysis.tree.ids[-1]))),
        seconds(lambda: names.is_stale(node)),
    ]
    with tempfile.TemporaryDirectory() as folder:
        times.append(seconds(lambda: write_scene_file(Path(folder, "scene.mrb"), analysis)))
    peer = (
        f"{seconds(lambda: a_curve_a_branch(analysis.tree)):.2f}" if len(analysis.tree) <= PEER_BRANCHES else "not run"
    )
    scene.Clear()
    cells = [title, len(analysis.tree), *(f"{value:.2f}" for value in times), " / ".join(map(str, nodes)), peer]
    return "| " + " | ".join(map(str, cells)) + " |"


def clicks() -> str:
    view, user = View(headless.start()), User("AirwayAtlasLabeling")
    node = segmentation_of(rasterise(tree_with(520), 0.6))
    RulesLogic().process(node)
    user.apply()
    view.picture()
    actions = (lambda: user.click_row("RB4"), lambda: user.click("renameButton"), lambda: user.click("undoButton"))
    times = [seconds(lambda action=action: (action(), view.picture())) for action in actions]
    cells = [len(user.logic.analysis(node).tree), *(f"{value:.2f}" for value in times)]
    user.close()
    view.close()
    headless.start().scene.Clear()
    return "| Branches | Select a row | Rename | Undo |\n|---|---|---|---|\n| " + " | ".join(map(str, cells)) + " |"


def main(data: Path | None) -> None:
    row("warm-up", rasterise(tree_with(30), 1.0))
    print("Seconds on slicer-core, without views. A correction is solved, and redrawn in both modules.\n")
    columns = ["Input", "Branches", "Both process()", "Write rules", "Write names", "Rename", "Delete", "Edit check"]
    columns += ["scene.mrb", "Nodes (rules / names)", "A curve node a branch"]
    print("| " + " | ".join(columns) + " |\n|" + "---|" * len(columns))
    for branches in (50, 520, 5000):
        print(row("synthetic", rasterise(tree_with(branches), 0.6)), flush=True)
    if data:
        print(row("atm-002", data / "masks" / "atm-002.nii.gz"))
    print(f"\nSeconds from a click in the labelling panel to a new 3D frame, drawn in software.\n\n{clicks()}")
