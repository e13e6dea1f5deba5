"""Terminal rendering of reports, rankings and dry runs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rich.text import Text

from driftgauge_client.failures import (
    MAX_LINE_WIDTH,
    describe_perturbation,
    format_failing_items,
    truncate_middle,
)
from driftgauge_client.formatting import (
    describe_baseline_changes,
    format_count,
    format_estimate,
    format_guard_reason,
    format_interval,
    format_number,
    format_p_value,
    format_usage_parts,
    format_usd,
)
from driftgauge_client.terminal.console import (
    STYLES,
    print_heading,
    print_indented_line,
    print_rule_verdict,
    print_table,
    stdout_console,
)
from driftgauge_client.types import (
    CandidateDict,
    DifferenceDict,
    Estimate,
    Forecast,
    ItemDict,
    RankingDict,
    Report,
)
from driftgauge_client.verdicts import (
    describe_worst_group,
    get_unmeasured_reason,
    list_blocking_guards,
    verdict,
)

INTERVAL_BAR_WIDTH = 16


def print_report(name: str, report: Report, show_changes: bool = False) -> None:
    """Print the metrics, gate verdicts and failing items of `report`, under the heading `name`.

    With `show_changes`, items that are worse than the baseline are listed even if the gate passed.
    """
    print_heading(name, _format_run_details(report))
    for guard in list_blocking_guards(report):
        print_rule_verdict(guard["verdict"], format_guard_reason(guard["guard"], guard["reason"]))
    for line in _describe_harm_and_format_spread(report):
        print_indented_line(line, "dim" if line.startswith("  ") else "")
    if "candidates" in report:
        print_ranking(report)
    if "candidates" not in report or "gate" in report or "comparison" in report:
        _print_metrics(report)
        slices = report["comparison"].get("slices", []) if "comparison" in report else []
        for line in filter(None, [describe_worst_group(slices), _describe_worst_position(report)]):
            print_indented_line(line)
    for finding in _describe_templates_and_agreement(report):
        print_indented_line(finding)
    if report["counts"]["unscored"]:
        print_indented_line(_describe_unscored(report), "yellow")
    for note in report["notes"]:
        print_indented_line(note, "dim")
    if "comparison" in report:
        reused_verdict_count = sum(bool(item.get("reused")) for item in report["items"])
        for line in describe_baseline_changes(report["comparison"], reused_verdict_count):
            print_indented_line(line)
    for rule in report["gate"]["rules"] if "gate" in report else ():
        print_rule_verdict(rule["verdict"], rule["reason"])
    if unmeasured_reason := get_unmeasured_reason(report):
        print_rule_verdict("inconclusive", unmeasured_reason)
    if show_changes or verdict(report) != "pass":
        for line in format_failing_items(report, min(stdout_console.width - 2, MAX_LINE_WIDTH)):
            print_indented_line(line, "dim" if line.startswith("    ") else "")
    stdout_console.print()


def print_evaluation_error(name: str, message: str) -> None:
    """Print the error `message` of the evaluation `name`, which produced no report."""
    print_heading(name, "no report")
    print_rule_verdict("inconclusive", message)
    stdout_console.print()


def print_model_comparison(
    name: str, reports: Mapping[str, Report], rankings: Iterable[RankingDict]
) -> None:
    """Print the metrics of `reports`, keyed by model, side by side, and then `rankings`."""
    print_heading(name, "side by side, with 95% intervals")
    rows = []
    for metric in dict.fromkeys(key for report in reports.values() for key in report["metrics"]):
        estimates = (report["metrics"].get(metric, {"value": None}) for report in reports.values())
        rows.append([metric, *map(format_estimate, estimates)])
    print_table(["metric", *reports], rows)
    for ranking in rankings:
        stdout_console.print()
        print_ranking(ranking)
    stdout_console.print()


def print_ranking(ranking: RankingDict) -> None:
    """Print a table of the candidates in `ranking`, and its conclusion."""
    metric, rows = ranking["metric"], []
    for candidate in ranking["candidates"]:
        estimates = candidate["metrics"]
        versus_best = candidate["versus_best"]
        seconds, cost = (
            estimates.get(name, {"value": None})["value"] for name in ("seconds", "cost_usd")
        )
        rows.append(
            [
                candidate["name"],
                format_estimate(estimates.get(metric, {"value": None})),
                format_estimate(versus_best) if versus_best else "",
                "" if seconds is None else format_number(seconds),
                "" if cost is None else format_usd(1000 * cost),
                ", ".join(_iter_candidate_remarks(candidate, ranking)),
            ]
        )
    print_table(["candidate", metric, "against the best", "seconds", "cost of 1,000", ""], rows)
    print_indented_line(ranking["conclusion"], "bold")


def _iter_candidate_remarks(candidate: CandidateDict, ranking: RankingDict) -> Iterator[str]:
    """Yield the candidate's unmet gate, how it compares with the first, and its trade-offs."""
    gate_verdict, versus_best = candidate.get("verdict", "pass"), candidate["versus_best"]
    if gate_verdict != "pass":
        yield f"gate: {gate_verdict}"
    if dropped_after := candidate["dropped_after"]:
        yield f"dropped after {format_count(dropped_after, 'case')}"
    elif versus_best and versus_best["change"] == "worse":
        yield "worse"
    elif candidate["name"] not in ranking["best"] and gate_verdict == "pass":
        yield "not among the best"
    for trade_off in ranking.get("trade_offs", ()):
        if trade_off["candidate"] == candidate["name"]:
            yield f"better on {trade_off['metric']}"


