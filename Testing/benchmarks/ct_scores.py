"""Scores of a segmented CT against a reference, and changes that make a scan harder."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from airwaytree.arrays import unit
from airwaytree.centerline.extraction import extract
from airwaytree.segmentation import segment_lungs

AIR = -1000


def point_lengths(tree):
    return np.diff(tree.arc, prepend=0).clip(min=0)


def share_inside(tree, mask):
    """The percentage of the tree's centerline that lies in the mask's voxels, with no tolerance."""
    return 100 * np.average(mask.contains(tree.points), weights=point_lengths(tree))


def beyond(tree, reference):
    """Whether each point of the tree is more than 2 mm from the reference's lumen."""
    apart, nearest = KDTree(reference.points).query(tree.points)
    return apart > reference.radii[nearest] + 2


def hu_at(ct, points):
    to_ijk = np.linalg.inv(ct.ijk_to_ras)
    places = (points @ to_ijk[:3, :3].T + to_ijk[:3, 3])[..., ::-1]
    return ndimage.map_coordinates(ct.hu, np.moveaxis(places, -1, 0), np.float32, 1, "nearest")


def half_maximum_diameter(ct, centre, heading, radius):
    """Of the circle with the area within the half maximum between the lumen and the wall's peak, on 32 rays."""
    one = unit(np.cross(heading, [0.3, 0.9, 0.1]))
    angles, mm = np.linspace(0, 2 * np.pi, 32, endpoint=False)[:, None], np.arange(0, 2.2 * radius + 3, 0.05)
    rays = np.cos(angles) * one + np.sin(angles) * np.cross(heading, one)
    profiles = hu_at(ct, centre + rays[:, None] * mm[:, None])
    lumen, edges = np.median(profiles[:, mm < radius / 2]), []
    for profile in profiles:
        rise = np.argmax(profile > -700)
        if rise:  # the others run down a branch
            peak = min(profile[rise : rise + 50].max(), 100)
            edges.append(mm[np.argmax(profile > (lumen + peak) / 2)] - 0.025)
    return 2 * np.sqrt(np.mean(np.square(edges)))


def diameter_errors(ct, analysis, names=("Trachea", "RMB", "LMB", "BI")):
    """In percent: each bronchus's measured diameter against the half maximum, over the middle of its length."""
    tree, errors = analysis.tree, {}
    for name in names:
        branches = [b for b, own in enumerate(analysis.naming.names) if own == name]
        if branches:
            span = tree.span(max(branches, key=lambda b: tree.lengths[b]))
            points, diameters, radii = tree.points[span], tree.sections[span, 0], tree.radii[span]
            middle = np.linspace(0.35, 0.65, 5) * len(points)
            ratios = [
                diameters[n] / half_maximum_diameter(ct, points[n], unit(points[n + 1] - points[n - 1]), radii[n])
                for n in middle.astype(int)
                if np.isfinite(diameters[n])
            ]
            if ratios:
                errors[name] = 100 * (np.median(ratios) - 1)
    return errors


def dice(mask, truth):
    return 2 * truth.ravel()[mask.voxels].sum() / (len(mask) + truth.sum())


def _with(ct, hu):
    return replace(ct, hu=hu.clip(-1024, 3071).astype(np.int16))


def _noise(ct, seed):
    return np.random.default_rng(seed).standard_normal(ct.hu.shape, np.float32)


def _patches(ct, mm, seed):
    """Smooth noise with a standard deviation of 1, in patches of about this size."""
    import SimpleITK as sitk

    coarse = np.random.default_rng(seed).standard_normal((ct.hu.shape * ct.spacing[::-1] / mm).astype(int), np.float32)
    scale = sitk.ScaleTransform(3, (np.array(coarse.shape[::-1]) - 1) / ct.size)
    field = sitk.GetArrayFromImage(sitk.Resample(sitk.GetImageFromArray(coarse), ct.size, scale, sitk.sitkLinear))
    return field / field.std()


