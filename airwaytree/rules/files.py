"""model.json."""

from pathlib import Path
from typing import Any

import numpy as np

from airwaytree.arrays import Floats
from airwaytree.errors import InputError
from airwaytree.rules.model import EMISSIONS, MAX_RULES, RuleModel
from airwaytree.storage import json_text, parse_json, read_json, write_json

FORMAT_VERSION = 1
BUNDLED_MODEL = Path(__file__).parents[1] / "data" / "rules" / "model.json"
_ROUNDING_SLACK = 0.03  # probabilities copied from a printed table rarely add up to exactly one


def bundled_model() -> RuleModel:
    """The provisional human model that ships with the package."""
    return read_model(BUNDLED_MODEL)


def write_model(path: str | Path, model: RuleModel) -> None:
    write_json(Path(path), _to_document(model))


def read_model(path: str | Path) -> RuleModel:
    return _model_in(read_json(Path(path), "model", FORMAT_VERSION), Path(path).name)


def model_to_text(model: RuleModel) -> str:
    return json_text(_to_document(model))


def model_from_text(text: str, source: str) -> RuleModel:
    return _model_in(parse_json(text, source, "model", FORMAT_VERSION), source)


def _to_document(model: RuleModel) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "emission": model.emission,
        "start": model.start.tolist(),
        "transition": model.transition.tolist(),
        "means_deg": model.means_deg.tolist(),
        "stds_deg": model.stds_deg.tolist(),
        "provenance": model.provenance,
    }


def _model_in(document: dict[str, Any], source: str) -> RuleModel:
    try:
        return _from_document(document)
    except InputError as error:
        raise InputError(f"{source} is not a valid rule model: {error}. `airwaytree fit` writes one.") from error


def _from_document(document: dict[str, Any]) -> RuleModel:
    start = document.get("start")
    if not isinstance(start, list) or not 1 <= len(start) <= MAX_RULES:
        raise InputError(f'"start" must be a list of 1 to {MAX_RULES} probabilities')
    emission, provenance = document.get("emission", "folded"), document.get("provenance") or {}
    if emission not in EMISSIONS:
        raise InputError(f'"emission" must be {" or ".join(EMISSIONS)}')
    if not isinstance(provenance, dict):
        raise InputError('"provenance" must be an object')
    rules = len(start)
    return RuleModel(
        start=_probabilities(document, "start", (rules,)),
        transition=_probabilities(document, "transition", (rules, rules)),
        means_deg=_numbers(document, "means_deg", (rules, 3), -180, 180),
        stds_deg=_numbers(document, "stds_deg", (rules, 3), 0.01, 180),
        emission=emission,
        provenance=provenance,
    )


def _probabilities(document: dict[str, Any], key: str, shape: tuple[int, ...]) -> Floats:
    values = _numbers(document, key, shape, 0, 1)
    totals = values.sum(axis=-1, keepdims=True)
    if np.abs(totals - 1).max() > _ROUNDING_SLACK:
        raise InputError(f'{"each row of " * (len(shape) > 1)}"{key}" must add up to 1')
    return values / totals


def _numbers(document: dict[str, Any], key: str, shape: tuple[int, ...], low: float, high: float) -> Floats:
    expected = f'"{key}" must be {" rows of ".join(map(str, shape))} numbers from {low:g} to {high:g}'
    try:
        values = np.array(document.get(key), dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(expected) from error
    if values.shape != shape or not ((values >= low) & (values <= high)).all():
        raise InputError(expected)
    return values
