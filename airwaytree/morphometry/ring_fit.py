"""Fitting rings of wall, blurred as the scanner blurs them, to the voxels of airways' cross-sections.

A wall thinner than the blur shows only as the product of its thickness and its density. So the density and the blur are
fitted to many rings at once, in which thicker walls look wider as well as brighter. The method is Gauss-Newton.
"""

from typing import NamedTuple

import numpy as np
import scipy  # which loads its slow submodules on first use

from airwaytree.arrays import Flags, Floats
from airwaytree.morphometry.rings import INSIDE_MM, LUNG_HU, Rings

# These were chosen on synthetic scans, and for a steady Pi10 on five real ones under more blur and noise.
VESSEL_MM = 0.3  # a sector with this much more tissue than the thinnest quarter of its ring runs into something
BEHIND_MM = 1.5  # how far behind the wall such tissue counts
INNER_EDGE_MM = 1.2  # the depth to which a sector that runs into something still shows the lumen's edge
OUTLIER_HU = 120  # a voxel this far off the lung around it is likely a small vessel
LEAST_RADIUS_MM = 1.5  # around a narrower lumen, a vessel's blur reaches every sector
OUT_OF_ROUND = np.array([0.2, 0.2, 0.05, 0.05])  # the usual second and third harmonics, as shares of the radius
_HARMONICS = np.arange(3, 7)
LEAST_RINGS = 8
STEPS, IMAGING_STEPS = 7, 14
SOFT_TISSUE_HU = 0.0
# If one ring fixes the wall's density to this, the scan and that assumption count alike. Walls of 1 mm fix
# it to about 40 HU. Those of healthy lungs, a third as thick, give 200 or more, and the scan's value is then erratic.
DOUBTFUL_HU = 140.0


class Imaging(NamedTuple):
    """How a scan shows airways."""

    variances: Floats  # (3,) mm2, of the Gaussian blur along each of the image's axes
    sharpening: Floats  # (3,) mm2, how much of the second derivative an edge-enhancing kernel takes off
    wall_hu: float
    air_hu: float
    lung_hu: float

    @property
    def blur_mm(self) -> Floats:
        """(3,) about the point-spread function's width at half height."""
        return 2.355 * self.variances / np.sqrt(self.variances + 1.5 * self.sharpening)


def fit_imaging(rings: Rings, spacing: Floats) -> Imaging:
    """The blur and densities of a scan with this voxel spacing, from a sample of its rings that includes the widest."""
    widest = rings[np.argsort(-rings.shapes[:, 0])[:LEAST_RINGS]]
    inmost = widest.radii <= np.maximum(widest.shapes[:, :1, None] - 0.85 * INSIDE_MM, widest.radii.min() + 1)
    air, lung = np.median(widest.hu[inmost]).clip(-1050, -900), np.median(rings.lung_hu).clip(max=LUNG_HU)
    imaging = Imaging((0.6 * spacing) ** 2 + 0.1, np.full(3, 0.05), SOFT_TISSUE_HU, float(air), float(lung))
    fit_rings(rings, imaging, steps=3)
    if not rings.in_lung.any():
        return imaging
    radii = np.where(rings.in_lung, rings.shapes[:, 0], 0)
    rings = rings[np.flatnonzero(rings.in_lung & (radii >= min(LEAST_RADIUS_MM, np.sort(radii)[-LEAST_RINGS:][0])))]
    imaging = imaging._replace(lung_hu=float(np.median(rings.lung_hu)))
    for _ in range(IMAGING_STEPS):
        imaging = _step(rings, imaging, learn=True)
    return imaging


def fit_rings(rings: Rings, imaging: Imaging, steps: int = STEPS) -> None:
    """Fit each ring in place."""
    rings.lung_hu[:] = imaging.lung_hu
    for _ in range(steps):
        _step(rings, imaging, learn=False)


def _edge(u: Floats, boost: Floats, skew: Floats) -> tuple[Floats, Floats, Floats]:
    """A sharpened, skewed Gaussian edge at `u` standard deviations, and its derivatives by `u` and by `boost`."""
    squares = u * u
    bell = 0.39894 * np.exp(-0.5 * squares.clip(max=50))
    rise = 0.5 + 0.5 * np.tanh(u * (0.79788 + 0.035677 * squares))  # the normal distribution, to 0.0002
    slope = bell * (1 + boost * (1 - squares) + skew * u * (3 - squares))
    return rise + bell * (boost * u + skew * (squares - 1)), slope, u * bell


