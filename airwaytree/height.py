"""A subject's body height, which users give in manifests, on the command line and in the panel."""

from airwaytree.errors import InputError

POSSIBLE_CM = (30, 260)
ADULT_CM = (120, 220)


def check_height(height_cm: float | None) -> None:
    if height_cm is not None and not POSSIBLE_CM[0] <= height_cm <= POSSIBLE_CM[1]:
        raise InputError(f"{height_cm:g} is not a body height in centimetres. Write it like 172, or leave it out.")
