"""Text formatting that the terminal and the service's documents share."""

import re
from collections.abc import Iterator
from math import floor, log10

from driftgauge_client.types import (
    ComparisonDict,
    IntervalDict,
    UsageDict,
)

# Control characters, line separators, bidirectional overrides and lone surrogates.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def describe_baseline_changes(
    comparison: ComparisonDict, reused_verdict_count: int
) -> Iterator[str]:
    """Yield sentences on how a run's settings, cases and scorers differ from its baseline's."""
    statuses = ("new", "changed", "gone")
    if comparison["changed"]:
        yield f"Changed since the baseline: {', '.join(comparison['changed'])}."
    cases = comparison.get("cases") or {}
    unpaired = ", ".join(f"{cases[status]:,} {status}" for status in statuses if cases.get(status))
    if unpaired:
        paired = format_count(cases["paired"], "case")
        yield f"Cases: {unpaired}. The comparison is over the {paired} in both runs."
    if rescored_count := cases.get("rescored"):
        edited = format_count(rescored_count, "case")
        yield f"The baseline's outputs were scored again for {edited} with an edited reference."
    scoring = comparison.get("scoring") or {}
    rescored = scoring.get("rescored", [])
    if rescored:
        yield f"The baseline's outputs were scored again for {', '.join(rescored)}."
    for status in statuses:
        if names := [name for name in scoring.get(status, ()) if name not in rescored]:
            yield f"Not compared, because the scorer is {status}: {', '.join(names)}."
    if reused_verdict_count:
        answers = format_count(reused_verdict_count, "unchanged answer")
        yield f"{answers} kept the judge's earlier verdict."


def escape_unprintable(text: object) -> str:
    """Return `text` with control characters escaped, so that a terminal cannot execute them."""
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def format_number(value: float | None, sign: str = "") -> str:
    """Format `value` with three decimals: fewer if it is large, and more if it is near 0 or 1.

    `sign` is the sign option of a format spec, such as "+". None is formatted as "-".
    """
    if value is None:
        return "-"
    if (magnitude := abs(value)) < 1e-9:
        return "0.000"
    if magnitude >= 10:
        return f"{value:{sign},.{int(magnitude < 1000)}f}"
    if magnitude < 0.01:
        return f"{value:{sign}.{1 - floor(log10(magnitude))}f}"
    decimals = next((n for n in range(3, 7) if round(magnitude, n) != 1), 3)
    return f"{value:{sign}.{decimals}f}"


def format_p_value(p_value: float | None) -> str:
    """Format `p_value` as "p = 0.03" or "p < 0.001", or return "" for None."""
    if p_value is None:
        return ""
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def format_count(n: int, noun: str) -> str:
    """Format `n` with `noun`, pluralized if needed, as in "1,200 items"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def format_interval(estimate: IntervalDict) -> str:
    """Format the bounds of `estimate`, either or both of which may be missing."""
    match estimate.get("low"), estimate.get("high"):
        case None, None:
            return "-"
        case low, None:
            return f"at least {format_number(low)}"
        case None, high:
            return f"at most {format_number(high)}"
    return f"{format_number(estimate['low'])} to {format_number(estimate['high'])}"


def format_estimate(estimate: IntervalDict) -> str:
    """Format `estimate` as its value followed by its interval in parentheses."""
    return f"{format_number(estimate.get('value'))} ({format_interval(estimate)})"


def format_usage_parts(usage: UsageDict) -> Iterator[str]:
    """Yield the call count and the cost in `usage` as text, omitting zeros."""
    if usage.get("calls"):
        yield format_count(usage["calls"], "call")
    if cost := usage.get("cost_usd"):
        yield format_usd(cost)


def format_usd(amount: float) -> str:
    """Format `amount` in dollars, with four decimals if it is below $1."""
    return f"${amount:.4f}" if 0 < amount < 1 else f"${amount:,.2f}"


def format_guard_name(guard: str, metric: str | None, slice_name: str | None) -> str:
    """Return a name for one finding of `guard`, such as `metric guard on accuracy`."""
    name = f"{guard} guard on {metric}" if metric else f"{guard} guard"
    return f"{name} in {slice_name}" if slice_name else name


def format_guard_reason(guard: str, reason: str) -> str:
    """Return `reason` with the name of its `guard`, which `guards.skip` takes."""
    return f"{reason} (guard: {guard})"