def _model(rings: Rings, imaging: Imaging, learn: bool) -> tuple[Floats, Floats, Floats, list[Floats]]:
    """Each voxel's depth in the wall, its residual, and the model's derivative by the thickness.

    Then its other derivatives, in blocks (S, K, ...): by the shape, by the lung's density and, to `learn`, by the
    variances, the sharpening and the wall's density.
    """

    def weighted(values: Floats, cosines: Floats) -> Floats:
        return np.einsum("i,sijn->sjn", values.astype(np.float32), cosines)

    net = (imaging.variances - 2 * imaging.sharpening).clip(min=0.01)
    across, around = weighted(net, rings.radial), weighted(net, rings.around)
    # Blur moves a round edge inwards. A blurred point's radius has Rice's distribution, and these formulas are
    # fitted to its mean, variance and skew.
    squares = rings.radii**2
    ratio = squares / around
    lost = np.minimum(
        (2 * across - around) / (1.75 + ratio * (0.7 + 1.3 * ratio**2 / (ratio * (ratio + 2.5) + 26))), 0.6 * across
    )
    radii, variances = np.sqrt(squares + around + lost), weighted(imaging.variances, rings.radial) - lost
    widths, boost = np.sqrt(variances), weighted(imaging.sharpening, rings.radial) / variances

    skew = 0.2 * lost / (variances + lost)
    depths = radii - np.einsum("sk,skjn->sjn", rings.shapes, rings.terms)
    u, v = depths / widths, (depths - rings.thicknesses[..., None]) / widths
    (inner, inner_slope, inner_boost), (outer, outer_slope, outer_boost) = _edge(u, boost, skew), _edge(v, boost, skew)
    up, down = imaging.wall_hu - imaging.air_hu, imaging.wall_hu - rings.lung_hu[:, None, None]
    residuals = rings.hu - (imaging.air_hu + up * inner - down * outer)
    by_thickness = down * outer_slope / widths
    by_radius = by_thickness - up * inner_slope / widths
    blocks = [by_radius[:, None] * rings.terms, outer[:, None]]
    if learn:
        by_boost = (up * inner_boost - down * outer_boost) / variances
        by_variance = (down * outer_slope * v - up * inner_slope * u) / (2 * variances) - by_boost * boost
        by_net = (-by_radius / (2 * radii))[:, None] * rings.around
        shared = [by_variance[:, None] * rings.radial + by_net, by_boost[:, None] * rings.radial - 2 * by_net]
        blocks.append(np.concatenate([*shared, (inner - outer)[:, None]], axis=1))
    return depths, residuals, by_thickness, blocks


def _clear_sectors(rings: Rings, depths: Floats, residuals: Floats, imaging: Imaging) -> Flags:
    """Judged by all the tissue near the lumen, as millimetres of wall, which blur does not change."""

    def thin_side(values: Floats) -> Floats:
        return np.quantile(values, 0.2, axis=1, keepdims=True, method="lower")

    reach = thin_side(rings.thicknesses) + BEHIND_MM
    unexplained = _sector_means(residuals, (depths > 0) & (depths < reach[..., None]))
    tissue = rings.thicknesses + reach * unexplained / (imaging.wall_hu - imaging.lung_hu)
    tissue = scipy.ndimage.convolve1d(tissue, [0.25, 0.5, 0.25], mode="wrap")  # or noise would pick the thin side
    behind = np.abs(depths - rings.thicknesses[..., None] - BEHIND_MM) < BEHIND_MM / 2
    clear = (np.abs(tissue - thin_side(tissue)) <= VESSEL_MM) & (_sector_means(rings.hu, behind) < LUNG_HU)
    return clear & (np.roll(clear, 1, axis=1) | np.roll(clear, -1, axis=1))  # one alone is a gap between vessels


def _sector_means(values: Floats, chosen: Flags) -> Floats:
    return (values * chosen).sum(axis=2) / chosen.sum(axis=2).clip(min=1)


