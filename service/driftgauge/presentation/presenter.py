"""The base class that converts a report into sentences, tables, charts and passages."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, cast

from driftgauge.core.item import Item
from driftgauge.core.message import format_transcript, to_text_or_json
from driftgauge.core.report import GuardVerdict, Report, RuleVerdict
from driftgauge.core.score import Metric
from driftgauge.presentation.blocks import (
    P_VALUE_HELP,
    P_VERSUS_INTERVAL_HELP,
    ConfusionTable,
    Table,
    build_estimate_table,
    format_compact_number,
)
from driftgauge.presentation.charts import Chart, build_histogram
from driftgauge.presentation.item_status import ItemStatus
from driftgauge.presentation.passages import Passage, build_message_passages, build_optional_passage
from driftgauge.serialization.records import load_record, to_json_value
from driftgauge.serialization.schema import Json
from driftgauge_client.formatting import format_count, format_guard_name
from driftgauge_client.verdicts import describe_worst_group

MAX_METRICS_IN_SUMMARY = 4
MAX_HISTOGRAMS = 9


@dataclass(frozen=True)
class Selection:
    """The ids of the explorer rows behind a finding, and the metric to sort them by."""

    label: str
    ids: Sequence[str]
    metric: str = ""


@dataclass(frozen=True, slots=True)
class RatingScale:
    """One question of the page's rating form."""

    metric: str
    description: str
    choices: Sequence[tuple[str, float | str]]  # (label, value for the case's `human` field)


