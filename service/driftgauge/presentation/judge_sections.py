"""Presentation shared by judged reports: review lists, human agreement and rating downloads."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import override

from driftgauge.core.item import Item
from driftgauge.core.score import Estimate
from driftgauge.presentation.blocks import Table, build_estimate_table
from driftgauge.presentation.presenter import Presenter, Selection
from driftgauge.scorers.review import ReviewEntry
from driftgauge.serialization.records import to_json_value
from driftgauge.serialization.schema import Json

WITHIN_GROUPS_SUFFIX = "_within_groups"
AGREEMENT_DESCRIPTIONS = {
    "pearson": "How closely scores and ratings follow a straight line: 1 is fully, 0 not at all.",
    "spearman": "How alike the two orders of the cases are: 1 is the same order, 0 unrelated.",
    "kendall": "Pairs of cases that both put in the same order, less pairs that they do not.",
    "kappa": "Equal verdicts beyond those that chance would give: 1 is all, 0 none.",
    "exact_agreement": "The share of rated cases with exactly the person's verdict.",
    "judge_mean": "The mean score of all cases.",
    "human_mean": "The mean of people's ratings, of the cases that they rated.",
    "corrected_mean": "The mean that people would give to all cases, if they rated at random.",
}


def build_agreement_table(title: str, estimates: Mapping[str, Estimate]) -> list[Table]:
    """Return a table of the judge-versus-human agreement `estimates`, if there are any."""

    def describe_metric(name: str) -> str:
        if name.endswith(WITHIN_GROUPS_SUFFIX):
            statistic = name.removesuffix(WITHIN_GROUPS_SUFFIX)
            return f"{statistic} inside each group, averaged over the groups."
        return AGREEMENT_DESCRIPTIONS.get(name, "")

    return build_estimate_table(title, estimates, describe_metric)


def build_review_selections(entries: Sequence[ReviewEntry]) -> dict[str, Selection]:
    """Return the `review` selection of the judge's least certain `entries`, if any."""
    ids = [entry.id for entry in entries]
    return {"review": Selection("The judge was least sure", ids)} if ids else {}


class RatedPresenter[ItemT: Item](Presenter[ItemT]):
    """A presenter for evaluations whose cases accept human ratings."""

    @override
    def get_rating_download_fields(self, item: ItemT) -> Json:
        fields = {
            "messages": item.messages or None,
            "output": item.output_messages or None,
            "contexts": None if item.contexts else item.contexts,
            "reference": item.reference,
            "label": item.label,
            "reference_contexts": item.reference_contexts,
            "expected_tools": item.expected_tools,
            "group": item.group,
            "unit": item.unit if self._has_explicit_units else None,
            "human": item.human,
        }
        case: Json = to_json_value(
            {name: value for name, value in fields.items() if value is not None}
        )
        return case

    @cached_property
    def _has_explicit_units(self) -> bool:
        """Whether units differ from the default of one per input, and must be exported."""
        pairs = {(item.unit, item.input or item.id) for item in self.items}
        return any(len({*column}) < len(pairs) for column in zip(*pairs, strict=True))
