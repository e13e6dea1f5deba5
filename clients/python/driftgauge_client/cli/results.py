"""The results of the evaluations of one command."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from driftgauge_client.files.journal import Attempt
from driftgauge_client.files.results_file import load_results
from driftgauge_client.types import Report, Verdict
from driftgauge_client.verdicts import get_unmeasured_reason, verdict


@dataclass
class Results:
    """The report or error of each of `names`.

    `unfinished` has a partial report for each evaluation that received items before its error.
    """

    names: list[str]
    reports: dict[str, Report] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    unfinished: dict[str, Report] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read the results file at `path`. A single unnamed report is named after its kind."""
        saved = load_results(path)
        reports = {name or report["kind"]: report for name, report in saved.reports.items()}
        results = cls(list(dict.fromkeys([*reports, *saved.errors])), errors=dict(saved.errors))
        for name, report in reports.items():
            if {"status", "metrics", "counts", "usage"} <= report.keys():
                results.reports[name] = report
            else:
                results.unfinished[name] = report
                results.errors.setdefault(name, "The run did not end.")
        return results

    def mark_interrupted(self, error: str, attempts: Mapping[str, Attempt]) -> None:
        """Record `error`, and any items in `attempts`, for each evaluation without a report."""
        for name in self.names:
            if name not in self.reports:
                self.errors.setdefault(name, error)
                if resume := attempts[name].checkpoint.to_resume_report():
                    self.unfinished[name] = {**resume, "status": "partial"}

    @property
    def is_fully_measured(self) -> bool:
        has_all_reports = len(self.reports) == len(self.names)
        return has_all_reports and not any(map(get_unmeasured_reason, self.reports.values()))

    @property
    def has_sample(self) -> bool:
        """Whether any report, finished or not, covers only a sample of its test."""
        return any("sample" in report for report in (self.reports | self.unfinished).values())

    def needs_resume(self, name: str) -> bool:
        """Return whether `name` is unfinished, or has unscored items that could decide its gate."""
        if not (report := self.reports.get(name)):
            return name in self.errors
        has_unscored = bool(report["counts"]["unscored"])
        return bool(get_unmeasured_reason(report)) or (
            has_unscored and verdict(report) == "inconclusive"
        )

    def get_names_with_verdict(self, outcome: Verdict) -> list[str]:
        """Return the names whose verdict is `outcome`. One without a report is inconclusive."""
        verdicts = {name: verdict(report) for name, report in self.reports.items()}
        return [name for name in self.names if verdicts.get(name, "inconclusive") == outcome]
