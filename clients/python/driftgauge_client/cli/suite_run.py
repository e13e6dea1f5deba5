"""`driftgauge run`: validate all evaluations, run them in order, and write the outputs."""

import os
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

from driftgauge_client import terminal
from driftgauge_client.cli.connection import open_client
from driftgauge_client.cli.outputs import Outputs
from driftgauge_client.cli.results import Results
from driftgauge_client.errors import DriftgaugeError, InvalidRequest, JobFailed, Unavailable
from driftgauge_client.files.filesystem import is_same_file, is_special_file_or_stream
from driftgauge_client.files.journal import Attempt, Journal
from driftgauge_client.files.results_file import UNNAMED, load_reports
from driftgauge_client.files.suite import SuiteEntry, load_suite
from driftgauge_client.library.checkpoint import Checkpoint
from driftgauge_client.library.evaluation import to_baseline_report
from driftgauge_client.masking import mask_or_strip_report, mask_text_if_possible
from driftgauge_client.types import (
    Event,
    Forecast,
    GateDict,
    Json,
    RankingDict,
    Report,
    RuleDict,
    RuleVerdictDict,
)

FIRST_BASELINE_HINT = "To record a first baseline, use --no-gate and --out."


def initialize_journal_attempts(
    journal: Journal,
    base_path: Path,
    evaluations: Sequence[SuiteEntry],
    resume: Path | bool,
    non_resumable_paths: Sequence[Path],
) -> None:
    """Load `journal`, and set its current attempt for each of `evaluations`.

    Args:
        journal: The journal of this run.
        base_path: The `--out` file or the suite, after which the journal is named.
        evaluations: The evaluations to run.
        resume: A results file or journal to resume, True to resume this command's unfinished run,
            or False.
        inputs: Files that are never resumed. A run resumed from its own baseline would measure
            nothing and pass.
    """
    try:
        journal.load_prior_attempts()
    except InvalidRequest:
        if resume:
            raise
        journal.move_corrupt_file_to_backup()
    resumed: Mapping[str, Attempt] = {}
    if isinstance(resume, Path):
        source = Journal(resume.with_name(resume.name.removesuffix(".partial")))
        if source.path.resolve() == journal.path.resolve():
            source = journal
        else:
            source.load_prior_attempts()
        resumed = _get_unfinished_attempts(source, evaluations)
        if (
            not resumed
            and resume.suffix != ".partial"
            and not _is_input_file(resume, non_resumable_paths)
        ):
            resumed = _load_saved_attempts(resume, evaluations)
    elif resume:
        resumed = _get_unfinished_attempts(journal, evaluations)
        if (
            not resumed
            and base_path.is_file()
            and not _is_input_file(base_path, non_resumable_paths)
        ):
            results = Results.load(base_path)
            if any(results.needs_resume(evaluation.name) for evaluation in evaluations):
                resumed = _load_saved_attempts(base_path, evaluations)
    if resume and not resumed:
        terminal.print_stderr("There is nothing to resume, so the run starts from the beginning.")
    journal.current_attempts = {
        evaluation.name: resumed.get(evaluation.name) or Attempt() for evaluation in evaluations
    }


def find_saved_report(evaluation: SuiteEntry, reports: Mapping[str, Report]) -> Report | None:
    """Return the report in `reports` that matches `evaluation` by name, key or kind, or None."""
    unnamed = reports.get(UNNAMED)
    fallback = unnamed if unnamed and unnamed["kind"] == evaluation.kind else None
    return reports.get(evaluation.name) or reports.get(evaluation.key) or fallback


def _get_unfinished_attempts(
    journal: Journal, evaluations: Sequence[SuiteEntry]
) -> dict[str, Attempt]:
    """Return the prior attempts of `evaluations` if any is resumable, or else an empty dict.

    A journal is newer than its results file, so the two are never mixed.
    """
    prior = journal.prior_attempts
    attempts = {entry.name: prior[entry.name] for entry in evaluations if entry.name in prior}
    return attempts if any(attempt.is_resumable for attempt in attempts.values()) else {}


def _load_saved_attempts(path: Path, evaluations: Sequence[SuiteEntry]) -> dict[str, Attempt]:
    reports = load_reports(path)
    reports_by_name = {
        evaluation.name: find_saved_report(evaluation, reports) for evaluation in evaluations
    }
    return {name: Attempt(Checkpoint(report)) for name, report in reports_by_name.items() if report}


