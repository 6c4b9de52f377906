"""Synthetic CTs of tubes with known walls. They are drawn finely and filtered in the Fourier domain, unlike the fit."""

from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
from scipy import fft, ndimage

from airwaytree.arrays import unit
from airwaytree.tree import Tree
from Testing.centerline.phantoms import random_tubes

FINE_MM = 0.27

# The modulation transfer function in the slice, at `f` times the frequency that sets the kernel's scale.
KERNELS = {
    "gaussian": lambda f: 0.5 ** (f**2),
    "cosine": lambda f: np.cos(np.pi / 4 * f.clip(max=2)) ** 2,
    "shouldered": lambda f: 0.5 ** (f**3),
    "enhancing": lambda f: 0.5 ** (f**2) * (1.8 - 0.8 * 0.5 ** ((2.5 * f) ** 2)),
}
# The slice profile, at `z` times its width at half height.
PROFILES = {
    "box": lambda z: (0.5 + (0.5 - np.abs(z)) * 5).clip(0, 1),
    "triangle": lambda z: (1 - np.abs(z)).clip(min=0),
    "gaussian": lambda z: 0.5 ** (4 * z**2),
}


class Scanner(NamedTuple):
    spacing: tuple[float, float, float]
    kernel: str
    cycles_per_mm: float
    profile: str
    slice_mm: float
    noise_hu: float


SCANNERS = {
    "sharp and noisy": Scanner((0.6, 0.6, 0.6), "gaussian", 0.55, "gaussian", 0.8, 70),
    "edge-enhancing": Scanner((0.65, 0.65, 1.0), "enhancing", 0.5, "box", 1.0, 60),
    "medium": Scanner((0.7, 0.7, 0.8), "shouldered", 0.42, "triangle", 1.0, 30),
    "soft": Scanner((0.75, 0.75, 1.25), "cosine", 0.34, "box", 1.25, 20),
    "very soft": Scanner((0.8, 0.8, 1.25), "gaussian", 0.29, "gaussian", 1.6, 20),
}


class Scan(NamedTuple):
    ct: sitk.Image
    mask: sitk.Image
    tree: Tree
    walls: np.ndarray  # mm, a branch


def scan(seed, scanner, wall_hu=0, lung_hu=-860, vessel_hu=40, generations=4, radius=4.0, walls=None, fat_mm=0.0):
    """Tilted tubes with walls of 0.6 to 1.5 mm, most of them touched by a vessel. The mask is `fat_mm` too wide."""
    rng, tree = np.random.default_rng(seed), random_tubes(seed, generations, radius)
    radii, spacing = tree.radii[::2], np.array(scanner.spacing)
    walls = rng.uniform(0.6, 1.5, len(tree)) if walls is None else np.broadcast_to(walls, len(tree))
    origin = tree.points.min(axis=0) - radius - 7
    size = np.ceil((tree.points.max(axis=0) + radius + 7 - origin) / spacing).astype(int)
    parts = np.ceil(spacing / FINE_MM).astype(int)

    coarse = ndimage.gaussian_filter(rng.standard_normal(size, dtype=np.float32), 1.5)
    fine = lung_hu + 15 * coarse / coarse.std()  # the lung's own texture
    for axis in (2, 1, 0):
        fine = fine.repeat(parts[axis], axis)
    tubes = list(zip(tree.starts - origin, tree.ends - origin, radii, walls, strict=True))
    for start, end, width, wall in tubes:
        if rng.random() < 0.75:
            vessel = min(width, 2.5) * rng.uniform(0.6, 1.1)
            aside = (width + wall + vessel - 0.2) * unit(np.cross(end - start, rng.normal(size=3)))
            _draw(fine, spacing / parts, start + aside, end + aside, vessel, vessel_hu)
    for start, end, width, wall in tubes:
        _draw(fine, spacing / parts, start, end, width + wall, wall_hu)
    mask = np.zeros(size, dtype=np.float32)
    for start, end, width, _ in tubes:
        _draw(fine, spacing / parts, start, end, width, -1000)
        _draw(mask, spacing, start, end, width + fat_mm, 1)
    hu = _scanned(fine, parts, scanner, rng)
    return Scan(
        _image(hu.round().astype(np.int16), origin, spacing), _image(np.uint8(mask > 0.5), origin, spacing), tree, walls
    )


def _draw(array, spacing, start, end, radius, value):
    """A tube with round ends, which fills each voxel at its surface in part."""
    low = ((np.minimum(start, end) - radius - 1) / spacing).astype(int).clip(0, array.shape)
    high = ((np.maximum(start, end) + radius + 1) / spacing + 1).astype(int).clip(0, array.shape)
    box, chord = tuple(map(slice, low, high)), np.float32(end - start)
    offsets = [np.float32(axis * step - first) for axis, step, first in zip(np.ogrid[box], spacing, start, strict=True)]
    along = (sum(offset * part for offset, part in zip(offsets, chord, strict=True)) / (chord @ chord)).clip(0, 1)
    distances = np.sqrt(sum((offset - along * part) ** 2 for offset, part in zip(offsets, chord, strict=True)))
    array[box] += (value - array[box]) * (0.5 + (float(radius) - distances) / float(spacing.mean())).clip(0, 1)


def _scanned(fine, parts, scanner, rng):
    steps, heights = np.array(scanner.spacing) / parts, np.arange(fine.shape[2])
    weights = PROFILES[scanner.profile]((heights[:, None] - heights[:: parts[2]]) * steps[2] / scanner.slice_mm)
    slices = fine @ np.float32(weights / weights.sum(axis=0))

    def filtered(array, step, response):
        frequencies = np.hypot(fft.fftfreq(array.shape[0], step)[:, None], fft.rfftfreq(array.shape[1], step))
        gains = np.float32(response(frequencies / scanner.cycles_per_mm))[..., None]
        return fft.irfft2(fft.rfft2(array, axes=(0, 1)) * gains, array.shape[:2], axes=(0, 1))

    kernel = KERNELS[scanner.kernel]
    hu = filtered(slices, steps[0], kernel)[:: parts[0], :: parts[1]]
    # Back projection's ramp filter gives noise its grain.
    noise = filtered(rng.standard_normal(hu.shape, dtype=np.float32), scanner.spacing[0], lambda f: f**0.5 * kernel(f))
    return hu + scanner.noise_hu * noise / noise.std()


def _image(array, origin, spacing):
    image = sitk.GetImageFromArray(array.T)
    image.SetSpacing(spacing.tolist())
    image.SetDirection([-1, 0, 0, 0, -1, 0, 0, 0, 1])
    image.SetOrigin((origin * [-1, -1, 1]).tolist())
    return image


def true_branches(truth, tree):
    """For each true branch, the one of `tree` whose middle is nearest to its own."""
    return np.linalg.norm(truth.points_at([0.5]) - tree.points_at([0.5])[:, 0], axis=2).argmin(axis=1)
