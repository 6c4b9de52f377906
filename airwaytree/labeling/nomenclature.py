"""The one table of bronchus names: hierarchy, full names, synonyms and colours."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Literal

from airwaytree.errors import InputError

Level = Literal["central", "lobe", "trunk", "segment", "subsegment", "variant"]


@dataclass(frozen=True)
class Bronchus:
    code: str
    level: Level
    parent: str | None  # in the usual branching pattern
    full_name: str
    colour: str  # "#rrggbb"
    synonyms: tuple[str, ...] = ()
    snomed: str | None = None  # only where Slicer's own terminologies have one

    @property
    def rgb(self) -> tuple[float, float, float]:
        red, green, blue = bytes.fromhex(self.colour[1:])
        return red / 255, green / 255, blue / 255


# Each lobe has one of Okabe and Ito's colour-blind-safe hues, and its segments differ from each other in lightness.
_TABLE = [
    Bronchus("Trachea", "central", None, "trachea", "#b8b8b8", snomed="44567001"),
    Bronchus("RMB", "central", "Trachea", "right main bronchus", "#969696", snomed="70074004"),
    Bronchus("BI", "central", "RMB", "bronchus intermedius", "#cfcfcf", ("BronchInt",)),
    Bronchus("RUL", "lobe", "RMB", "right upper lobe bronchus", "#d55e00"),
    Bronchus("RB1", "segment", "RUL", "right upper lobe apical segment", "#8f3a00"),
    Bronchus("RB2", "segment", "RUL", "right upper lobe posterior segment", "#e8701a"),
    Bronchus("RB3", "segment", "RUL", "right upper lobe anterior segment", "#ffb98a"),
    Bronchus("RML", "lobe", "BI", "right middle lobe bronchus", "#e0cf2e", ("RB4+5",)),
    Bronchus("RB4", "segment", "RML", "right middle lobe lateral segment", "#f5ea61"),
    Bronchus("RB5", "segment", "RML", "right middle lobe medial segment", "#a89a12"),
    Bronchus("RLL", "lobe", "BI", "right lower lobe bronchus", "#0072b2"),
    Bronchus("RB6", "segment", "RLL", "right lower lobe superior segment", "#56b4e9"),
    Bronchus("RBT", "trunk", "RLL", "right lower lobe basal trunk", "#3b6f94", ("RB7+8+9+10",)),
    Bronchus("RB7", "segment", "RBT", "right lower lobe medial basal segment", "#c2e6fb"),
    Bronchus("RB8", "segment", "RBT", "right lower lobe anterior basal segment", "#003f6b"),
    Bronchus("RB9", "segment", "RBT", "right lower lobe lateral basal segment", "#97aefc"),
    Bronchus("RB10", "segment", "RBT", "right lower lobe posterior basal segment", "#1670cf"),
    Bronchus("RB*", "variant", "RBT", "right lower lobe subsuperior bronchus", "#5d8ca8"),
    Bronchus("TB", "variant", "Trachea", "tracheal bronchus", "#b5651d"),
    Bronchus("LMB", "central", "Trachea", "left main bronchus", "#7d7d7d", snomed="75245000"),
    Bronchus("LUL", "lobe", "LMB", "left upper lobe bronchus", "#cc79a7"),
    Bronchus("LUD", "trunk", "LUL", "left upper lobe upper division", "#b5628f", ("LB1+2+3",)),
    Bronchus("LB1+2", "segment", "LUD", "left upper lobe apicoposterior segment", "#8c2d66"),
    Bronchus("LB1", "segment", "LB1+2", "left upper lobe apical segment", "#631446"),
    Bronchus("LB2", "segment", "LB1+2", "left upper lobe posterior segment", "#b3488a"),
    Bronchus("LB3", "segment", "LUD", "left upper lobe anterior segment", "#f0a6cf"),
    Bronchus("Lingula", "trunk", "LUL", "left upper lobe lingular bronchus", "#d9a05b", ("LB4+5",)),
    Bronchus("LB4", "segment", "Lingula", "left upper lobe superior lingular segment", "#e69f00"),
    Bronchus("LB5", "segment", "Lingula", "left upper lobe inferior lingular segment", "#ffe0a3"),
    Bronchus("LLL", "lobe", "LMB", "left lower lobe bronchus", "#009e73"),
    Bronchus("LB6", "segment", "LLL", "left lower lobe superior segment", "#52d6ad"),
    Bronchus("LBT", "trunk", "LLL", "left lower lobe basal trunk", "#3d8570", ("LLB", "LB7+8+9+10")),
    Bronchus("LB7+8", "segment", "LBT", "left lower lobe anteromedial basal segment", "#00543d"),
    Bronchus("LB7", "segment", "LB7+8", "left lower lobe medial basal segment", "#7f9c3a"),
    Bronchus("LB8", "segment", "LB7+8", "left lower lobe anterior basal segment", "#0a4547"),
    Bronchus("LB9", "segment", "LBT", "left lower lobe lateral basal segment", "#bdf2df"),
    Bronchus("LB10", "segment", "LBT", "left lower lobe posterior basal segment", "#0b9468"),
    Bronchus("LB*", "variant", "LBT", "left lower lobe subsuperior bronchus", "#62a391"),
]
_SUBSEGMENT_LETTERS = ("a", "b", "c", "a+b", "b+c", "a+c")
_TABLE += [
    Bronchus(
        segment.code + letters, "subsegment", segment.code, f"{segment.full_name}, subsegment {letters}", segment.colour
    )
    for segment in _TABLE
    if segment.level == "segment" and segment.code not in ("LB1", "LB2", "LB7+8")
    for letters in _SUBSEGMENT_LETTERS
]

BRONCHI = {bronchus.code: bronchus for bronchus in _TABLE}
LOBES = tuple(b.code for b in _TABLE if b.level == "lobe")
SEGMENTS = tuple(b.code for b in _TABLE if b.level == "segment")
# A bronchus has the same value in every case, so that label maps can be compared.
VALUES = {code: value for value, code in enumerate((c for c, b in BRONCHI.items() if b.level != "subsegment"), 1)}
BRONCHUS_SNOMED = "955009"


def lineage(code: str) -> list[str]:
    """The bronchi from the trachea down to this one, in the usual branching pattern."""
    parent = BRONCHI[code].parent
    return [*lineage(parent), code] if parent else [code]


@cache
def lobe_of(code: str) -> str | None:
    return next((above for above in lineage(code) if above in LOBES), None)


def describe(code: str) -> str:
    """The code with its full name, as people should see it: "RB6, right lower lobe superior segment"."""
    return code if code == "Trachea" else f"{code}, {BRONCHI[code].full_name}"


def _folded(text: str) -> str:
    compact = re.sub(r"[\s_-]", "", text.casefold())
    return re.sub(r"^([lr])(?=[\d*])", r"\1b", compact)  # R6 for RB6


_SPELLINGS = {_folded(text): b.code for b in _TABLE for text in (b.code, b.full_name, describe(b.code), *b.synonyms)}


def parse(text: str) -> str:
    """The code for a name as a user may write it: "rb 6", "R6" and the full name all give "RB6"."""
    try:
        return _SPELLINGS[_folded(str(text))]
    except KeyError:
        choices = ", ".join(b.code for b in _TABLE if b.level != "subsegment")
        raise InputError(f"{text!r} is not a bronchus name. Use one of {choices}, or a subsegment like RB1a.") from None
