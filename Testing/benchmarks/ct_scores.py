"""Scores of a segmented CT against a reference, and changes that make a scan harder."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from airwaytree.arrays import unit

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
    body = np.logical_or.accumulate(ct.hu > 0, 2) & np.logical_or.accumulate(ct.hu[..., ::-1] > 0, 2)[..., ::-1]
    density = (0.55 * _patches(ct, 45, 3)).clip(0, 1) * (body & (ct.hu < 0) & ~_spared(ct, airway, 0))
    return _with(ct, ct.hu + (30 - ct.hu) * density)


def cropped(ct, airway):
    """A round field of view that cuts both lungs."""
    j, i = np.indices(ct.hu.shape[1:]) * ct.spacing[0]
    outside = np.hypot(j - j.mean(), i - i.mean()) > 115
    return replace(ct, hu=np.where(outside, np.int16(-1024), ct.hu))


HARDER = {
    "sharp kernel and noise": sharp_and_noisy,
    "emphysema and bullae": emphysema,
    "ground glass and consolidation": ground_glass_and_consolidation,
    "230 mm field of view": cropped,
}
