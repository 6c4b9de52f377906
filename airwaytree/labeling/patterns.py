"""The branching pattern in words, variant bronchi, and which bronchi were found."""

from itertools import combinations

import numpy as np

from airwaytree.labeling.anatomy import FUSED, PAIRS, Anatomy, headings
from airwaytree.labeling.nomenclature import BRONCHI, lineage, lobe_of
from airwaytree.labeling.territories import CODES, TRACHEA

PRESENT, NOT_FOUND, NOT_ASSESSABLE = "present", "not found in the segmentation", "not assessable"
LISTED = tuple(b.code for b in BRONCHI.values() if b.level not in ("subsegment", "trunk"))

_SHORTEST_STEM_MM = 3.0  # two forks closer than this read as one
_SUBSUPERIOR_DROP_MM = 5.0
_UNVALIDATED = "This finding is not validated: no labelled data has such bronchi."


def variant_bronchi(anatomy: Anatomy, pins: dict[int, str]) -> dict[int, str]:
    """Branches that are subsuperior (RB*, LB*) or tracheal (TB) bronchi."""
    tree, territories = anatomy.tree, anatomy.territories
    forwards = headings(tree)[:, 1]
    variants = {}
    for segment, (_, *others) in anatomy.stems.items():
        superior = anatomy.stems.get(f"{segment[:2]}6")
        if superior is None or segment[2:] not in ("6", "9", "10"):
            continue
        for stem in others:
            drop = tree.starts[superior[0], 2] - tree.starts[stem, 2]
            if drop > _SUBSUPERIOR_DROP_MM and forwards[stem] < -0.3:  # below B6, and heading backwards
                variants[stem] = f"{segment[:2]}*"
    carina = max((b for b, name in enumerate(anatomy.names) if name == "Trachea"), default=0)
    for branch in np.flatnonzero(np.isin(tree.parents, tree.path_to(carina)[:-1])):
        above_carina = np.linalg.norm(tree.ends[carina] - tree.starts[branch]) > _SHORTEST_STEM_MM
        if lobe_of(CODES[territories[branch]]) in ("RUL", "LUL") and above_carina and territories[carina] == TRACHEA:
            variants[int(branch)] = "TB"
    return {branch: code for branch, code in (variants | pins).items() if BRONCHI[code].level == "variant"}


def presence(anatomy: Anatomy, variants: dict[int, str]) -> dict[str, str]:
    """A mask cannot prove absence. A bronchus is "not found" only where the tree goes past its usual origin."""
    codes = {CODES[territory] for territory in anatomy.territories} | set(anatomy.stems)
    found = {above for code in codes for above in lineage(code)} | set(variants.values())
    if anatomy.territories[0] != TRACHEA:
        found -= set(lineage(CODES[anatomy.territories[0]])[:-1])
    passed = {BRONCHI[code].parent for code in found} & found

    def status(code: str) -> str:
        if code in found:
            return PRESENT
        origin = BRONCHI[code].parent
        while origin and BRONCHI[origin].level == "trunk" and origin not in found:
            origin = BRONCHI[origin].parent
        return NOT_FOUND if origin in passed else NOT_ASSESSABLE

    return {code: status(code) for code in LISTED}


def pattern(anatomy: Anatomy, variants: dict[int, str], statuses: dict[str, str]) -> tuple[str, ...]:
    stems = {code: own[0] for code, own in anatomy.stems.items()}
    sentences = [_three_way(anatomy, stems, "Right upper lobe", ("RB1", "RB2", "RB3"))]
    if all(code in stems for code in ("LB1", "LB2", "LB3")):
        sentences.append(_three_way(anatomy, stems, "Left upper division", ("LB1", "LB2", "LB3")))
    elif len(anatomy.stems.get("LB1+2", ())) == 1 and "LB3" in stems:
        sentences.append("Left upper division: a common stem LB1+2, and LB3 (usual anatomy).")
    for pair, (first, second) in PAIRS.items():
        if first in stems and second in stems:
            sentences.append(f"{first} and {second} are bronchi of their own. {_UNVALIDATED}")
        elif pair == "LB7+8" and len(anatomy.stems.get(pair, ())) == 1:
            sentences.append("Left lower lobe: a common stem LB7+8 (usual anatomy).")
    for branch, code in variants.items():
        supplies = anatomy.segments[branch] or CODES[anatomy.territories[branch]]
        sentences.append(f"A {BRONCHI[code].full_name} ({code}) leads to the territory of {supplies}. {_UNVALIDATED}")
    if several := [code for code, own in anatomy.stems.items() if len(set(own) - set(variants)) > 1]:
        sentences.append(f"Supplied by more than one bronchus: {', '.join(sorted(several, key=LISTED.index))}.")
    missing = [code for code in LISTED if statuses[code] == NOT_FOUND and BRONCHI[code].level != "variant"]
    if missing := [code for code in missing if code not in FUSED]:
        sentences.append(f"Not found in the segmentation (absent, plugged or missed): {', '.join(missing)}.")
    return tuple(filter(None, sentences))


def _three_way(anatomy: Anatomy, stems: dict[str, int], place: str, codes: tuple[str, str, str]) -> str | None:
    """Whether three segmental bronchi arise together, or two of them share a stem."""
    if not all(code in stems for code in codes):
        return None
    tree = anatomy.tree
    paths = {code: set(tree.path_to(stems[code])) for code in codes}
    common = set.intersection(*paths.values())
    for one, other in combinations(codes, 2):
        if tree.lengths[list(paths[one] & paths[other] - common)].sum() > _SHORTEST_STEM_MM:
            (third,) = set(codes) - {one, other}
            usual = " (usual anatomy)" if (one, other) == PAIRS["LB1+2"] else ""
            return f"{place}: a common stem {one}+{other[2:]}, and {third}{usual}."
    return f"{place}: a trifurcation into {codes[0]}, {codes[1]} and {codes[2]}."
