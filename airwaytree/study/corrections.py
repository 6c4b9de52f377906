"""A case's corrections.json, which belongs to its user.

An entry is a sentence ("RB4 is RB5", "delete branch 57") or a point with an action. A sentence speaks of the result
that its writer saw. So the first run that applies it puts its points in the case's record, and it means those from
then on, whatever the branches there come to be called.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airwaytree.errors import InputError
from airwaytree.labeling.nomenclature import parse
from airwaytree.storage import read_json, write_json
from airwaytree.study.digests import contents_digest, digest
from airwaytree.study.folder import CORRECTIONS, ResultFolder
from airwaytree.tree import Correction, StoredTree, Tree, read_stored_tree
from airwaytree.tree.files import MAX_CORRECTIONS, parse_corrections

if TYPE_CHECKING:
    from airwaytree.study.analysis import Analysis

FORMAT_VERSION = 1
_HELP = "List sentences such as 'RB4 is RB5', 'branch 57 is LB6' or 'delete branch 57', each in double quotes."
_SENTENCE = re.compile(r"(?:delete|remove) (?P<deleted>.+)|(?P<named>.+?) is (?P<name>.+)", flags=re.IGNORECASE)

Entry = tuple[str | None, list[Correction]]  # a sentence and what it stands for, or None and one correction
Named = tuple[Tree, Sequence[str | None]]  # a tree and each branch's name


def read_corrections(path: str | Path, analysis: "Analysis | None" = None) -> list[Correction]:
    """The corrections in a corrections.json, or in a case's folder, as RAS points and actions.

    A new sentence speaks of the case's tree.json or, where there is none beside the file, of `analysis`.
    """
    path = Path(path)
    entries = case_entries(ResultFolder(path), _given(analysis)) if path.is_dir() else _read(path, _given(analysis))
    return corrections_in(entries)


def write_corrections(path: str | Path, corrections: Sequence[Correction], analysis: "Analysis | None" = None) -> None:
    """Make a corrections.json hold just these. Its sentences stay where they still hold, and so do its other keys.

    `analysis` is as for `read_corrections`. A file of another kind is never replaced.
    """
    path = Path(path) / CORRECTIONS if Path(path).is_dir() else Path(path)
    entries = _read(path, _given(analysis)) if path.exists() else []
    sentences = {one: said for said, group in entries if said and set(group) <= set(corrections) for one in group}
    _write(path, [sentences.get(one, one) for one in corrections])


def corrections_in(entries: Sequence[Entry]) -> list[Correction]:
    return list(dict.fromkeys(correction for _, group in entries for correction in group))


def case_entries(folder: ResultFolder, analyzed: Callable[[], "Analysis"] | None = None) -> list[Entry]:
    """A case's corrections.json, and then whatever else a user has written into its tree."""
    path = folder.path / CORRECTIONS
    entries = _read(path, analyzed) if path.exists() else []
    known = {*corrections_in(entries), *applied_corrections(folder)}
    for tree in folder.edited_trees():
        entries += [(None, [one]) for one in _corrections_behind(tree) if one not in known]
    return entries


def gather_corrections(folder: ResultFolder, entries: Sequence[Entry]) -> list[Path]:
    """Put all these in the case's corrections.json, and its edited trees in `kept/`. Returns their new paths."""
    if edited := folder.edited_trees():
        _write(folder.path / CORRECTIONS, [said or group[0] for said, group in entries])
    return [folder.keep(tree.name) for tree in edited]


def start_corrections(folder: ResultFolder) -> None:
    if not (folder.path / CORRECTIONS).exists():
        _write(folder.path / CORRECTIONS, [])


def corrections_digest(folder: ResultFolder) -> str:
    path = folder.path / CORRECTIONS
    return digest([_document(path)["corrections"] if path.exists() else [], contents_digest(folder.edited_trees())])


def has_corrections(folder: ResultFolder) -> bool:
    try:
        return bool(case_entries(folder))
    except InputError:  # a user has been at work here
        return True