class Presenter[ItemT: Item]:
    """Converts one report into format-independent content for the renderers.

    Every method has a default. An evaluation kind overrides those that are specific to it. Methods
    raise InvalidRequest if the report's sections are malformed.
    """

    item_noun = "case"  # the word for one item
    # Whether the first finding appears in the document's header even if a rule failed.
    always_shows_first_finding = False
    # Metrics on which a single item's score is neither good nor bad.
    neutral_metrics: ClassVar[Sequence[str]] = ()
    # Metric definitions for older reports, which do not include their own.
    fallback_metrics: ClassVar[Mapping[str, Metric]] = {}
    facet_descriptions: ClassVar[Mapping[str, str]] = {}

    def __init__(self, report: Report) -> None:
        self.report = report
        self.items = cast(Sequence[ItemT], report.items)
        self.item_status = ItemStatus(report, self.neutral_metrics, self.fallback_metrics)

    def load_sections[T](self, sections_type: type[T]) -> T:
        """Load the report's kind-specific sections as `sections_type`."""
        return load_record(sections_type, self.report.extra, "reports")

    # The whole report

    def describe_test(self) -> str:
        """Return a description of what was tested."""
        return f"{format_count(len(self.items), self.item_noun)}, put to {self.subject_name}."

    def describe_findings(self) -> Iterator[str]:
        """Yield sentences on the results. The default states the first quality metrics."""
        metrics = self.item_status.quality_metrics[:MAX_METRICS_IN_SUMMARY]
        yield " ".join(map(self.describe_metric_value, metrics))

    def get_notes(self) -> list[str]:
        """Return the report's notes that should be displayed."""
        return [*self.report.notes]

    def build_tables(self) -> Iterator[Table]:
        """Yield the kind's result tables. The default is one table of all metrics."""
        description = (
            "The true value very likely lies in its interval, which a larger test would narrow."
        )
        if any(estimate.p_value is not None for estimate in self.report.metrics.values()):
            description += f" {P_VALUE_HELP} {P_VERSUS_INTERVAL_HELP}"
        yield from build_estimate_table(
            "Metrics", self.report.metrics, self.describe_metric, description
        )

    def build_confusion_tables(self) -> Iterable[ConfusionTable]:
        """Return the report's confusion matrices. The default is none."""
        return ()

    def build_charts(self) -> Iterator[Chart]:
        """Yield charts. The default is a histogram per metric with over two distinct scores."""
        status = self.item_status
        gated_sources = set(map(self.get_source_metric, status.gated_metrics))
        hidden_metrics = {*self.neutral_metrics, *status.usage_metrics} - gated_sources
        charted = [
            (metric, scores)
            for metric, scores in status.scores_by_metric.items()
            if metric not in hidden_metrics and len(set(scores)) > 2
        ]
        for metric, scores in charted[:MAX_HISTOGRAMS]:
            yield build_histogram(metric, scores, status.get_estimate(metric).scale, self.item_noun)

    def build_prompt_passages(self) -> list[Passage]:
        """Return the subject's system prompt and template, if it has them."""
        subject = self.report.subject
        return [
            *build_optional_passage("System prompt", subject.system),
            *build_optional_passage("Template", subject.template),
        ]

    def get_candidate_presenters(self) -> Mapping[str, Presenter[ItemT]]:
        """Return a presenter for each candidate that is shown side by side, by name."""
        return {"": self}

    def build_rating_scales(self) -> Sequence[RatingScale]:
        """Return the scales of the page's rating form. An empty result disables the form."""
        return ()

    @cached_property
    def selections(self) -> dict[str, Selection]:
        """Row selections by key. The gate's are `guard-<index>` and `rule-<index>`."""
        selections = {}
        for index, guard in enumerate(self.item_status.blocking_guards):
            if items := self.get_failing_items(guard):
                selections[f"guard-{index}"] = Selection(
                    label=format_guard_items_title(guard),
                    ids=[self.get_row_id(item) for item in items],
                    metric=self.get_source_metric(guard.metric) if guard.metric else "",
                )
        for index, rule in enumerate(self.item_status.rules):
            if items := self.get_failing_items(rule):
                selections[f"rule-{index}"] = Selection(
                    label=format_failing_items_title(rule),
                    ids=[self.get_row_id(item) for item in items],
                    metric=self.get_source_metric(rule.metric),
                )
        return {**selections, **self.build_extra_selections()}

    def build_extra_selections(self) -> Mapping[str, Selection]:
        """Return kind-specific row selections by key, in addition to those of the rules."""
        return {}

    @property
    def subject_name(self) -> str:
        """The quoted model name, or "the model" if the report has none."""
        return f"“{model}”" if (model := self.report.subject.model) else "the model"

    # Metrics

    @property
    def primary_metric(self) -> str | None:
        """The source metric of the first rule, or else the first quality metric."""
        gated_metrics = (self.get_source_metric(rule.metric) for rule in self.item_status.rules)
        return next(filter(None, (*gated_metrics, *self.item_status.quality_metrics)), None)

    def describe_metric(self, metric: str) -> str:
        """Return the definition of `metric` as plain text, or "" if it is unknown."""
        description = (
            self.item_status.get_estimate(metric).about
            or self.fallback_metrics.get(metric, Metric()).about
        )
        return description.replace("`", "")

    def get_source_metric(self, metric: str) -> str:
        """Return the per-item metric from which `metric` is computed, or "" if there is none.

        Older reports have no formulas, so the longest per-item metric name that prefixes `metric`
        is used.
        """
        if formula := self.item_status.get_estimate(metric).formula:
            return formula.of
        prefixes = (
            name
            for name in self.item_status.scores_by_metric
            if f"{metric}_".startswith(f"{name}_")
        )
        return max(prefixes, key=len, default="")

    def get_failing_items(self, finding: RuleVerdict | GuardVerdict) -> list[ItemT]:
        """Return the items that the gate listed for `finding`, worst first."""
        return cast(list[ItemT], self.item_status.get_failing_items(finding))

    def describe_metric_value(self, metric: str) -> str:
        """Return a sentence that states the value of `metric`."""
        estimate = self.item_status.get_estimate(metric)
        if estimate.value is None:
            return f"“{metric}” could not be measured."
        if self.item_status.is_binary(metric):
            percentage = self.format_metric_percentage(metric)
            return f"“{metric}” holds for {percentage} of the {self.item_noun}s."
        sentence = f"“{metric}” is {format_compact_number(estimate.value)}"
        if estimate.scale:
            low, high = estimate.scale
            sentence += f", on a scale of {low:g} to {high:g}"
        return f"{sentence}."

    def describe_worst_group(self) -> Iterator[str]:
        """Yield a sentence about the declared slice with the largest significant regression."""
        slices = self.report.comparison.slices if self.report.comparison else ()
        if sentence := describe_worst_group(map(to_json_value, slices)):
            yield sentence

    def format_metric_percentage(self, metric: str) -> str:
        """Format the value of `metric`, a proportion, as a percentage."""
        value = self.item_status.get_estimate(metric).value
        return "an unknown share" if value is None else format_percentage(value)

    # One item

    def get_row_id(self, item: ItemT) -> str:
        """Return the id of the explorer row for `item`. Candidates share a case's row."""
        return item.id

    def get_facets(self, item: ItemT) -> dict[str, str]:
        """Return the values by which `item` can be filtered, by facet name."""
        values = {name: item.get_facet(name) for name in ("group", *self.report.breakdowns)}
        return {name: value for name, value in values.items() if value is not None}

    def get_input_output_preview(self, item: ItemT) -> tuple[str | None, str | None]:
        """Return the input and the output of `item` for a one-line summary."""
        messages = (*item.messages, *item.output_messages)
        questions = (message.text for message in reversed(messages) if message.role == "user")
        return next(questions, item.display_input), item.display_output

    def get_input_text(self, item: ItemT) -> str | None:
        """Return the complete input of `item` as one string."""
        return item.display_input

    def get_output_text(self, item: ItemT) -> str | None:
        """Return the complete output of `item`, tool calls included, as one string."""
        if item.output_messages:
            return format_transcript(item.output_messages)
        return item.display_output

    def build_input_passages(self, item: ItemT) -> list[Passage]:
        """Return the input of `item`, with one passage per message."""
        passages = list(build_message_passages(item.messages))
        return passages or build_optional_passage("Input", item.display_input, "input")

    def build_reference_passages(self, item: ItemT) -> list[Passage]:
        """Return the references, expected tool calls and reference contexts of `item`."""
        if isinstance(item.reference, list):
            expected = [("Acceptable answer", text) for text in item.reference]
        else:
            reference = self.get_reference_or_label_text(item)
            expected = [] if reference is None else [("Reference", reference)]
        expected += [("Expected call", str(call)) for call in item.expected_tools or ()]
        expected += [("Passage to retrieve", str(text)) for text in item.reference_contexts or ()]
        return [Passage(label, [text], "given") for label, text in expected]

    def get_reference_or_label_text(self, item: ItemT) -> str | None:
        """Return the reference of `item` as one string, or else its label."""
        return item.label if item.reference is None else to_text_or_json(item.reference)

    def build_context_passages(self, item: ItemT) -> list[Passage]:
        """Return the retrieved contexts of `item`."""
        numbered = enumerate(item.contexts or (), 1)
        return [Passage(f"Context {n}", [text], "given", "contexts") for n, text in numbered]

    def build_output_passages(self, item: ItemT) -> list[Passage]:
        """Return the output of `item`, with one passage per message."""
        passages = list(build_message_passages(item.output_messages))
        return passages or build_optional_passage("Output", item.display_output, "output")

    def get_evidence(self, item: ItemT) -> Mapping[str, object]:
        """Return the evidence to display for `item`, by metric or scorer name."""
        return item.evidence

    def get_rating_download_fields(self, item: ItemT) -> Json:
        """Return the case fields that a ratings download needs and no passage holds."""
        return {}


