import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airwaytree.errors import InputError
from airwaytree.rules import assign_rules, bundled_model, read_model, write_model
from Testing.fuzzing import JSON_VALUES, NUMBERS, read_or_refuse
from Testing.rules.cohorts import random_forks, random_model

VERSION_1 = Path(__file__).with_name("model-v1.json")
TABLES = st.lists(st.lists(NUMBERS | st.floats(0, 180), min_size=3, max_size=3), min_size=2, max_size=2)


def changed(folder, **changes):
    path = folder / "mine.json"
    path.write_text(json.dumps(json.loads(VERSION_1.read_text()) | changes))
    return path


def test_version_1_opens():
    model = read_model(VERSION_1)
    assert model.emission == "gaussian"
    assert model.rule_table()["phi_sd_deg"] == [5, 8]
    assert model.transition_table() == {"from_rule": [0, 1], "to_rule_0": [0.7, 0.2], "to_rule_1": [0.3, 0.8]}


def test_round_trip(tmp_path):
    model = random_model(4, np.random.default_rng(0), "folded")
    write_model(tmp_path / "model.json", model)
    again = read_model(tmp_path / "model.json")
    for key in ("start", "transition", "means_deg", "stds_deg"):
        assert np.allclose(getattr(again, key), getattr(model, key), rtol=1e-14)


def test_rounded_probabilities_are_made_to_add_up(tmp_path):
    assert read_model(changed(tmp_path, start=[0.33, 0.66])).start == pytest.approx([1 / 3, 2 / 3])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"start": None}, '"start" must be a list'),
        ({"transition": [[0.7, 0.2], [0.3, 0.8]]}, 'each row of "transition" must add up to 1'),
        ({"means_deg": [[10, 20], [20, 40], [40, 80]]}, "2 rows of 3 numbers"),
        ({"stds_deg": [[5, 5, 0], [5, 5, 5]]}, "from 0.01"),
        ({"emission": "wrapped"}, "folded or gaussian"),
        ({"format_version": 2}, "Update"),
    ],
)
def test_a_bad_model_is_refused_by_name(tmp_path, changes, message):
    with pytest.raises(InputError, match=f"mine.json.*{message}"):
        read_model(changed(tmp_path, **changes))


@settings(max_examples=300)
@given(st.sampled_from(sorted(json.loads(VERSION_1.read_text()))), JSON_VALUES | TABLES)
def test_any_value_gives_a_usable_model_or_a_refusal(tmp_path_factory, key, value):
    if model := read_or_refuse(read_model, changed(tmp_path_factory.getbasetemp(), **{key: value})):
        assert np.isfinite(assign_rules(random_forks(9, np.random.default_rng(0)), model).log_likelihood)


def test_the_bundled_model_says_where_it_came_from():
    model = bundled_model()
    assert "ATM'22" in model.provenance["source"]
    low, high = model.provenance["intervals"]["means_deg"]
    assert ((low < model.means_deg) & (model.means_deg < high)).all()
    assert min(model.provenance["bic"], key=model.provenance["bic"].get) == str(len(model))
