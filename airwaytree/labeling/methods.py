"""The two ways to run the hierarchical search: as published, and our default."""

from collections.abc import Mapping
from dataclasses import dataclass

from airwaytree.labeling.territories import CODES, PARTS


@dataclass(frozen=True)
class Step:
    """Divides one bronchus's region among its parts."""

    parts: tuple[str, ...]
    generations: int = 1000  # how far below the bronchus their stems are looked for
    leftovers_to: str | None = None  # the part whose own step also searches the subtrees that this one left unnamed


@dataclass(frozen=True)
class Method:
    name: str
    steps: Mapping[str, Step]
    aligned: bool  # in atlas space with straight branches, or else in the scanner's axes and scaled by body height
    strict: bool  # exactly one stem for every part, or no names from that step down
    stems_tried: int  # for each part
    hypotheses: int  # carried into the steps below
    evidence_weight: float  # of each branch's log probability of being in its segment; the rest are in these units
    geodesic_weight: float  # for being twice as far from the atlas as its own trees are
    stem_cost: float  # for every stem, so that a part gets a second only on good evidence
    presence_bonus: float  # for every part that is found


# Algorithm 3. The paper's RLL and LLB are the basal trunks, here RBT and LBT.
PAPER = Method(
    name="paper",
    steps={
        "Trachea": Step(("LMB", "RMB"), 3),
        "RMB": Step(("RUL", "BI"), 2, leftovers_to="RUL"),
        "LMB": Step(("LB6", "LBT", "LUL"), 2),
        "RUL": Step(("RB1", "RB2", "RB3"), 2),
        "BI": Step(("RB4", "RB5", "RBT", "RB6"), 2),
        "LBT": Step(("LB7", "LB8", "LB9", "LB10"), 2),
        "LUL": Step(("LB1", "LB2", "LB3", "Lingula"), 3),
        "RBT": Step(("RB7", "RB8", "RB9", "RB10"), 3),
        "Lingula": Step(("LB4", "LB5"), 2),
    },
    aligned=False,
    strict=True,
    stems_tried=20,  # three generations hold 14 branches; only many-way forks make more
    hypotheses=1,
    evidence_weight=0,
    geodesic_weight=1,
    stem_cost=1000,  # only a pinned name outweighs it
    presence_bonus=1000,
)

DEFAULT = Method(
    name="default",
    steps={CODES[whole]: Step(tuple(CODES[part] for part in parts)) for whole, parts in enumerate(PARTS) if parts},
    aligned=True,
    strict=False,
    stems_tried=3,
    hypotheses=3,
    evidence_weight=1,
    geodesic_weight=3,
    stem_cost=1,
    presence_bonus=3,
)

METHODS = {method.name: method for method in (DEFAULT, PAPER)}

REFERENCE_HEIGHT_CM = 170.0


def paper_scale(height_cm: float | None) -> float:
    """The paper's one normalisation. A person whose height is not known counts as being of the reference height."""
    return REFERENCE_HEIGHT_CM / (height_cm or REFERENCE_HEIGHT_CM)