def _spared(ct, airway, voxels):
    """1 in the airway and so many voxels around it."""
    inside = np.zeros(ct.hu.shape, bool)
    near = airway.ijk.T @ airway.ijk_to_ras[:3, :3].T + airway.ijk_to_ras[:3, 3]
    ijk = np.rint((near - ct.ijk_to_ras[:3, 3]) @ np.linalg.inv(ct.ijk_to_ras[:3, :3]).T).astype(int)
    for step in np.ndindex((2 * voxels + 1,) * 3):
        inside.flat[np.ravel_multi_index((ijk[:, ::-1] + step - voxels).T, inside.shape, mode="clip")] = True
    return inside


def sharp_and_noisy(ct, airway):
    hu = ct.hu.clip(min=-1024).astype(np.float32) + 20 * _noise(ct, 0)
    return _with(ct, hu + 2 * (hu - ndimage.gaussian_filter(hu, (0, 1, 1))))


def emphysema(ct, airway):
    """Holes in a third of the lung, and bullae."""
    holes = (_patches(ct, 4, 1) > 0.6) | (_patches(ct, 40, 2) > 1.2)
    return _with(ct, np.where(holes & (ct.hu < -700) & ~_spared(ct, airway, 1), AIR + 20 * _noise(ct, 0), ct.hu))


def ground_glass_and_consolidation(ct, airway):
    lungs = np.zeros(ct.hu.shape, bool)
    lungs.flat[segment_lungs(ct, airway)[0].mask.voxels] = True
    lungs = ndimage.maximum_filter(lungs, (1, 5, 5)) & (ct.hu < 0) & ~_spared(ct, airway, 0)
    density = (0.55 * _patches(ct, 45, 3)).clip(0, 1) * lungs
    return _with(ct, ct.hu + (30 - ct.hu) * density)


def cropped(ct, airway):
    """A round field of view that cuts both lungs."""
    j, i = np.indices(ct.hu.shape[1:]) * ct.spacing[0]
    outside = np.hypot(j - j.mean(), i - i.mean()) > 115
    return replace(ct, hu=np.where(outside, np.int16(-1024), ct.hu))


def _from_points(ct, points):
    """A box of the CT around the points, and each of its voxels' distance to them."""
    ijk = (points - ct.ijk_to_ras[:3, 3]) @ np.linalg.inv(ct.ijk_to_ras[:3, :3]).T
    low, high = (ijk.min(axis=0) - 20).astype(int).clip(min=0), np.minimum(ijk.max(axis=0) + 20, ct.size).astype(int)
    places = (np.indices(high - low).T + low) @ ct.ijk_to_ras[:3, :3].T + ct.ijk_to_ras[:3, 3]
    return tuple(map(slice, low[::-1], high[::-1])), KDTree(points).query(places, distance_upper_bound=15)[0]


def with_tube(ct, airway):
    """A 7 mm tube that ends 35 mm above the carina, with secretions around it higher up."""
    tree, hu = extract(airway).tree, ct.hu.copy()
    axis = tree.points[tree.span(0)]
    around, distance = _from_points(ct, axis)
    height = (ct.ijk_to_ras[2, 2] * np.arange(len(hu)) + ct.ijk_to_ras[2, 3] - axis[-1, 2])[around[0], None, None]
    part = np.where((height > 70) & (distance > 4) & (distance < 12), np.maximum(hu[around], 0), hu[around])
    hu[around] = part + (250 - part) * (1.3 - np.abs(distance - 4.3)).clip(0, 1) * (height > 35)
    return replace(ct, hu=hu)


def with_plug(ct, airway):
    """8 mm of the left main bronchus is filled."""
    tree, hu = extract(airway).tree, ct.hu.copy()
    left = min(tree.children[0], key=lambda branch: tree.ends[branch, 0])
    points = tree.points[tree.span(left)]
    middle, heading = points[len(points) // 2], unit(points[-1] - points[0])
    disc = np.random.default_rng(0).uniform(-9, 9, (20_000, 3))
    around, distance = _from_points(ct, middle + disc[np.abs(disc @ heading) < 3])
    hu[around] += ((30 - hu[around]).clip(min=0) * (1.7 - distance).clip(0, 1)).astype(np.int16)
    return replace(ct, hu=hu)


HARDER = {
    "sharp kernel and noise": sharp_and_noisy,
    "emphysema and bullae": emphysema,
    "ground glass and consolidation": ground_glass_and_consolidation,
    "tracheal tube": with_tube,
    "8 mm plug": with_plug,
    "230 mm field of view": cropped,
}
