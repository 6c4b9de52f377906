"""Which scan a case lies on. Names drawn over another patient's CT would look just as trustworthy.

A mask seldom records its CT, and two patients' scans often overlap in space. So the image itself is asked: on the
right CT, the central bronchi are air inside a wall.
"""

from typing import Any

from airwaytree.scene.case import SceneCase, nodes_of
from airwaytree.scene.inputs import ct_in_world, is_ct
from airwaytree.scene.stored import lies_on, unpacked

_TAKEN_OFF = "AirwayTree.OffOtherScan"  # so that what a user has hidden is not brought back


def scan_of(case: SceneCase) -> Any:
    """The CT in the scene that the case lies on, or None."""
    return case.ct or next((ct for ct in cts_in(case.scene) if belongs_on(case, ct)), None)


def cts_in(scene: Any) -> list[Any]:
    """With those that the slice views show first."""
    volumes = [*map(background_of, slices_in_layout(scene)), *nodes_of(scene, "vtkMRMLScalarVolumeNode")]
    return [volume for volume in dict.fromkeys(volumes) if volume is not None and is_ct(volume)]


def belongs_on(case: SceneCase, volume: Any) -> bool:
    """Whether the case may be drawn over this volume, or over none."""
    if volume is None or volume is case.inputs.airways:
        return True
    if not is_ct(volume):
        return all(volume is not other.inputs.airways for other in SceneCase.all(case.scene))
    tree, ct = unpacked(case.packed).tree, ct_in_world(volume)
    return tree is None or ct is None or volume is case.ct or lies_on(tree, ct)  # a warp says that they belong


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
