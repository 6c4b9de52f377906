import sys
from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

from airwaytree.panel import packages
from airwaytree.rules import bundled_model, read_model
from airwaytree.scene.inputs import read_lungs
from airwaytree.synthetic import synthetic_airways
from airwaytree.tree import write_tree
from Testing.scene.fixtures import add_labelmap, add_segmentation, column, lung_image, mask_image, node_ids

HMM = "AirwayTreeHMM"


def test_apply_colour_and_show_and_then_name_the_same_tree(scene, user_at):
    layout_logic = slicer.vtkMRMLLayoutLogic()
    layout_logic.SetMRMLScene(scene)
    layout = layout_logic.GetLayoutNode()
    layout.SetViewArrangement(layout.SlicerLayoutFourUpView)
    add_labelmap(sitk.Cast(mask_image(), sitk.sitkInt16) * 600, "Many")
    add_segmentation(name="Other")
    user = user_at(HMM)
    user.choose("inputSelector", "Many")
    user.type("segmentBox", "7")
    user.apply()
    assert user.read("statusLabel") == "Many has no label 7. Its labels are: 600."
    user.type("segmentBox", "512-")
    user.apply()
    nodes = user.panel.results
    for colouring in ("Generation", "Diameter", "Angle", "Rule"):
        user.choose("colouringBox", colouring)
        assert nodes["model"].GetDisplayNode().GetActiveScalarName() == colouring.lower()
    user.click("markupsCheck")
    assert not nodes["markups"].GetDisplayVisibility()
    user.choose("resultBox", "Transitions")
    user.click("showButton")
    assert layout.GetViewArrangement() == layout.SlicerLayoutFourUpTableView
    shown = scene.GetFirstNodeByClass("vtkMRMLTableViewNode").GetTableNode()
    assert column(shown, "Child has rule 1") == [f"{chance:.0%}" for chance in bundled_model().transition[:, 1]]
    user.choose("resultBox", "Branches")
    user.click("showButton")
    assert shown.GetColumnName(0) == "Name" and column(shown, "Name")[0] == "Trachea"
    assert "" in column(shown, "Diameter (mm)") + column(shown, "Rule") and "nan" not in column(shown, "Rule")
    user.choose("resultBox", "Plot of angles")
    user.click("showButton")
    assert scene.GetFirstNodeByClass("vtkMRMLPlotViewNode").GetPlotChartNode() is nodes["angle_plot"]
    layout_logic.SetMRMLScene(None)

    labeller = user_at("AirwayAtlasLabeling")
    labeller.click("applyButton")
    assert labeller.panel.selection.airways.node.GetName() == "Many" and labeller.rows()  # at once: nothing to extract


def test_fit_to_the_loaded_cases_save_and_load(user_at, tmp_path):
    user = user_at(HMM)
    user.click("fitLoadedButton")
    assert user.read("statusLabel").startswith("No case has been analyzed yet.")
    for seed in (1, 0):
        user.logic.process(add_segmentation(mask_image(seed), f"Case {seed}"))
    user = user_at(HMM)
    user.type("rulesBox", "2")
    user.click("fitLoadedButton")
    user.wait()
    assert user.read("modelLabel").startswith("Your model: 2 rules.")
    assert column(user.panel.results["rules"], "rule") == [0, 1]

    user.click("saveModelButton", tmp_path / "mine.json")
    assert read_model(tmp_path / "mine.json").provenance["trees"] == 2
    user.click("bundledModelButton")
    assert user.panel.results["rules"].GetNumberOfRows() == len(bundled_model())
    user.click("loadModelButton", tmp_path / "mine.json")
    assert user.panel.results["rules"].GetNumberOfRows() == 2