type AnyPresenter = Presenter[Any]


def format_rule_name(rule: RuleVerdict) -> str:
    """Return a name such as `accuracy min 0.9` for `rule`."""
    terms = {
        "group": rule.group,
        "min": rule.min,
        "max": rule.max,
        "max_regression": rule.max_regression,
    }
    return " ".join(
        [rule.metric, *(f"{key} {value}" for key, value in terms.items() if value is not None)]
    )


def format_failing_items_title(rule: RuleVerdict) -> str:
    """Return the title for the list of items that count against `rule`."""
    group_suffix = f" in {rule.group}" if rule.group else ""
    if rule.max_regression is not None:
        return f"Got worse on {rule.metric}{group_suffix}"
    limit = f"minimum of {rule.min:g}" if rule.min is not None else f"maximum of {rule.max:g}"
    return f"Against the {limit} for {rule.metric}{group_suffix}"


def format_guard_items_title(guard: GuardVerdict) -> str:
    """Return the title for the list of items that count against `guard`."""
    return f"Found by the {format_guard_name(guard.guard, guard.metric, guard.slice)}"


def format_percentage(share: float) -> str:
    """Format `share` as a percentage, with up to 3 decimals to avoid rounding to 0 or 100."""
    digits = next((n for n in range(4) if round(100 * share, n) not in (0, 100)), 0)
    return f"{share:.{digits}%}"