def print_forecasts(forecasts: Mapping[str, Forecast]) -> None:
    """Print the estimated usage of each evaluation in `forecasts`, and the total."""

    def build_row(name: str, group: Sequence[Forecast]) -> list[str]:
        estimates = [forecast["estimate"] for forecast in group]
        counts = [
            (usage["calls"], usage["input_tokens"], usage["output_tokens"]) for usage in estimates
        ]
        costs = [cost for usage in estimates if (cost := usage["cost_usd"]) is not None]
        return [
            name,
            f"{sum(forecast['planned'] for forecast in group):,}",
            *(f"{sum(column):,}" for column in zip(*counts, strict=True)),
            format_usd(sum(costs)) if len(costs) == len(group) else "unknown",
        ]

    rows = [build_row(name, [forecast]) for name, forecast in forecasts.items()]
    if len(rows) > 1:
        rows.append(build_row("total", list(forecasts.values())))
    print_heading("Dry run", "estimates; no model was called")
    print_table(["evaluation", "items", "calls", "tokens in", "tokens out", "cost"], rows)
    _print_smallest_margins(forecasts)
    for name, forecast in forecasts.items():
        for note in forecast["notes"]:
            print_indented_line(f"{name}: {note}", "dim")


def _print_smallest_margins(forecasts: Mapping[str, Forecast]) -> None:
    margins_by_name = {
        name: margins
        for name, forecast in forecasts.items()
        if forecast["smallest_margin"] and (margins := forecast.get("margins_by_noise"))
    }
    if not margins_by_name:
        return
    noise_labels = (f"{entry['noise']:.0%} noise" for entry in next(iter(margins_by_name.values())))
    rows = (
        [name, *(format_number(entry["smallest_margin"]) for entry in margins)]
        for name, margins in margins_by_name.items()
    )
    stdout_console.print()
    print_table(["smallest margin", *noise_labels], rows)
    print_indented_line("Noise is the share of items on which two runs of a release differ.", "dim")


def _format_run_details(report: Report) -> str:
    subject, counts, usage = report["subject"], report["counts"], report["usage"]
    model, version = subject.get("model"), subject.get("version")
    details = [
        report["kind"],
        f"{model} ({version})" if version and version != model else model,
        format_count(counts["planned"], "item"),
        f"{counts['resumed']:,} resumed" if counts.get("resumed") else "",
        f"{counts['skipped']:,} skipped by an early stop" if counts.get("skipped") else "",
        *format_usage_parts(usage),
        f"{usage['seconds']:.1f} s",
    ]
    return ", ".join(filter(None, details))


def _describe_unscored(report: Report) -> str:
    counts_by_reason = report["counts"]["unscored"]
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in counts_by_reason.items())
    example = next((item["error"] for item in report["items"] if item.get("error")), None)
    return f"Unscored: {reasons}." + (f" For example: {example}" if example else "")


def _print_metrics(report: Report) -> None:
    changes = report["comparison"]["metrics"] if "comparison" in report else {}
    draws_bars = (
        stdout_console.is_terminal
        and stdout_console.encoding == "utf-8"
        and stdout_console.width >= (110 if changes else 80)
    )
    rows: list[list[str | Text]] = []
    for name, estimate in report["metrics"].items():
        rows.append(
            [
                name,
                Text(format_number(estimate["value"]), "bold"),
                format_interval(estimate),
                _draw_interval_bar(estimate) if draws_bars else "",
                f"{estimate['n']:,}" if "n" in estimate else "",
                Text(f"{estimate['unscored']:,}", "yellow") if estimate.get("unscored") else "",
                *_format_difference_cells(changes.get(name), estimate["value"]),
            ]
        )
    print_table(
        ["metric", "value", "95% interval", "", "n", "unscored", "baseline", "change", ""], rows
    )


def _format_difference_cells(
    difference: DifferenceDict | None, value: float | None
) -> list[str | Text]:
    """Return the cells for the baseline's value, the signed change and its direction.

    If the run's `value` differs from its value on the paired items, the latter is shown too.
    """
    if not difference:
        return ["", "", ""]
    direction, baseline = difference["change"], format_number(difference["baseline"])
    paired_value = format_number(difference["candidate"])
    if difference.get("n") and paired_value != format_number(value):
        baseline += f" -> {paired_value} on {difference['n']:,} paired"
    return [
        baseline,
        Text(format_number(difference["value"], "+"), STYLES.get(direction, "")),
        "" if direction == "none" else direction,
    ]


