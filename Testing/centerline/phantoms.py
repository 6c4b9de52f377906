"""Synthetic tube trees whose geometry is known exactly, and how an extracted tree compares with one."""

from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from airwaytree.morphometry import measure_bifurcations, measure_branches
from airwaytree.tree import Tree

SPACINGS = [(0.5, 0.5, 0.5), (0.6, 0.6, 0.6), (0.7, 0.7, 0.7), (0.8, 0.8, 0.5), (0.6, 0.6, 1.0), (0.7, 0.7, 1.25)]


def tubes(*branches):
    """A tree of straight tubes from (parent, end, radius) rows. The first starts at the origin."""
    starts = [(0, 0, 0) if parent < 0 else branches[parent][1] for parent, _, _ in branches]
    return Tree.from_branches(
        [parent for parent, _, _ in branches],
        [[start, end] for start, (_, end, _) in zip(starts, branches, strict=True)],
        [[radius, radius] for _, _, radius in branches],
    )


def random_tubes(seed, generations=4, radius=5.0, aligned=False):
    """Forks of 20 to 60 degrees a side, on tubes 2.5 to 4 diameters long that touch only at forks."""
    rng = np.random.default_rng(seed)
    while True:
        frame = Rotation.identity() if aligned else Rotation.random(random_state=rng)
        rows = [(-1, frame.apply([0, 0, -8 * radius]), radius)]
        frames, depths = [frame], [0]
        for parent, (_, start, width) in enumerate(rows):
            if depths[parent] == generations - 1:
                continue
            roll = 90 * depths[parent] if aligned else rng.uniform(50, 130)
            for side in (1, -1):
                turn = Rotation.from_euler("ZY", [roll, side * rng.uniform(20, 60)], degrees=True)
                frames.append(frames[parent] * turn)
                depths.append(depths[parent] + 1)
                narrower = width * rng.uniform(0.68, 0.85)
                rows.append((parent, start + frames[-1].apply([0, 0, -narrower * rng.uniform(5, 8)]), narrower))
        tree = tubes(*rows)
        if _is_clear(tree):
            return tree


def _is_clear(tree):
    points, radii = tree.points_at(np.linspace(0, 1, 12)), tree.radii[::2]
    gaps = np.linalg.norm(points[:, None, :, None] - points[None, :, None], axis=-1).min(axis=(2, 3))
    parents, every = tree.parents, np.arange(len(tree))
    related = (parents[:, None] == parents) | (parents[:, None] == every) | (every[:, None] == parents)
    return bool((related | (gaps > radii[:, None] + radii + 2.5)).all())


def voxelise(tree, spacing, shift=(0, 0, 0), extra=(), holes=()):
    """The voxels whose centres lie in a tube, by brute force. `extra` and `holes` are (start, end, radius) too.

    The image's axes are R, A, S. With a `shift` of half a voxel, a tube along an axis has an even width.
    """
    spacing = np.array(spacing)
    solid = [*zip(tree.starts, tree.ends, tree.radii[tree.offsets[:-1]], strict=True), *extra]
    corners = np.array(
        [np.add(end, side * (radius + 2)) for *ends, radius in solid for end in ends for side in (1, -1)]
    )
    origin = (np.floor(corners.min(axis=0) / spacing) + shift) * spacing
    size = np.ceil((corners.max(axis=0) - origin) / spacing).astype(int)
    array = np.zeros(size, dtype=np.uint8)
    for value, (start, end, radius) in [*((1, tube) for tube in solid), *((0, hole) for hole in holes)]:
        low = ((np.minimum(start, end) - radius - origin) / spacing).astype(int).clip(0, size)
        high = ((np.maximum(start, end) + radius - origin) / spacing + 2).astype(int).clip(0, size)
        box = tuple(map(slice, low, high))
        offsets, chord = np.moveaxis(np.mgrid[box], 0, -1) * spacing + origin - start, np.subtract(end, start)
        along = (offsets @ chord / max(chord @ chord, 1e-9)).clip(0, 1)
        array[box][np.linalg.norm(offsets - along[..., None] * chord, axis=-1) <= radius] = value
    image = sitk.GetImageFromArray(array.T)
    image.SetSpacing(spacing.tolist())
    image.SetDirection([-1, 0, 0, 0, -1, 0, 0, 0, 1])
    image.SetOrigin((origin * [-1, -1, 1]).tolist())
    return image


