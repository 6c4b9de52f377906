"""Simulated patients: a healthy airway mask with a larynx, an oesophagus, a tube, one lung, or another change.

Each function takes the healthy mask's `Extraction` and a random generator, and returns the changed mask. Sizes are in
the subject's own tracheal diameters, and directions assume that the header is right.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from airwaytree.arrays import unit
from airwaytree.images.runs import merge
from airwaytree.morphometry import measure_branches

RIGHT, FRONT, UP = np.eye(3)


def voxel_points(mask):
    return mask.ijk.T @ mask.ijk_to_ras[:3, :3].T + mask.ijk_to_ras[:3, 3]


def edited(mask, keep=None, added=()):
    """The mask's `keep` voxels and the `added` ones, each (N, 3) indices, on a grid that is large enough."""
    ijk = np.vstack([mask.ijk.T if keep is None else mask.ijk.T[keep], *added]).astype(np.int64)
    low = ijk.min(axis=0) - 1
    size = ijk.max(axis=0) - low + 2
    voxels = (ijk - low) @ [1, size[0], size[0] * size[1]]
    ijk_to_ras = mask.ijk_to_ras.copy()
    ijk_to_ras[:3, 3] += ijk_to_ras[:3, :3] @ low
    starts, stops = merge(voxels, voxels + 1)
    return replace(mask, size=tuple(size.tolist()), ijk_to_ras=ijk_to_ras, starts=starts, stops=stops)


def swept(mask, points, radii, squash=(1, 1, 1)):
    """The voxels of a tube along the points, with its radii multiplied by `squash` along R, A and S."""
    to_ras, to_ijk = mask.ijk_to_ras[:3], np.linalg.inv(mask.ijk_to_ras)[:3]
    points, radii, found = np.asarray(points), np.broadcast_to(radii, len(points)), []
    for start, end, first, last in zip(points, points[1:], radii, radii[1:], strict=False):
        ends = np.array([start, end]) @ to_ijk[:, :3].T + to_ijk[:, 3]
        reach = max(first, last) * max(squash) / mask.spacing + 1
        box = map(slice, (ends.min(axis=0) - reach).astype(int), (ends.max(axis=0) + reach).astype(int) + 1)
        ijk = np.mgrid[tuple(box)].reshape(3, -1).T
        offsets, chord = (ijk @ to_ras[:, :3].T + to_ras[:, 3] - start) / squash, (end - start) / squash
        along = (offsets @ chord / max(chord @ chord, 1e-9)).clip(0, 1)
        found.append(ijk[np.linalg.norm(offsets - along[:, None] * chord, axis=1) <= first + along * (last - first)])
    return np.vstack(found)


def main_bronchi(tree):
    """Left, then right."""
    return sorted(tree.children[tree.carina], key=lambda branch: tree.ends[branch, 0])


def _width(healthy):
    return measure_branches(healthy.tree).diameters[0]


def _above_carina(tree, distances):
    """Points of the trachea at these distances above the carina."""
    return tree.points_at((1 - np.asarray(distances) / tree.lengths[0]).clip(0, 1))[0]


def _along(healthy, branch):
    """For each voxel, its distance along a branch and from its axis. NaN for those of other branches."""
    tree, own = healthy.tree, healthy.voxel_branches == branch
    along, across = np.full((2, len(own)), np.nan)
    across[own], nearest = KDTree(tree.points[tree.span(branch)]).query(voxel_points(healthy.mask)[own])
    along[own] = tree.arc[tree.span(branch)][nearest]
    return along, across


