"""What commands print: remedies in the command's words, remarks, and progress."""

import argparse
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airwaytree.tree import Note

REMEDIES = {
    "labels": "Choose with --labels, or in a manifest's labels column.",
    "root": "Give the top of the trachea with --root.",
    "orientation": "Say how the subject lies with --orientation.",
    "dicom": "Give its DICOM folder with --ct.",
    "atlas": "Give that atlas to analyze with --atlas.",
}


def tell(notes: Iterable["Note"], case: str = "") -> None:
    for note in notes:
        print(f"{case}: {note.message}" if case else note.message, file=sys.stderr)


def add_progress(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--progress-lines", action="store_true", help="print 'progress DONE TOTAL MESSAGE' lines")


def progress(arguments: argparse.Namespace) -> Callable[[int, int, str], None]:
    """A function to call with the steps done, their total and a message."""
    return _print_line if arguments.progress_lines else _Bar()


def _print_line(done: int, total: int, message: str) -> None:
    print("progress", done, total, *message.encode("ascii", "backslashreplace").decode().split(), flush=True)


class _Bar:
    """Appears at the first step that leaves more to do, and only on a terminal."""

    def __init__(self) -> None:
        self._bar: Any = None

    def __call__(self, done: int, total: int, message: str) -> None:
        if self._bar is None and done < total and total > 1 and sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(total=total, initial=done, leave=False, unit="")
        if self._bar is not None:
            self._bar.total = total
            self._bar.set_postfix_str(message, refresh=False)
            self._bar.update(done - self._bar.n)
            if done >= total:
                self._bar.close()
                self._bar = None
