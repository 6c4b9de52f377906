"""Remarks about a command's inputs."""

import sys
from collections.abc import Iterable

from airwaytree.tree import Note


def tell(notes: Iterable[Note], case: str = "") -> None:
    for note in notes:
        print(f"{case}: {note.message}" if case else note.message, file=sys.stderr)