def test_fit_to_a_folder_chooses_the_number_of_rules(user_at, tmp_path):
    (tmp_path / "empty").mkdir()
    for seed in range(2):
        tree = synthetic_airways(seed).tree
        write_tree(tmp_path / "trees" / f"{seed}.json", tree.simplified(tree.generations < 7)[0])
    user = user_at(HMM)
    user.logic.process(add_segmentation())
    user.click("fitFolderButton", tmp_path / "empty")
    user.wait()
    assert "empty" in user.read("statusLabel")
    user.click("fitFolderButton", tmp_path / "trees")
    user.wait()
    counts, bic = (column(user.panel.results["bic_values"], name) for name in ("rules", "bic"))
    assert len(counts) > 1 and user.panel.results["rules"].GetNumberOfRows() <= counts[np.argmin(bic)]  # ties: fewer


def test_grow_a_tree_in_a_lung_segment(user_at):
    user = user_at(HMM)
    lungs = add_segmentation(lung_image(), "Lungs", ("right lung", "left lung"))
    user.choose("lungSelector", "Lungs")
    user.click("growButton")
    user.wait()
    assert user.panel.results["model"].GetName() == "Synthetic tree 0 rules"
    user.choose("colouringBox", "Generation")
    tree, mask = user.logic.analysis(user.panel.node).tree, read_lungs(lungs, None)
    tips = np.linalg.solve(mask.ijk_to_ras[:3, :3], (tree.ends[tree.child_counts == 0] - mask.ijk_to_ras[:3, 3]).T)
    inside = np.isin(
        np.ravel_multi_index(tuple(tips.round().astype(int)[::-1]), mask.size[::-1], mode="clip"), mask.voxels
    )
    assert len(tree) > 100 and inside.mean() > 0.8
    assert user.logic.loaded_cases() == []


@pytest.mark.parametrize("interruption", ["cancel", "close the scene", "delete the input", "quit"])
def test_an_interrupted_run_leaves_nothing_behind(scene, user_at, interruption):
    empty = node_ids(scene)
    user, node = user_at(HMM), add_segmentation()
    before = node_ids(scene)
    user.click("applyButton")
    job = user.panel.watcher.job
    assert job.running()
    {
        "cancel": lambda: user.click("cancelButton"),
        "close the scene": scene.Clear,
        "delete the input": lambda: scene.RemoveNode(node),
        "quit": user.widget.cleanup,
    }[interruption]()
    user.wait()
    assert job.process.returncode < 0 and not job.folder.exists()
    assert len(node_ids(scene)) <= len(before if interruption != "close the scene" else empty)
    assert not scene.GetNodesByClass("vtkMRMLScriptedModuleNode").GetNumberOfItems()
    assert bool(user.read("statusLabel")) == (interruption != "quit")


def test_torch_and_pyro_are_offered_only_for_their_engine(user_at, monkeypatch):
    missing, offered = {"torch", "pyro", "PyTorchUtils"}, []

    def decline(requirements, requester):
        offered.append(requirements)
        raise RuntimeError("User declined package installation")

    monkeypatch.setattr(packages, "find_spec", lambda name: None if name in missing else name)
    monkeypatch.setitem(sys.modules, "slicer.packaging", SimpleNamespace(pip_ensure=decline))
    user = user_at(HMM)
    user.logic.process(add_segmentation())
    user.apply()
    assert not offered and not user.read("statusLabel")
    user.choose("engineBox", "Variational")
    user.click("fitLoadedButton")
    assert "needs the PyTorch extension" in user.read("statusLabel")

    missing.remove("PyTorchUtils")
    installer = SimpleNamespace(installTorch=lambda askConfirmation: offered.append("torch") or "torch")
    monkeypatch.setitem(sys.modules, "PyTorchUtils", SimpleNamespace(PyTorchUtilsLogic=lambda: installer))
    user.click("fitLoadedButton")
    assert offered == ["torch", ["pyro-ppl"]] and "not installed: pyro-ppl" in user.read("statusLabel")

    missing.remove("pyro")
    monkeypatch.setattr(packages, "version", lambda name: "1.26.0")
    user.click("fitLoadedButton")
    assert "restart Slicer" in user.read("statusLabel") and user.panel.watcher.job is None
