"""One case in a scene: a hidden node that holds its tree and choices, and refers to its input and its results."""

import uuid
from dataclasses import replace
from functools import lru_cache
from typing import Any

from airwaytree.centerline import Extraction
from airwaytree.errors import InputError
from airwaytree.scene.choices import Choices
from airwaytree.scene.i18n import tr as _
from airwaytree.scene.inputs import Inputs
from airwaytree.scene.packing import Packed, unpack
from airwaytree.study import Analysis, analyze_tree

_CASE_NODE = "vtkMRMLScriptedModuleNode"
_MODULE_NAME = "AirwayTreeAnalysis"
_FOLDER_UID = "AirwayTreeCase"
_RESULT = "result."


@lru_cache(maxsize=4)
def unpacked(packed: str) -> Packed:
    return unpack(packed)


@lru_cache(maxsize=4)
def solve(packed: str, choices: Choices) -> Analysis:
    """The analysis that follows from what a case stores."""
    tree, mask, voxel_branches = unpacked(packed)
    if tree is None:
        raise InputError(_("This case holds no tree. Press Apply."))
    analysis = analyze_tree(tree, choices.settings(), choices.corrections)
    if mask is None or voxel_branches is None:
        return analysis
    return replace(analysis, extraction=Extraction(tree, mask, voxel_branches))


class SceneCase:
    def __init__(self, node: Any) -> None:
        self.node = node
        self.scene = node.GetScene()

    @classmethod
    def create(cls, scene: Any, name: str) -> "SceneCase":
        node = scene.AddNewNodeByClass(_CASE_NODE, name)
        node.SetModuleName(_MODULE_NAME)
        node.SetParameter("folder", uuid.uuid4().hex)
        return cls(node)

    @classmethod
    def all(cls, scene: Any) -> list["SceneCase"]:
        """The cases in a scene, with the one that was shown last at the end."""
        cases = [cls(node) for node in scene.GetNodesByClass(_CASE_NODE) if node.GetModuleName() == _MODULE_NAME]
        return sorted(cases, key=lambda case: bool(case.node.GetParameter("in_front")))

    @classmethod
    def find(cls, node: Any, segment: str | None = None) -> "SceneCase | None":
        """The case that a node is a result or the input of.

        Two segments of one input are two cases. No segment means the case shown last, and a case whose segment was
        chosen automatically answers to any.
        """
        cases = cls.all(node.GetScene())[::-1] if node is not None and node.GetScene() else []
        of_input = [case for case in cases if case.node.GetNodeReference("airways") is node]
        return next(
            iter(
                [case for case in cases if node is case.node or node in case.results().values()]
                or [case for case in of_input if segment in (None, case.choices.segment)]
                or [case for case in of_input if case.choices.segment is None]
            ),
            None,
        )

    @property
    def name(self) -> str:
        return self.node.GetName()

    @property
    def packed(self) -> str:
        return self.node.GetParameter("tree")

    @property
    def choices(self) -> Choices:
        return Choices.from_text(self.node.GetParameter("choices"))

    @property
    def inputs(self) -> Inputs:
        """Nodes that have been deleted since are None."""
        airways, root, lungs = map(self.node.GetNodeReference, ("airways", "root", "lungs"))
        return Inputs(airways, self.choices.segment, root, lungs, self.choices.lung_segment)

    def analysis(self) -> Analysis:
        return solve(self.packed, self.choices)

    def store(self, packed: str, choices: Choices, inputs: Inputs) -> None:
        self.node.SetParameter("tree", packed)
        self.node.SetParameter("choices", choices.to_text())
        for role, node in (("airways", inputs.airways), ("root", inputs.root), ("lungs", inputs.lungs)):
            self.node.SetNodeReferenceID(role, node.GetID() if node else None)

    def results(self, group: str = "") -> dict[str, Any]:
        """The result nodes by role: all of them ("names.model"), or those of one group ("model")."""
        prefix = _RESULT + group + "." * bool(group)
        roles = map(self.node.GetNthNodeReferenceRole, range(self.node.GetNumberOfNodeReferenceRoles()))
        nodes = {
            role.removeprefix(prefix): self.node.GetNodeReference(role) for role in roles if role.startswith(prefix)
        }
        return {role: node for role, node in nodes.items() if node is not None}

    def result(self, role: str, node_class: str, title: str) -> Any:
        """The node with this role, which is made in the case's folder if there is none."""
        node = self.node.GetNodeReference(_RESULT + role)
        if node is None:
            node = self.scene.AddNewNodeByClass(node_class, f"{self.name} {title}")
            self.node.SetNodeReferenceID(_RESULT + role, node.GetID())
            if node.IsA("vtkMRMLDisplayableNode"):
                node.CreateDefaultDisplayNodes()
            node.SetHideFromEditors(False)  # a colour table starts hidden, and the Save dialog leaves those out
            self._file_in_folder(node)
        return node

    def remove_results(self, prefix: str) -> None:
        for role, node in self.results().items():
            if role.startswith(prefix):
                owned = [node.GetStorageNode()] if node.IsA("vtkMRMLStorableNode") else []
                if node.IsA("vtkMRMLDisplayableNode"):
                    owned += map(node.GetNthDisplayNode, range(node.GetNumberOfDisplayNodes()))
                for one in (node, *owned):
                    if one is not None and one.GetScene():
                        self.scene.RemoveNode(one)

    def _file_in_folder(self, node: Any) -> None:
        hierarchy, uid = self.scene.GetSubjectHierarchyNode(), self.node.GetParameter("folder")
        folder = hierarchy.GetItemByUID(_FOLDER_UID, uid)
        if not folder:
            folder = hierarchy.CreateFolderItem(hierarchy.GetSceneItemID(), _("{name} results").format(name=self.name))
            hierarchy.SetItemUID(folder, _FOLDER_UID, uid)
        if item := hierarchy.GetItemByDataNode(node):  # the application makes one by itself
            hierarchy.SetItemParent(item, folder)
        else:
            hierarchy.CreateItem(folder, node)
