"""`driftgauge report` and `driftgauge compare`, which read saved results and call no model."""

import os
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, cast

from driftgauge_client import terminal
from driftgauge_client.cli.connection import open_client
from driftgauge_client.cli.outputs import Outputs
from driftgauge_client.cli.results import Results
from driftgauge_client.errors import InvalidRequest
from driftgauge_client.files.suite import load_suite
from driftgauge_client.library.client import Client
from driftgauge_client.masking import mask_or_strip_report, mask_text_if_possible
from driftgauge_client.types import Report

RULE_FIELDS = ("metric", "group", "min", "max", "max_regression", "confident")
GATE_POLICY_FIELDS = ("gate", "on_inconclusive", "max_unscored", "guards")


def print_and_publish_saved_results(file: Path, url: str | None, outputs: Outputs) -> int:
    """Print and publish the results in `file`. Return 3 if an output failed, or else 0."""
    outputs.inputs.add_paths(file)
    outputs.inputs.add_configuration_files(None)
    outputs.validate_destinations()
    outputs.mark_documents_unfinished()
    results = _load_nonempty_results(file)
    publishes = outputs.get_document_paths() or outputs.failing_cases or outputs.push
    has_url = url or os.environ.get("DRIFTGAUGE_URL")
    with open_client(url) if publishes or has_url else nullcontext() as client:
        for name in results.names:
            _print_result(name, results, client)
        if client:
            outputs.publish_results(client, results, file.stem)
    outputs.print_verdict_and_get_exit_code(results)
    return 3 if outputs.has_delivery_error else 0


def compare_saved_results(
    baseline: Path, candidate: Path, suite: Path | None, url: str | None, outputs: Outputs
) -> int:
    """Gate the reports in `candidate` against those in `baseline`, and return the exit code.

    The rules come from `suite` if it is given, or else from each candidate report.

    Raises:
        InvalidRequest: A file is invalid, or the files have no comparable reports.
    """
    outputs.inputs.add_paths(baseline, candidate, suite)
    outputs.inputs.add_configuration_files(None)
    evaluations = load_suite(suite) if suite else []
    outputs.inputs.add_suite_files(evaluations)
    outputs.validate_destinations()
    outputs.mark_documents_unfinished()
    baseline_results, results = _load_nonempty_results(baseline), _load_nonempty_results(candidate)
    baselines = _match_baselines(baseline_results, results)
    if not baselines:
        baseline_names = ", ".join(baseline_results.reports) or "no finished report"
        candidate_names = ", ".join(results.reports) or "none"
        raise InvalidRequest(
            f"{baseline} has {baseline_names}, and {candidate} has {candidate_names}. "
            "Nothing can be compared."
        )
    requests = {name: entry.request for entry in evaluations for name in (entry.key, entry.name)}
    with open_client(url) as client:
        for name, candidate_report in list(results.reports.items()):
            if name not in baselines:
                del results.reports[name]
                results.errors[name] = f"{baseline} has no finished report of this name."
                continue
            if suite and name not in requests:
                raise InvalidRequest(f"{suite} has no evaluation '{name}'.")
            policy = (
                _get_gate_policy(requests[name])
                if suite
                else _get_saved_gate_policy(candidate_report)
            )
            try:
                report = _compare_and_apply_gate(client, baselines[name], candidate_report, policy)
            except InvalidRequest as error:
                raise InvalidRequest(f"{name}: {error}") from error
            results.reports[name] = report
        for name in results.names:
            _print_result(name, results, client, show_changes=True)
        for name in baseline_results.names:
            if name not in results.names and len(baseline_results.names) > 1:
                terminal.print_stderr(f"{candidate} has no report named '{name}'.", "yellow")
        outputs.save_results_file(results)
        outputs.publish_results(client, results, candidate.stem)
    return outputs.print_verdict_and_get_exit_code(results)


def _compare_and_apply_gate(
    client: Client, baseline: Report, candidate: Report, policy: Mapping[str, object]
) -> Report:
    """Return `candidate` with new `gate` and `comparison` sections against `baseline`."""
    ungated = cast(Report, {k: v for k, v in candidate.items() if k not in ("gate", "comparison")})
    return cast(Report, {**ungated, **client.compare(baseline, ungated, **policy)})


def _load_nonempty_results(path: Path) -> Results:
    results = Results.load(path)
    if not results.names:
        raise InvalidRequest(f"{path}: The file contains no report.")
    return results


def _match_baselines(baseline: Results, candidate: Results) -> dict[str, Report]:
    """Return the baseline report for each candidate name: the same name's, or the only one."""
    if len(baseline.reports) == len(baseline.names) == len(candidate.names) == 1:
        return dict.fromkeys(candidate.reports, *baseline.reports.values())
    keys = {
        name: name if name in baseline.reports else name.partition("[")[0]
        for name in candidate.reports
    }
    return {name: baseline.reports[key] for name, key in keys.items() if key in baseline.reports}


def _get_gate_policy(request: Mapping[str, Any]) -> dict[str, object]:
    return {key: request[key] for key in GATE_POLICY_FIELDS if key in request}


def _get_saved_gate_policy(report: Report) -> dict[str, object]:
    if "gate" not in report:
        return {}
    policy: dict[str, object] = {}
    if rules := report["gate"]["rules"]:
        policy["gate"] = [{k: v for k, v in rule.items() if k in RULE_FIELDS} for rule in rules]
    if skipped_guards := report["gate"].get("skipped_guards"):
        policy["guards"] = {"skip": skipped_guards}
    return policy


def _print_result(
    name: str, results: Results, client: Client | None, show_changes: bool = False
) -> None:
    if name in results.reports:
        try:
            terminal.print_report(
                name, mask_or_strip_report(results.reports[name], client), show_changes=show_changes
            )
        except (AttributeError, LookupError, TypeError) as error:
            raise InvalidRequest(f"{name}: The saved report is malformed: {error!r}.") from error
    else:
        terminal.print_evaluation_error(name, mask_text_if_possible(results.errors[name], client))
