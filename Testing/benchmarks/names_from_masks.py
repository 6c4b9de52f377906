"""Naming accuracy from real masks, through the whole pipeline."""

import json
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache
from itertools import permutations

import numpy as np
import SimpleITK as sitk
from scipy.spatial import KDTree

from airwaytree import extract_tree, name_bronchi
from airwaytree.labeling import LabelledTree, build_atlas, bundled_atlas
from airwaytree.labeling.naming import SURE
from airwaytree.labeling.nomenclature import LOBES, SEGMENTS
from airwaytree.labeling.orientation import AXES
from airwaytree.labeling.patterns import NOT_FOUND
from airwaytree.labeling.scoring import agreement
from airwaytree.labeling.territories import territory_of
from airwaytree.study import Settings, analyze_tree, things_to_check
from airwaytree.tree import read_stored_tree
from Testing.benchmarks.inputs import deep_masks
from Testing.benchmarks.measuring import print_table
from Testing.labeling.not_human import random_tree, rodent_like

SAME_SCAN = {"atm-001": "tree-72", "atm-003": "tree-05"}
MADE_FROM = dict.fromkeys(("no-right-upper-lobe", "main-bronchi-only"), "atm-003") | dict.fromkeys(
    ("no-right-lung", "larynx", "oesophagus", "intubated", "tracheal-bronchus", "infant-size"), "atm-001"
)
LUNA_LOBES = {4: "RUL", 5: "RML", 6: "RLL", 7: "LUL", 8: "LLL"}
SHARED_MM = 2.0  # a branch is in both segmentations if its middle is this near the other's centerline

tree_of = cache(extract_tree)


def real_trees(data):
    """The deep and the shallow masks of healthy airways, by name."""
    deep = {path.name.split(".")[0]: tree_of(path) for path in deep_masks(data)}
    deep["medrad-1"] = tree_of(data / "with-lobes" / "medrad-1" / "airway.nii.gz")
    shallow = {path.name.split(".")[0]: tree_of(path, "512-") for path in sorted((data / "with-lobes").glob("luna-*"))}
    return {"deep": deep, "shallow": shallow}


def atlas_for(name, atlas_without):
    """The bundled atlas, unless it learned from this mask's scan."""
    return atlas_without[SAME_SCAN[name]] if name in SAME_SCAN else bundled_atlas()


def nearest(reference, tree):
    """For each reference branch, how far its middle is from the tree, and the branch that is nearest."""
    samples = tree.points_at(np.linspace(0.02, 0.98, 49))
    distances, index = KDTree(samples.reshape(-1, 3)).query(reference.points_at([0.5])[:, 0])
    return distances, index // 49


def values_at(path, points):
    image = sitk.ReadImage(path)
    return [image[image.TransformPhysicalPointToIndex((point * [-1, -1, 1]).tolist())] for point in points]


def merged(segment):
    return segment and territory_of(segment)


def labelled_masks(data, atlases):
    for case, subject in SAME_SCAN.items():
        stored = read_stored_tree(data / "labelled-masks" / f"{case}.json")
        reference, tree = (
            LabelledTree.from_columns(stored.tree, stored.columns),
            tree_of(data / "labelled-masks" / f"{case}.nii.gz"),
        )
        naming, (_, match) = name_bronchi(tree, atlases[subject]), nearest(reference.tree, tree)
        found = {key: tuple(getattr(naming, key)[branch] for branch in match) for key in ("segments", "subsegments")}
        agreed = agreement(reference, replace(reference, **found))
        shares = {
            "per_branch": agreed.segment,
            "exact_stem": list(agreed.stems.values()),
            "subsegment": agreed.subsegment,
        }
        yield {"": case} | {key: 100 * float(np.mean(share)) for key, share in shares.items()}


def tip_lobes(data):
    def tips(tree):
        leaves = np.flatnonzero(tree.child_counts == 0)
        return tree.ends[leaves], np.array(name_bronchi(tree).lobes)[leaves]

    pairs = {"luna": [], "medrad-1": []}
    for path in sorted((data / "with-lobes").glob("luna-*")):
        ends, lobes = tips(tree_of(path, "512-"))
        pairs["luna"] += zip([LUNA_LOBES.get(value & 255) for value in values_at(path, ends)], lobes, strict=True)
    ends, lobes = tips(tree_of(data / "with-lobes" / "medrad-1" / "airway.nii.gz"))
    for lobe in LUNA_LOBES.values():
        inside = values_at(data / "with-lobes" / "medrad-1" / f"{lobe}.nii.gz", ends)
        pairs["medrad-1"] += [(lobe, found) for found, value in zip(lobes, inside, strict=True) if value]
    for name, own in (pairs | {"all": pairs["luna"] + pairs["medrad-1"]}).items():
        judged = [(truth == found, found not in (truth, None)) for truth, found in own if truth]
        right, wrong = (100 * np.mean(judged, axis=0)).tolist()
        yield {"": name, "tips": len(judged), "right lobe": right, "wrong lobe": wrong}


