"""One case of a study as a unit of work, and whether it still needs doing.

Five digests decide that, and the case's record keeps all but the maker:

key          which case it is, so that it finds its folder again (`places.py`)
content      its input file's bytes, so that it does so even after the file has moved
maker        the program's version and the study's settings, atlas and model
fingerprint  all that its results depend on: the maker, its manifest row, and the bytes of its inputs and edited trees
stamp        the same with its inputs' sizes and times for their bytes, so that an idle rerun reads no mask
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from airwaytree.study.analysis import Analysis
from airwaytree.study.digests import digest, file_digest, input_stamp
from airwaytree.study.inputs.case import Case
from airwaytree.study.results import layout
from airwaytree.study.results.folder import ResultFolder
from airwaytree.study.settings import Settings

SceneWriter = Callable[[Path, Analysis, str], object]  # the file, the analysis and the case's name


class Outcome(NamedTuple):
    status: Literal["done", "current", "skipped", "failed"]
    message: str = ""  # why it failed or was skipped, or what became of a user's files


@dataclass(frozen=True)
class Task:
    case: Case  # with absolute paths, since a worker may be on another machine
    key: str
    folder: Path
    settings: Settings
    maker: str
    report: bool
    write_scene: SceneWriter | None

    def wanted_files(self, edits: list[Path]) -> list[str]:
        optional = {layout.LABELS: not self.case.is_tree, layout.REPORT: self.report, layout.SCENE: self.write_scene}
        always = [layout.free_tree_name(edits), layout.BRANCHES, layout.BIFURCATIONS]
        return always + [name for name, wanted in optional.items() if wanted]

    def fingerprint(self, edits: list[Path], of_input: Callable[[Path], str]) -> str:
        case = self.case
        inputs = [of_input(path) for path in (case.source, case.lung_mask) if path]
        given = [case.name, case.subject, case.visit, case.group, case.labels, case.height_cm, case.problem]
        return digest([self.maker, given, inputs, [(path.name, file_digest(path)) for path in edits]])

    def stamp(self) -> str | None:
        """None if an input is missing."""
        try:
            return self.fingerprint(layout.users_trees(ResultFolder(self.folder)), input_stamp)
        except OSError:
            return None

    def is_current(self, stamp: str | None) -> bool:
        results = ResultFolder(self.folder)
        return (
            stamp is not None
            and stamp == results.record.get("stamp")
            and results.is_current(results.record.get("fingerprint"), self.wanted_files(layout.users_trees(results)))
        )
