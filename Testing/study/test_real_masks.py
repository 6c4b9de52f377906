import json

import numpy as np

from airwaytree.cli.main import main
from Testing.study.helpers import rows_of


def test_every_real_mask_is_rooted_named_and_on_the_right_side(real_data, out):
    folders = ("masks", "labelled-masks", "five-segmenters")
    masks = [str(path) for folder in folders for path in sorted((real_data / folder).glob("*.nii.gz"))]
    assert main(["analyze", *masks, "--out", str(out)]) == 0
    rows = rows_of(out / "cohort.csv")
    assert len(rows) == len(masks) > 0
    for row in rows:
        branches = json.loads((out / row["folder"] / "tree.json").read_text())["branches"]
        (root,) = [branch for branch in branches if branch["parent"] is None]
        assert root["name"] == "Trachea", row["case"]
        assert root["points"][0][2] > root["points"][-1][2] and np.median(root["radii"]) > 4, row["case"]
        assert sum(branch["rule"] is not None for branch in branches) > len(branches) / 3, row["case"]
        assert len(branches) <= 250 or int(row["segments_named"]) >= 17, row["case"]
        right, left = ([b["points"][-1][0] for b in branches if (b["lobe"] or "?")[0] == side] for side in "RL")
        assert np.mean(right) > root["points"][-1][0] > np.mean(left), row["case"]
