import csv
import json
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from airwaytree.images import rasterise
from airwaytree.synthetic import synthetic_airways
from airwaytree.tree import write_tree


def shallow_tree(seed):
    """A synthetic tree down to about the subsegments, which is quick to analyze."""
    tree = synthetic_airways(seed).tree
    return tree.simplified(tree.generations <= 6)[0]


def save_tree(path, tree):
    write_tree(path, tree)
    return path


def save_mask(path, tree, spacing=1.0):
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(rasterise(tree, spacing), str(path))
    return path


def rows_of(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()}


def statuses(study):
    return [result.outcome.status for result in study.cases]


def edit(path, bronchus, **changes):
    """Change a bronchus as a user would in a text editor. Returns its id."""
    document = json.loads(path.read_text())
    branch = next(branch for branch in document["branches"] if branch["name"] == bronchus)
    branch.update(changes)
    path.write_text(json.dumps(document, indent=1))
    return branch["id"]


def pin_by_hand(path, old, new):
    """Returns the file's new content."""
    edit(path, old, name=new, pinned=True)
    return path.read_bytes()


def say(folder, *corrections):
    """Write a case's corrections.json as a person would. Returns its content."""
    (folder / "corrections.json").write_text(json.dumps({"corrections": corrections}, indent=4))
    return (folder / "corrections.json").read_bytes()


def branches_named(folder, name):
    return [row["branch"] for row in rows_of(folder / "branches.csv") if row["name"] == name]


def pinned(folder):
    return {row["name"] for row in rows_of(folder / "branches.csv") if row["pinned"] == "True"}


def subject_tree(airways, seed, deepest=99, narrowed=None):
    """A synthetic tree with a person's own calibre (SD 8%) and each branch's (SD 5%), and one bronchus 15% narrower."""
    tree, random = airways.tree, np.random.default_rng(seed)
    scales = random.normal(1, 0.08) * random.normal(1, 0.05, len(tree))
    scales[[name is not None and name == narrowed for name in airways.columns["name"]]] *= 0.85
    return replace(tree, radii=tree.radii * scales[tree.point_branches]).simplified(tree.generations <= deepest)[0]