def as_applied(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    """What a case's record keeps under "applied": each correction, and the sentence that it came from."""
    return [asdict(one) | {"sentence": _plain(sentence)} for sentence, group in entries for one in group]


def applied_corrections(folder: ResultFolder, sentence: str | None = None) -> list[Correction]:
    """Those behind the last result, or just those that one sentence stood for."""
    applied = folder.record.get("case", {}).get("applied", [])
    try:
        return parse_corrections([one for one in applied if sentence is None or one["sentence"] == _plain(sentence)])
    except (InputError, TypeError, KeyError):  # a damaged record counts as empty
        return []


def deletions_behind(stored: StoredTree, path: Path) -> list[Correction]:
    """The deletions that a result has had already."""
    try:
        return parse_corrections([{"action": "delete", "point": point} for point in stored.header.get("deleted", ())])
    except (InputError, TypeError) as error:
        raise InputError(f'{path.name} is not a valid tree file: "deleted" must list RAS points.') from error


def check_names(corrections: Sequence[Correction], path: Path) -> None:
    try:
        for name in filter(None, (correction.name for correction in corrections)):
            parse(name)
    except InputError as error:
        raise error.within(f"{path} has a name that cannot be used") from error


def _corrections_behind(path: Path) -> list[Correction]:
    stored = read_stored_tree(path)
    check_names(stored.corrections, path)
    return [*deletions_behind(stored, path), *stored.corrections]


def _read(path: Path, analyzed: Callable[[], "Analysis"] | None) -> list[Entry]:
    folder, items = ResultFolder(path.parent), _document(path)["corrections"]

    @cache
    def shown() -> Named:
        if folder.is_ours(folder.tree().name) or (analyzed is None and folder.tree().exists()):
            stored = read_stored_tree(folder.tree())
            return stored.tree, stored.columns.get("name", [])
        if analyzed is None:
            raise InputError("there is no result beside it to tell which branch that is. Analyze the case first.")
        analysis = analyzed()
        return analysis.tree, analysis.naming.names

    entries: list[Entry] = []
    for number, item in enumerate(items, start=1):
        try:
            if not isinstance(item, str):
                entries.append((None, parse_corrections([item])))
            elif item.strip():
                entries.append((item, applied_corrections(folder, item) or _understood(item, shown)))
        except InputError as error:
            raise error.within(f"Correction {number} in {path} cannot be used") from error
    check_names(corrections_in(entries), path)
    return entries


def _understood(sentence: str, shown: Callable[[], Named]) -> list[Correction]:
    match = _SENTENCE.fullmatch(" ".join(sentence.split()).removesuffix("."))
    if not match:
        raise InputError(f"{sentence!r:.80} is not understood. {_HELP}")
    tree, names = shown()
    subject = match["deleted"] or match["named"]
    if number := re.fullmatch(r"(?:branch )?(\d{1,18})", subject, flags=re.IGNORECASE):
        branches = [branch for branch, key in enumerate(tree.ids.tolist()) if key == int(number[1])]
    else:
        code = parse(subject)
        own = {branch for branch, name in enumerate(names) if name == code}
        branches = sorted(branch for branch in own if tree.parents[branch] not in own)
    if not branches:
        raise InputError(f"the case's result has no {subject}. Use a name or a branch number from its branches.csv.")
    if match["deleted"]:
        return [Correction.at(tree, branch, "delete") for branch in branches]
    return [Correction.at(tree, branch, "name", parse(match["name"])) for branch in branches]


def _document(path: Path) -> dict[str, Any]:
    document = read_json(path, "corrections", FORMAT_VERSION)
    items = document.get("corrections")
    if not isinstance(items, list) or len(items) > MAX_CORRECTIONS or "branches" in document:
        raise InputError(
            f'{path} is not a corrections file. It should read {{"corrections": ["RB4 is RB5"]}}, with at most '
            f"{MAX_CORRECTIONS} in the list."
        )
    return document


def _write(path: Path, items: Sequence[str | Correction]) -> None:
    document = _document(path) if path.exists() else {"format_version": FORMAT_VERSION, "help": _HELP}
    listed = [item if isinstance(item, str) else asdict(item) for item in dict.fromkeys(items)]
    if document.get("corrections") != listed:
        write_json(path, document | {"corrections": listed})


def _plain(sentence: str | None) -> str | None:
    """Retyping a sentence with other capitals or spaces does not make it a new one."""
    return sentence and "".join(sentence.casefold().split()).removesuffix(".")


def _given(analysis: "Analysis | None") -> Callable[[], "Analysis"] | None:
    return None if analysis is None else lambda: analysis
