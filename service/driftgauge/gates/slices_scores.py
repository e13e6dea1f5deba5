"""Pair the scores of a run and its baseline as arrays, for the tests of slices."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf, nan

import numpy as np

from driftgauge.core.item import NO_SCORE, NOT_RUN, Item
from driftgauge.core.report import Report
from driftgauge.core.score import Metric
from driftgauge.gates.matching import ReportMatch
from driftgauge.gates.rules import Rule
from driftgauge.stats.estimators import create_estimator
from driftgauge.stats.significance import SCORE_TOLERANCE
from driftgauge.stats.slice_tests import Floats

MAX_SLICED_METRICS = 100  # those with the most changed items; a run may have 1,000
# The derived metrics whose margins are in the units of the item scores that they are computed from.
MARGIN_FORMULA_KINDS = {"mean", "macro_f1", "precision", "recall", "excess"}


@dataclass(frozen=True)
class PairedScores:
    """One metric's scores for each item of the run. A lost item has the worst score.

    Attributes:
        name: The metric's name.
        baseline: The baseline's scores, with NaN where the item has no pair.
        candidate: The run's scores, with NaN where the item has no pair.
        span: The width of the metric's scale, or else of its observed range.
        losses: The regressions as fractions of `span`. They are negative for improvements.
    """

    name: str
    baseline: Floats
    candidate: Floats
    span: float
    losses: Floats


def pair_scores(
    match: ReportMatch, report: Report, metrics: Mapping[str, Metric]
) -> list[PairedScores]:
    """Return the paired scores of those `metrics` on which an item of `report` changed.

    Both runs are treated alike, so that the losses of an unchanged release are symmetric.
    """
    baseline_items = [match.items.get(item.id) for item in report.items]
    changed_counts = Counter[str]()
    for old, new in zip(baseline_items, report.items, strict=True):
        if old and old.has_empty_output != new.has_empty_output:
            changed_counts.update(old.scores.keys())
        elif old and old.scores != new.scores:
            changed_counts.update({name for name, _ in old.scores.items() ^ new.scores.items()})
    names = sorted(changed_counts.keys() & metrics.keys() & match.comparable_metrics)
    names = sorted(names, key=lambda name: -changed_counts[name])[:MAX_SLICED_METRICS]

    paired_scores = []
    for name in (name for name in metrics if name in names):
        baseline = _collect_scores(baseline_items, name, match.report)
        candidate = _collect_scores(report.items, name, report)
        if scores := _build_paired_scores(name, metrics[name], baseline, candidate):
            paired_scores.append(scores)
    return paired_scores


def _collect_scores(items: Iterable[Item | None], name: str, report: Report) -> Floats:
    """Return the scores of `items`: infinity if the subject lost one, and NaN if it is unknown."""
    neutral_reasons = {NOT_RUN, NO_SCORE, "budget", report.stopped and report.stopped.reason}

    def get_score(item: Item | None) -> float:
        if item is None:
            return nan
        if (score := item.scores.get(name)) is not None:
            return inf if item.has_empty_output else score
        is_failure = item.is_subject_failure(name) and item.unscored[name] not in neutral_reasons
        return inf if is_failure or name in item.not_applicable else nan

    return np.array([*map(get_score, items)], float)


def _build_paired_scores(
    name: str, metric: Metric, baseline: Floats, candidate: Floats
) -> PairedScores | None:
    """Return the scores with the worst one for each infinity, or None if no pair differs."""
    scores = np.array([baseline, candidate])
    scores[:, np.isnan(scores).any(axis=0) | np.isinf(scores).all(axis=0)] = nan
    if not (observed := scores[np.isfinite(scores)]).size:
        return None
    low, high = metric.scale or (float(observed.min()), float(observed.max()))
    scores[np.isinf(scores)] = high if metric.worse_direction > 0 else low
    span = (high - low) or 1
    losses = metric.worse_direction * (scores[1] - scores[0]) / span
    losses[abs(losses) <= SCORE_TOLERANCE] = 0
    if not (abs(losses) > 0).any():
        return None
    return PairedScores(name, scores[0], scores[1], span, losses)


def compute_item_margins(
    scores: PairedScores,
    items: Sequence[Item],
    rules: Sequence[Rule],
    metrics: Mapping[str, Metric],
) -> Floats:
    """Return the loss that `rules` accept for each of `items`, as a fraction of the span.

    A rule for the item's group or class takes precedence over one for all items. Otherwise the
    smallest margin applies, or 0 if no `max_regression` rule depends on the metric.
    """
    general_margins, specific_margins = np.full((2, len(items)), inf)
    source_names = {scores.name, scores.name.rpartition("_pass_")[0]}
    for rule in rules:
        estimator = create_estimator(rule.metric_name, metrics)
        formula = estimator.formula
        if not (
            rule.is_paired and formula.of in source_names and formula.kind in MARGIN_FORMULA_KINDS
        ):
            continue
        is_covered = ~np.isnan(scores.losses)
        if is_specific := bool(rule.facet or formula.kind == "recall"):
            covered_ids = {item.id for item in estimator.select_relevant_items(items)}
            is_covered &= [item.id in covered_ids and rule.is_item_in_group(item) for item in items]
        if is_covered.any():
            margin = rule.get_absolute_limit(float(scores.baseline[is_covered].mean()))
            margins = specific_margins if is_specific else general_margins
            margins[is_covered] = np.minimum(margins[is_covered], margin / scores.span)
    margins = np.where(np.isfinite(specific_margins), specific_margins, general_margins)
    return np.asarray(np.where(np.isfinite(margins), margins, 0), float)
