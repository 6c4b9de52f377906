"""How one case of a study ended, and its rows in the study's tables."""

from dataclasses import dataclass
from pathlib import Path

from airwaytree.study.batch.task import Outcome
from airwaytree.study.inputs.case import Case
from airwaytree.study.results.folder import ResultFolder
from airwaytree.study.spreadsheet import Row

WHO = ["case", "folder", "subject", "visit", "group"]
HOW_IT_WENT = ["input", "status"]


@dataclass(frozen=True)
class CaseResult:
    case: Case
    folder: Path
    outcome: Outcome
    stamp: str | None

    @property
    def succeeded(self) -> bool:
        return self.outcome.status in ("done", "current")

    def who(self) -> Row:
        case = self.case
        return dict(zip(WHO, [case.name, self.folder.name, case.subject, case.visit, case.group], strict=True))

    def row(self) -> Row:
        """Its row of cohort.csv."""
        row = self.who() | {"input": str(self.case.source)}
        if not self.succeeded:
            return row | {"status": "failed", "reason": self.outcome.message}
        return row | {"status": "ok"} | ResultFolder(self.folder).record.get("row", {})

    def bronchi(self) -> list[Row]:
        """Its rows of bronchi.csv."""
        rows = ResultFolder(self.folder).record.get("bronchi", []) if self.succeeded else []
        return [self.who() | row for row in rows]
