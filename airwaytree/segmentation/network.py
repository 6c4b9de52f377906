"""A small 3D U-Net that gives the log odds of airway lumen for each voxel of a block of CT.

It folds each 2 x 2 x 2 voxels into channels before its first layer. That makes every layer a wide matrix product, at
which numpy is quick. The same `forward` runs on torch's tensors in training.
"""

import hashlib
import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from airwaytree.arrays import Floats

BUNDLED_WEIGHTS = Path(__file__).parents[1] / "data" / "segmenter.npz"
BLOCK = 32  # voxels along a side, in training and in use

# Each layer's matrix as (inputs, outputs). A convolution has 27 inputs a channel, and a folded level has 8.
LAYERS = {
    "first": (27 * 8, 32),
    "fine_in": (27 * 32, 32),
    "to_middle": (8 * 32, 64),
    "middle_in": (27 * 64, 64),
    "to_coarse": (8 * 64, 96),
    "coarse_in": (27 * 96, 96),
    "coarse_out": (27 * 96, 96),
    "from_coarse": (96, 8 * 64),
    "middle_out": (27 * 64, 64),
    "from_middle": (64, 8 * 32),
    "fine_out": (27 * 32, 32),
    "last": (27 * 32, 8),
}


@dataclass(frozen=True, eq=False)
class Network:
    weights: Mapping[str, Floats]  # each layer's matrix, and its bias as NAME_bias
    digest: str

    def __call__(self, hu: Floats) -> Floats:
        """Log odds for a block whose first axis runs between head and feet."""
        return forward(scaled(hu)[None], self.weights, _convolve, partial(np.maximum, 0))[0]


@cache
def read_network(path: Path = BUNDLED_WEIGHTS) -> Network:
    content = path.read_bytes()
    with np.load(io.BytesIO(content)) as file:
        return Network({name: file[name].astype(np.float32) for name in file}, hashlib.sha256(content).hexdigest()[:12])


def scaled(hu: Floats) -> Floats:
    """The network's input. The logarithm spreads the range near air, where the walls of small airways lie."""
    return 1.5 * np.log((hu.clip(-1100, 300) + 1250) / 450)


def forward(blocks: Any, weights: Mapping[str, Any], convolve: Callable[..., Any], relu: Callable[..., Any]) -> Any:
    """(blocks, z, y, x) scaled values to as many log odds."""

    def convolved(x: Any, name: str) -> Any:
        return convolve(x, weights[name]) + weights[f"{name}_bias"]

    def mixed(x: Any, name: str) -> Any:
        return (x.reshape(-1, x.shape[-1]) @ weights[name] + weights[f"{name}_bias"]).reshape(*x.shape[:-1], -1)

    def residual(x: Any, name: str) -> Any:
        return relu(x + convolved(x, name))

    fine = residual(relu(convolved(_folded(blocks[..., None]), "first")), "fine_in")
    middle = residual(relu(mixed(_folded(fine), "to_middle")), "middle_in")
    coarse = residual(residual(relu(mixed(_folded(middle), "to_coarse")), "coarse_in"), "coarse_out")
    middle = residual(middle + _unfolded(mixed(coarse, "from_coarse")), "middle_out")
    fine = residual(fine + _unfolded(mixed(middle, "from_middle")), "fine_out")
    return _unfolded(convolved(fine, "last"))[..., 0]


def _folded(x: Any) -> Any:
    """Half the size, and eight times the channels."""
    count, half = len(x), x.shape[1] // 2
    cells = x.reshape(count, half, 2, half, 2, half, 2, -1).swapaxes(2, 3).swapaxes(3, 5)
    return cells.reshape(count, half, half, half, -1)


def _unfolded(x: Any) -> Any:
    count, half = len(x), x.shape[1]
    cells = x.reshape(count, half, half, half, 2, 2, 2, -1).swapaxes(3, 5).swapaxes(2, 3)
    return cells.reshape(count, 2 * half, 2 * half, 2 * half, -1)


def _convolve(x: Floats, matrix: Floats) -> Floats:
    """A 3 x 3 x 3 convolution of one block, with zeros around it. The matrix's rows run over z, y, x and channel."""
    side, channels = x.shape[1], x.shape[-1]
    padded = np.zeros((side, side + 2, side + 2, channels), np.float32)
    padded[:, 1:-1, 1:-1] = x[0]
    z, y, column, channel = padded.strides
    windows = np.lib.stride_tricks.as_strided(padded, (side, side, side, 3, 3 * channels), (z, y, column, y, channel))
    rows, plane = windows.reshape(side**3, -1), side * side
    below, level, above = matrix.reshape(3, 9 * channels, -1)
    result = rows @ level
    result[plane:] += rows[:-plane] @ below
    result[:-plane] += rows[plane:] @ above
    return result.reshape(1, side, side, side, -1)
