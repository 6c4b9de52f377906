"""Every feature through the modules' logic on slicer-core, and a panel's clicks. Child processes count."""

from dataclasses import replace
from functools import cache, partial
from itertools import count

import numpy as np
import slicer

from airwaytree.images import Segment, rasterise, read_mask
from airwaytree.scene import headless
from airwaytree.scene.display import GROUPS
from airwaytree.scene.inputs import SEGMENTATION
from airwaytree.scene.labelmaps import fill_segmentation
from airwaytree.scene.logic.names import NamesLogic
from airwaytree.scene.logic.rules import RulesLogic
from Testing.benchmarks import inputs
from Testing.benchmarks.inputs import atlas_file, folder_to_fit, new_folder
from Testing.benchmarks.measuring import print_growth, print_table, resident_mb, seconds
from Testing.panel.desktop.user import User
from Testing.scene.rendering import View

names, rules = NamesLogic(), RulesLogic()
_shifts_mm = count()


@cache
def mask_of(size):
    return read_mask(inputs.mask_file(size) if size in inputs.GRIDS else rasterise(inputs.tree_of(size), 0.6))


def segmentation(size):
    """Alone in the scene. Each is in a new place, so that nothing is remembered from the last."""
    mask, scene = mask_of(size), headless.start().scene
    scene.Clear()
    mask = replace(mask, ijk_to_ras=mask.ijk_to_ras + np.eye(4, k=3) * next(_shifts_mm) / 100)
    node = scene.AddNewNodeByClass(SEGMENTATION, "Case")
    fill_segmentation(node, mask, np.ones(len(mask), dtype=np.uint8), [Segment(1, "airway", (1, 1, 1))])
    return node


def processed(size):
    node = segmentation(size)
    rules.process(node)
    names.process(node)
    return node


def on_results(action):
    """The action is given a segmentation that both modules have processed."""
    return lambda size: partial(action, processed(size))


def writing_results(branches):
    node = processed(branches)
    case, analysis = names.case(node), names.analysis(node)
    for group in GROUPS:
        case.remove_results(group)
    return lambda: [draw(case, analysis) for draw in GROUPS.values()]


def a_curve_a_branch(branches):
    """The usual way to show a centerline tree in Slicer."""
    tree, scene = inputs.tree_of(branches), headless.start().scene
    scene.Clear()

    def draw():
        for branch in range(len(tree)):
            curve = scene.AddNewNodeByClass("vtkMRMLMarkupsCurveNode")
            slicer.util.updateMarkupsControlPointsFromArray(curve, tree.points[tree.span(branch)])

    return draw


def last_branch(node):
    return int(names.analysis(node).tree.ids[-1])


MASK = {
    "AirwayTreeHMM's `process`": lambda size: partial(rules.process, segmentation(size)),
    "AirwayAtlasLabeling's `process`": lambda size: partial(names.process, segmentation(size)),
    "`is_stale`": on_results(names.is_stale),
    "`rename`": on_results(lambda node: names.rename(node, "RB4", "RB5")),
}
TREE = MASK | {
    "Writing both modules' results": writing_results,
    "`delete`": on_results(lambda node: names.delete(node, last_branch(node))),
    "`colour_by`": on_results(lambda node: rules.colour_by(node, "diameter")),
    "`highlight`": on_results(lambda node: names.highlight(node, "RB4")),
    "`centerline`": on_results(lambda node: names.centerline(node, "RB4")),
    "`route`": on_results(lambda node: names.route(node, inputs.TARGET)),
    "`start_report`": on_results(lambda node: names.start_report(node, new_folder() / "a.html").wait()),
    "Saving the scene": on_results(lambda node: node.GetScene().WriteToMRB(str(new_folder() / "a.mrb"))),
}
COHORT = {"`start_fit`, three rules": lambda n: lambda: rules.start_fit([folder_to_fit(n)], 3).wait()}
ATLAS = {"`process` with that atlas": lambda n: partial(names.process, processed(500), atlas=atlas_file(n))}


def once():
    yield "`start_growth`", lambda: lambda: rules.start_growth().wait()
    adding = on_results(lambda node: names.start_adding_to_atlas(node, new_folder() / "a.npz").wait())
    yield "`start_adding_to_atlas`, 500 branches", partial(adding, 500)
    yield "Peer: a curve node a branch, 500 branches", partial(a_curve_a_branch, 500)


def clicks(size):
    """From a click in the labelling panel to a new 3D frame, drawn in software."""
    segmentation(size)
    view, user = View(headless.start()), User("AirwayAtlasLabeling")
    view.picture()
    actions = {
        "Apply": user.apply,
        "Select a row": partial(user.click_row, "RB4"),
        "Rename": partial(user.click, "renameButton"),
        "Undo": partial(user.click, "undoButton"),
    }
    times = {name: seconds(lambda a=action: lambda: (a(), view.picture()), 1) for name, action in actions.items()}
    user.close()
    view.close()
    return {"Branches": size} | {name: f"{time:.2f} s" for name, time in times.items()}


def main(data):
    print_growth("By the mask's grid", inputs.GRIDS, MASK, resident_mb)
    print_growth("By the branches in the mask", inputs.BRANCHES, TREE, resident_mb)
    print_growth("By trees to fit", inputs.TREES_TO_FIT, COHORT, resident_mb)
    print_growth("By the atlas's trees", inputs.ATLAS_TREES, ATLAS, resident_mb)
    print_table("At one size", ({"": name, "Time": f"{seconds(prepare, 2):.2f} s"} for name, prepare in once()))
    print_table("From a click in the labelling panel to a new 3D frame", map(clicks, inputs.BRANCHES))
