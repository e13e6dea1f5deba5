"""Classification accuracy, macro F1, per-class precision and recall, and a confusion matrix."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, override

from marshmallow import ValidationError

from driftgauge.core.case import Case, Response
from driftgauge.core.item import Item
from driftgauge.core.score import MAX_CLASSES, Formula, Metric, Score
from driftgauge.scorers.base import Check, ScorerOptions, ScoringContext
from driftgauge.serialization.schema import BoundedList, Key, format_name_suggestion
from driftgauge.stats.estimators.classification import (
    PREDICTED_KEY,
    get_predicted_class,
    get_true_class,
)
from driftgauge.text.parsers.labels import VERSION, LabelParser, normalize_label


@dataclass(frozen=True, kw_only=True)
class ClassificationOptions(ScorerOptions):
    """The output names the class that is the case's `label`.

    The report adds `<name>_macro_f1`, `<name>_precision_<label>`, `<name>_recall_<label>` and
    the `confusion` matrix.
    """

    labels: Annotated[
        Sequence[str],
        BoundedList(Key("A class."), "The classes.", min_length=2, max_length=MAX_CLASSES),
    ]

    def __post_init__(self) -> None:
        if len({*map(normalize_label, self.labels)}) < len(self.labels):
            raise ValidationError("Labels must be distinct, ignoring case and spacing.", "labels")


@dataclass(frozen=True, slots=True)
class ConfusionMatrix:
    """`matrix[i][j]` counts class i predicted as j, and `unread[i]` class i with no prediction."""

    labels: Sequence[str]
    matrix: Sequence[Sequence[int]]
    unread: Sequence[int]


class Classification(Check[ClassificationOptions]):
    Options = ClassificationOptions
    version = VERSION
    is_binary = True
    required_fields = ("output", "label")

    def __init__(self, options: ClassificationOptions, context: ScoringContext) -> None:
        super().__init__(options, context)
        self.reader = LabelParser(options.labels)
        self.classes = [label.casefold() for label in options.labels]

    @property
    @override
    def derived_metrics(self) -> dict[str, Metric]:
        name, labels = self.name, tuple(self.options.labels)
        about = "The mean of each class's F1, so that a rare class counts as much as a common one."
        macro_f1 = Metric(about=about, formula=Formula(kind="macro_f1", of=name, labels=labels))
        metrics = {f"{name}_macro_f1": macro_f1}
        for label in labels:
            metrics[f"{name}_precision_{label}"] = Metric(
                about=f"Of the cases that were called {label}, the share that are.",
                formula=Formula(kind="precision", of=name, label=label),
            )
            metrics[f"{name}_recall_{label}"] = Metric(
                about=f"Of the cases that are {label}, the share that were called so.",
                formula=Formula(kind="recall", of=name, label=label),
            )
        return metrics

    @override
    def validate_case(self, case: Case) -> None:
        if (label := case.label or "").casefold() not in self.classes:
            suggestion = format_name_suggestion(label, self.options.labels)
            raise ValueError(
                f"The label '{label}' is not among those of '{self.name}'. {suggestion}"
            )

    @override
    def check(self, case: Case, response: Response) -> Score:
        predicted = self.reader.parse(response.text)
        is_correct = predicted is not None and predicted.casefold() == (case.label or "").casefold()
        return Score(float(is_correct), {PREDICTED_KEY: predicted})

    @override
    def build_sections(self, items: Sequence[Item]) -> Mapping[str, object]:
        scored = (item for item in items if self.name in item.scores)
        counts = Counter(
            (get_true_class(item), get_predicted_class(item, self.name)) for item in scored
        )
        matrix = [
            [counts[actual, predicted] for predicted in self.classes] for actual in self.classes
        ]
        unread = [counts[actual, ""] for actual in self.classes]
        return {"confusion": ConfusionMatrix(self.options.labels, matrix, unread)}
