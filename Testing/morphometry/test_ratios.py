from dataclasses import replace

import numpy as np
import pytest

from airwaytree.images import rasterise, read_mask
from airwaytree.morphometry import measure_branches
from airwaytree.morphometry.ratios import measure_ratios
from airwaytree.study import airway_to_lung_ratio, analyze, ratios_of
from airwaytree.synthetic import synthetic_airways
from Testing.morphometry.reslicing import resliced

AIRWAYS = synthetic_airways()
TREE, NAMES = AIRWAYS.tree, AIRWAYS.columns["name"]
VOLUME = 170.0**3


def without(*lost):
    return [None if name and name.startswith(lost) else name for name in NAMES]


def test_the_default_is_the_geometric_mean_at_19_sites():
    diameters = dict(zip(NAMES, measure_branches(TREE).diameters, strict=True))
    segments = ["RB1", "RB4", "RB10", "LB1+2", "LB10"]
    sites = [diameters[code] for code in ["Trachea", "RMB", "LMB", "BI", "RUL", "RML", "RLL", "LUL", "LLL", *segments]]
    sites += [np.mean([diameters[code + c] for c in "abc" if code + c in diameters]) for code in segments]
    assert measure_ratios(TREE, NAMES, VOLUME).named_sites == pytest.approx(np.prod(sites) ** (1 / 19) / 170)


def test_a_lacking_site_counts_in_proportion_and_a_lacking_lobe_empties_the_ratio():
    whole = measure_ratios(TREE, NAMES, VOLUME).named_sites
    for lost in ("Trachea", "RB4"):  # merely leaving them out would move it by 5% or more
        assert measure_ratios(TREE, without(lost), VOLUME).named_sites == pytest.approx(whole, rel=0.02)
    lobectomy = measure_ratios(TREE, without("RML", "RB4"), VOLUME)
    assert lobectomy.named_sites is None and "RML, RB4, the subsegments of RB4" in lobectomy.notes[0].message


def test_a_tree_without_radii_has_no_ratio():
    ratios = measure_ratios(replace(TREE, radii=TREE.radii * np.nan), NAMES, VOLUME)
    assert (ratios.named_sites, ratios.generations, len(ratios.reasons)) == (None, None, 2)


def test_thicker_slices_leave_each_ratio_as_it_was_or_empty():
    mask = read_mask(rasterise(TREE.simplified(TREE.generations <= 7)[0], (0.7, 0.7, 0.5)))
    thin, usual, thick = (ratios_of(analyze(resliced(mask, mm)), VOLUME) for mm in (0.5, 1.5, 3))
    assert thin.generations == pytest.approx(measure_ratios(TREE, NAMES, VOLUME).generations, rel=0.03)
    assert usual.named_sites == pytest.approx(thin.named_sites, rel=0.03)
    assert (usual.generations, usual.notes) == (None, []) and "no measurable diameter" in usual.reasons[0]
    assert (thick.named_sites, thick.generations) == (None, None)


def test_one_pinched_site_hardly_moves_the_ratio():
    pinched = replace(TREE, radii=np.where(TREE.point_branches == NAMES.index("RB1"), 0.3, TREE.radii))
    whole, flawed = (measure_ratios(tree, NAMES, VOLUME).named_sites for tree in (TREE, pinched))
    assert 0.96 < flawed / whole < 1


def test_tracing_two_forks_as_one_hardly_moves_the_papers_form():
    trunk = NAMES.index("BI")
    parents = np.where(TREE.parents == trunk, TREE.parents[trunk], TREE.parents)
    merged, _ = replace(TREE, parents=parents).simplified(np.arange(len(TREE)) != trunk)
    apart, as_one = (airway_to_lung_ratio(tree, VOLUME) for tree in (TREE, merged))
    assert as_one == pytest.approx(apart, rel=0.03)


def test_a_segment_without_a_common_stem_counts_as_the_bronchus_that_would_feed_it():
    stemless = [None if name in ("RB1", "RB4", "LB1+2") else name for name in NAMES]
    whole = measure_ratios(TREE, NAMES, VOLUME).named_sites
    assert measure_ratios(TREE, stemless, VOLUME).named_sites == pytest.approx(whole, rel=0.02)
