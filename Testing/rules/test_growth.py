import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.distance import cdist

from airwaytree.centerline import extract_tree
from airwaytree.errors import InputError
from airwaytree.growth import fit_termination_weights, grow_tree, observe_terminations
from airwaytree.growth.experiments import BASELINE, EXPERIMENTS
from airwaytree.growth.growing import PAPER_WEIGHTS
from airwaytree.growth.space import GrowthSpace, Perception, built_in_lungs
from airwaytree.growth.termination import PRIORS, Terminations
from airwaytree.images import rasterise, read_mask
from airwaytree.labeling import name_bronchi
from airwaytree.labeling.nomenclature import LOBES, SEGMENTS
from airwaytree.morphometry import measure_bifurcations
from airwaytree.rules import bundled_model, fit_rules
from airwaytree.rules.emissions import as_measured
from airwaytree.rules.metrics import parameter_errors
from Testing.rules.cohorts import THREE_RULES, box_lungs


@pytest.fixture(scope="module")
def baseline():
    return EXPERIMENTS[0].grow(120, seed=0)


@pytest.mark.parametrize("seed", range(3))
def test_measuring_a_grown_tree_gives_the_drawn_angles(seed):
    whole = grow_tree(THREE_RULES, seed=seed, noise=0.5)
    for grown in (whole, whole.without_contacts()):
        measured = measure_bifurcations(grown.tree)
        assert (measured.parents == grown.forks.parents).all()
        assert np.allclose(measured.angles[1:], as_measured(grown.forks.angles[1:]), atol=1e-4)


def test_draws_follow_the_model(baseline):
    forks = [tree.forks for tree in baseline[0]]
    rules, angles = np.concatenate([f.rules for f in forks]), np.concatenate([f.angles for f in forks])
    stays = np.concatenate([(f.rules == f.rules[f.parents])[f.parents > 0] for f in forks])
    assert stays.mean() == pytest.approx(0.7, abs=0.02)
    assert np.allclose(angles[rules == 1].mean(axis=0), [20, 40, 80], atol=0.25)
    assert np.allclose(angles[rules == 1].std(axis=0), 5, atol=0.25)
    assert np.mean([len(f.rules) for f in forks]) == pytest.approx(103, abs=5)


def test_noise_shifts_the_roll_by_its_size_times_the_depth():
    grown = grow_tree(BASELINE, noise=2.0, human=False)
    depths = grown.tree.generations[grown.tree.child_counts > 0][1:]
    shifts = grown.forks.angles[1:, 2] - BASELINE.means_deg[grown.forks.rules[1:], 2]
    assert shifts @ depths / (depths @ depths) == pytest.approx(2, abs=0.1)


def test_features_at_a_flat_wall():
    inside = np.zeros((80, 80, 80), dtype=bool)
    inside[12:68, 12:68, 12:41] = True  # its top is at z = 121.5
    perception = Perception(GrowthSpace(inside, np.zeros(3)))
    tips, chords = np.array([[120, 120, 91.5], [60, 60, 200.0]]), np.array([[0, 0, 20.0]] * 2)
    part_way, outside = perception.advance(tips, chords, generation=4)
    # The cone is 40 high, and the wall 30 ahead. The tip's own 15 mm of room is a spherical sector.
    sector = 2 * (1 - 0.5**0.5) * (15 / 40) ** 3
    assert np.allclose(part_way, [1 - (30 / 40) ** 3, sector, 1, 0.6], atol=0.03)
    assert np.allclose(outside, [1, 0, 0, 0.6])


@pytest.mark.parametrize("prior", PRIORS)
def test_termination_weights_are_recovered(baseline, prior):
    training, test = ([tree.terminations for tree in trees] for trees in baseline)
    weights = fit_termination_weights(training, prior)
    assert np.abs(weights - PAPER_WEIGHTS).mean() < 0.02
    assert Terminations.pooled(test).accuracy(weights) > 0.99


