"""Random training blocks: cut from a volume, given a disease, and seen through a random scanner.

Lengths are in mm as the network sees them, with `STEP_MM` to a voxel.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

from airwaytree.arrays import Floats
from airwaytree.segmentation.grids import STEP_MM, along_axes, box, gaussian, interpolation
from airwaytree.segmentation.network import BLOCK, scaled
from airwaytree.segmentation.training.volumes import MASK_EXCESS_MM, Volume
from airwaytree.segmentation.tubes import wall_mm

AIR = -1000
TEXTURE_SIGMAS = (0, 1, 2, 4, 9)  # voxels
OFFSETS = np.moveaxis(np.indices((BLOCK,) * 3, np.float32), 0, -1) - (BLOCK - 1) / 2


class Blocks:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        noise = self.random.standard_normal((128,) * 3, np.float32)
        smooth = {sigma: ndimage.gaussian_filter(noise, sigma, mode="wrap") for sigma in TEXTURE_SIGMAS}
        self.textures = {sigma: texture / texture.std() for sigma, texture in smooth.items()}

    def draw(self, volumes: Sequence[Volume]) -> Floats:
        """(3, z, y, x): the network's input, whether each voxel is lumen, and its weight in the loss."""
        volume = volumes[int(self.random.integers(len(volumes)))]
        distance, radius, third = self._cut(volume)
        if volume.is_scan:
            hu = self._diseased(third, _inside(distance + 0.1), _inside(distance - 1.4))
            hu, faintest = self._scanned(hu, is_scan=True)
        else:
            distance = distance + self._texture(4) * np.minimum(radius, 6) * self._between(0, 0.1) * (distance < 2.9)
            hu, distance = self._tissues(distance, radius, third, volume)
            hu, faintest = self._scanned(hu, is_scan=False)
            distance = distance - np.maximum(MASK_EXCESS_MM * (radius < 2), 0.8 - radius) * (distance < 2.9)
            radius = radius + MASK_EXCESS_MM

        # A thin airway has few voxels and counts as much as a wide one. Nobody knows an edge to a part of a voxel.
        lumen = distance < 0
        weight = np.where(lumen, (7 / (radius * radius + 0.2)).clip(0.7, 5), 1) * (np.abs(distance) * 2).clip(0.25, 1)
        weight *= (radius > faintest) | (distance > 1)
        block = np.array([scaled(hu), lumen, weight], np.float32)
        return block.swapaxes(1, self.random.integers(2, 4)) if self._chance(0.06) else block  # not axial slices

    def _cut(self, volume: Volume) -> Floats:
        random = self.random
        centre = volume.centres[random.integers(len(volume.centres))] + random.normal(0, random.choice([4, 4, 9]), 3)
        tilt = random.normal(0, 0.2 if volume.is_scan else 0.5, 3)
        turn = (Rotation.from_rotvec(tilt) * Rotation.from_rotvec([self._between(0, 7), 0, 0])).as_matrix()
        step = self._between(0.58, 0.95)
        matrix = turn * step * random.uniform(0.9, 1.1, 3) * random.choice([-1, 1], 3) / volume.steps[:, None]
        shape, centre = np.array(volume.fields.shape[1:]), centre / volume.steps
        if volume.is_scan and self._chance(0.3):  # not blurred by interpolation
            step, centre = float(volume.steps.mean()), centre.round() + 0.5
            matrix = np.eye(3)[[0, *random.permutation([1, 2])]] * random.choice([-1, 1], 3)
        reach = np.abs(matrix).sum(axis=1) * BLOCK / 2 + 1
        low = (centre - reach).astype(int).clip(0, shape - 2)
        high = ((centre + reach).astype(int) + 1).clip(low + 2, shape)
        to_unit = 2 / (high - low - 1)
        places = OFFSETS.reshape(-1, 3) @ (matrix * to_unit[:, None])[::-1].T.astype(np.float32)
        places += ((centre - low) * to_unit - 1)[::-1].astype(np.float32)
        part = torch.from_numpy(volume.fields[(slice(None), *box(low, high))]).float()[None]
        grid = torch.from_numpy(places).reshape(1, *OFFSETS.shape)
        fields = torch.nn.functional.grid_sample(part, grid, padding_mode="border", align_corners=True)[0].numpy()
        fields[1] *= STEP_MM / step
        return fields

    def _tissues(self, distance: Floats, radius: Floats, to_vessel: Floats, volume: Volume) -> tuple[Floats, Floats]:
        """Hounsfield units before any blur, and the distance to what is left of the lumen."""
        blood = self._between(20, 60) if self._chance(0.6) else self._between(100, 450)
        hu = self._between(-940, -760) + self._texture(1) * self._between(3, 30) + self._texture(9) * 15
        is_gas = self._chance(0.05)  # a bulla, a pneumothorax, or the air around the patient
        if is_gas:
            hu, distance, radius, to_vessel = (np.full_like(hu, value) for value in (AIR, 3, 0, 1.2))
        for _ in range(0 if is_gas else 2):  # veins are the arteries of another place
            centre = volume.centres[self.random.integers(len(volume.centres))] + self.random.normal(0, 8, 3)
            low = (centre / volume.steps - BLOCK / 2).astype(int).clip(0, np.array(volume.fields.shape[1:]) - BLOCK)
            veins = torch.from_numpy(volume.fields[2][box(low, low + BLOCK)]).float().numpy()
            to_vessel = np.minimum(to_vessel, veins.transpose(self.random.permutation(3)) + self._between(0, 0.6))
        wall = wall_mm(radius) * np.exp(self._between(-0.9, 0.5) + self._texture(2) * self._between(0.05, 0.35))
        hu = self._diseased(hu, 0, 0)
        if self._chance(0.8 if is_gas or radius.max() > 4 else 0.12):  # mediastinum, chest wall or diaphragm
            beyond = OFFSETS @ self.random.normal(0, 0.5, 3).astype(np.float32) + 3 * self._texture(9)
            tissue = (self._texture(4) * 150).clip(-100, blood)
            hu = _mixed(hu, tissue, _inside(beyond + self._between(-14, 8)))
        hu = _mixed(hu, blood, _inside(to_vessel + self._between(-0.2, 0.25)))
        hu = _mixed(hu, self._between(-80, 60), _inside(distance - np.minimum(wall, 2.2)))
        if self._chance(0.08):  # mucus
            distance = np.maximum(distance, np.minimum(3 * (self._texture(4) - 1.2), 1.5))
        air = _inside(distance)
        hu = _mixed(hu, AIR + self._between(0, 50), air)
        if radius.max() > 5 and self._chance(0.15):  # a tracheal tube, which is taken as part of the lumen
            from_axis = distance + radius + 0.7 * self._texture(9)
            plastic = _inside(np.abs(from_axis - self._between(3.5, 5.5)) - 0.8) * (radius > 5) * air
            hu = _mixed(hu, self._between(50, 500), plastic)
        return hu, distance

    def _diseased(self, hu: Floats, lumen: Floats | float, airway: Floats | float) -> Floats:
        """`lumen` and `airway`, which includes the wall, are the shares of each voxel that disease spares."""
        if self._chance(0.22):  # emphysema, whose holes may have walls as cysts do
            sigma = self.random.choice([1, 2, 2, 4, 9])
            to_hole = (self._between(-0.8, 1.3) - self._texture(sigma)) * float(sigma)
            lung = ((-600 - hu) / 200).clip(0, 1) * (1 - airway)
            hu = _mixed(hu, AIR + self._between(0, 40), _inside(to_hole) * lung)
            if sigma > 1 and self._chance(0.4):
                hu = _mixed(hu, 0, _inside(np.abs(to_hole) - 0.3) * lung * self._between(0.1, 0.6))
        if self._chance(0.25):  # ground glass, up to consolidation
            patches = self._texture(9) + self._texture(2) * self._between(0, 0.5) + self._between(-0.7, 1.5)
            density = (patches * self._between(0.4, 2.5)).clip(0, 1) * min(self._between(0.1, 1.25), 1)
            hu = _mixed(hu, np.maximum(hu, 30), density * (1 - lumen))
        if self._chance(0.15):  # fissures and thickened septa
            sigma = self.random.choice([4, 9])
            sheets = _inside(np.abs(self._texture(sigma)) * float(sigma) - 0.25) * self._between(0.05, 0.4)
            hu = _mixed(hu, np.maximum(hu, 0), sheets * (1 - lumen))
        return hu

    def _scanned(self, hu: Floats, is_scan: bool) -> tuple[Floats, float]:
        """The block with a scanner's blur and noise, and the radius below which an airway may not show in it."""
        if is_scan:
            blur = self._between(0, 0.5) if self._chance(0.25) else 0
            thickness = self._between(1.8, 3) if self._chance(0.17) else 0
            noise = self._between(0, 8.5) ** 2 if self._chance(0.6) else 0
        else:
            blur = self._between(0.25, 0.7)
            thickness = self._between(1.8, 3.2) if self._chance(0.17) else self._between(0.7, 1.5)
            noise = self._between(3, 9) ** 2
        across = gaussian(BLOCK, blur / STEP_MM)
        if self._chance(0.45):  # a sharp kernel
            across = across + self._between(0, 2.2) * (across - gaussian(BLOCK, self._between(0.8, 1.5)) @ across)
        along = np.eye(BLOCK, dtype=np.float32)
        slices = along + (along - gaussian(BLOCK, 1.2)) * (self._between(0, 1.5) if self._chance(0.3) else 0)  # thinner
        if thickness:
            spacing = max(thickness * self._between(0.7, 1.1) / STEP_MM, 1)
            voxels = np.arange(BLOCK, dtype=float)
            places = np.arange(-self._between(0, spacing), BLOCK + spacing, spacing)
            span, sampling = interpolation(places, BLOCK, 1, 0.4 * thickness / STEP_MM)
            used, resampling = interpolation((voxels - places[0]) / spacing, len(places))
            slices = resampling @ sampling[used] @ along[span]
        hu = along_axes(hu, [slices, across, across])
        grain = gaussian(BLOCK, self._between(0.2, 0.8))
        grains = along_axes(self._texture(0), [gaussian(BLOCK, 0.6) if is_scan else slices, grain, grain])
        hu += grains * (noise / grains.std()) + self._between(-25, 30)
        hu = (hu - AIR) * self._between(0.9, 1.1) + AIR
        faintest = 0.33 * thickness if is_scan else 0.35 + 0.3 * blur + 0.18 * thickness + noise / 500
        return (hu.clip(min=-1024) if self._chance(0.5) else hu), faintest

    def _texture(self, sigma: int) -> Floats:
        """Smooth noise with a standard deviation of 1."""
        low = self.random.integers(0, 128 - BLOCK, 3)
        return self.textures[sigma][box(low, low + BLOCK)] * (1 if self._chance(0.5) else -1)

    def _between(self, low: float, high: float) -> float:
        return float(self.random.uniform(low, high))

    def _chance(self, probability: float) -> bool:
        return self.random.random() < probability


def _inside(distance: Floats) -> Floats:
    """The share of a voxel that lies within a surface, from its centre's distance to it."""
    return (0.5 - distance / STEP_MM).clip(0, 1)


def _mixed(hu: Floats, other: Floats | float, share: Floats) -> Floats:
    return hu + (other - hu) * share
