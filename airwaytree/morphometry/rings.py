"""Cross-sections of airways in a CT, each as its voxels and a ring of wall around an outline of the lumen.

The voxels keep their own values and places. Interpolating would add a blur that changes from one place to the next.
"""

from dataclasses import dataclass, fields

import numpy as np
import scipy  # which loads its slow submodules on first use

from airwaytree.arrays import Flags, Floats, Indices, Vectors
from airwaytree.centerline.lumen import perpendiculars
from airwaytree.images import CT

SECTORS, SAMPLES = 16, 24  # each section has this many sectors, with this many voxels in each
ANGLES = 2 * np.pi / SECTORS * np.arange(SECTORS)
SLAB_MM = 3.0  # a section's extent along the airway
INSIDE_MM, OUTSIDE_MM = 2.0, 4.5  # its voxels reach this far from the lumen's edge: past a thick wall and its blur
OUTLINE_TERMS = 7  # a radius and three harmonics: an offset, an ellipse, and the trachea's D shape
LEAST_CLEAR_SECTORS = 4  # a segmental bronchus often has vessels on three sides
LUNG_HU = -600  # a wall in anything denser has no outer edge to speak of
HU_RANGE = (-1400, 600)  # keeps a sharp kernel's undershoot, and stops metal or calcium from ruling a fit
EDGE_HU = 170  # above the lumen; a wall of 0.4 mm reaches it under a blur of 1.7 mm


@dataclass(eq=False)
class Rings:
    """S sections with their voxels, (S, SECTORS, SAMPLES), and the ring that is fitted to each."""

    centres: Vectors
    normals: Vectors
    hu: Floats
    radii: Floats  # each voxel's distance from the axis
    terms: Floats  # (S, 10, ...) its harmonics, then the terms of a tilted and tapering axis
    radial: Floats  # (S, 3, ...) the squared cosines between the image's axes and the way out from the centre
    around: Floats  # likewise for the way around the ring
    shapes: Floats  # (S, 10) the lumen's radius is the sum of `terms` with these weights
    thicknesses: Floats  # (S, SECTORS) mm
    lung_hu: Floats  # (S,)
    clear: Flags  # (S, SECTORS) the wall has only lung behind it
    misfits: Floats  # (S,) the root mean square of the residuals in the lumen, in HU

    def __getitem__(self, chosen: Indices) -> "Rings":
        return Rings(*(getattr(self, field.name)[chosen] for field in fields(self)))

    @property
    def in_lung(self) -> Flags:
        return (self.clear.sum(axis=1) >= LEAST_CLEAR_SECTORS) & (self.lung_hu < LUNG_HU)


def sample_rings(ct: CT, centres: Vectors, normals: Vectors, radii: Floats) -> Rings:
    """The voxels around each centre, with a first guess at its ring. `radii` only say how far to look for the wall."""
    to_ijk = np.linalg.inv(ct.ijk_to_ras)
    frames = perpendiculars(normals, np.array([0, np.pi / 2]))
    for _ in range(2):  # a mask's axis can be a voxel off the lumen's
        edges = _first_edges(ct, to_ijk, centres, normals, radii)
        shapes = edges @ np.linalg.pinv(harmonics(ANGLES))
        centres = centres + np.einsum("si,sij->sj", shapes[:, 1:3], frames)
    shapes[:, 1:3] = 0
    edges = (shapes @ harmonics(ANGLES))[..., None]

    # Evenly spread places (Roberts's sequence), each then moved to the centre of its voxel.
    spread = (np.arange(SECTORS * SAMPLES).reshape(SECTORS, SAMPLES) * [[[0.7548777]], [[0.5698403]]]) % 1 - 0.5
    turns = ANGLES[:, None] + spread[0] * 2 * np.pi / SECTORS
    nearest = (edges - INSIDE_MM).clip(min=0)
    out = nearest + (edges + OUTSIDE_MM - nearest) * (np.arange(SAMPLES) + 0.5) / SAMPLES
    places = np.stack(np.broadcast_arrays(out * np.cos(turns), out * np.sin(turns), SLAB_MM * spread[1]), axis=1)
    to_voxels = to_ijk[:3, :3] @ np.concatenate([frames, normals[:, None]], axis=1).swapaxes(1, 2)
    middles = (centres @ to_ijk[:3, :3].T + to_ijk[:3, 3])[..., None]
    ijk = np.rint(middles + to_voxels @ places.reshape(len(centres), 3, -1)).clip(0, np.subtract(ct.size, 1)[:, None])
    x, y, along = (np.linalg.inv(to_voxels) @ (ijk - middles)).astype(np.float32).reshape(places.shape).swapaxes(0, 1)
    i, j, k = ijk.astype(np.intp).swapaxes(0, 1)
    hu = ct.hu[k, j, i].reshape(x.shape).astype(np.float32).clip(*HU_RANGE)

    distances = np.hypot(x, y).clip(min=1e-3)
    cos, sin = x / distances, y / distances
    axes = (frames @ (ct.ijk_to_ras[:3, :3] / ct.spacing)).astype(np.float32)
    first, second = axes.swapaxes(0, 1)[..., None, None]
    return Rings(
        centres=centres,
        normals=normals,
        hu=hu,
        radii=distances,
        terms=np.stack([*harmonics(np.arctan2(y, x)), along * cos, along * sin, along], axis=1),
        radial=(first * cos[:, None] + second * sin[:, None]) ** 2,
        around=(second * cos[:, None] - first * sin[:, None]) ** 2,
        shapes=np.pad(shapes, [(0, 0), (0, 3)]).astype(np.float32),
        thicknesses=np.ones(edges.shape[:2], dtype=np.float32),
        lung_hu=np.quantile(hu[..., -SAMPLES // 4 :].mean(axis=2), 0.3, axis=1).astype(np.float32),
        clear=np.ones(edges.shape[:2], dtype=bool),
        misfits=np.zeros(len(centres)),
    )


def harmonics(angles: Floats) -> Floats:
    """(OUTLINE_TERMS, ...) one, then the cosine and sine of each multiple of the angles."""
    waves = [wave(order * angles) for order in range(1, OUTLINE_TERMS // 2 + 1) for wave in (np.cos, np.sin)]
    return np.array([np.ones_like(angles), *waves])


def _first_edges(ct: CT, to_ijk: Floats, centres: Vectors, normals: Vectors, radii: Floats) -> Floats:
    """(S, SECTORS) where each ray first rises out of the lumen. Where it never does, the mask's radius stands."""
    steps = (1.5 * radii + 1.5)[:, None] * np.linspace(0, 1, 14)
    points = centres[:, None, None] + perpendiculars(normals, ANGLES)[:, :, None] * steps[:, None, :, None]
    kji = (points @ to_ijk[:3, :3].T + to_ijk[:3, 3]).T[::-1]
    hu = scipy.ndimage.map_coordinates(ct.hu, kji, np.float32, order=1, mode="nearest").T
    hu = scipy.ndimage.uniform_filter1d(hu, 3, axis=1, mode="wrap")
    risen = hu > np.maximum(hu[..., :3].mean(axis=(1, 2), keepdims=True), -1000) + EDGE_HU
    edges = np.where(risen.any(axis=2), np.take_along_axis(steps, risen.argmax(axis=2), axis=1), radii[:, None])
    return scipy.ndimage.median_filter(edges, (1, 3), mode="wrap")
