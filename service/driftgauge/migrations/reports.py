"""Substitutes for the report fields that older releases did not save."""

from collections.abc import Iterable

from driftgauge.core.item import Item
from driftgauge.core.report import ReportHeader, Subject


def backfill_item_model_versions(items: Iterable[Item], subject: Subject) -> None:
    """Copy `subject.version` to `items` that have none. Release 0.2.0 saved it only there."""
    for item in items:
        if subject.version and not item.versions and item.has_output_or_score:
            item.versions = subject.version.split(", ")


def has_same_case_fields(prior_item: Item, item: Item) -> bool:
    """Return whether two items have the same input and references, for lack of a `fingerprint`."""
    return (
        prior_item.display_input == item.display_input
        and prior_item.reference == item.reference
        and prior_item.get_facet("expected") == item.get_facet("expected")
        and prior_item.label in (None, item.label)
    )


def get_legacy_baseline_error_hint(baseline: ReportHeader, header: ReportHeader) -> str:
    """Return the text to append to an error if only `baseline` lacks `metric_signatures`."""
    if baseline.metric_signatures or not header.metric_signatures:
        return ""
    return (
        " Some scorers have changed since release 0.1.0, which saved it. As the `baseline` "
        "of a run, it is scored again."
    )