def test_each_prior_gives_its_own_optimum():
    from scipy.optimize import minimize

    rng = np.random.default_rng(0)
    features = rng.normal(size=(30, 4))
    continued = features @ [2, -1, 0.2, 0] + rng.logistic(size=30) > 0
    penalties = {"none": lambda w: 0, "gaussian": lambda w: w @ w / 2, "laplace": lambda w: abs(w).sum()}
    for prior, penalty in penalties.items():

        def loss(w, penalty=penalty):
            chance = 1 / (1 + np.exp(-features @ w))
            return penalty(w) - np.log(np.where(continued, chance, 1 - chance)).sum()

        best = minimize(loss, np.ones(4), method="Powell", tol=1e-9).x
        found = fit_termination_weights([Terminations(features, continued)], prior)
        assert np.allclose(found, best / np.linalg.norm(best), atol=2e-3)


def test_replaying_a_tree_sees_what_growing_it_saw():
    lung = read_mask(box_lungs(), "1-")
    grown = grow_tree(BASELINE, lung)
    seen = observe_terminations(grown.tree, lung)
    assert np.allclose(seen.features, grown.terminations.features)
    assert (seen.continued == grown.terminations.continued).all()


@pytest.mark.parametrize(("labels", "orientation"), [("1-", "LPS"), ("1-", "IRA"), ("1", "RAS"), ("2", "PSL")])
def test_trees_grow_in_the_lungs_of_a_mask(labels, orientation):
    image = box_lungs()
    tree = grow_tree(THREE_RULES, read_mask(sitk.DICOMOrient(image, orientation), labels)).tree
    forks = tree.ends[(tree.child_counts > 0) & (tree.generations > 0)] * [-1, -1, 1]
    found = [image[image.TransformPhysicalPointToIndex(fork.tolist())] for fork in forks]
    assert len(found) > 40
    assert np.count_nonzero(found) > 0.98 * len(found)
    assert set(found) - {0} == ({1, 2} if labels == "1-" else {int(labels)})


def test_without_contacts_no_two_unrelated_branches_touch():
    def touching(tree):
        points = tree.points_at(np.linspace(0, 1, 9))
        gaps = cdist(*[points.reshape(-1, 3)] * 2).reshape(len(tree), 9, len(tree), 9).min(axis=(1, 3))
        gaps -= np.add.outer(tree.radii[::2], tree.radii[::2])
        is_child = np.equal.outer(tree.parents, np.arange(len(tree)))
        return ((gaps < 1) & ~(is_child | is_child.T | np.equal.outer(tree.parents, tree.parents))).any()

    grown = grow_tree(THREE_RULES, built_in_lungs(True, 0.75))
    assert touching(grown.tree)
    assert not touching(grown.without_contacts().tree)


def test_closed_loop_through_masks_recovers_the_means():
    lungs = built_in_lungs(scale=0.75)
    masks = (rasterise(grow_tree(BASELINE, lungs, seed, human=False).without_contacts().tree, 0.5) for seed in range(3))
    fit = fit_rules([measure_bifurcations(extract_tree(mask)) for mask in masks], 2)
    assert parameter_errors(BASELINE, fit.model).means_deg.max() < 2


def test_endless_growth_and_wrong_masks_are_refused():
    with pytest.raises(InputError, match="limit of 50000 branches"):
        grow_tree(BASELINE, weights=(1, 1, 1, 0))
    with pytest.raises(InputError, match="not a plausible lung"):
        grow_tree(BASELINE, read_mask(box_lungs()[8:12, 8:12, 8:12], "1-"))
    with pytest.raises(InputError, match="same scan"):
        observe_terminations(grow_tree(BASELINE).tree, read_mask(box_lungs(), "1-"))


def test_termination_weights_of_a_real_tree(real_data):
    folder = real_data / "with-lobes" / "medrad-1"
    lobes = [sitk.ReadImage(folder / f"{lobe}.nii.gz") > 0 for lobe in ("RUL", "RML", "RLL", "LUL", "LLL")]
    seen = observe_terminations(extract_tree(folder / "airway.nii.gz"), read_mask(sitk.NaryMaximum(lobes), "1-"))
    assert seen.accuracy(fit_termination_weights([seen], "gaussian")) > 0.65  # half of all branches end


@pytest.mark.parametrize("seed", range(3))
def test_a_grown_tree_has_five_lobes_and_segmental_bronchi_of_real_calibre(seed):
    tree = grow_tree(bundled_model(), seed=seed).tree
    naming = name_bronchi(tree)
    assert set(naming.lobes) - {None} == set(LOBES)
    assert (
        3.5
        < np.median(
            [2 * radius for radius, name in zip(tree.mean_radii, naming.names, strict=True) if name in SEGMENTS]
        )
        < 6
    )
