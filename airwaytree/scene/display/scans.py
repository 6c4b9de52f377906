"""Which scan a case lies on. Names drawn over another patient's CT would look just as trustworthy.

A mask seldom records its CT, and two patients' scans often overlap in space. So the image itself is asked: on the
right CT, the central bronchi are air inside a wall.
"""

from typing import Any

import numpy as np
import slicer

from airwaytree.arrays import unit
from airwaytree.scene.case import SceneCase, nodes_of
from airwaytree.scene.inputs import is_ct, linear_to_world
from airwaytree.scene.stored import unpacked
from airwaytree.tree import Tree

CENTRAL_GENERATIONS = 4
AIR_HU, WALL_CONTRAST_HU = -700, 300
LEAST_SHARE = 0.35  # five real masks gave 0.86 or more on their own CT, and at most 0.13 on another's, carina on carina
_TAKEN_OFF = "AirwayTree.OffOtherScan"  # so that what a user has hidden is not brought back


def scan_of(case: SceneCase) -> Any:
    """The CT in the scene that the case lies on, or None. Of several, one that the slice views show already."""
    volumes = [*map(background_of, slices_in_layout(case.scene)), *nodes_of(case.scene, "vtkMRMLScalarVolumeNode")]
    return next((one for one in volumes if one is not None and is_ct(one) and belongs_on(case, one)), None)


def belongs_on(case: SceneCase, volume: Any) -> bool:
    """Whether the case may be drawn over this volume, or over none."""
    if volume is None or volume is case.inputs.airways:
        return True
    if not is_ct(volume):
        return all(volume is not other.inputs.airways for other in SceneCase.all(case.scene))
    tree, to_world = unpacked(case.packed).tree, linear_to_world(volume)
    if tree is None or to_world is None:  # a warp is a registration, which says that the two belong together
        return True
    return volume is case.ct or share_on_airways(tree, volume) >= LEAST_SHARE


def share_on_airways(tree: Tree, ct: Any) -> float:
    """The share of places along the central bronchi where the CT has air, and a wall on three of four sides."""
    central = np.flatnonzero((tree.generations <= CENTRAL_GENERATIONS) & ~tree.leaked)
    places = tree.points_at([0.3, 0.5, 0.7])[central]
    along = unit(places[:, 2] - places[:, 0])
    across = unit(np.cross(along, np.eye(3)[np.abs(along).argmin(axis=1)]))
    sides = np.stack([across, -across, np.cross(along, across), -np.cross(along, across)], axis=1)
    radii = np.nan_to_num(tree.radii[(tree.offsets[central] + tree.offsets[central + 1]) // 2], nan=2.0)
    reaches = radii[:, None] * [1.0, 1.2, 1.5] + 0.7  # no lumen is quite round
    walls = places[:, :, None, None] + sides[:, None, :, None] * reaches[:, None, None, :, None]
    inside, around = _values_at(ct, places), np.fmax.reduce(_values_at(ct, walls), axis=-1)
    walled = (around > inside[..., None] + WALL_CONTRAST_HU).sum(axis=-1) >= 3
    return float(((inside < AIR_HU) & walled).mean()) if len(central) else 0.0


def _values_at(volume: Any, points: np.ndarray) -> np.ndarray:
    """The nearest voxel's value at each world point, or NaN outside the volume."""
    matrix = slicer.util.vtkMatrixFromArray(np.eye(4))
    volume.GetIJKToRASMatrix(matrix)
    to_ijk = np.linalg.pinv(linear_to_world(volume) @ slicer.util.arrayFromVTKMatrix(matrix))
    voxels = slicer.util.arrayFromVolume(volume)
    kji = np.nan_to_num(points @ to_ijk[:3, :3].T + to_ijk[:3, 3]).round().astype(int)[..., ::-1]
    within = kji.clip(0, np.subtract(voxels.shape, 1))
    return np.where((kji == within).all(axis=-1), voxels[tuple(np.moveaxis(within, -1, 0))], np.nan)


def slices_in_layout(scene: Any) -> list[Any]:
    return [view for view in nodes_of(scene, "vtkMRMLSliceNode") if view.IsMappedInLayout()]


def background_of(view: Any) -> Any:
    layers = view.GetScene().GetSingletonNode(view.GetLayoutName(), "vtkMRMLSliceCompositeNode")
    return view.GetScene().GetNodeByID(layers.GetBackgroundVolumeID() or "") if layers else None


def other_scan_in_view(case: SceneCase) -> Any:
    """A volume in the slice views that the case does not lie on, or None."""
    backgrounds = set(map(background_of, slices_in_layout(case.scene)))
    return next((volume for volume in backgrounds if not belongs_on(case, volume)), None)


def keep_off_other_scans(case: SceneCase) -> None:
    """Take the case out of the slice views for as long as one of them shows a scan that it does not lie on."""
    is_off = other_scan_in_view(case) is not None
    for node in case.displayed().values():
        display = node.GetDisplayNode()
        if display and is_off and display.GetVisibility2D():
            node.SetAttribute(_TAKEN_OFF, "1")
            display.SetVisibility2D(False)
        elif display and not is_off and node.GetAttribute(_TAKEN_OFF):
            node.RemoveAttribute(_TAKEN_OFF)
            display.SetVisibility2D(True)