def _is_input_file(path: Path, inputs: Sequence[Path]) -> bool:
    """Return whether `path` is the same file as one of `inputs`."""
    return any(is_same_file(path, input_path) for input_path in inputs)


@dataclass
class SuiteRun:
    """One invocation of `driftgauge run`. The fields are its options.

    `resume` is a results file, True for this run's own journal or results, or False.
    """

    suite: Path
    outputs: Outputs
    url: str | None
    config: Path | None
    only: Sequence[str]
    models: Sequence[str]
    metric: str | None
    baseline: Path | None
    no_gate: bool
    limit: int | None
    resume: Path | bool
    job: bool
    dry_run: bool

    def run(self) -> int:
        """Run the suite and return the exit code. Raises InvalidRequest for invalid input."""
        out = self.outputs.out
        self.journal_base_path = out if out and not is_special_file_or_stream(out) else self.suite
        self.journal = Journal(
            self.journal_base_path,
            private=self.journal_base_path != out,
            suffix=".sample" if self.limit else "",  # keeps an unfinished full run resumable
        )
        self._register_inputs()
        self._load_suite_and_prepare_outputs()
        self.unchecked_rules: dict[str, list[RuleDict]] = {}
        self._apply_baseline()
        self.results = Results([evaluation.name for evaluation in self.evaluations])
        with ExitStack() as stack:
            if not self.dry_run:
                message = f"Waiting for another run in {self.journal.path}."
                on_wait = partial(terminal.print_stderr, message)
                stack.enter_context(self.journal.lock_evaluations(self.results.names, on_wait))
            inputs = [self.suite, *filter(None, [self.baseline])]
            initialize_journal_attempts(
                self.journal, self.journal_base_path, self.evaluations, self.resume, inputs
            )
            self.client = stack.enter_context(open_client(self.url, self.config))
            if self.dry_run:
                terminal.print_forecasts(self._run_dry_runs())
                return 0
            self._back_up_journal_if_restarting()
            self._run_evaluations()
            self.outputs.save_results_file(
                self.results, self.baseline, self._is_excluded_by_only_option if self.only else None
            )
            ranking_metric = self._print_model_comparisons()
            self.outputs.publish_results(self.client, self.results, self.suite.stem, ranking_metric)
            self._close_journal()
            return self.outputs.print_verdict_and_get_exit_code(self.results)

    def _load_suite_and_prepare_outputs(self) -> None:
        """Load the suite, validate the options and outputs against it, and set `evaluations`."""
        if self.url and self.config:
            raise InvalidRequest("Give --url or --config, not both: a service has its own models.")
        if self.limit and self.outputs.push:
            raise InvalidRequest(
                "Give --limit or --push, not both: a sample would replace the suite's scores."
            )
        evaluations = load_suite(self.suite, self.models)
        if self.limit:
            for evaluation in evaluations:
                evaluation.request["limit"] = self.limit
        self.outputs.inputs.add_suite_files(evaluations)
        self.outputs.validate_destinations()
        if not self.dry_run:
            self.outputs.mark_documents_unfinished()
        self.evaluations = self._select_evaluations(evaluations)
        has_model = any(entry.request.keys() & {"model", "models"} for entry in self.evaluations)
        if self.models and not has_model:
            raise InvalidRequest("--model: No evaluation names a `model` for it to replace.")
        self._apply_ranking_metric()
        for note in dict.fromkeys(note for entry in self.evaluations for note in entry.notes):
            terminal.print_stderr(note, "yellow")

    def _apply_ranking_metric(self) -> None:
        """Set `--metric` on each experiment. Raises InvalidRequest if nothing is ranked."""
        if not self.metric:
            return
        experiments = [entry for entry in self.evaluations if entry.kind == "experiment"]
        if not experiments and all(entry.name == entry.key for entry in self.evaluations):
            raise InvalidRequest("--metric: There is nothing to rank. Give --model twice or more.")
        for entry in experiments:
            entry.request["metric"] = self.metric

    def _register_inputs(self) -> None:
        """Register the inputs. Only `--out` may replace the baseline or the resumed results."""
        outputs, journal_paths = self.outputs, [self.journal.path, self.journal.backup_path]
        outputs.journal_paths = journal_paths
        outputs.inputs.add_paths(self.suite)
        outputs.inputs.add_configuration_files(self.config)
        outputs.reusable_inputs += filter(None, [self.baseline])
        if not isinstance(resume := self.resume, Path):
            return
        if resume.suffix != ".partial":
            outputs.reusable_inputs.append(resume)
            resume = Journal(resume).path
        if not any(is_same_file(resume, path) for path in journal_paths):
            outputs.inputs.add_paths(resume)

    def _is_excluded_by_only_option(self, name: str) -> bool:
        """Return whether the saved report `name` belongs to an evaluation not in `--only`."""
        matches = (name == key or name.startswith(f"{key}[") for key in self.only)
        return name != UNNAMED and not any(matches)

    def _select_evaluations(self, evaluations: list[SuiteEntry]) -> list[SuiteEntry]:
        names = dict.fromkeys(evaluation.key for evaluation in evaluations)
        for name in self.only:
            if name not in names:
                raise InvalidRequest(f"--only: No '{name}'. The suite has: {', '.join(names)}.")
        return [
            evaluation for evaluation in evaluations if not self.only or evaluation.key in self.only
        ]

    def _apply_baseline(self) -> None:
        reports = load_reports(self.baseline) if self.baseline else {}
        for evaluation in self.evaluations:
            if evaluation.kind == "experiment" and evaluation.request.get("gate"):
                # Its rules may be removed below, and the report must still serve as a baseline.
                evaluation.request.setdefault("confirm_winner", True)
            if self.no_gate:
                evaluation.remove_gate_limits("min", "max", "max_regression")
            if report := find_saved_report(evaluation, reports):
                evaluation.request["baseline"] = to_baseline_report(report)
                if self.no_gate:
                    evaluation.request["guards"] = False
                continue
            if self.baseline:
                terminal.print_stderr(
                    f"{self.baseline} has no report named '{evaluation.name}'.", "yellow"
                )
            self.unchecked_rules[evaluation.name] = evaluation.remove_gate_limits("max_regression")
            if self.unchecked_rules[evaluation.name] and not (self.outputs.out or self.dry_run):
                message = f"max_regression needs a report in --baseline. {FIRST_BASELINE_HINT}"
                raise evaluation.build_error("gate", message)

    def _back_up_journal_if_restarting(self) -> None:
        journal = self.journal
        restarted = (
            attempt.is_resumable and attempt is not journal.current_attempts.get(name, attempt)
            for name, attempt in journal.prior_attempts.items()
        )
        if any(restarted) and journal.save_backup():
            terminal.print_stderr(
                "An earlier run is unfinished, and this one starts from the beginning. Until it "
                f"ends, `--resume {journal.backup_path}` continues the earlier one."
            )

    def _build_request_with_resume(self, evaluation: SuiteEntry) -> Json:
        resume = self.journal.current_attempts[evaluation.name].checkpoint.to_resume_report()
        return {**evaluation.request, "resume": resume} if resume else evaluation.request

    def _run_dry_runs(self) -> dict[str, Forecast]:
        """Dry-run all evaluations, and raise one InvalidRequest with all validation errors."""
        forecasts, errors = {}, []
        for evaluation in self.evaluations:
            try:
                forecasts[evaluation.name] = self.client.dry_run(
                    evaluation.kind, self._build_request_with_resume(evaluation)
                )
            except InvalidRequest as error:
                errors.append(self._describe_error(evaluation, error))
            except DriftgaugeError as error:
                if self.dry_run or isinstance(error, Unavailable):
                    raise
        if errors:
            raise InvalidRequest("\n".join(dict.fromkeys(errors)))
        return forecasts

    def _describe_error(self, evaluation: SuiteEntry, error: InvalidRequest) -> str:
        """Describe `error`, suggesting `--config` if the default local service lacks a model."""
        description = evaluation.describe_error(error)
        variables = (os.environ.get(name) for name in ("DRIFTGAUGE_URL", "DRIFTGAUGE_CONFIG"))
        is_default_service = not (self.url or self.config or any(variables))
        is_model_error = any(path.startswith(("model", "judge")) for path in error.errors)
        if is_default_service and is_model_error:
            return f"{description} To use models of your own, add --config FILE."
        return description

    def _run_evaluations(self) -> None:
        try:
            if len(self.evaluations) > 1:  # a single evaluation is validated by running it
                self._run_dry_runs()
            for evaluation in self.evaluations:
                self._run_evaluation(evaluation)
        except (Unavailable, KeyboardInterrupt) as error:
            message = str(error) or "Interrupted."
            self.results.mark_interrupted(message, self.journal.current_attempts)
            terminal.print_stderr(message, "red")
            self.client.transport.retry_timeout = 0  # do not retry while writing documents

    def _run_evaluation(self, evaluation: SuiteEntry) -> None:
        key = self.journal.current_attempts[evaluation.name].job_key
        if self.job and not key:
            key = uuid.uuid4().hex
            self.journal.append_event(evaluation.name, {"event": "key", "key": key})
        try:
            with terminal.track_progress(evaluation.name) as on_progress:
                report = self.client.evaluate(
                    evaluation.kind,
                    self._build_request_with_resume(evaluation),
                    on_progress=on_progress,
                    on_event=partial(self._record_event, evaluation.name),
                    job=key or False,
                )
        except Unavailable:
            raise
        except DriftgaugeError as error:
            if isinstance(error, InvalidRequest) and len(self.evaluations) == 1:
                raise InvalidRequest(self._describe_error(evaluation, error)) from error
            if isinstance(error, JobFailed):
                self.journal.append_event(evaluation.name, {"event": "key", "key": None})
            self.results.errors[evaluation.name] = str(error)
            terminal.print_evaluation_error(
                evaluation.name, mask_text_if_possible(str(error), self.client)
            )
            return
        if unchecked := self.unchecked_rules.get(evaluation.name):
            report["gate"] = _add_rules_as_inconclusive(report.get("gate"), unchecked)
        self.results.reports[evaluation.name] = report
        terminal.print_report(evaluation.name, mask_or_strip_report(report, self.client))

    def _record_event(self, name: str, event: Event) -> None:
        self.journal.append_event(name, event)
        if event["event"] == "job":
            terminal.print_stderr(
                f"{name} is job {event['id']}, which continues if this command exits."
            )

    def _print_model_comparisons(self) -> str | None:
        """Rank the models of each evaluation. Return `--metric` if any was ranked by it.

        An evaluation that lacks `--metric` is ranked by quality. If all lack it, that is an error.
        """
        metric_errors, applied_metric = [], None
        for key in dict.fromkeys(evaluation.key for evaluation in self.evaluations):
            reports = {
                evaluation.request.get("model", ""): self.results.reports[evaluation.name]
                for evaluation in self.evaluations
                if evaluation.key == key and evaluation.name in self.results.reports
            }
            if len(reports) < 2:
                continue
            rankings: list[RankingDict] = []
            with suppress(DriftgaugeError):  # the results must still be delivered
                if self.metric:
                    try:
                        rankings = self.client.rank(reports, metric=self.metric)
                        applied_metric = self.metric
                    except InvalidRequest as error:
                        metric_errors.append(f"--metric, for {key}: {error}")
                rankings = rankings or self.client.rank(reports)
            terminal.print_model_comparison(key, reports, rankings)
        for message in metric_errors:
            terminal.print_stderr(message, "yellow" if applied_metric else "red")
        if metric_errors and not applied_metric:
            self.outputs.has_delivery_error = True
        return applied_metric

    def _close_journal(self) -> None:
        """Close the journal, keeping work that is unfinished or not saved in a results file."""
        journal, results, outputs = self.journal, self.results, self.outputs
        incomplete_names = [name for name in results.names if results.needs_resume(name)]
        is_saved = (
            outputs.has_saved_results
            and results.is_fully_measured
            and self.journal_base_path != self.suite
        )
        journal.close_and_compact(
            is_delivered=is_saved or not (incomplete_names or outputs.has_delivery_error)
        )
        if not any(journal.current_attempts[name].is_resumable for name in incomplete_names):
            return
        if journal.write_error:
            terminal.print_stderr(
                f"{journal.path}: {journal.write_error.strerror}. Progress was not saved."
            )
        else:
            terminal.print_stderr(
                "The finished items are saved. Add --resume to measure the others."
            )


def _add_rules_as_inconclusive(gate: GateDict | None, unchecked: list[RuleDict]) -> GateDict:
    """Return `gate` with the `unchecked` rules, which lack a baseline, added as inconclusive."""
    checked = gate["rules"] if gate else []
    has_failed = gate and gate["verdict"] == "fail"
    return {
        "verdict": "fail" if has_failed else "inconclusive",
        "rules": [*checked, *map(_build_unchecked_verdict, unchecked)],
    }


def _build_unchecked_verdict(rule: RuleDict) -> RuleVerdictDict:
    fields = {key: value for key, value in rule.items() if key not in ("min", "max")}
    reason = f"{rule.get('metric')} has no baseline to be held against. {FIRST_BASELINE_HINT}"
    return cast(
        RuleVerdictDict, {**fields, "verdict": "inconclusive", "measured": False, "reason": reason}
    )
