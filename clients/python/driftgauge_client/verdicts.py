"""The overall verdict of a report, shared by the command line and the service's documents."""

from collections.abc import Iterable

from driftgauge_client.types import GuardVerdictDict, ItemDict, Report, SliceChangeDict, Verdict


def get_unmeasured_reason(report: Report) -> str | None:
    """Return why `report` is too incomplete to rely on, or None if it is complete enough."""
    if report["status"] == "partial":
        stopped = report.get("stopped", {})
        return f"The run is partial: {stopped.get('detail') or stopped.get('reason')}"
    for name, estimate in report["metrics"].items():
        unscored_count = estimate.get("unscored", 0)
        if unscored_count > estimate.get("n", 0) + estimate.get("not_applicable", 0):
            return f"Most of {name} is unscored: {unscored_count:,} items."
    if not any(item["scores"] for item in report["items"]):
        return "Nothing was scored."
    return None


def verdict(report: Report) -> Verdict:
    """Return the gate's verdict, or "pass" if `report` has no gate.

    A pass becomes "inconclusive" if the run is partial or a metric is mostly unscored.
    """
    gate_verdict = report["gate"]["verdict"] if "gate" in report else "pass"
    if gate_verdict == "pass" and get_unmeasured_reason(report):
        return "inconclusive"
    return gate_verdict


def describe_worst_group(slices: Iterable[SliceChangeDict]) -> str | None:
    """Return a sentence about the declared slice with the largest significant regression.

    Args:
        slices: A report's `comparison.slices`, which lists the largest such regression first.

    Returns:
        None if no declared slice is significantly worse than in the baseline.
    """
    for change in slices:
        if change["change"] == "worse" and not change["discovered"]:
            facet, _, value = change["slice"].partition("=")
            return (
                f"Worst {facet.removeprefix('tags.')} on {change['metric']}: {value}, "
                f"{change['candidate']:.3f} against {change['baseline']:.3f} in the baseline, "
                f"over {change['cases']:,} cases."
            )
    return None


def list_blocking_guards(report: Report) -> list[GuardVerdictDict]:
    """Return the guards' findings that keep the gate of `report` from passing."""
    guards = report["gate"].get("guards", []) if "gate" in report else []
    return [g for g in guards if g["verdict"] == "fail" or not g.get("measured", True)]


def get_case_id(item: ItemDict) -> str:
    """Return the id of the case of `item`. A repeated case has several items."""
    return item.get("case", item["id"])
