"""Finding nodes in a scene."""

from typing import Any


def nodes_of(scene: Any, node_class: str) -> list[Any]:
    """Unlike `GetNodesByClass`, whose collection Python never frees, this lets removed nodes be freed."""
    return [scene.GetNthNodeByClass(n, node_class) for n in range(scene.GetNumberOfNodesByClass(node_class))]
