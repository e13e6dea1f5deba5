"""Parse and validate a request's gate rules, with one `Rule` for each limit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from driftgauge.core.item import Item
from driftgauge.core.report import Report
from driftgauge.core.score import Estimate, Metric
from driftgauge.errors import InvalidRequest
from driftgauge.gates.schemas import GateOptions, GateRule, LimitKind
from driftgauge.serialization.schema import format_name_suggestion


@dataclass(frozen=True)
class Rule:
    """One limit on one metric. If `facet` is set, only items with `facet_value` count."""

    spec: GateRule  # the requested rule, with only this limit set
    field_path: str  # of the rule in the request, such as `gate[0]`
    metric: Metric
    kind: LimitKind
    limit: float
    is_relative: bool = False  # whether `limit` is a fraction of the baseline's value
    facet: str = ""
    facet_value: str = ""

    @property
    def metric_name(self) -> str:
        return self.spec.metric

    @property
    def is_paired(self) -> bool:
        """Whether the rule compares items with the baseline's."""
        return self.kind == "max_regression"

    @property
    def requires_bound(self) -> bool:
        """Whether a pass requires the confidence bound, not only the value, to meet the limit."""
        return self.is_paired or self.spec.confident

    @property
    def direction(self) -> int:
        """+1 if an increase in the metric violates the rule, and -1 if a decrease does."""
        if self.is_paired:
            return self.metric.worse_direction
        return -1 if self.kind == "min" else 1

    def get_absolute_limit(self, baseline_value: float | None) -> float:
        """Return the limit in the metric's units, given the `baseline` value of the metric."""
        return self.limit * abs(baseline_value or 0) if self.is_relative else self.limit

    def is_item_in_group(self, item: Item) -> bool:
        """Return whether `item` is in the rule's group. A rule with no group matches all."""
        return not self.facet or item.get_facet(self.facet) == self.facet_value

    def get_reported_estimate(self, report: Report) -> Estimate | None:
        """Return the estimate that `report` has for the rule's metric and group, if any."""
        if not self.facet:
            return report.metrics.get(self.metric_name)
        return report.breakdowns.get(self.facet, {}).get(self.facet_value, {}).get(self.metric_name)

    def with_resolved_group(self, items: Sequence[Item], facets: Sequence[str]) -> Self:
        """Return this rule with the `facet` and `facet_value` that its group names.

        Raises:
            InvalidRequest: If the group matches no value, or several, of `facets` in `items`.
        """
        if not (group := self.spec.group):
            return self
        groups = {
            (facet, value) for facet in facets for item in items if (value := item.get_facet(facet))
        }
        matches = sorted(key for key in groups if group in (key[1], "=".join(key)))
        if ("group", group) in groups:
            matches = [("group", group)]
        if len(matches) == 1:
            [(facet, facet_value)] = matches
            return replace(self, facet=facet, facet_value=facet_value)
        field_path = f"{self.field_path}.group"
        if matches:
            options = " or ".join(map("=".join, matches))
            raise InvalidRequest(field_path, f"Group '{group}' is ambiguous. Use {options}.")
        values = sorted({value for _, value in groups})[:200]
        raise InvalidRequest(
            field_path, f"No group '{group}'. {format_name_suggestion(group, values)}"
        )


def parse_rules(options: GateOptions, metrics: Mapping[str, Metric]) -> list[Rule]:
    """Return one `Rule` for each limit in `options.gate`. Groups are not resolved yet.

    Raises:
        InvalidRequest: If a rule names none of `metrics`, lacks a baseline, or can never fail.
    """
    rules = []
    for index, spec in enumerate(options.gate):
        field_path, name = f"gate[{index}]", spec.metric
        if name not in metrics:
            raise InvalidRequest(
                f"{field_path}.metric",
                f"No metric '{name}'. {format_name_suggestion(name, metrics)}",
            )
        for kind, limit in spec.list_limits():
            single_limit_spec = replace(
                spec,
                min=spec.min if kind == "min" else None,
                max=spec.max if kind == "max" else None,
                max_regression=limit if kind == "max_regression" else None,
                confident=spec.confident and kind != "max_regression",
            )
            number = float(limit.removesuffix("%")) / 100 if isinstance(limit, str) else limit
            rule = Rule(
                single_limit_spec, field_path, metrics[name], kind, number, isinstance(limit, str)
            )
            if error := _get_rule_error(rule, options):
                raise InvalidRequest(f"{field_path}.{kind}", error)
            rules.append(rule)
    return rules


def _get_rule_error(rule: Rule, options: GateOptions) -> str | None:
    if rule.is_paired and not options.baseline:
        return "`max_regression` needs a `baseline`: a saved report of the same test."
    if not (scale := rule.metric.scale):
        return None
    low, high = scale
    if rule.is_relative:
        can_never_fail = rule.direction < 0 <= low and rule.limit > 1
    else:
        slack_by_kind = {"min": rule.limit - low, "max": high - rule.limit}
        can_never_fail = slack_by_kind.get(rule.kind, high - low - rule.limit) < 0
    message = f"This could never fail: {rule.metric_name} runs from {low:g} to {high:g}."
    return message if can_never_fail else None
