"""Gives each case a folder that is its own, and the same one on every run."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from airwaytree.images import input_files
from airwaytree.study.case import Case
from airwaytree.study.corrections import has_corrections
from airwaytree.study.digests import contents_digest, digest
from airwaytree.study.folder import KEPT, RECORD, STUDY_FILES, ResultFolder

MAX_NAME_BYTES = 200
_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", flags=re.IGNORECASE)


def identities(cases: Sequence[Case]) -> list[str]:
    """What makes a case the same one on a later run: its given name where that is enough, else its file."""
    names = Counter(case.name for case in cases if case.named)
    visits = Counter((case.name, case.subject, case.visit) for case in cases if case.named)
    seen: Counter[str] = Counter()
    keys = []
    for case in cases:
        if case.named and names[case.name] == 1:
            key = digest(["name", case.name])
        elif case.named and visits[case.name, case.subject, case.visit] == 1:
            key = digest(["visit", case.name, case.subject, case.visit])
        else:
            key = digest(["file", os.path.realpath(case.source.parent), case.source.name, case.labels])
        keys.append(digest([key, seen[key]])[:16])
        seen[key] += 1
    return keys


def choose_folders(cases: Sequence[Case], keys: Sequence[str], out: Path) -> list[str]:
    """A folder name a case. One that an earlier run gave to another input is never reused."""
    owners = {path.parent.name: ResultFolder(path.parent).record.get("case", {}) for path in out.glob(f"*/{RECORD}")}
    by_key = {str(owner.get("key")): name for name, owner in sorted(owners.items(), reverse=True)}
    chosen = {index: by_key[key] for index, key in enumerate(keys) if key in by_key}
    choices = [_choices(case, key) for case, key in zip(cases, keys, strict=True)]

    content_of = cache(_content)  # an input may be compared with many folders

    def was_in(case: Case, name: str) -> bool:
        """Whether that folder's run saw this very file, in another place or under another name."""
        content = content_of(case.source)
        return content is not None and content == owners[name].get("content")

    unclaimed = set(owners) - set(chosen.values())
    for index, case in enumerate(cases):
        for name in choices[index]:
            if index not in chosen and name in unclaimed and was_in(case, name):
                chosen[index] = name
                unclaimed.remove(name)

    for name in sorted(unclaimed):  # a case that was renamed must not lose its corrections
        if has_corrections(ResultFolder(out / name)):
            matches = [
                i
                for i, case in enumerate(cases)
                if i not in chosen and _may_be_one_subject(case, owners[name]) and was_in(case, name)
            ]
            if len(matches) == 1:
                chosen[matches[0]] = name

    files = [path.name for path in out.glob("*") if not path.is_dir()]
    taken = {name.casefold() for name in (*owners, *files, *STUDY_FILES, RECORD, KEPT)}  # disks may ignore case
    for level in range(len(choices[0])):
        wanted = {index: names[level] for index, names in enumerate(choices) if index not in chosen}
        counts = Counter(name.casefold() for name in wanted.values())
        for index, name in wanted.items():
            last = level == len(choices[0]) - 1
            if last or (counts[name.casefold()] == 1 and name.casefold() not in taken):
                chosen[index] = name
                taken.add(name.casefold())
    return [chosen[index] for index in range(len(cases))]


def _choices(case: Case, key: str) -> list[str]:
    """From the plainest name to one that no other case can want."""
    if case.named:
        names = [case.name, f"{case.name}_{case.visit or 'case'}", f"{case.subject}_{case.name}_{case.visit}"]
        names = [re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name) for name in names]
    else:
        parent = case.source.absolute().parent.name
        names = [case.name, f"{parent}_{case.name}", case.source.name.replace(".", "_")]
    return [*map(_usable, names), f"{_usable(names[0])}_{key[:10]}"]


def _usable(name: str) -> str:
    while len(os.fsencode(name)) > MAX_NAME_BYTES:
        name = name[:MAX_NAME_BYTES][:-1]
    name = re.sub(r"^\.|[. ]$", "_", name)
    return f"_{name}" if not name or _WINDOWS_DEVICES.fullmatch(name) else name


def _content(source: Path) -> str | None:
    return contents_digest(input_files(source)) if os.access(source, os.R_OK) else None


def _may_be_one_subject(case: Case, owner: dict[str, object]) -> bool:
    return len({case.subject, str(owner.get("subject") or "")} - {""}) < 2
