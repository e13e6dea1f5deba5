"""The loss of a robustness run's variants, relative to the unperturbed prompt of each input."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf, isfinite
from statistics import fmean
from typing import override

from driftgauge.core.item import Item
from driftgauge.core.score import Metric, Scale
from driftgauge.errors import FailureSource, Unmeasured
from driftgauge.stats.estimators.base import MeanEstimator


def _get_case_and_template(item: Item) -> tuple[str | None, str | None]:
    return item.get_facet("case"), item.get_facet("template")


class ExcessLossEstimator(MeanEstimator):
    """A mean over the variants, each replaced by an item whose only score is its loss."""

    def __init__(self, name: str, metrics: Mapping[str, Metric]) -> None:
        super().__init__(name, metrics)
        self.source = name

    @override
    def select_relevant_items(self, items: Sequence[Item], side: int = 0) -> list[Item]:
        control, controls = self.formula.control, defaultdict(list)
        for item in items:
            if control in item.scores or control in item.unscored:
                controls[_get_case_and_template(item)].append(item)
        control_means = {
            key: self._compute_control_mean(stratum_controls, side)
            for key, stratum_controls in controls.items()
        }
        return [
            self._build_loss_item(
                item,
                control_means.get(_get_case_and_template(item)),
                controls[_get_case_and_template(item)],
            )
            for item in items
            if item.has_metric(self.formula.of)
        ]

    @override
    def get_value_range(self, values: Sequence[float]) -> Scale | None:
        """Limit a cosine loss to 1 unless more is observed: unrelated texts score near 0."""
        is_small_cosine_loss = (
            self.metric.scale == (-2, 2) and max(map(abs, values), default=0) <= 1
        )
        return (-1, 1) if is_small_cosine_loss else self.metric.scale

    @override
    def get_scale_limit(self, side: int, observed: Sequence[float]) -> float:
        return self.metric.scale[side > 0] if self.metric.scale else side * inf

    def _compute_control_mean(self, controls: Sequence[Item], side: int) -> float | None:
        """Return the controls' mean, imputing missing ones to move the loss toward `side`."""
        name, scale = self.formula.control, self.source_metric.scale
        scored = [control for control in controls if name in control.scores]
        scores = [
            control.scores[name] for control in scored if not (side and control.has_empty_output)
        ]
        if side:
            direction = -side * self.source_metric.worse_direction
            imputed_score = scale[direction > 0] if scale else inf
            scores += [imputed_score] * (len(controls) - len(scores))
        return mean if scores and isfinite(mean := fmean(scores)) else None

    def _build_loss_item(
        self, variant: Item, control_mean: float | None, controls: Sequence[Item]
    ) -> Item:
        name, control = self.formula.of, self.formula.control
        item = replace(variant, scores={}, unscored={}, failed_by={}, weights={}, not_applicable=[])
        if name in variant.unscored:
            failure_source: FailureSource = (
                "subject" if variant.is_subject_failure(name) else "instrument"
            )
            item.mark_unscored(Unmeasured(variant.unscored[name], by=failure_source), [self.name])
        elif name not in variant.scores or not controls:
            item.mark_not_applicable(self.name)
        elif control_mean is None:
            by_subject = any(
                control_item.has_empty_output or control_item.is_subject_failure(control)
                for control_item in controls
            )
            failure_source = "subject" if by_subject else "instrument"
            item.mark_unscored(Unmeasured("no_control", by=failure_source), [self.name])
        else:
            loss = self.source_metric.worse_direction * (variant.scores[name] - control_mean)
            item.set_score(self.name, loss)
        return item
