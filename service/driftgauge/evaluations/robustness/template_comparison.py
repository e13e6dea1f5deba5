"""Comparisons between templates, and between the formats of one template."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from math import comb

import numpy as np

from driftgauge.core.item import Item
from driftgauge.core.report import Difference
from driftgauge.core.score import Metric
from driftgauge.evaluations.robustness.measures import Measure
from driftgauge.evaluations.robustness.sections import (
    FormatScore,
    FormatSpread,
    TemplateComparison,
    TemplateDifference,
)
from driftgauge.evaluations.robustness.trials import Trial
from driftgauge.stats.intervals import ALPHA, TAIL_ALPHA, build_mean_interval, estimate_mean
from driftgauge.stats.significance import (
    adjust_p_values_holm,
    build_difference_sample,
    estimate_paired_difference,
    get_plausible_difference_range,
    run_range_permutation_test,
)

NO_DIFFERENCE = "no detectable difference"
ORIGINAL_FORMAT = "as written"


def compare_template_pairs(
    trials: Iterable[Trial], metrics: Mapping[str, Metric]
) -> TemplateComparison:
    """Return the difference of each pair of templates in `trials`, on each of `metrics`.

    Holm's method limits the probability of any false difference to 5%.
    """
    items_by_template: dict[str, dict[tuple[str, str], Item]] = defaultdict(dict)
    for trial in trials:
        items_by_template[str(trial.template_name)][trial.input.id, trial.key] = trial.item
    comparisons: list[tuple[str, str, str, Difference]] = []
    for a, b in combinations(items_by_template, 2):
        paired_items = [
            (item, items_by_template[b][key])
            for key, item in items_by_template[a].items()
            if key in items_by_template[b]
        ]
        for name, metric in metrics.items():
            if pairs := [(x, y) for x, y in paired_items if name in x.scores and name in y.scores]:
                comparisons.append((a, b, name, _compute_paired_difference(pairs, name, metric)))
    p_values = [
        1 if difference.p_value is None else difference.p_value for *_, difference in comparisons
    ]
    rows = []
    for (a, b, name, difference), p_value, adjusted_p_value in zip(
        comparisons, p_values, adjust_p_values_holm(p_values), strict=True
    ):
        better_template = b if (difference.value or 0) * metrics[name].worse_direction < 0 else a
        rows.append(
            TemplateDifference(
                value=difference.value,
                low=difference.low,
                high=difference.high,
                n=difference.n,
                units=difference.units,
                approximate=difference.approximate,
                a=a,
                b=b,
                metric=name,
                p_value=p_value,
                adjusted_p_value=adjusted_p_value,
                winner=better_template if adjusted_p_value <= ALPHA else None,
            )
        )
    if not rows:
        return TemplateComparison(None, rows)
    verdict = "different" if any(row.winner for row in rows) else NO_DIFFERENCE
    return TemplateComparison(verdict, rows)


def _compute_paired_difference(
    pairs: Sequence[tuple[Item, Item]], metric_name: str, metric: Metric
) -> Difference:
    first, second = ([pair[side].scores[metric_name] for pair in pairs] for side in (0, 1))
    return estimate_paired_difference(first, second, [x.unit for x, _ in pairs], metric.scale)


def iter_format_spreads(trials: Sequence[Trial], measure: Measure) -> Iterator[FormatSpread]:
    """Yield each template's spread on `measure`, over the inputs scored in all of its formats."""
    trials_by_template = defaultdict(list)
    for trial in trials:
        trials_by_template[trial.template_name].append(trial)
    for name, template_trials in trials_by_template.items():
        if spread := _compute_format_spread(name, template_trials, measure):
            yield spread


def _compute_format_spread(
    template_name: str | None, trials: Sequence[Trial], measure: Measure
) -> FormatSpread | None:
    text_by_format: dict[str, str] = {}
    scores_by_input: dict[Trial, dict[str, float]] = defaultdict(dict)
    for trial in trials:
        # The original format is represented by one trial, like each other format.
        is_original_format = trial.key == ("original" if measure.original else "repeat-1")
        if name := ORIGINAL_FORMAT if is_original_format else trial.item.format:
            text_by_format[name] = trial.target.template.text
            if (metric := measure.get_metric_name(trial.role)) in trial.item.scores:
                scores_by_input[trial.original][name] = trial.item.scores[metric]
    complete_rows = {
        original: row
        for original, row in scores_by_input.items()
        if len(row) == len(text_by_format)
    }
    if len(text_by_format) < 2 or not complete_rows:
        return None
    units, scale = [original.input.unit for original in complete_rows], measure.metric.scale
    scores = {name: [row[name] for row in complete_rows.values()] for name in text_by_format}
    ranked = sorted(
        text_by_format, key=lambda name: measure.metric.worse_direction * sum(scores[name])
    )
    lower, higher = sorted((scores[ranked[0]], scores[ranked[-1]]), key=sum)
    # A Bonferroni interval over all pairs of formats is also valid for the selected extremes.
    tail = TAIL_ALPHA / comb(len(text_by_format), 2)
    spread = build_mean_interval(
        build_difference_sample(lower, higher, units),
        get_plausible_difference_range(scale, lower + higher),
        tail,
    )
    by_chance, p_value = run_range_permutation_test(np.array([*scores.values()]).T)

    def build_format_score(name: str) -> FormatScore:
        mean = estimate_mean(scores[name], units, scale=scale)
        return FormatScore(
            format=name,
            text=text_by_format[name],
            value=mean.value,
            low=mean.low,
            high=mean.high,
            n=mean.n,
        )

    return FormatSpread(
        template=template_name,
        metric=measure.variant,
        formats=[*map(build_format_score, ranked)],
        best=ranked[0],
        worst=ranked[-1],
        spread=spread,
        spread_by_chance=by_chance,
        p_value=p_value,
    )
