"""A scorer in a monitor: its sampling, its series and its failure thresholds."""

from collections.abc import Iterator
from math import inf
from typing import cast

from driftgauge.core.item import NOT_RUN
from driftgauge.errors import InvalidRequest
from driftgauge.monitoring.observation import Observation
from driftgauge.monitoring.series import NOT_SAMPLED, TOOL_STEP, Series
from driftgauge.monitoring.settings import MonitoringOptions
from driftgauge.scorers.claims import ABSTENTION_METRIC
from driftgauge.scorers.scorer_set import AnyScorer, find_missing_required_field

THRESHOLDS = ("floor", "ceiling", "log_below", "log_above")


class MonitoredScorer:
    """Wraps `scorer` with its monitoring options.

    The constructor raises InvalidRequest if a threshold is outside the metric's scale.
    """

    def __init__(self, scorer: AnyScorer) -> None:
        self.scorer = scorer
        self.name = scorer.name
        self.metrics = [name for name, metric in scorer.metrics.items() if not metric.formula]
        self.options = cast(MonitoringOptions, scorer.options)
        self.is_reported = scorer.is_caller_supplied
        self.scores_input = scorer.options.on == "input"
        # Thresholds apply to the metric named after the scorer or, without one, to all metrics.
        self.thresholded_metrics = [self.name] if self.name in self.metrics else self.metrics
        metric = scorer.metrics[self.thresholded_metrics[0]]
        for key in THRESHOLDS:
            limit = getattr(self.options, key)
            if limit is not None and not (
                metric.scale and metric.scale[0] <= limit <= metric.scale[1]
            ):
                raise InvalidRequest("scorers", f"The {key} of '{self.name}' is not on its scale.")

        below, above = self.options.log_below, self.options.log_above
        if metric.scale and below is None and above is None:
            middle = 0.5 if metric.scale == (-1, 1) else sum(metric.scale) / 2
            below, above = (middle, None) if metric.better == "higher" else (None, middle)
        self.min_passing_score = -inf if below is None else below
        self.max_passing_score = inf if above is None else above
        # A tool-only step has no answer text, so higher-is-better output scorers skip it.
        needs_no_answer = self.scores_input or self.is_reported or scorer.type == "tool_calls"
        self._scores_tool_steps = needs_no_answer or metric.better == "lower"

    def iter_series(self) -> Iterator[Series]:
        """Yield a Series for each of the scorer's metrics."""
        for name in self.metrics:
            metric = self.scorer.metrics[name]
            binary = self.scorer.is_binary or name == ABSTENTION_METRIC
            # A change in an unscaled metric or in users' inputs is not a regression.
            has_direction = self.is_reported or (metric.scale and not self.scores_input)
            limits = (
                (self.options.floor, self.options.ceiling)
                if name in self.thresholded_metrics
                else ()
            )
            yield Series(
                name, metric, binary, metric.better if has_direction else "neither", *limits
            )

    def get_initial_unscored_reason(
        self, observation: Observation, sample_draw: float
    ) -> str | None:
        """Return NOT_RUN if `observation` is to be scored, or else the reason code for skipping it.

        Return None if the scorer does not apply, as with feedback for another scorer. `sample_draw`
        is uniform on [0, 1), and is compared with `sample_rate`.
        """
        case, response = observation.case, observation.response
        if self.is_reported:
            if self.name not in case.scores:
                return None
        elif response is None and case.scores and not (self.scores_input and case.messages):
            return None
        if sample_draw >= self.options.sample_rate:
            return NOT_SAMPLED
        if observation.missing_reason and not self.scores_input:
            return observation.missing_reason
        if not self._scores_tool_steps and response and not response.text and response.tool_calls:
            return TOOL_STEP
        try:
            if not find_missing_required_field(
                self.scorer, case, response
            ):  # scoring reports a missing field
                self.scorer.validate_case(case)
        except ValueError:
            return "invalid_case"
        return NOT_RUN
