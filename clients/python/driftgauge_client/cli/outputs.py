"""The outputs of a command: the results file, documents, a Pushgateway and the exit code."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from driftgauge_client import terminal
from driftgauge_client.cli.error_documents import is_driftgauge_document, render_error_document
from driftgauge_client.cli.exit_codes import EXIT_CODES
from driftgauge_client.cli.inputs import Inputs
from driftgauge_client.cli.results import Results
from driftgauge_client.errors import DriftgaugeError, InvalidRequest
from driftgauge_client.files.filesystem import (
    acquire_lock,
    get_lock_path,
    is_same_file,
    is_special_file_or_stream,
    write_output,
)
from driftgauge_client.files.results_file import (
    UNNAMED,
    SavedResults,
    load_reports,
    load_results,
    save_reports,
)
from driftgauge_client.formatting import format_count
from driftgauge_client.library.client import Client
from driftgauge_client.library.transport import parse_url
from driftgauge_client.masking import mask_or_strip_report, mask_text_if_possible
from driftgauge_client.types import DocumentFormat, Json, Report
from driftgauge_client.verdicts import get_unmeasured_reason

UNFINISHED_MESSAGE = "The command has not finished: it is still running, or it was killed."
# The fields of a case that its output is scored against.
EXPECTED_FIELDS = ("reference", "label", "reference_contexts", "expected_tools", "scorers")


@dataclass
class Outputs:
    """The destinations that a command's options name. Each field with a path or URL is an option.

    Attributes:
        has_saved_results: Whether this command has written `out`.
        has_delivery_error: Whether writing any output failed.
        inputs: The files that no output may replace.
        reusable_inputs: The baseline and resumed files, which only `out` may replace.
        journal_paths: The journal and its backup.
    """

    out: Path | None = None
    junit: Path | None = None
    markdown: Path | None = None
    html: Path | None = None
    csv: Path | None = None
    failing_cases: Path | None = None
    push: str | None = None
    has_saved_results: bool = field(default=False, init=False)
    has_delivery_error: bool = field(default=False, init=False)
    inputs: Inputs = field(default_factory=Inputs, init=False)
    reusable_inputs: list[Path] = field(default_factory=list, init=False)
    journal_paths: Sequence[Path] = field(default=(), init=False)
    _published: set[DocumentFormat] = field(default_factory=set, init=False)
    _initial_version: tuple[int, int] | None = field(default=None, init=False)  # of `out`

    def get_document_paths(self) -> dict[DocumentFormat, Path]:
        """Return the path of each requested document, by format."""
        paths: dict[DocumentFormat, Path | None] = {
            "junit": self.junit,
            "markdown": self.markdown,
            "html": self.html,
            "csv": self.csv,
        }
        return {format: path for format, path in paths.items() if path}

    def validate_destinations(self) -> None:
        """Check the destinations before any model is called.

        Raises:
            InvalidRequest: A path is an input, a duplicate or not writable, or `push` is not a URL.
        """
        self.inputs.is_complete = True
        if self.push:
            parse_url(self.push)
        for path in self._list_output_files():
            if self._has_path_conflict(path):
                raise InvalidRequest(f"{path} is already an input or an output of this run.")
        for path in (
            other for other in self._list_output_files() if other not in self.journal_paths
        ):
            directory = next(parent for parent in path.resolve().parents if parent.exists())
            if not (directory.is_dir() and os.access(directory, os.W_OK)):
                raise InvalidRequest(f"{path}: Cannot write in {directory}.")
        self._initial_version = _get_inode_and_mtime(self.out)

    def mark_documents_unfinished(self) -> None:
        """Mark existing documents as unfinished up front, since SIGKILL cannot be handled."""
        for format, path in self.get_document_paths().items():
            if path.is_file() and not is_special_file_or_stream(path):
                with suppress(OSError):  # `publish_results` reports it
                    write_output(path, render_error_document(format, UNFINISHED_MESSAGE))

    def write_error_documents(self, message: str) -> None:
        """Write `message` to each document that is not published yet and is not an input."""
        paths = self.get_document_paths()
        pending = {format: path for format, path in paths.items() if format not in self._published}
        if not pending:
            return
        if not self.inputs.is_complete:
            self.inputs.add_yaml_tokens_as_paths()
        message = mask_text_if_possible(message, None)
        for format, path in pending.items():
            with suppress(OSError):
                if is_special_file_or_stream(path) or self._can_write_error_document(format, path):
                    write_output(path, render_error_document(format, message))

    def save_results_file(
        self,
        results: Results,
        baseline: Path | None = None,
        should_keep: Callable[[str], bool] | None = None,
    ) -> None:
        """Write `results` to `out`, unless that would replace better results.

        Args:
            results: The reports and errors to save.
            baseline: The baseline file. If it is `out`, only a complete pass replaces it.
            should_keep: Selects, by name, the existing entries of `out` to keep. If a concurrent
                run has written `out` since it was validated, all entries of other names are kept.
        """
        if not (out := self.out):
            return

        def is_from_other_run(name: str) -> bool:
            return name not in (UNNAMED, *results.names)

        lock = nullcontext() if is_special_file_or_stream(out) else acquire_lock(get_lock_path(out))
        with self._report_delivery_errors(out), lock:
            if _get_inode_and_mtime(out) != self._initial_version:
                should_keep = is_from_other_run
            if not results.is_fully_measured and _would_replace_usable_reports(out, should_keep):
                terminal.print_stderr(
                    f"{out} keeps an earlier run, as this one was not fully measured."
                )
                return
            kept = _load_kept_results(out, should_keep)
            reports = kept.reports | results.reports | results.unfinished
            if results.has_sample and _would_replace_full_reports(out, reports):
                terminal.print_stderr(f"{out} is kept: a sample never replaces a full run.")
                return
            if baseline and self._is_results_path(baseline):
                covers_baseline = load_reports(out).keys() <= {UNNAMED, *reports}
                if not (covers_baseline and _is_complete_pass(results)):
                    terminal.print_stderr(
                        f"{out} is kept: only a complete run that passes replaces its own baseline."
                    )
                    return
            save_reports(out, reports, kept.errors | results.errors)
            self.has_saved_results = True

    def publish_results(
        self, client: Client, results: Results, suite_name: str, metric: str | None = None
    ) -> None:
        """Write the documents and failing cases, and push the scores under the name `suite`.

        Documents rank reports of the same test by `metric`, if it is given. A failure is printed
        and sets `has_delivery_error`, and the other outputs are still written.
        """
        options = {"metric": metric} if metric else {}
        for format, path in self.get_document_paths().items():
            with self._report_delivery_errors(path):
                try:
                    document = client.render(format, results.reports, results.errors, **options)
                except DriftgaugeError as error:
                    message = mask_text_if_possible(
                        "\n".join([*results.errors.values(), str(error)]), client
                    )
                    write_output(path, render_error_document(format, message))
                    raise
                write_output(path, document.encode())
            self._published.add(format)
        if self.failing_cases:
            with self._report_delivery_errors(self.failing_cases):
                write_output(self.failing_cases, _encode_failing_cases(results.reports, client))
        if self.push:
            from driftgauge_client.cli.pushgateway import push_results

            with self._report_delivery_errors("--push"):
                reports = {name: results.reports.get(name) for name in results.names}
                push_results(self.push, suite_name, reports)

    def print_verdict_and_get_exit_code(self, results: Results) -> int:
        """Print the overall verdict, and return the exit code."""
        outcome = next(outcome for outcome in EXIT_CODES if results.get_names_with_verdict(outcome))
        names = results.get_names_with_verdict(outcome)
        total = format_count(len(results.names), "evaluation")
        suffix = " (a sample, not a full run)" if results.has_sample else ""
        gated_count = sum("gate" in report for report in results.reports.values())
        if outcome != "pass":
            prefix = f"{len(names)} of {total}: " if len(results.names) > 1 else ""
            summary = prefix + ", ".join(names)
        elif self.has_delivery_error:
            outcome, summary = "inconclusive", "The results could not all be delivered."
        elif not gated_count:
            terminal.print_verdict("measured", f"{total}, with no gate{suffix}")
            return 0
        elif gated_count < len(names):
            summary = f"{gated_count} of {total}; the rest have no gate"
        else:
            summary = total
        terminal.print_verdict(outcome, summary + suffix)
        return EXIT_CODES[outcome]

    def _is_results_path(self, path: Path) -> bool:
        return bool(self.out and self.out.resolve() == path.resolve())

    def _list_output_files(self) -> list[Path]:
        paths = (
            self.out,
            self.failing_cases,
            *self.get_document_paths().values(),
            *self.journal_paths,
        )
        return [path for path in paths if path and not is_special_file_or_stream(path)]

    def _has_path_conflict(self, path: Path) -> bool:
        """Return whether the output `path` is an input, another output, or a parent of one."""
        outputs = self._list_output_files()
        if path in self.inputs or sum(is_same_file(path, other) for other in outputs) > 1:
            return True
        reused = (other for other in self.reusable_inputs if is_same_file(path, other))
        if any(path != self.out or not self._is_results_path(other) for other in reused):
            return True
        return any(path.resolve() in other.resolve().parents for other in outputs)

    def _can_write_error_document(self, format: DocumentFormat, path: Path) -> bool:
        """Return whether an error document may be written to `path`.

        While some inputs are unknown, an existing file must be a driftgauge document.
        """
        if self._has_path_conflict(path):
            return False
        return self.inputs.is_complete or not path.exists() or is_driftgauge_document(format, path)

    @contextmanager
    def _report_delivery_errors(self, destination: Path | str) -> Iterator[None]:
        try:
            yield
        except (OSError, DriftgaugeError) as error:
            self.has_delivery_error = True
            reason = getattr(error, "strerror", None) or error
            terminal.print_stderr(f"{destination}: {reason}", "red")


def _encode_failing_cases(reports: Mapping[str, Report], client: Client) -> bytes:
    """Return the masked failing cases as JSON Lines, with prefixed ids for several reports."""
    cases_by_name = {
        name: _mask_failing_cases(name, report, client)
        for name, report in reports.items()
        if report.get("failing_cases")
    }
    if not cases_by_name:
        terminal.print_stderr("No robustness evaluation has a failing variant.")
    cases = (
        {**case, "id": f"{name}/{case['id']}"} if len(cases_by_name) > 1 else case
        for name, failing in cases_by_name.items()
        for case in failing
    )
    return b"".join(orjson.dumps(case, option=orjson.OPT_APPEND_NEWLINE) for case in cases)


def _mask_failing_cases(name: str, report: Report, client: Client) -> list[Json]:
    """Return the failing cases of `report`, masked.

    A case whose expected answer would be masked is omitted, since no correct output could match it.
    """
    cases = report["failing_cases"]
    if not (masked_cases := mask_or_strip_report(report, client).get("failing_cases")):
        raise DriftgaugeError("No service was available to mask the cases.")
    kept = [
        masked
        for case, masked in zip(cases, masked_cases, strict=True)
        if all(case.get(key) == masked.get(key) for key in EXPECTED_FIELDS)
    ]
    masked_count = sum(case not in cases for case in kept)
    omitted_count = len(cases) - len(kept)
    if masked_count or omitted_count:
        terminal.print_stderr(
            f"{name}: Personal data is masked in {format_count(masked_count, 'failing case')}, and "
            f"{omitted_count:,} with personal data in the expected answer are omitted. "
            "The report that --out saves has the originals, as `failing_cases`.",
            "yellow",
        )
    return kept


def _get_inode_and_mtime(path: Path | None) -> tuple[int, int] | None:
    """Return the inode and modification time, which change whenever the file is replaced."""
    if not (path and path.is_file()) or is_special_file_or_stream(path):
        return None
    status = path.stat()
    return status.st_ino, status.st_mtime_ns


def _load_existing_results(path: Path) -> SavedResults:
    has_content = path.is_file() and not is_special_file_or_stream(path) and path.stat().st_size
    return load_results(path) if has_content else SavedResults()


def _load_kept_results(path: Path, should_keep: Callable[[str], bool] | None) -> SavedResults:
    if not should_keep:
        return SavedResults()
    existing = _load_existing_results(path)
    return SavedResults(
        {name: report for name, report in existing.reports.items() if should_keep(name)},
        {name: error for name, error in existing.errors.items() if should_keep(name)},
    )


def _would_replace_usable_reports(path: Path, should_keep: Callable[[str], bool] | None) -> bool:
    """Return whether saving to `path` would replace a report that could serve as a baseline."""
    try:
        reports = _load_existing_results(path).reports
        replaced_names = (name for name in reports if not (should_keep and should_keep(name)))
        return not all(get_unmeasured_reason(reports[name]) for name in replaced_names)
    except InvalidRequest, KeyError:
        return True  # an unreadable file may still be valuable


def _would_replace_full_reports(path: Path, reports: Mapping[str, Report]) -> bool:
    """Return whether saving `reports` would drop a full report in `path`, or make it a sample."""
    try:
        existing_reports = _load_existing_results(path).reports
    except InvalidRequest:
        return True  # an unreadable file may still be valuable
    return any(
        "sample" not in report and (name not in reports or "sample" in reports[name])
        for name, report in existing_reports.items()
    )


def _is_complete_pass(results: Results) -> bool:
    complete = all(report["status"] == "complete" for report in results.reports.values())
    return complete and results.get_names_with_verdict("pass") == results.names
