"""What the tubes' colours can stand for. The scales are fixed, so that cases can be compared by eye."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from airwaytree.arrays import Floats, Indices, unit
from airwaytree.labeling.nomenclature import BRONCHI
from airwaytree.scene.i18n import tr as _
from airwaytree.study import Analysis

Rgb = Sequence[float]
GREY = (0.72, 0.72, 0.72)
OKABE_ITO = np.reshape(list(bytes.fromhex("0072b2 e69f00 009e73 cc79a7 f0e442 d55e00 56b4e9")), (-1, 3)) / 255
_VIRIDIS = np.reshape(list(bytes.fromhex("440154 3b528b 21918c 5ec962 fde725")), (-1, 3)) / 255


@dataclass(frozen=True, eq=False)
class Colouring:
    key: str
    title: str
    legend: list[tuple[str, Rgb]]  # each class's label and colour
    classes: Indices  # per branch


def by_rule(analysis: Analysis) -> Colouring:
    """The rule of the bifurcation at each branch's distal end, as in the tables."""
    count = len(analysis.model)
    colours = OKABE_ITO[:count] if count <= len(OKABE_ITO) else _ramp(count)
    legend = [(str(rule), rgb) for rule, rgb in enumerate(colours)]
    classes = [count if rule is None else rule for rule in analysis.branch_rules()]
    return Colouring("rule", _("Rule"), [*legend, (_("none"), GREY)], np.array(classes))


def by_generation(analysis: Analysis) -> Colouring:
    labels = [*map(str, range(12)), "12+"]
    legend = list(zip(labels, _ramp(len(labels)), strict=True))
    return Colouring("generation", _("Generation"), legend, analysis.tree.generations.clip(max=12))


def by_diameter(analysis: Analysis) -> Colouring:
    return _binned("diameter", _("Diameter, mm"), analysis.branches.diameters, (1.5, 2, 2.5, 3, 4, 5, 7, 10, 14))


def by_angle(analysis: Analysis) -> Colouring:
    """How far each branch turns from its parent, chord to chord: one of its bifurcation's two alphas."""
    tree, index = analysis.tree.simplified()
    chords = unit(tree.ends - tree.starts)
    angles = np.degrees(np.arccos(np.einsum("ij,ij->i", chords, chords[tree.parents]).clip(-1, 1)))
    angles[0] = np.nan
    return _binned("angle", _("Angle, deg"), angles[index], range(10, 90, 10))


def by_lobe(analysis: Analysis) -> Colouring:
    return _named("lobe", _("Lobe"), analysis.naming.lobes)


def by_segment(analysis: Analysis) -> Colouring:
    return _named("segment", _("Segment"), analysis.naming.segments)


Colourings = dict[str, Callable[[Analysis], Colouring]]  # the first is the default
RULE_COLOURINGS: Colourings = {"rule": by_rule, "generation": by_generation, "diameter": by_diameter, "angle": by_angle}
NAME_COLOURINGS: Colourings = {"segment": by_segment, "lobe": by_lobe}


def _named(key: str, title: str, territories: Sequence[str | None]) -> Colouring:
    codes = [code for code in reversed(BRONCHI) if code in set(territories)]  # a legend reads from the bottom up
    legend: list[tuple[str, Rgb]] = [(_("none"), GREY), *((code, BRONCHI[code].rgb) for code in codes)]
    return Colouring(key, title, legend, np.array([codes.index(code) + 1 if code else 0 for code in territories]))


def _binned(key: str, title: str, values: Floats, edges: Sequence[float]) -> Colouring:
    labels = [f"< {edges[0]}", *(f"{low} - {high}" for low, high in pairwise(edges)), f"{edges[-1]}+"]
    legend = [(_("unknown"), GREY), *zip(labels, _ramp(len(labels)), strict=True)]
    return Colouring(key, title, legend, np.where(np.isnan(values), 0, 1 + np.digitize(values, edges)))


def _ramp(count: int) -> list[Rgb]:
    steps = np.linspace(0, len(_VIRIDIS) - 1, count)
    return np.column_stack([np.interp(steps, range(len(_VIRIDIS)), channel) for channel in _VIRIDIS.T]).tolist()
