"""Fits the pose network and the territory networks to augmented copies of labelled trees."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

from airwaytree.arrays import Floats, Indices
from airwaytree.labeling import learned, orientation
from airwaytree.labeling.features import (
    KINSHIP_STEPS,
    POSE_BRANCHES,
    POSE_INPUTS,
    TERRITORY_INPUTS,
    pose_features,
    territory_features,
)
from airwaytree.labeling.labelled import LabelledTree
from airwaytree.labeling.network import KINSHIP_GAIN, Operations, Weights, predict, shapes_of, softmax
from airwaytree.labeling.orientation import AXES, MIRROR
from airwaytree.labeling.territories import CODES, SAME_SEGMENT
from airwaytree.labeling.training.augmentation import Example, augmented, scrambled, tilt

NETWORKS, WIDTH, LAYERS = 3, 64, 3
BATCH = 960  # branches, so that a step takes many small trees or a few large ones
_RATE, _FINE_TUNING_RATE, _WEIGHT_DECAY = 6e-3, 6e-4, 0.1
_HELD_OUT = 0.05  # the share of subjects that each network does not see, on which it is calibrated
_CALIBRATION_SAMPLES = 100
_SAMPLES_A_STEP = 10  # the networks share the augmented trees, which cost about as much to make as to train on
_PADDING = KINSHIP_STEPS**2  # the kinship of a branch that only fills a batch


class Sample(NamedTuple):
    """An augmented tree as a network sees it."""

    features: Floats  # (views, B, inputs)
    kinship: Indices  # (views, B, B)
    targets: np.ndarray  # (B, ...)


Loss = Callable[[Any, Any, Any], Any]  # of outputs (trees, views, B, outputs), targets, and which branches are real


@dataclass
class Trainer:
    trees: Sequence[LabelledTree]  # in atlas space
    rng: np.random.Generator
    progress: Callable[[int, int, str], None]

    def from_scratch(self, steps: int) -> tuple[Weights, tuple[Weights, ...], float]:
        """The pose network, the territory networks and their temperature."""
        pose_steps = 2 * steps  # there is one pose network, with no others to even out its mistakes
        self._done, self._total = 0, pose_steps + steps * NETWORKS
        samples, _ = self._samples(_pose_sample, steps * _SAMPLES_A_STEP)
        pose = self._fit(_initial(POSE_INPUTS, 4, self.rng), samples, _pose_loss, pose_steps, _RATE)

        samples, subjects = self._samples(_territory_sample, steps * _SAMPLES_A_STEP)
        shuffled = self.rng.permutation(sorted({tree.person for tree in self.trees})).tolist()
        count = max(1, round(_HELD_OUT * len(shuffled)))
        networks, held_out = [], []
        for member in range(NETWORKS):
            unseen = shuffled[member * count : (member + 1) * count]
            seen = [sample for sample, subject in zip(samples, subjects, strict=True) if subject not in unseen]
            start = _initial(TERRITORY_INPUTS, len(CODES), self.rng)
            networks.append(self._fit(start, seen, _territory_loss, steps, _RATE))
            others = [sample for sample, subject in zip(samples, subjects, strict=True) if subject in unseen]
            held_out += [(networks[-1], sample) for sample in others[:_CALIBRATION_SAMPLES]]
        return pose, tuple(networks), _best_temperature(held_out)

    def fine_tuned(self, networks: Sequence[Weights], steps: int, share: float) -> tuple[Weights, ...]:
        """Trained on, and then moved only a `share` of the way, so that a few trees cannot undo what they knew."""
        self._done, self._total = 0, steps * len(networks)
        samples, _ = self._samples(_territory_sample, steps * _SAMPLES_A_STEP)
        tuned = [(old, self._fit(old, samples, _territory_loss, steps, _FINE_TUNING_RATE)) for old in networks]
        return tuple({name: old[name] + share * (new[name] - old[name]) for name in old} for old, new in tuned)

    def _samples(
        self, sample: Callable[[Example, np.random.Generator], Sample], count: int
    ) -> tuple[list[Sample], list[str]]:
        """Augmented trees, and the subject of each. Every tree is used."""
        examples = [Example.of(tree) for tree in self.trees]
        chosen = (np.arange(max(count, len(examples))) % len(examples)).tolist()
        samples = [sample(examples[i], self.rng) for i in chosen]
        return samples, [self.trees[i].person for i in chosen]

    def _fit(self, start: Weights, samples: Sequence[Sample], loss: Loss, steps: int, rate: float) -> Weights:
        """Muon for the inner matrices, as it generalises from few trees better than AdamW, which fits the rest."""
        weights = {name: torch.tensor(values, requires_grad=True) for name, values in start.items()}
        outer = [name for name in weights if name == "output" or name.endswith("kinship")]
        inner = [values for name, values in weights.items() if name not in outer]
        optimisers = [
            torch.optim.Muon(inner, rate, _WEIGHT_DECAY, ns_steps=4, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW([weights[name] for name in outer], rate, (0.9, 0.99), weight_decay=_WEIGHT_DECAY),
        ]
        schedules = [  # a short warm-up, then straight down to zero
            torch.optim.lr_scheduler.LambdaLR(one, lambda step: min(20 * (step + 1) / steps, 1 - step / steps))
            for one in optimisers
        ]
        for step, batch in enumerate(_batches(samples, steps, self.rng)):
            for name in outer:  # the kinship biases' gradient costs a quarter of a step, and they need few updates
                weights[name].requires_grad_(name == "output" or step % 4 == 0)
            features, kinship, targets = _stacked(batch)
            trees, views = features.shape[:2]
            with torch.autocast("cpu", enabled=bool(torch.cpu.get_capabilities().get("avx512_bf16"))):
                outputs = predict(weights, features.flatten(0, 1), kinship.flatten(0, 1), TORCH)
            loss(outputs.float().unflatten(0, (trees, views)), targets, kinship[:, 0, 0] != _PADDING).backward()
            for optimiser, schedule in zip(optimisers, schedules, strict=True):
                optimiser.step()
                optimiser.zero_grad()
                schedule.step()
            self._done += 1
            if self._done % 50 == 0 or self._done == self._total:
                self.progress(self._done, self._total, "Learning the names")
        return {name: values.detach().numpy() for name, values in weights.items()}


def _attention(scores: Any, bias: Any, kinship: Any) -> Any:
    bias = functional.pad(bias, (0, 1), value=-1e4)  # nothing attends to padding
    bias = bias if bias.requires_grad else bias.to(scores.dtype)  # its gradient is a long sum, which needs precision
    found = bias.expand(len(scores), -1, -1).gather(2, kinship.flatten(1)[:, None].expand(-1, len(bias), -1))
    return (scores + found.view_as(scores).to(scores.dtype)).softmax(-1)


TORCH = Operations(
    lambda x, matrix: functional.linear(x, matrix[:-1].T, matrix[-1]),
    torch.relu,
    lambda x: functional.rms_norm(x, x.shape[-1:], eps=1e-5),
    torch.cat,
    _attention,
)


def _initial(inputs: int, outputs: int, rng: np.random.Generator) -> Weights:
    up, down = np.divmod(np.arange(KINSHIP_STEPS**2), KINSHIP_STEPS)
    # The heads start out attending to ancestors, to descendants, to cousins and to everything.
    biases = -np.array([0.5 * up + 3 * down, 3 * up + 0.5 * down, 1.5 * up + 0.3 * down, 0.2 * (up + down)])
    return {
        name: (biases / KINSHIP_GAIN if "kinship" in name else rng.uniform(-1, 1, shape) / shape[0] ** 0.5).astype("f")
        for name, shape in shapes_of(inputs, outputs, WIDTH, LAYERS).items()
    }


def _batches(samples: Sequence[Sample], steps: int, rng: np.random.Generator) -> list[list[Sample]]:
    """Each of trees of about one size, so that little of it is padding."""
    sizes = np.array([_padded(len(sample.targets)) for sample in samples])
    batches: list[list[Sample]] = []
    while len(batches) < steps:
        epoch = []
        for size in np.unique(sizes):
            members, count = rng.permutation(np.flatnonzero(sizes == size)), BATCH // (size * len(samples[0].features))
            epoch += [[samples[i] for i in members[at : at + count]] for at in range(0, len(members), count)]
        batches += [epoch[i] for i in rng.permutation(len(epoch))]
    return batches[:steps]


def _padded(branches: int) -> int:
    """There are only a few sizes, because torch prepares its kernels anew for each."""
    return 16 * -(-branches // 16)


def _stacked(batch: Sequence[Sample]) -> tuple[Any, Any, Any]:
    first = batch[0]
    size = _padded(max(len(sample.targets) for sample in batch))
    features = np.zeros((len(batch), len(first.features), size, first.features.shape[-1]), np.float32)
    kinship = np.full((*features.shape[:3], size), _PADDING)
    targets = np.zeros((len(batch), size, *first.targets.shape[1:]), first.targets.dtype)
    for row, sample in enumerate(batch):
        own = slice(len(sample.targets))
        features[row, :, own], kinship[row, :, own, own], targets[row, own] = sample
    return torch.from_numpy(features), torch.from_numpy(kinship), torch.from_numpy(targets)


def _territory_sample(example: Example, rng: np.random.Generator) -> Sample:
    central = augmented(example, rng, surgery=0.45).central(learned.CENTRAL_BRANCHES)
    return Sample(
        territory_features(central.chords)[None].astype("f2"), central.chords.kinship[None], central.territories
    )


def _territory_loss(outputs: Any, territories: Any, real: Any) -> Any:
    scores = outputs[:, 0] @ torch.from_numpy(learned.POOLING).T
    losses = functional.cross_entropy(scores.transpose(1, 2), territories, reduction="none")
    return ((losses * real).sum(1) / (real.sum(1) + 50)).mean()  # shallow trees count almost as much as deep ones


def _pose_sample(example: Example, rng: np.random.Generator) -> Sample:
    """One upright view, tilted, and two wrong ones: flipped, permuted, or scrambled into no airway tree at all."""
    chords = augmented(example, rng, surgery=0.6).central(POSE_BRANCHES).chords
    wrong = [
        MIRROR if rng.random() < 0.8 else AXES[rng.integers(1, 8)],
        AXES[rng.integers(1, rng.choice([8, len(AXES)]))],
    ]
    stretch = np.diag(rng.lognormal(0, 0.1, 3))  # as in a narrow chest, or with a wrong voxel spacing
    features = pose_features(chords, np.array([np.eye(3), *wrong]) @ tilt(rng, 9) @ stretch)
    kinship = np.array([chords.kinship] * 3)
    if len(chords) > 6 and rng.random() < 0.35:
        other = scrambled(chords, rng)
        features[2], kinship[2] = pose_features(other, tilt(rng, 9)[None])[0], other.kinship
    return Sample(features.astype("f2"), kinship, (chords.ends / orientation.UNIT_MM).astype("f"))


def _pose_loss(outputs: Any, ends: Any, real: Any) -> Any:
    shares = real / real.sum(1, keepdim=True)
    misplaced = (functional.smooth_l1_loss(outputs[:, 0, :, :3], ends, reduction="none", beta=0.2).sum(2) * shares).sum(
        1
    )
    odds = (outputs[..., 3] * shares[:, None]).sum(2)
    upright = torch.tensor([1.0, 0, 0]).expand_as(odds)
    misjudged = functional.binary_cross_entropy_with_logits(odds, upright) + functional.cross_entropy(odds, upright) / 2
    return misplaced.mean() + 3 * misjudged


def _best_temperature(held_out: Sequence[tuple[Weights, Sample]]) -> float:
    """The temperature at which networks' probabilities fit the segments of trees that they never saw."""
    temperatures = np.geomspace(0.8, 6, 20)
    fits = np.zeros(len(temperatures))
    for weights, (features, kinship, territories) in held_out:
        scores = predict(weights, features, kinship[0]) @ learned.POOLING.T
        right = (softmax(scores / temperatures[:, None, None]) * SAME_SEGMENT[territories]).sum(axis=2)
        fits += np.log(right + 1e-3).sum(axis=1)  # a wrong label must not decide it
    return float(temperatures[fits.argmax()])
