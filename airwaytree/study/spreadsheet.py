"""Tables, and CSV files in which users' text stays text."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from airwaytree.storage import replacing

Table = dict[str, list[Any]]  # column name with its unit -> plain values, None where empty
Row = dict[str, Any]


def write_table(path: Path, table: Table) -> None:
    write_rows(path, list(table), (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)))


def write_rows(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.8g}"
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return value
