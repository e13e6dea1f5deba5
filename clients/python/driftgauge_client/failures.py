"""Formatting of the items that fail a gate, for the terminal and for test assertions."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence

from driftgauge_client.formatting import (
    escape_unprintable,
    format_count,
    format_guard_name,
    format_guard_reason,
    format_number,
)
from driftgauge_client.masking import (
    TEXTS_OMITTED,
    MaskingService,
    remove_case_texts,
    try_mask_report,
)
from driftgauge_client.types import ChangedItemDict, ItemDict, Report, RuleDict
from driftgauge_client.verdicts import (
    get_case_id,
    get_unmeasured_reason,
    list_blocking_guards,
    verdict,
)

MAX_CASES_PER_RULE = 3
MAX_LINE_WIDTH = 160
# The keys of a scorer's evidence whose lists explain a failure.
EVIDENCE_LIST_KEYS = ("expected", "wrong", "unsupported", "kinds")


def assert_passes(report: Report, client: MaskingService | None = None) -> None:
    """Assert that the gate of `report` passed.

    Args:
        report: The report of an evaluation that has a `gate` or a `baseline`.
        client: Masks personal data in the message, if the service is not installed locally.

    Raises:
        AssertionError: There is no gate, or it did not pass. The message lists the failed guards,
            the unmet rules and their items.
    """
    __tracebackhide__ = True
    if "gate" not in report:
        raise AssertionError("The request has no `gate`, so there is nothing to pass.")
    if (outcome := verdict(report)) == "pass":
        return
    masked = try_mask_report(report, client)
    report = masked or remove_case_texts(report)
    lines = [
        f"The gate's verdict is {outcome}.",
        *(format_guard_reason(g["guard"], g["reason"]) for g in list_blocking_guards(report)),
        *(rule["reason"] for rule in report["gate"]["rules"] if rule["verdict"] != "pass"),
        get_unmeasured_reason(report),
        *format_failing_items(report),
        None if masked else TEXTS_OMITTED,
    ]
    raise AssertionError("\n".join(escape_unprintable(line) for line in lines if line))


def format_failing_items(report: Report, width: int = MAX_LINE_WIDTH) -> Iterator[str]:
    """Yield lines that show up to `MAX_CASES_PER_RULE` cases per failed guard and unmet rule.

    If there is neither, show cases that are worse than the baseline. Texts are truncated to about
    `width` characters.
    """
    worse_items = report["comparison"]["worse"]["items"] if "comparison" in report else []
    worse_by_id = {entry["id"]: entry for entry in worse_items}
    shown_ids: set[str] = set()
    for title, metric, items in _iter_failure_groups(report, worse_by_id):
        if not items:
            continue
        yield title
        unseen_items = [item for item in items if item["id"] not in shown_ids] or items
        for item in _select_first_item_per_case(unseen_items)[:MAX_CASES_PER_RULE]:
            shown_ids.add(item["id"])
            yield from _format_failing_item(item, metric, worse_by_id.get(item["id"]), width)


def _iter_failure_groups(
    report: Report, worse_by_id: Mapping[str, ChangedItemDict]
) -> Iterator[tuple[str, str | None, list[ItemDict]]]:
    """Yield a title, the per-item metric and the items of each failed guard and unmet rule.

    If there is neither, yield the items that are worse than the baseline instead.
    """
    items_by_id = {item["id"]: item for item in report["items"]}
    guards = [guard for guard in list_blocking_guards(report) if guard["item_ids"]]
    for guard in guards:
        items = [items_by_id[id] for id in guard["item_ids"] if id in items_by_id]
        name = format_guard_name(guard["guard"], guard.get("metric"), guard.get("slice"))
        yield f"Found by the {name}: {format_count(len(items), 'item')}", guard.get("metric"), items
    rules = report["gate"]["rules"] if "gate" in report else []
    unmet_rules = [rule for rule in rules if rule["verdict"] != "pass"]
    for rule in unmet_rules:
        formula = report["metrics"].get(rule["metric"], {"value": None}).get("formula")
        metric = formula["of"] if formula else rule["metric"]
        if "item_ids" in rule:
            items = [items_by_id[id] for id in rule["item_ids"] if id in items_by_id]
        else:
            items = _infer_legacy_failing_items(report, rule, metric, worse_by_id)
        yield _format_rule_title(rule, metric, items), metric, items
    if not (guards or unmet_rules) and worse_by_id:
        total = format_count(report["comparison"]["worse"]["total"], "item")
        items = [items_by_id[id] for id in worse_by_id if id in items_by_id]
        yield f"Worse than the baseline: {total}", None, items


def _format_rule_title(rule: RuleDict, metric: str, items: Sequence[ItemDict]) -> str:
    """Return the heading for the failing `items` of `rule`, whose per-item metric is `metric`."""
    name = rule["metric"] + (f" in {rule['group']}" if rule.get("group") else "")
    if "max_regression" not in rule and metric != rule["metric"]:
        return f"The worst items for {name}:"
    scored_count = sum(metric in item["scores"] for item in items)
    counts = [format_count(scored_count, "item")] if scored_count else []
    if missing_count := len(items) - scored_count:
        counts.append(f"{format_count(missing_count, 'item')} without a score")
    relation = "Worse than the baseline" if "max_regression" in rule else "Past the limit"
    return f"{relation} on {name}: {', and '.join(counts)}"


def _infer_legacy_failing_items(
    report: Report, rule: RuleDict, metric: str, worse_by_id: Mapping[str, ChangedItemDict]
) -> list[ItemDict]:
    """Return the failing items of a rule that was saved before rules had `item_ids`."""
    items = {item["id"]: item for item in _iter_items_in_rule_scope(report, rule)}
    if "max_regression" in rule:
        regressed_ids = (id for id, entry in worse_by_id.items() if metric in entry["metrics"])
        return [items[id] for id in regressed_ids if id in items]
    if metric == rule["metric"]:
        sign, limit = (1, rule["min"]) if "min" in rule else (-1, rule["max"])
        return _select_items_beyond_limit(items.values(), metric, sign, limit)
    if report["metrics"][rule["metric"]]["formula"]["kind"] in ("pearson", "spearman", "kappa"):
        return []
    source = report["metrics"].get(metric, {"value": None})
    sign = -1 if source.get("better") == "lower" else 1
    best_score = (source.get("scale") or (0, 0))[sign > 0]
    return _select_items_beyond_limit(items.values(), metric, sign, best_score)


def _iter_items_in_rule_scope(report: Report, rule: RuleDict) -> Iterator[ItemDict]:
    """Yield the items in the scope of `rule`: its group, its class and the top candidate."""
    formula = report["metrics"].get(rule["metric"], {"value": None}).get("formula")
    for item in report["items"]:
        if "candidates" in report and item.get("candidate") != report["candidates"][0]["name"]:
            continue
        if formula and formula.get("label"):
            predicted = item.get("evidence", {}).get(formula["of"], {}).get("predicted")
            label = item.get("label") if formula["kind"] == "recall" else predicted
            if str(label).casefold() != formula["label"].casefold():
                continue
        values = ((facet, item.get(facet)) for facet in report["breakdowns"])
        if not rule.get("group") or any(rule["group"] in (str(v), f"{f}={v}") for f, v in values):
            yield item


def _select_items_beyond_limit(
    items: Iterable[ItemDict], metric: str, sign: int, limit: float
) -> list[ItemDict]:
    """Return the items below `limit` (above it, if `sign` is -1), worst first."""
    scored = (item for item in items if metric in item["scores"])
    beyond_limit = (item for item in scored if sign * item["scores"][metric] < sign * limit)
    return sorted(beyond_limit, key=lambda item: sign * item["scores"][metric])


def _select_first_item_per_case(items: Sequence[ItemDict]) -> list[ItemDict]:
    items_by_case_id: dict[str, ItemDict] = {}
    for item in items:
        items_by_case_id.setdefault(get_case_id(item), item)
    return [*items_by_case_id.values()]


def _format_failing_item(
    item: ItemDict, metric: str | None, changed_item: ChangedItemDict | None, width: int
) -> Iterator[str]:
    score_changes = changed_item["metrics"] if changed_item else {}
    metrics = [metric] if metric else [*score_changes]
    scores = []
    for name in metrics:
        score = format_number(item["scores"][name]) if name in item["scores"] else "unscored"
        if name in score_changes:
            score = f"{format_number(score_changes[name]['baseline'])} -> {score}"
        scores.append(f"{name} {score}")
    yield f"  {item['id']}: {', '.join(scores)}" if scores else f"  {item['id']}"
    baseline_output = changed_item.get("baseline_output") if changed_item else None
    is_output_changed = baseline_output not in (None, item.get("output"))
    texts = {
        "input": item.get("input", item.get("question")),
        "then": " ".join(_iter_follow_up_turns(item)) or None,
        "change": describe_perturbation(item),
        "before": _append_option_text(item, baseline_output) if is_output_changed else None,
        "now" if is_output_changed else "output": _format_output_with_tool_calls(item),
        "reference": _format_reference(item),
        "reason": " ".join(_iter_scorer_reasons(item, metrics)) or None,
    }
    for label, text in texts.items():
        if text is not None:
            max_width = (width - 14) * (3 if label == "reason" else 1)
            yield f"    {label:<9} {truncate_middle(text, max_width) or '(empty)'}"


def describe_perturbation(item: ItemDict) -> str | None:
    """Return the edit that a robustness run made to the input of `item`, if any."""
    if item.get("original") is not None:
        return f"{item['original']} -> {item.get('replacement', '')}"
    return item.get("change")


def _iter_follow_up_turns(item: ItemDict) -> Iterator[str]:
    for message in item.get("output_messages", ()):
        if message["role"] == "user" and isinstance(message.get("content"), str):
            yield message["content"]


def _format_output_with_tool_calls(item: ItemDict) -> str | None:
    if item.get("output") is None:
        return None
    messages = item.get("output_messages", ())
    calls = (call["function"] for message in messages for call in message.get("tool_calls", ()))
    formatted_calls = [f"{call['name']}({call['arguments']})" for call in calls]
    return " ".join([*formatted_calls, _append_option_text(item, item["output"]) or ""])


def _append_option_text(item: ItemDict, text: str | None) -> str | None:
    """Append the option's text to `text`, if that is the letter of one of the item's options."""
    option = item.get("options", {}).get(text or "")
    return text if option is None else f"{text}. {option}"


def _format_reference(item: ItemDict) -> str | None:
    correct_option = _append_option_text(item, item.get("expected"))
    reference = item.get("reference", item.get("label", correct_option))
    if reference is None:
        return None
    return " | ".join(
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for value in (reference if isinstance(reference, list) else [reference])
    )


def _iter_scorer_reasons(item: ItemDict, metrics: Sequence[str]) -> Iterator[str]:
    """Yield the explanations in the evidence for `metrics`, and the error if one is unscored."""
    for scorer, evidence in item.get("evidence", {}).items():
        if any(metric == scorer or metric.startswith(f"{scorer}_") for metric in metrics):
            yield from (str(evidence[key]) for key in ("reason", "fault") if evidence.get(key))
            for key in EVIDENCE_LIST_KEYS:
                if isinstance(values := evidence.get(key), list | dict) and values:
                    yield f"{key.capitalize()}: {', '.join(map(str, values))}"
            for claim in evidence.get("claims", ()):
                if claim.get("supported") is False:
                    yield f"Unsupported: {claim['claim']}"
    if any(metric in item["unscored"] for metric in metrics) and item.get("error"):
        yield item["error"]


def truncate_middle(text: str, width: int = MAX_LINE_WIDTH) -> str:
    """Return `text` on one line of about `width` characters at most.

    The middle is removed, because a chat's question is at its end.
    """
    text, half = " ".join(text.split()), max(width - 5, 20) // 2
    return f"{text[:half]} ... {text[-half:]}" if len(text) > 2 * half + 5 else text
