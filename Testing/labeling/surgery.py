"""Simulated resections, for scoring. It shares no code and no numbers with the augmentation that the networks train on.

Training turns straight-branched lobes as rigid bodies. Here the space itself closes: seen from the hilum, the removed
part leaves a cone, and every centerline point of that lung slides along its great circle towards the cone's axis.
"""

from dataclasses import replace

import numpy as np

from airwaytree.arrays import unit

STUMP_MM = 6.0
FIXED_MM = 15.0  # the airway bends over this distance from the hilum


def operated(tree, tops, main, closing_degrees, stump):
    """The tree without the subtrees of `tops`, and the old index of each branch's last piece.

    `main` is that lung's main bronchus. After a pneumonectomy, the other lung leans over by a third of the angle.
    """
    removed = np.any([tree.subtree(top) for top in tops], axis=0)
    whole_lung = removed[main]
    hilum = tree.starts[main] if whole_lung else tree.points_at([0.8])[main, 0]
    axis = unit(tree.ends[removed].mean(axis=0) - hilum)
    moving = (tree.generations > 0 if whole_lung else tree.subtree(main))[tree.point_branches]
    offsets = tree.points - hilum
    distances = np.linalg.norm(offsets, axis=1)
    angles = np.arccos(np.clip(unit(offsets) @ axis, -1, 1))
    closing = np.radians(closing_degrees / (3 if whole_lung else 1))
    slide = np.minimum(closing * np.sin(angles / 2 + np.pi / 4), 0.75 * angles)
    downstream = (tree.point_branches != main) | (tree.arc > 0.8 * tree.lengths[main]) | whole_lung
    angles -= slide * moving * downstream * (1 - np.exp(-distances / FIXED_MM))
    across = unit(offsets - np.outer(offsets @ axis, axis))
    points = hilum + distances[:, None] * (np.outer(np.cos(angles), axis) + np.sin(angles)[:, None] * across)

    keep = ~removed
    if stump:
        own = points[tree.span(tops[0])]
        own[:] = own[0] + (own - own[0]) * min(1, STUMP_MM * (1 + whole_lung) / tree.lengths[tops[0]])
        keep[tops[0]] = True
    result, index = replace(tree, points=points, known_carina=tree.carina).simplified(keep)
    last = np.zeros(len(result) + 1, dtype=int)
    last[index] = np.arange(len(tree))
    return result, last[:-1]
