"""The subject hierarchy, which is what users see in the Data module."""

from functools import cache
from typing import Any

import slicer
import vtk

_FOLDER_UID = "AirwayTreeCase"  # item IDs change when a scene is loaded, and UIDs do not


def file_in_folder(node: Any, uid: str, folder_name: str) -> None:
    hierarchy = node.GetScene().GetSubjectHierarchyNode()
    folder = hierarchy.GetItemByUID(_FOLDER_UID, uid)
    if not folder:
        folder = hierarchy.CreateFolderItem(hierarchy.GetSceneItemID(), folder_name)
        hierarchy.SetItemUID(folder, _FOLDER_UID, uid)
    if item := hierarchy.GetItemByDataNode(node):  # the application makes one by itself
        hierarchy.SetItemParent(item, folder)
    else:
        hierarchy.CreateItem(folder, node)


@cache
def remove_items_with_their_nodes(scene: Any) -> None:
    """The application does this only for its own scene. Items that outlive their nodes corrupt a hierarchy's cache."""

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def node_leaving(_scene: Any, _event: str, node: Any) -> None:
        hierarchy = None if scene.IsClosing() else scene.GetSubjectHierarchyNode()
        if hierarchy and (item := hierarchy.GetItemByDataNode(node)):
            hierarchy.RemoveItem(item, False, False)

    if not (hasattr(slicer, "app") and scene is slicer.mrmlScene):
        scene.AddObserver(scene.NodeAboutToBeRemovedEvent, node_leaving)
        scene.AddObserver(scene.StartCloseEvent, lambda *_: scene.GetSubjectHierarchyNode().RemoveAllItems(False))