def five_segmenters(data):
    for scan in ("atm-224", "atm-305"):
        trees = [tree_of(path) for path in sorted((data / "five-segmenters").glob(f"{scan}-*"))]
        shared = []
        for (one, mine), (other, theirs) in permutations([(tree, name_bronchi(tree).segments) for tree in trees], 2):
            distances, match = nearest(one, other)
            shared += [(mine[b], theirs[match[b]]) for b in np.flatnonzero(distances <= SHARED_MM)]
        named = [(a, b) for a, b in shared if a and b]
        yield {
            "": scan,
            "named in both": 100 * len(named) / len(shared),
            "same segment": 100 * float(np.mean([merged(a) == merged(b) for a, b in named])),
            "with LB1, LB2, LB7 apart": 100 * float(np.mean([a == b for a, b in named])),
        }


def reference_anatomy(data):
    for path in sorted((data / "reference-anatomy").glob("*.nrrd")):
        legend, tree = json.loads(path.with_suffix(".legend.json").read_text()), tree_of(path, "1-")
        truth = [legend.get(str(value)) for value in values_at(path, tree.points_at([0.5])[:, 0])]
        found = name_bronchi(tree).segments
        judged = [merged(a) == merged(b) for a, b in zip(truth, found, strict=True) if a in SEGMENTS]
        apart = [code for code in ("LB1", "LB2", "LB7") if (code, code) in zip(truth, found, strict=True)]
        yield {"": path.stem, "right segment": 100 * float(np.mean(judged)), "told apart": ", ".join(apart) or "none"}


def orientations(data, atlases):
    for name, trees in real_trees(data).items():
        row = {"masks that got names": f"{name}, {len(trees)}"}
        for change, axes in {
            "as stored": 0,
            "mirrored": 4,
            "upside down": 1,
            "front to back": 2,
            "turned about": 6,
        }.items():
            turned = {case: replace(tree, points=tree.points @ AXES[axes].T) for case, tree in trees.items()}
            row[change] = sum(not name_bronchi(t, atlas_for(case, atlases)).withheld for case, t in turned.items())
        yield row


def flags(data, atlases):
    deep, raised = real_trees(data)["deep"], Counter()
    for name, tree in deep.items():
        analysis = analyze_tree(tree, Settings(atlas=atlas_for(name, atlases)))
        raised.update({note.flag for note in things_to_check(analysis)})
    return ({"": flag, f"of {len(deep)}": count} for flag, count in raised.most_common())


def patients(data, atlases):
    for path in sorted((data / "patients").iterdir()):
        name = path.name.split(".")[0]
        tree = read_stored_tree(path).tree if path.suffix == ".json" else tree_of(path)
        naming = name_bronchi(tree, atlas_for(MADE_FROM.get(name), atlases))
        lobes = [f"{code} {naming.confidence[b]:.2f}" for b, code in enumerate(naming.names) if code in LOBES]
        yield {
            "": name,
            "lobar bronchi": ", ".join(lobes),
            "segments": len({merged(segment) for segment in naming.segments if segment}),
            "lobes not found": ", ".join(lobe for lobe in LOBES if naming.presence[lobe] == NOT_FOUND),
            "tracheal bronchus": naming.variants["tracheal_bronchus"],
            "notes": ", ".join(note.flag for note in naming.notes),
        }


def added_case(data):
    deep = {name: tree for name, tree in real_trees(data)["deep"].items() if name not in SAME_SCAN}
    before = {name: name_bronchi(tree) for name, tree in deep.items()}
    swap, changed = {"RB4": "RB5", "RB5": "RB4"}, defaultdict(list)
    for added in (name for name in deep if name.startswith(("atm-224", "atm-305"))):
        columns = {"segment": [swap.get(code, code) for code in before[added].segments]}
        atlas = build_atlas([LabelledTree.from_columns(deep[added], columns)], base=bundled_atlas())
        for name, tree in deep.items():
            kind = "the same mask" if name == added else "the same scan" if name[:7] == added[:7] else "other people"
            changed[kind].append(name_bronchi(tree, atlas).names[before[name].names.index("RB4")] == "RB5")
    return ({"": kind, "masks": len(own), "follow": sum(own)} for kind, own in changed.items())


def not_human(count=40):
    for make in (random_tree, rodent_like):
        trees = [make(np.random.default_rng(100 + seed)) for seed in range(count)]
        for change, made in {"": trees, ", at a person's size": [_enlarged(tree) for tree in trees]}.items():
            namings = [name_bronchi(tree) for tree in made]
            yield {
                "": make.__name__ + change,
                "trees": count,
                "not stopped by the pose network": sum(
                    not n.withheld or n.notes[0].flag == "not-human" for n in namings
                ),
                "named": sum(not naming.withheld for naming in namings),
                "with a confident segment": sum(
                    (n.confidence[np.array(n.segments, bool)] >= SURE).any() for n in namings
                ),
            }


def _enlarged(tree):
    scale = 250 / np.ptp(tree.points[:, 2])
    return replace(tree, points=scale * tree.points, radii=scale * tree.radii)


def report(data, atlas_without):
    """`atlas_without` has, for each labelled tree, an atlas that never saw it."""
    print_table("Labelled masks", list(labelled_masks(data, atlas_without)))
    print_table("Lobes of tips", list(tip_lobes(data)))
    print_table("Five segmentations of one scan", list(five_segmenters(data)))
    print_table("Reference anatomy", list(reference_anatomy(data)))
    print_table("Orientation", list(orientations(data, atlas_without)))
    print_table("Flags on deep masks", list(flags(data, atlas_without)))
    print_table("Patients", list(patients(data, atlas_without)))
    print_table("A case added with RB4 and RB5 swapped: masks that follow it", list(added_case(data)))
    print_table("Made-up trees that got human names", list(not_human()))
