"""A CSV file that lists a study's cases."""

import csv
import io
import re
import unicodedata
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from airwaytree.errors import InputError
from airwaytree.height import is_possible_height
from airwaytree.labeling import parse_lobes
from airwaytree.study.case import Case, name_of

MAX_BYTES = 20_000_000
_MISSING = ("na", "n/a", "#n/a", "nan", "null", "none", "-", ".")  # as R, pandas and spreadsheets write it
_NOT_GIVEN = set(_MISSING) - {"none", "-"}  # in a column of the user's own, those two may be meant
_FREE_TEXT = ("case", "visit", "group")  # where such a word may be meant
_HEADER_WITHIN_ROWS = 20
_COLUMNS = {
    "case": ("case", "caseid", "casename"),
    "subject": ("subject", "subjectid", "patient", "patientid"),
    "visit": ("visit", "timepoint"),
    "mask": ("mask", "airwaymask", "maskpath", "maskfile"),
    "ct": ("ct", "ctpath", "ctfile", "ctfolder", "dicom", "dicomfolder"),
    "labels": ("labels", "label"),
    "lung_mask": ("lungmask", "lungs", "lungmaskpath", "lungmaskfile"),
    "height": ("height", "heightcm"),
    "removed_lobes": ("removedlobes", "removedlobe", "resectedlobes"),
    "group": ("group",),
}
_SPELLINGS = {spelling: column for column, spellings in _COLUMNS.items() for spelling in spellings}


def read_manifest(path: Path) -> list[Case]:
    """A case a row. A row that cannot be used gives a case with a `problem`, so that it stops no other."""
    header, rows = _header_and_rows(path)
    columns = [_column(cell) for cell in header]
    for column in _COLUMNS:
        if columns.count(column) > 1:
            raise InputError(f"{path.name} has more than one {column} column. Rename or remove all but one.")
    cases = []
    first_spellings: dict[tuple[str, str], str] = {}
    for line, row in rows:
        cells = {column: _tidied(cell) for column, cell in zip(columns, row, strict=False) if column and cell}
        cells = {key: cell for key, cell in cells.items() if key in _FREE_TEXT or cell.casefold() not in _MISSING}
        for column in cells.keys() & {"subject", "group"}:
            cells[column] = first_spellings.setdefault((column, cells[column].casefold()), cells[column])
        if cells and [_column(cell) for cell in row] != columns:  # joined files repeat their header
            case = _case(cells, path, line, overfull=any(row[len(header) :]))
            cases.append(replace(case, extras=_extras(header, row)))
    if not cases:
        raise InputError(f"{path.name} lists no cases. Add a row for each mask below its header.")
    return cases


def _header_and_rows(path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header is the first row with a mask or ct column, and the separator is the one that shows it."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path.name} is larger than {MAX_BYTES // 10**6} MB, the limit for a manifest. Split it.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f'{path.name} is not UTF-8 text. Save it as "CSV UTF-8".') from error
    for separator in ",;\t|":
        rows = _rows(text, separator, path, strict=False)
        for position, (_, row) in enumerate(rows[:_HEADER_WITHIN_ROWS]):
            if {"mask", "ct"} & set(map(_column, row)):
                if any("\n" in cell for _, cells in rows for cell in cells):
                    _rows(text, separator, path, strict=True)  # a quote that is never closed swallows cases
                return row, rows[position + 1 :]
    raise InputError(f"{path.name} has no column named mask or ct. A manifest's columns are: {', '.join(_COLUMNS)}.")


def _rows(text: str, separator: str, path: Path, strict: bool) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    rows: list[tuple[int, list[str]]] = []
    try:
        rows.extend((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    except csv.Error as error:
        line = rows[-1][0] + 1 if rows else 1
        raise InputError(f"{path.name}, line {line}, is not valid CSV ({error}). Check its quotes.") from error
    return rows


def _column(cell: str) -> str | None:
    return _SPELLINGS.get(re.sub(r"[\s_()\[\]-]", "", cell.casefold()))


def _tidied(cell: str) -> str:
    """On one line, and without the ".0" that data frames give whole numbers."""
    return re.sub(r"^(\d+)\.0$", r"\1", cell.replace("\n", " "))


def _extras(header: list[str], row: list[str]) -> tuple[tuple[str, str], ...]:
    """The other columns that have a heading. A repeated heading gets a number."""
    extras: dict[str, str] = {}
    for position, (heading, cell) in enumerate(zip_longest(header, row[: len(header)], fillvalue=""), start=1):
        if heading and not _column(heading):
            value = re.sub(r"^(-?\d+),(\d{1,2}|\d{4,})$", r"\1.\2", _tidied(cell))  # 1,234 may be either kind of comma
            extras[f"{heading}_{position}" if heading in extras else heading] = value * (
                cell.casefold() not in _NOT_GIVEN
            )
    return tuple(extras.items())


def _case(cells: dict[str, str], manifest: Path, line: int, overfull: bool) -> Case:
    def beside_manifest(cell: str) -> Path:
        return manifest.parent / cell.replace("\\", "/").replace("\0", "?")

    height = _height_cm(cells["height"]) if "height" in cells else None
    problem, given = None, cells.get("mask") or cells.get("ct")
    removed: tuple[str, ...] = ()
    try:
        removed = parse_lobes(cells.get("removed_lobes", ""))
    except InputError as error:
        problem = error.message
    if overfull:
        problem = "it has more cells than the header. Put quotes around any value that holds the separator."
    elif not given:
        problem = "it names no mask or CT. Fill in the mask or ct column, or remove the row."
    elif not is_possible_height(height):
        problem = f"{cells['height']!r} is not a height in centimetres. Write it like 172, or leave it empty."
    source = beside_manifest(given) if given else manifest
    return Case(
        name=cells.get("case") or (name_of(source) if given else f"line-{line}"),
        source=source,
        named="case" in cells or not given,
        subject=cells.get("subject", ""),
        visit=cells.get("visit", ""),
        group=cells.get("group", ""),
        labels=cells.get("labels"),
        lung_mask=beside_manifest(cells["lung_mask"]) if "lung_mask" in cells else None,
        ct=beside_manifest(cells["ct"]) if {"mask", "ct"} <= cells.keys() else None,
        height_cm=None if problem else height,
        removed_lobes=removed,
        problem=problem and f"{manifest.name}, line {line}: {problem}",
    )


def _height_cm(cell: str) -> float:
    try:
        return float(unicodedata.normalize("NFKC", cell).casefold().removesuffix("cm").replace(",", "."))
    except ValueError:
        return 0  # out of range, and so reported