def with_larynx(healthy, rng):
    """A subglottic cone, a glottis and a vestibule; often a pharynx with its recesses, and a mouth."""
    mask, tree, width = healthy.mask, healthy.tree, _width(healthy)
    top = tree.starts[0]
    up = unit(UP + rng.uniform(0, 1) * unit(top - tree.points_at([0.3])[0, 0]))
    glottis = top + up * width * rng.uniform(0.9, 1.8)
    vestibule = glottis + up * width * rng.uniform(0.9, 1.4)
    pharynx = vestibule + width * (UP * rng.uniform(1, 3.5) - FRONT * rng.uniform(0, 0.5))
    slit, wide = width * rng.uniform(0.15, 0.3), width * rng.uniform(0.62, 0.9)
    parts = [
        swept(mask, [top, glottis], [0.46 * width, slit]),
        swept(mask, [glottis, glottis], slit, (1, rng.uniform(1, 1.8), 1)),
        swept(mask, [glottis, vestibule], [slit, width * rng.uniform(0.45, 0.65)]),
        swept(mask, [vestibule, pharynx], wide, (rng.uniform(1, 1.3), rng.uniform(0.7, 1), 1)),
    ]
    for side in (RIGHT, -RIGHT)[: rng.choice([0, 1, 2, 2])]:
        corner = vestibule + width * (side * rng.uniform(0.9, 1.2) - 0.4 * FRONT)
        sinus = [(vestibule + pharynx) / 2, corner, corner - UP * width * rng.uniform(0.7, 2.2)]
        parts.append(swept(mask, sinus, width * rng.uniform(0.15, 0.28)))
    if rng.random() < 0.5:
        mouth = pharynx + width * (FRONT * rng.uniform(2, 4) + UP * rng.uniform(0, 1))
        parts.append(swept(mask, [pharynx, mouth], width * rng.uniform(0.3, 0.6), (1.4, 1, 1)))
    return edited(mask, added=parts)


def with_oesophagus(healthy, rng):
    """A column of air behind the trachea, which lies near it, touches it, or opens into it by a fistula."""
    mask, tree, width = healthy.mask, healthy.tree, _width(healthy)
    heights = np.linspace(tree.lengths[0] * rng.uniform(0.6, 1), 0, 6)
    beside = _above_carina(tree, heights)
    below = tree.ends[0] - np.linspace(0, width * rng.uniform(0, 8), 5)[1:, None] * (UP + 0.1 * RIGHT)
    axis = np.vstack([beside, below]) - RIGHT * width * rng.uniform(0, 0.4)
    radii = width * rng.uniform(0.2, 0.55) * rng.uniform(0.75, 1.15, len(axis))
    gaps = rng.uniform(1.5, 5, len(axis))
    join, kind = rng.integers(1, 6), rng.choice(["near", "touching", "fistula"])
    gaps[join] = -rng.uniform(0.5, 1.5) if kind == "touching" else gaps[join]
    central = KDTree(voxel_points(mask)[np.isin(healthy.voxel_branches, np.flatnonzero(tree.generations <= 1))][::3])
    for _ in range(100):  # back, until the gap is as chosen
        axis -= 0.5 * FRONT * (central.query(axis)[0] < radii + gaps)[:, None]
    axis[6:, 1] = axis[5:, 1].min()
    fistula = [swept(mask, [axis[join], beside[join]], rng.uniform(1, 3))] if kind == "fistula" else []
    return edited(mask, added=[swept(mask, axis, radii, (rng.uniform(1, 1.4), 1, 1)), *fistula])


def with_tube(healthy, rng):
    """The lumen of an endotracheal tube in place of the upper trachea, sometimes with air around its end."""
    mask, tree, width = healthy.mask, healthy.tree, _width(healthy)
    tip, radius = min(rng.uniform(1.2, 3.5) * width, tree.lengths[0] - 3 * width), width * rng.uniform(0.2, 0.3)
    axis = _above_carina(tree, np.linspace(tip - 2, tree.lengths[0], 5))
    axis += width * rng.uniform(-0.12, 0.12, 3) * [1, 1, 0]
    for heading in (UP, UP + FRONT)[: rng.integers(3)]:
        axis = np.vstack([axis, axis[-1] + unit(heading) * width * rng.uniform(1.5, 3.5)])
    height = tree.lengths[0] - _along(healthy, 0)[0]
    dense = np.linspace(axis[:-1], axis[1:], 30).reshape(-1, 3)
    outside_wall = KDTree(dense).query(voxel_points(mask), distance_upper_bound=width)[0] > radius + 1.5
    below_cuff = outside_wall & (height < tip + width * rng.choice([0, 0, 0.8]))
    return edited(mask, ~(height > tip) | below_cuff, [swept(mask, axis, radius)])