def _describe_harm_and_format_spread(report: Report) -> Iterator[str]:
    """Yield lines on each harmful perturbation, its worst variant, and the prompt formats."""
    harmful = [harm for harm in report.get("harm", ()) if harm["harmful"]]
    if report.get("harm") and not harmful:
        yield "No kind of change was shown to do harm beyond noise."
    for harm in harmful:
        effect = (
            f"{harm['metric']} is {format_number(harm['value'])}, {format_p_value(harm['p_value'])}"
        )
        yield f"Harm beyond noise from {harm['kind']}: {effect}."
        for item in (item for item in report["items"] if item["id"] == harm["worst"]):
            original = _find_original_item(report, item)
            texts = {
                "worst": describe_perturbation(item) or item["id"],
                "of input": original.get("input"),
                "before": original.get("output"),
                "after": item.get("output"),
            }
            yield from (f"  {k:<8} {truncate_middle(v)}" for k, v in texts.items() if v is not None)
    for formats in report.get("formats", ()):
        yield (
            f"Formats of {formats['template'] or 'the prompt'} differ on {formats['metric']} by "
            f"{format_number(formats['spread']['value'])}, where chance would give "
            f"{format_number(formats['spread_by_chance'])} ({format_p_value(formats['p_value'])})."
        )
        if formats["spread"]["value"]:
            yield from (f"  best     {formats['best']}", f"  worst    {formats['worst']}")


def _find_original_item(report: Report, variant: ItemDict) -> ItemDict:
    keys = "case", "template"
    siblings = (
        item for item in report["items"] if all(item.get(k) == variant.get(k) for k in keys)
    )
    return next((item for item in siblings if item.get("role") == "original"), variant)


def _describe_worst_position(report: Report) -> str | None:
    """Return a line that names the worst position of a robustness run's relevant passage.

    The result is None unless that position's interval is disjoint from the best position's.
    """
    positions = report["breakdowns"].get("position", {}) if report["kind"] == "robustness" else {}
    for metric, overall in report["metrics"].items():
        rows = sorted(
            (value, low, high, position)
            for position, estimates in positions.items()
            if (estimate := estimates.get(metric))
            and (value := estimate["value"]) is not None
            and (low := estimate["low"]) is not None
            and (high := estimate["high"]) is not None
        )
        if not rows:
            continue
        (_, _, lowest_high, lowest), (_, highest_low, _, highest) = rows[0], rows[-1]
        if lowest_high < highest_low:
            worst = highest if overall.get("better") == "lower" else lowest
            estimate = positions[worst][metric]
            size = format_count(estimate.get("n", 0), "item")
            return f"Worst position on {metric}: {worst}, {format_estimate(estimate)} over {size}."
    return None


def _describe_templates_and_agreement(report: Mapping[str, Any]) -> Iterator[str]:
    """Yield summary lines for the `template_comparison` and `agreement` sections."""
    if templates := report.get("template_comparison"):
        wins = [pair for pair in templates["differences"] if pair["winner"]]
        if not wins:
            yield f"Templates: {templates['verdict'] or 'nothing to compare'}"
        for pair in wins:
            difference = f"{pair['b']} less {pair['a']} is {format_estimate(pair)}"
            yield f"Templates: {pair['winner']} is better on {pair['metric']}; {difference}"
    agreement = report.get("agreement", {})
    agreement_by_scorer = {"judge": agreement} if report["kind"] == "pairwise" else agreement
    for name, statistics in agreement_by_scorer.items():
        parts = [
            f"{k} {format_estimate(statistics[k])}"
            for k in ("spearman", "kappa")
            if k in statistics
        ]
        if parts:
            yield f"Agreement of {name} with people: {', '.join(parts)}"


def _draw_interval_bar(estimate: Estimate) -> Text:
    """Draw the interval of `estimate` on the metric's scale. It is empty if either is missing."""
    scale, points = estimate.get("scale"), [estimate.get(key) for key in ("low", "value", "high")]
    known = [point for point in points if isinstance(point, int | float)]
    if not scale or len(known) < len(points):
        return Text()
    shares = ((point - scale[0]) / (scale[1] - scale[0]) for point in known)
    low, value, high = (round(min(max(share, 0), 1) * (INTERVAL_BAR_WIDTH - 1)) for share in shares)
    span = "━" * (value - low) + "●" + "━" * (high - value)
    return Text.assemble(
        ("·" * low, "dim"), (span, "cyan"), ("·" * (INTERVAL_BAR_WIDTH - 1 - high), "dim")
    )
