"""To and from the nodes of a Slicer scene. Needs `slicer` and `vtk`, but no Qt."""

from pathlib import Path
from typing import TYPE_CHECKING

from airwaytree.errors import InputError

if TYPE_CHECKING:
    from airwaytree.study import Analysis

__all__ = ["write_scene_file"]


def write_scene_file(
    path: str | Path, analysis: "Analysis", name: str = "Airways", atlas_file: str | Path | None = None
) -> None:
    """Write a .mrb scene with both modules' results. `name` starts the name of every node.

    `atlas_file` is where the analysis's own atlas is. Without it, Slicer asks for that atlas before any correction.
    """
    try:
        from slicer import vtkMRMLScene  # noqa: F401  (PyPI's unrelated `slicer` has none)
    except ImportError as error:
        raise InputError(
            "Writing a scene needs Slicer's libraries. Install them with: pip install slicer-core"
        ) from error

    from airwaytree.scene.files import write_scene

    write_scene(Path(path), analysis, name, atlas_file)