def with_one_lung(healthy, rng, side, stump):
    """Without the left (0) or right (1) lung. A `stump` is 20 to 70% of its main bronchus."""
    mask, tree = healthy.mask, healthy.tree
    gone, other = main_bronchi(tree)[side], main_bronchi(tree)[1 - side]
    keep = ~np.append(tree.subtree(gone), True)[healthy.voxel_branches]
    if stump:
        return edited(mask, keep | (_along(healthy, gone)[0] < rng.uniform(0.2, 0.7) * tree.lengths[gone]))
    # A flush closure: around the carina, only what lies within the trachea's or the other bronchus's calibre stays.
    points, on_way = voxel_points(mask), np.isin(tree.point_branches, [0, other])
    near = np.linalg.norm(points - tree.ends[0], axis=1) < 1.5 * _width(healthy)
    near &= np.isin(healthy.voxel_branches, [0, gone])
    distances, nearest = KDTree(tree.points[on_way]).query(points[near])
    radii = measure_branches(tree).diameters[tree.point_branches[on_way]] / 2
    keep[near] = distances <= np.nan_to_num(radii[nearest], nan=0.4 * _width(healthy)) * rng.uniform(1, 1.15)
    return edited(mask, keep)


def with_tracheal_bronchus(healthy, rng):
    """The right upper lobe bronchus, or one of its branches, moved up and joined to the trachea."""
    mask, tree, width = healthy.mask, healthy.tree, _width(healthy)
    moved = main_bronchi(tree)[1]
    for _ in range(rng.integers(1, 3)):
        moved = max(tree.children[moved] or [moved], key=lambda branch: tree.ends[branch, 2])
    origin = _above_carina(tree, [width * rng.uniform(0.7, 2.2)])[0]
    start = tree.points_at([0.6])[moved, 0]
    shift = np.rint(np.linalg.solve(mask.ijk_to_ras[:3, :3], origin + 1.3 * width * RIGHT - start)).astype(int)
    gone = np.append(tree.subtree(moved), False)[healthy.voxel_branches]
    stem = swept(mask, [origin, start + mask.ijk_to_ras[:3, :3] @ shift], tree.mean_radii[moved])
    return edited(mask, ~gone, [mask.ijk.T[gone] + shift, stem])


def with_stenosis(healthy, rng):
    """The trachea narrowed to 25 to 60% of its width over 10 to 50 mm, anywhere up to the top of the mask."""
    along, across = _along(healthy, 0)
    width, length = _width(healthy), healthy.tree.lengths[0]
    half, least = width * rng.uniform(0.3, 1.5), rng.uniform(0.25, 0.6)
    inside = (1 + (half - np.abs(along - rng.uniform(0, length - width - half))) / (0.5 * width)).clip(0, 1)
    return edited(healthy.mask, ~((inside > 0) & (across > width / 2 * (1.2 + inside * (least - 1.2)))))


def main_bronchi_only(healthy, rng):
    """What a "trachea" class holds: the main bronchi are cut across near their ends, or keep a few mm beyond."""
    tree, points = healthy.tree, voxel_points(healthy.mask)
    keep = healthy.voxel_branches == 0
    for bronchus in main_bronchi(tree):
        own = healthy.voxel_branches == bronchus
        if rng.random() < 0.5:
            keep |= _along(healthy, bronchus)[0] < max(rng.uniform(0.8, 1) * tree.lengths[bronchus], 18)
        else:
            near_end = np.linalg.norm(points - tree.ends[bronchus], axis=1) < _width(healthy) * rng.uniform(0, 0.6)
            keep |= own | near_end
    return edited(healthy.mask, keep)


def cropped(healthy, rng):
    """A central airway and all below it, cut across up to 15 mm above its fork. Also where the cut is."""
    tree, points = healthy.tree, voxel_points(healthy.mask)
    tips = tree.sum_over_subtrees((tree.child_counts == 0).astype(int))
    top = rng.choice(np.flatnonzero((tree.generations <= 2) & (tips >= max(tips[0] / 8, 3))))
    axis, above = unit(tree.ends[top] - tree.starts[top]), min(rng.uniform(0, 15), 0.7 * tree.lengths[top])
    cut = tree.points_at([1 - above / tree.lengths[top]])[top, 0]
    behind = (healthy.voxel_branches == top) & ((points - cut) @ axis < 0)
    return edited(healthy.mask, np.append(tree.subtree(top), False)[healthy.voxel_branches] & ~behind), cut


def rescaled(mask, factor):
    return replace(mask, ijk_to_ras=mask.ijk_to_ras * np.array([factor, factor, factor, 1])[:, None])
