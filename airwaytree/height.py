"""A subject's body height, which users give in manifests, on the command line and in the panel."""

from airwaytree.errors import InputError
from airwaytree.tree import Note

_POSSIBLE_CM = (30, 260)
_ADULT_CM = (120, 220)


def is_possible_height(height_cm: float | None) -> bool:
    return height_cm is None or _POSSIBLE_CM[0] <= height_cm <= _POSSIBLE_CM[1]


def check_height(height_cm: float | None) -> None:
    if not is_possible_height(height_cm):
        raise InputError(f"{height_cm:g} is not a body height in centimetres. Write it like 172, or leave it out.")


def height_notes(height_cm: float | None) -> list[Note]:
    if height_cm is None or _ADULT_CM[0] <= height_cm <= _ADULT_CM[1]:
        return []
    message = (
        f"A height of {height_cm:g} cm is implausible for an adult, and the paper's method scales the tree by it. "
        "Check that it is in centimetres, not inches."
    )
    return [Note("implausible-height", message)]
