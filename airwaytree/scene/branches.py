"""Branches as users refer to them."""

import numpy as np

from airwaytree.errors import InputError
from airwaytree.labeling.naming import SURE
from airwaytree.labeling.nomenclature import BRONCHI, describe, lineage, parse
from airwaytree.scene.i18n import tr as _
from airwaytree.study import Analysis

Branch = int | str  # a number from a table's "branch" column, or the name that the branch has now

_PLACE_IN_TABLE = {code: place for place, code in enumerate(BRONCHI)}
ANATOMICAL_ORDER = sorted(  # the nomenclature's order, with each subsegment moved up to its segment
    BRONCHI, key=lambda code: _PLACE_IN_TABLE[lineage(code)[-2] if BRONCHI[code].level == "subsegment" else code]
)


def stems(analysis: Analysis) -> list[int]:
    """The first branch of each named bronchus, in anatomical order."""
    names, parents = analysis.naming.names, analysis.tree.parents
    firsts = [(name, b) for b, name in enumerate(names) if name and (b == 0 or names[parents[b]] != name)]
    return [branch for _name, branch in sorted(firsts, key=lambda first: ANATOMICAL_ORDER.index(first[0]))]


def is_doubtful(analysis: Analysis, branch: int) -> bool:
    return bool(analysis.naming.confidence[branch] < SURE and not analysis.naming.pinned[branch])


def possible_names(analysis: Analysis, branch: int) -> list[str]:
    """The names of the lung that a branch lies in, or all of them for a main bronchus or where no lung is named."""
    above = (analysis.naming.names[ancestor] for ancestor in analysis.tree.path_to(branch)[:-1])
    lung = next(filter(None, map(_lung_of, filter(None, above))), None)
    return [code for code in ANATOMICAL_ORDER if lung in (None, _lung_of(code))]


def _lung_of(code: str) -> str | None:
    return next((main for main in ("RMB", "LMB") if main in lineage(code)), None)


def whole_bronchus(analysis: Analysis, branch: int) -> list[int]:
    """A branch, and those that carry its name on past side branches."""
    names, parts = analysis.naming.names, [branch]
    while names[branch] and (same := [b for b in analysis.tree.children[parts[-1]] if names[b] == names[branch]]):
        parts.append(same[0])
    return parts


def index_of(analysis: Analysis, branch: Branch) -> int:
    if isinstance(branch, str):
        matches = [stem for stem in stems(analysis) if analysis.naming.names[stem] == parse(branch)]
        if len(matches) != 1:
            several = _("Several branches are named {name}. Choose one by its row or its number.")
            raise InputError(
                (several if matches else _("No branch is named {name}.")).format(name=describe(parse(branch)))
            )
        return matches[0]
    if branch not in analysis.tree.ids:
        raise InputError(_("The tree has no branch number {number}.").format(number=branch))
    return int(np.flatnonzero(analysis.tree.ids == branch)[0])