def flags(tree):
    return {note.flag for note in tree.notes}


def matching(truth, found):
    """The found branch for each true one, or None if the two trees differ in shape."""
    match = np.linalg.norm(truth.points_at([0.5, 1])[:, None] - found.points_at([0.5, 1]), axis=3).sum(2).argmin(1)
    same = len(found) == len(truth) == len(set(match)) and (found.parents[match[1:]] == match[truth.parents[1:]]).all()
    return match if same else None


class Errors(NamedTuple):
    angles: np.ndarray  # degrees, of alpha1 and alpha2
    diameters: np.ndarray  # relative, for tubes at least 4 voxels wide along every axis
    finer_diameters: np.ndarray  # and along the finest


def errors(truth, found, spacing):
    match = matching(truth, found)
    if match is None:
        return None
    true_forks, forks = measure_bifurcations(truth), measure_bifurcations(found)
    rows = [forks.branches.tolist().index(branch) for branch in match[true_forks.branches]]
    angles = np.abs(forks.angles[rows] - true_forks.angles)
    widths = 2 * truth.radii[truth.offsets[:-1]]
    diameters = measure_branches(found).diameters[match] / widths - 1
    return Errors(angles[:, :2].ravel(), *(diameters[widths >= 4 * pick(spacing)] for pick in (max, min)))


def _across(tree, branch, rng):
    direction = np.cross(tree.ends[branch] - tree.starts[branch], rng.normal(size=3))
    return direction / np.linalg.norm(direction)


def dents(tree, rng):
    """Two balls bitten out of each tube's wall, up to half its radius deep."""
    balls = []
    for branch in np.repeat(np.arange(len(tree)), 2):
        radius = tree.radii[2 * branch]
        centre = tree.points_at([rng.uniform(0.2, 0.8)])[branch, 0] + radius * _across(tree, branch, rng)
        balls.append((centre, centre, radius * rng.uniform(0.3, 0.5)))
    return balls


def tunnel(tree, rng):
    """A hole right through one of the first three tubes."""
    branch = rng.integers(3)
    radius = tree.radii[2 * branch]
    centre, way = tree.points_at([rng.uniform(0.4, 0.7)])[branch, 0], 1.2 * radius * _across(tree, branch, rng)
    return [(centre - way, centre + way, radius / 4)]


def touching_tips(seed):
    """A tree in which two leaves from different sides, and of different depths, just meet at their tips."""
    rng = np.random.default_rng(seed)
    radii = rng.uniform(1.2, 2.0, 2)
    meeting = np.array([rng.uniform(-10, 10), rng.uniform(-5, 5), rng.uniform(-78, -68)])
    apart = np.array([radii.sum() / 2 - 0.3, 0, 0])
    rows = [
        (-1, (0, 0, -30), 4.5),
        (0, (-22, 0, -50), 3.4),
        (0, (18, 0, -46), 3.4),
        (1, (-42, 5, -58), 2.4),
        (1, meeting - apart, radii[0]),
        (2, (38, -6, -50), 2.4),
        (2, (24, 3, -62), 2.6),
        (6, (34, 8, -74), 1.8),
        (6, meeting + apart, radii[1]),
    ]
    turn = Rotation.random(random_state=rng)
    return tubes(*((parent, turn.apply(end), radius) for parent, end, radius in rows))


FINE = (0.6, 0.6, 0.6)
Y = tubes((-1, (0, 0, -30), 4), (0, (16, 0, -52), 3), (0, (-20, 0, -48), 2))
