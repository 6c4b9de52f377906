"""Gradient descent on the network's weights."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch.nn import functional
from tqdm import trange

from airwaytree.arrays import Floats
from airwaytree.segmentation.network import LAYERS, forward
from airwaytree.segmentation.training.blocks import Blocks
from airwaytree.segmentation.training.volumes import Volume

BATCH = 8
WARM_UP_STEPS = 50


def first_weights(seed: int) -> dict[str, Floats]:
    random = np.random.default_rng(seed)
    weights: dict[str, Floats] = {}
    for name, (inputs, outputs) in LAYERS.items():
        gain = 1.4 if name.startswith(("first", "to_")) else 0.4  # a layer that adds to its input starts small
        weights[name] = random.normal(0, gain / np.sqrt(inputs), (inputs, outputs))
        weights[f"{name}_bias"] = np.full(outputs, -2.0 if name == "last" else 0.0)
    return weights


def fit(
    start: Mapping[str, Floats],
    sources: Sequence[Sequence[Volume]],
    steps: int,
    rate: float,
    seed: int,
) -> dict[str, Floats]:
    """The weights after so many steps. A batch takes its blocks from the sources in turn."""
    weights = {name: torch.tensor(values, dtype=torch.float32, requires_grad=True) for name, values in start.items()}
    matrices = [weights[name] for name in LAYERS if name != "last"]
    others = [values for name, values in weights.items() if name == "last" or name not in LAYERS]
    optimisers = [
        torch.optim.Muon(matrices, rate, weight_decay=0.03, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(others, rate / 2, betas=(0.9, 0.99)),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(
            one, lambda step: min((step + 1) / WARM_UP_STEPS, 1, 1.4 * (1 - step / steps))
        )
        for one in optimisers
    ]
    blocks = Blocks(seed)
    for _ in trange(steps, disable=None):
        batch = np.array([blocks.draw(sources[n % len(sources)]) for n in range(BATCH)])
        inputs, lumen, weight = torch.from_numpy(batch).unbind(1)
        odds = torch_forward(inputs.bfloat16(), {name: values.bfloat16() for name, values in weights.items()})
        loss = functional.binary_cross_entropy_with_logits(odds.float(), lumen, weight)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 0.5)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
    return {name: values.detach().numpy() for name, values in weights.items()}


def torch_forward(blocks: torch.Tensor, weights: Mapping[str, torch.Tensor]) -> torch.Tensor:
    return forward(blocks, weights, _convolve, torch.relu)


def _convolve(x: torch.Tensor, matrix: torch.Tensor) -> torch.Tensor:
    kernel = matrix.T.contiguous().reshape(-1, 3, 3, 3, x.shape[-1]).movedim(-1, 1)
    return functional.conv3d(x.movedim(-1, 1), kernel, padding=1).movedim(1, -1)
