"""Synthetic cohorts and reference algorithms, written independently of the package's own."""

from types import SimpleNamespace

import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation
from scipy.stats import norm

from airwaytree.morphometry import measure_bifurcations
from airwaytree.rules import RuleModel
from airwaytree.tree import Tree

ONE_RULE = RuleModel(np.ones(1), np.ones((1, 1)), np.array([[30.0, 35, 0]]), np.full((1, 3), 8.0))
THREE_RULES = RuleModel(
    start=np.array([0.5, 0.3, 0.2]),
    transition=np.array([[0.6, 0.3, 0.1], [0.2, 0.6, 0.2], [0.15, 0.15, 0.7]]),
    means_deg=np.array([[10.0, 20, 40], [15, 60, 10], [45, 45, 90]]),  # two of them on or near a fold
    stds_deg=np.full((3, 3), 5.0),
)


def random_model(rules, rng, emission="gaussian"):
    return RuleModel(
        rng.dirichlet(np.ones(rules)),
        rng.dirichlet(np.ones(rules), rules),
        rng.uniform(10, 70, (rules, 3)),
        rng.uniform(8, 25, (rules, 3)),
        emission,
    )


def random_forks(count, rng, missing=0.0):
    """A random binary tree of bifurcations with random measured angles."""
    parents, places = [-1], [0, 0]
    for fork in range(1, count):
        parents.append(places.pop(rng.integers(len(places))))
        places += [fork, fork]
    angles = np.column_stack([np.sort(rng.uniform(0, 80, (count, 2))), rng.uniform(0, 90, count)])
    angles[rng.random(count) < missing, :2] = np.nan
    angles[rng.random(count) < missing, 2] = np.nan
    return SimpleNamespace(parents=np.array(parents), angles=angles)


def written_out_paths(forks):
    """The bifurcations from below the carina to each end branch."""
    paths = []
    for fork in range(1, len(forks.parents)):
        path = [fork]
        while forks.parents[path[0]] > 0:
            path.insert(0, forks.parents[path[0]])
        paths += [path] * (2 - np.count_nonzero(forks.parents == fork))
    return paths


def gaussian_densities(forks, model):
    """(N, R), leaving out missing angles."""
    return np.nanprod(norm.pdf(forks.angles[:, None], model.means_deg, model.stds_deg), axis=2)


def hmmlearn_twin(model):
    from hmmlearn.hmm import GaussianHMM

    twin = GaussianHMM(len(model), init_params="")
    twin.n_features = 3
    twin.startprob_, twin.transmat_ = model.start, model.transition
    twin.means_, twin.covars_ = model.means_deg, model.stds_deg**2
    return twin


def hmmlearn_rows(trees):
    """The angles along every path, one path after another, and the paths' lengths."""
    paths = [tree.angles[path] for tree in trees for path in written_out_paths(tree)]
    return np.concatenate(paths), [len(path) for path in paths]


def full_tree(model, rng, generations=7, uniform_roll=False):
    """A tree of 2 ** generations paths, built by turning each branch's frame (x across, y normal, z ahead)."""
    frames, tips, odds = Rotation.identity(1), np.array([[0.0, 0, 30]]), model.start[None]
    segments = [np.array([[0.0, 0, 0], [0, 0, 30]])]
    for generation in range(generations):
        rules = rng.multinomial(1, odds).argmax(axis=1)
        angles = rng.normal(model.means_deg[rules], model.stds_deg[rules])
        rolls = rng.uniform(0, 360, len(rules)) if uniform_roll else angles[:, 2]
        turns = np.column_stack([rolls.repeat(2), (angles[:, :2] * [-1, 1]).ravel()])
        frames = frames[np.arange(len(rules)).repeat(2)] * Rotation.from_euler("ZY", turns, degrees=True)
        starts = tips.repeat(2, axis=0)
        tips = starts + frames.apply([0, 0, 25 * 0.85**generation])
        segments += list(np.stack([starts, tips], axis=1))
        odds = (model.transition[rules] if generation else odds).repeat(2, axis=0)
    return Tree.from_branches((np.arange(len(segments)) - 1) // 2, segments)


def cohort(model, trees, seed=0, **options):
    """The measured bifurcations of some full trees."""
    rng = np.random.default_rng(seed)
    return [measure_bifurcations(full_tree(model, rng, **options)) for _ in range(trees)]


def box_lungs():
    """Two boxes far from the origin, labelled 1 and 2."""
    array = np.zeros((48, 40, 64), dtype=np.uint8)
    array[6:42, 6:34, 6:28], array[6:42, 6:34, 36:58] = 1, 2
    image = sitk.GetImageFromArray(array)
    image.SetSpacing((4, 4, 4))
    image.SetOrigin((300, -200, 500))
    return image
