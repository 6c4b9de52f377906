"""Names for the kinds of array that are passed around."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Vectors = NDArray[np.floating]  # (..., 3), RAS millimetres
Degrees = NDArray[np.floating]
Indices = NDArray[np.integer]
Flags = NDArray[np.bool_]


def unit(vectors: Vectors) -> Vectors:
    """The same directions with length one. A zero vector stays zero."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)
