"""Masking of personal data and keys in JSON reports, before they are printed or published."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from driftgauge.text.privacy.redaction import mask_json

# Fields that hold only hashes, numbers and metric names.
REPORT_METADATA = frozenset(
    {"kind", "signature", "test", "metric_signatures", "python_scorers", "counts"}
)
ITEM_METADATA = frozenset(
    {"scores", "unscored", "failed_by", "weights", "not_applicable", "judged", "fingerprint"}
)
# Items are paired and grouped on these fields, so distinct values must stay distinct.
ITEM_IDENTIFIERS = frozenset({"id", "unit", "case", "group", "label"})
COMPARISON_TEXT_FIELDS = frozenset({"input", "output", "baseline_output"})
# Evidence that is keyed by kinds or classes, such as `api_key`, and holds only numbers.
NUMERIC_EVIDENCE = frozenset({"kinds", "places", "probabilities"})


def mask_reports(reports: Mapping[str, Any]) -> dict[str, Any]:
    """Return masked copies of `reports`, by name. An id gets the same mask in all of them."""
    masker = ReportMasker()
    return {name: masker.mask_report(report) for name, report in reports.items()}


class ReportMasker:
    """Masks reports, with consistent masks for identifiers.

    Malformed reports are accepted, because a request is masked before it is validated.
    """

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        self._identifiers: dict[str, str] = {}
        self._mask_counts: dict[str, int] = {}

    def mask_report(self, report: Any) -> Any:
        """Return a masked copy of `report`, or `report` itself if it has no `items` list."""
        if not isinstance(report, dict) or not isinstance(report.get("items"), list):
            return report
        # The items come first, since the other sections refer to their identifiers.
        report = {**report, "comparison": deepcopy(report.get("comparison"))}
        comparison_entries = _index_comparison_entries(report["comparison"])
        originals = _index_sensitive_unedited_items(report["items"])
        items = [
            self._mask_item_and_comparisons(item, comparison_entries, originals)
            for item in report["items"]
        ]
        masked = {
            key: value if key in REPORT_METADATA else self._mask_value(value)
            for key, value in report.items()
            if key not in ("items", "failing_cases") and (value or key != "comparison")
        }
        if isinstance(cases := report.get("failing_cases"), list):
            masked["failing_cases"] = [
                self._mask_item_and_comparisons(case, {}, originals) for case in cases
            ]
        return {**masked, "items": items}

    def _mask_item_and_comparisons(
        self,
        item: Any,
        comparison_entries: Mapping[str, list[dict[str, Any]]],
        originals: Mapping[str, Any],
    ) -> Any:
        """Return a masked copy of `item`, and mask its `comparison_entries` in place."""
        if not isinstance(item, dict):
            return item
        masked, content = dict(item), {}
        for key, value in item.items():
            if key in ITEM_IDENTIFIERS and isinstance(value, str):
                masked[key] = self._mask_identifier(value)
            elif key not in ITEM_METADATA:
                content[key] = value
        # Evidence is keyed by position here, or a scorer named `secret` would be masked whole.
        evidence = content.get("evidence")
        scorers = evidence if isinstance(evidence, dict) else {}
        names = [name for name, fields in scorers.items() if isinstance(fields, dict)]
        if names:
            content["evidence"] = [
                {key: value for key, value in scorers[name].items() if key not in NUMERIC_EVIDENCE}
                for name in names
            ]
        # One call for the whole item, so that a value found in one field is masked in the others.
        entries = comparison_entries.get(str(item.get("id")), [])
        copies = [
            {key: entry[key] for key in COMPARISON_TEXT_FIELDS & entry.keys()} for entry in entries
        ]
        # An edit can hide a value from detection, so a variant is masked with its original.
        original = originals.get(str(item.get("case", str(item.get("id")).rpartition("/")[0])))
        masked_content, *masked_copies, _ = mask_json([content, *copies, original])
        masked |= masked_content
        if "replacement" in item and masked.get("original") != item.get("original"):
            masked["replacement"] = masked["original"]
        for entry, masked_copy in zip(entries, masked_copies, strict=True):
            entry.update(masked_copy)
        if names:
            pairs = zip(names, masked["evidence"], strict=True)
            masked["evidence"] = scorers | {name: scorers[name] | fields for name, fields in pairs}
        return masked

    def _mask_value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._identifiers.get(value) or self._mask_text(value)
        if isinstance(value, dict):
            return {self._mask_identifier(k): self._mask_value(v) for k, v in value.items()}
        if isinstance(value, list):
            return [*map(self._mask_value, value)]
        return value

    def _mask_text(self, text: str) -> str:
        if (masked := self._texts.get(text)) is None:
            masked = self._texts[text] = mask_json(text)
        return masked

    def _mask_identifier(self, text: str) -> str:
        """Mask `text`, numbering distinct ids that share a mask: `[email] 1`, `[email] 2`."""
        if (masked := self._mask_text(text)) == text:
            return text
        if text not in self._identifiers:
            number = self._mask_counts[masked] = self._mask_counts.get(masked, 0) + 1
            self._identifiers[text] = f"{masked} {number}"
        return self._identifiers[text]


def _index_sensitive_unedited_items(items: list[Any]) -> dict[str, dict[str, Any]]:
    """Return, by case id, the fields of each unedited robustness item with a value to mask."""
    originals = {}
    for item in items:
        if isinstance(item, dict) and item.get("role") == "original":
            fields = {
                key: value
                for key, value in item.items()
                if key not in ITEM_METADATA | ITEM_IDENTIFIERS and key != "evidence"
            }
            if mask_json(fields) != fields:
                originals[str(item.get("case"))] = fields
    return originals


def _index_comparison_entries(comparison: Any) -> dict[str, list[dict[str, Any]]]:
    """Return the entries of `comparison.worse` and `comparison.better`, by item id."""
    entries_by_id: dict[str, list[dict[str, Any]]] = {}
    for section in comparison.values() if isinstance(comparison, dict) else ():
        match section:
            case {"items": list(entries)}:
                for entry in (candidate for candidate in entries if isinstance(candidate, dict)):
                    entries_by_id.setdefault(str(entry.get("id")), []).append(entry)
    return entries_by_id
