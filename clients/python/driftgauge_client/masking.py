"""Masking of personal data and keys in reports, which is delegated to the service."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Protocol, cast

from driftgauge_client.errors import DriftgaugeError
from driftgauge_client.plugins import MASKING_GROUP, load_plugin
from driftgauge_client.types import GuardVerdictDict, Report, RuleVerdictDict

TEXTS_OMITTED = "The cases' texts are omitted, because no service was available to mask them."
NON_TEXT_FIELDS = ("kind", "status", "subject", "metrics", "counts", "usage")


type MaskFunction = Callable[[Mapping[str, Report]], dict[str, Report]]


class MaskingService(Protocol):
    """An object that masks reports remotely, such as a `Client`."""

    def mask(self, reports: Mapping[str, Report]) -> dict[str, Report]: ...


def mask_or_strip_report(report: Report, service: MaskingService | None) -> Report:
    """Return `report` masked, in this process if the service is installed, or else by `service`.

    If neither is possible, the result has only the numbers and the verdicts.
    """
    return try_mask_report(report, service) or remove_case_texts(report)


def mask_text_if_possible(text: str, service: MaskingService | None) -> str:
    """Return the error message `text` masked, or unchanged if no service can mask it."""
    header = {"kind": "cases", "format": 1, "signature": "", "subject": {"signature": ""}}
    masked = try_mask_report(cast(Report, {**header, "notes": [text], "items": []}), service)
    return masked["notes"][0] if masked else text


def try_mask_report(report: Report, service: MaskingService | None) -> Report | None:
    """Return `report` masked, or None if neither a local nor a remote service can mask it."""
    mask = _load_plugin() or (service.mask if service else None)
    if mask is not None:
        with suppress(DriftgaugeError):
            return mask({"report": report})["report"]
    return None


@cache
def _load_plugin() -> MaskFunction | None:
    return cast(MaskFunction | None, load_plugin(MASKING_GROUP))


def remove_case_texts(report: Report) -> Report:
    """Return a copy of `report` without any field that could contain a case's text."""
    sections = {key: value for key, value in report.items() if key in NON_TEXT_FIELDS}
    items, alias_by_id = [], {}
    for number, item in enumerate(report["items"], 1):
        alias = alias_by_id[item["id"]] = f"item {number}"
        items.append({"id": alias, "scores": item["scores"], "unscored": item["unscored"]})
    if "gate" in report:
        rules = [_anonymize_rule_verdict(rule, alias_by_id) for rule in report["gate"]["rules"]]
        guards = [
            _anonymize_guard_verdict(guard, alias_by_id)
            for guard in report["gate"].get("guards", ())
        ]
        sections["gate"] = {"verdict": report["gate"]["verdict"], "rules": rules, "guards": guards}
    if "stopped" in report:
        sections["stopped"] = {"reason": report["stopped"].get("reason")}
    return cast(Report, {**sections, "breakdowns": {}, "notes": [TEXTS_OMITTED], "items": items})


def _anonymize_guard_verdict(
    guard: GuardVerdictDict, alias_by_id: Mapping[str, str]
) -> GuardVerdictDict:
    """Return a copy of `guard` without names from the cases, and with aliases for its item ids."""
    guard = guard.copy()
    if guard.pop("slice", None):
        guard["reason"] = f"{guard.get('metric')} got worse in one slice."
    elif guard["guard"] == "new_tool":
        guard["reason"] = "A tool that the baseline never called is now called."
    guard["item_ids"] = [alias_by_id[id] for id in guard["item_ids"] if id in alias_by_id]
    return guard


def _anonymize_rule_verdict(
    rule: RuleVerdictDict, alias_by_id: Mapping[str, str]
) -> RuleVerdictDict:
    """Return a copy of `rule` without its group's name, and with aliases for its item ids."""
    rule = rule.copy()
    if rule.pop("group", None):
        rule["reason"] = f"{rule['metric']} in one group."
    if "item_ids" in rule:
        rule["item_ids"] = [alias_by_id[id] for id in rule["item_ids"] if id in alias_by_id]
    return rule
