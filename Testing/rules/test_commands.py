import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from airwaytree.cli.main import main
from airwaytree.growth import grow_tree
from airwaytree.growth.experiments import BASELINE
from airwaytree.growth.growing import PAPER_WEIGHTS
from airwaytree.rules import read_model, write_model
from airwaytree.rules.metrics import parameter_errors
from airwaytree.tree import read_stored_tree, write_tree
from Testing.rules.cohorts import box_lungs


def run(*words):
    return main([str(word) for word in words])


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grown")
    write_model(folder / "truth.json", BASELINE)
    sitk.WriteImage(box_lungs(), folder / "lungs.nrrd")
    assert (
        run("grow", "--model", folder / "truth.json", "--lung", folder / "lungs.nrrd", "--count", 12, "--out", folder)
        == 0
    )
    return folder


def test_grow_then_fit_recovers_rules_and_weights(grown, tmp_path, capsys):
    options = ["--rules", "1-3", "--lung", grown / "lungs.nrrd", "--plot", "--progress-lines"]
    assert run("fit", grown / "trees", "--out", tmp_path, *options) == 0
    model = read_model(tmp_path / "model.json")
    assert len(model) == 2
    assert parameter_errors(BASELINE, model).means_deg.max() < 0.6
    assert np.allclose(model.provenance["termination"]["none"]["weights"], PAPER_WEIGHTS, atol=0.02)
    assert "progress 31 31" in capsys.readouterr().out
    assert len((tmp_path / "bic.csv").read_text().splitlines()) == 4
    assert sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "rules.png")).std() > 10


def test_analyze_applies_a_users_model(grown, tmp_path):
    source = grown / "trees" / "grown-00001.json"
    assert run("analyze", source, "--model", grown / "truth.json", "--out", tmp_path) == 0
    found = read_stored_tree(tmp_path / "grown-00001" / "tree.json").columns["rule"]
    assert found == read_stored_tree(source).columns["rule"]


def test_a_manifest_gives_subjects_and_lungs(grown, tmp_path):
    rows = [f"{tree},s{index // 2},{grown / 'lungs.nrrd'}" for index, tree in enumerate((grown / "trees").iterdir())]
    (tmp_path / "cases.csv").write_text("\n".join(["mask,subject,lung_mask", *rows]))
    assert run("fit", tmp_path / "cases.csv", "--rules", 2, "--lung", "manifest", "--out", tmp_path) == 0
    about = read_model(tmp_path / "model.json").provenance
    assert (about["trees"], about["subjects"]) == (12, 6)
    assert about["termination"]["none"]["accuracy"] > 0.99


def test_lowest_ratio_picks_the_narrowest_airways(tmp_path):
    trees = [grow_tree(BASELINE, seed=seed).tree for seed in range(3)]
    for name, tree, width in zip("abc", trees, (1.2, 0.8, 1.0), strict=True):
        narrowed = replace(tree, radii=tree.radii * width)
        write_tree(tmp_path / "in" / f"{name}.json", narrowed, header={"lung_volume_mm3": 6e6})
    assert run("fit", tmp_path / "in", "--rules", 1, "--lowest-ratio", 1, "--out", tmp_path / "out") == 0
    assert read_model(tmp_path / "out" / "model.json").provenance["bifurcations"] == len(trees[1]) // 2 - 1


def test_grow_writes_a_mask_and_never_mixes_two_runs(grown, tmp_path, capsys):
    words = ["grow", "--lung", grown / "lungs.nrrd", "--mask", "--spacing", 1, "--out", tmp_path]
    assert run(*words) == 0
    before = (tmp_path / "trees" / "grown-00001.json").read_text()
    mask = sitk.ReadImage(tmp_path / "masks" / "grown-00001.nii.gz")
    for branch in json.loads(before)["branches"]:
        x, y, z = branch["points"][-1]
        assert mask[mask.TransformPhysicalPointToIndex((-x, -y, z))] == 1
    assert run(*words, "--seed", 1) == 1
    assert "already holds files" in capsys.readouterr().err
    assert (tmp_path / "trees" / "grown-00001.json").read_text() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--lowest-ratio", 3], "lung mask in a manifest"),
        (["--lung", "built-in"], "grown-00001.json: Most of the tree"),
    ],
)
def test_fit_says_what_is_missing(grown, tmp_path, capsys, options, message):
    assert run("fit", grown / "trees", "--out", tmp_path, *options) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("rules", ["0", "8-2", "three", "2-999"])
def test_a_bad_number_of_rules_is_refused(tmp_path, capsys, rules):
    with pytest.raises(SystemExit):
        run("fit", tmp_path, "--rules", rules, "--out", tmp_path)
    assert "such as 2-8" in capsys.readouterr().err


def test_experiments_print_our_figures_beside_the_papers(capsys):
    assert run("experiments", "--only", "baseline", "--trees", 40) == 0
    row = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("| baseline"))
    paper, plain, default = map(float, row.split("|")[3].split("/"))
    assert paper == 0.17
    assert default < plain < 0.4
    assert row.split("|")[7].strip() == "1.000 / 1.000 / 1.000"