def _step(rings: Rings, imaging: Imaging, learn: bool) -> Imaging:
    depths, residuals, by_thickness, blocks = _model(rings, imaging, learn)
    rings.clear = _clear_sectors(rings, depths, residuals, imaging)
    rings.misfits = _root_mean_square(residuals, depths < 0)
    behind = depths > rings.thicknesses[..., None] + 0.5
    weights = (rings.clear[..., None] | (depths < INNER_EDGE_MM)) / (1 + behind * (residuals / OUTLIER_HU) ** 2) ** 0.75
    if learn:  # only from sectors far from any vessel, whose blur would pass for the wall's
        remote = np.all([np.roll(rings.clear, turn, axis=1) for turn in range(-2, 3)], axis=0)[..., None]
        blocks[-1] *= remote[:, None]
        weights *= np.where(remote, 1, 0.2)
    columns = np.concatenate([*blocks, residuals[:, None]], axis=1) * weights[:, None]
    by_thickness *= weights

    # The normal equations, with the residuals as their last column. Each sector's thickness is eliminated, and then
    # each ring's own unknowns (Schur complements). The constants damp what the voxels hardly determine.
    flat, own = columns.reshape(*columns.shape[:2], -1), rings.shapes.shape[1] + 1
    coupling = np.einsum("skjn,sjn->skj", columns, by_thickness).astype(float)
    stiffness = (by_thickness**2).sum(axis=2) + 100**2
    normal = flat @ flat.swapaxes(1, 2) - (coupling / stiffness[:, None]) @ coupling.swapaxes(1, 2)
    normal[:, :own, :own] += np.diag([300.0**2] * (own - 1) + [4])
    normal[:, own - 1, -1] += 3 * (imaging.lung_hu - rings.lung_hu)  # as three more voxels of the scan's usual lung
    roundness = (OUTLIER_HU / (OUT_OF_ROUND * rings.shapes[:, :1].clip(min=0.5))) ** 2  # a faint ring follows noise
    normal[:, _HARMONICS, _HARMONICS] += roundness
    normal[:, _HARMONICS, -1] -= roundness * rings.shapes[:, _HARMONICS]
    solved = np.linalg.solve(normal[:, :own, :own], normal[:, :own, own:])
    shared: Floats = np.zeros(0)
    if learn:
        misfits = _root_mean_square(residuals, weights**2)
        trust = rings.in_lung / (misfits**2 + np.median(misfits) ** 2 + 1)
        reduced = np.einsum("s,sij->ij", trust, normal[:, own:, own:] - normal[:, own:, :own] @ solved)
        shared, imaging = _imaging_step(reduced[:-1, :-1], reduced[:-1, -1], len(trust), imaging)

    change = solved[..., -1] - solved[..., :-1] @ shared
    explained = np.einsum("skj,sk->sj", coupling[:, :own], change) + shared @ coupling[:, own:-1]
    rings.thicknesses += ((coupling[:, -1] - explained) / stiffness).clip(-0.7, 0.7)
    rings.shapes += change[:, :-1].clip(-0.5, 0.5)
    rings.lung_hu += change[:, -1]
    rings.thicknesses, rings.lung_hu = rings.thicknesses.clip(0.1, 4), rings.lung_hu.clip(-1050, LUNG_HU + 50)
    return imaging


def _imaging_step(normal: Floats, gradient: Floats, count: int, imaging: Imaging) -> tuple[Floats, Imaging]:
    """One step of the variances, the sharpening and the wall's density, from the normal equations of `count` rings."""
    now, largest_steps = np.hstack(imaging[:3]), np.array([0.1] * 3 + [0.05] * 3 + [80])
    normal = normal + np.diag([1.0] * 3 + [10] * 3 + [1e-8])
    density_variance = np.linalg.inv(normal)[-1, -1]
    pull = np.append(np.zeros(6), density_variance * count**2 / DOUBTFUL_HU**4)  # towards soft tissue
    damped = normal + np.diag(pull + (largest_steps / 2) ** -2)
    step = np.linalg.solve(damped, gradient + pull * (SOFT_TISSUE_HU - now))
    new = (now + step / max(1, np.abs(step / largest_steps).max())).clip([0.03] * 3 + [0] * 3 + [-400], [4] * 6 + [300])
    return new - now, imaging._replace(variances=new[:3], sharpening=new[3:6], wall_hu=float(new[6]))


def _root_mean_square(values: Floats, weights: Floats | Flags) -> Floats:
    return np.sqrt((values**2 * weights).sum(axis=(1, 2)) / weights.sum(axis=(1, 2)).clip(min=1))
