"""The `iec-capacity` evaluation: a search for the load at which tail accuracy is 50%."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, override

import numpy as np

from driftgauge.core.score import Estimate, Interval, Metric
from driftgauge.errors import InvalidRequest, Unmeasured
from driftgauge.evaluations.base import ModelRequest, Summary, Task
from driftgauge.evaluations.capabilities import AdaptiveEvaluation
from driftgauge.evaluations.iec.base import (
    IecItem,
    RewritingEvaluation,
    RewritingTrial,
    set_ratio_scores,
)
from driftgauge.evaluations.iec.design import MAX_WORDS, PromptOptions
from driftgauge.evaluations.iec.sections import Capacity, LoadAccuracy
from driftgauge.models.session import Session
from driftgauge.providers.types import Call
from driftgauge.serialization.schema import Choice, Integer
from driftgauge.stats.crossing import Crossing, LoadTrial, choose_next_loads, estimate_crossing
from driftgauge.stats.intervals import estimate_mean
from driftgauge.stats.summary import summarize_metrics
from driftgauge.text.iec.exercise import Exercise, Point
from driftgauge.text.iec.scoring import (
    RATIO_METRICS,
    SOURCE_ACCURACY,
    SOURCE_ERRORS,
    OutcomeRatio,
    count_words_by_outcome,
)

TAIL_ACCURACY = "tail_accuracy"
SHORT_TEXT_WORDS = 100  # the text length on the `rules` path, unless the rules need more
MAX_SEARCH_CHARACTERS = 150_000_000  # assuming that every call is at the maximum load
CROSSING_LOAD_FACTOR = 2**0.5  # error rates pool the loads within this factor of the crossing
CAPACITY_CLAUSE = "at which half of the replacements in a text's last tenth are right."
METRICS = {
    "capacity_rules": Metric(scale=None, about=f"The number of rules {CAPACITY_CLAUSE}"),
    "capacity_words": Metric(scale=None, about=f"The length in words {CAPACITY_CLAUSE}"),
    TAIL_ACCURACY: Metric(
        about="The share of the replacements in a text's last tenth that are right."
    ),
}


@dataclass(frozen=True)
class LoadPath:
    """A family of points, indexed by an integer load. `units_per_load` scales it to each unit."""

    get_point: Callable[[int], Point]
    units_per_load: dict[str, int]
    min_load: int
    default_max_load: int


def _get_short_text_point(rule_count: int) -> Point:
    repeats = max(1, SHORT_TEXT_WORDS // (2 * rule_count))
    return Point(max(2 * rule_count, SHORT_TEXT_WORDS // repeats), repeats, rule_count)


PATHS = {
    "stress": LoadPath(
        lambda rules: Point(2 * rules, 25, rules), {"rules": 1, "words": 50}, 1, 200
    ),
    "rules": LoadPath(_get_short_text_point, {"rules": 1}, 1, 512),
    "length": LoadPath(lambda repeats: Point(10, repeats, 5), {"words": 10}, 2, 1000),
}


@dataclass(frozen=True, kw_only=True)
class CapacityRequest(ModelRequest, PromptOptions):
    path: Annotated[
        str, Choice(PATHS, "The load to increase: both rules and text, only rules, or only text.")
    ] = "stress"
    calls: Annotated[int, Integer(12, 2000, "The maximum number of exercises in the search.")] = 240
    max_rules: Annotated[
        int | None,
        Integer(
            1,
            MAX_WORDS,
            "The maximum rule count. The default is 200 for `stress`, 512 for `rules`.",
        ),
    ] = None
    max_words: Annotated[
        int | None,
        Integer(1, MAX_WORDS, "The maximum text length in words. The default is 10,000."),
    ] = None


class IecCapacity(
    RewritingEvaluation[CapacityRequest], AdaptiveEvaluation[CapacityRequest, IecItem]
):
    """Search for the maximum instruction load that a model can handle.

    Reports `capacity_rules` (paths `stress` and `rules`) and `capacity_words` (`stress` and
    `length`). If the capacity is outside the measured loads, `value` is null and only a bound is
    reported.
    """

    kind = "iec-capacity"
    Request = CapacityRequest
    example = {"model": "local", "path": "length", "max_words": 20, "calls": 12}
    facets = ()

    def __init__(self, request: CapacityRequest, session: Session) -> None:
        super().__init__(request, session)
        self.path = PATHS[request.path]
        self.max_calls = request.calls
        names = [*(f"capacity_{unit}" for unit in self.path.units_per_load), TAIL_ACCURACY]
        self.metrics = {name: METRICS[name] for name in names}
        self.load_by_item_id: dict[str, int] = {}
        self.requested_max_load = self._resolve_requested_max_load()
        self.max_load = self._find_max_valid_load(
            self._is_over_token_limit, self.requested_max_load
        )

    @override
    def describe_test(self) -> Mapping[str, object]:
        return {**self.exercise_generator.describe_test(), "path": self.request.path}

    @override
    def describe_subject(self) -> Mapping[str, object]:
        # A longer search measures the same thing, so it can be compared, but not resumed.
        return {
            **super().describe_subject(),
            "search": [self.request.calls, self.requested_max_load],
        }

    @override
    def plan_tasks(self) -> Iterable[Task[IecItem]]:
        return self.plan_next_round([])

    @override
    def plan_next_round(self, items: Sequence[IecItem]) -> Iterator[Task[IecItem]]:
        max_load = max(self.max_load, self.path.min_load)  # if none fits, items are `too_long`
        remaining_calls = self.request.calls - len(items)
        if not remaining_calls:
            return
        load_trials = self._build_load_trials(items)
        loads = choose_next_loads(load_trials, self.path.min_load, max_load, remaining_calls)
        previous_points = [self.trials_by_id[item.id].point for item in items]
        exercises = self.exercise_generator.generate_exercises(
            map(self.path.get_point, loads), previous_points
        )
        for load, (id, point, exercise) in zip(loads, exercises, strict=True):
            self.load_by_item_id[id] = load
            yield self.register_trial_and_create_task(
                id, RewritingTrial(point, exercise), [TAIL_ACCURACY]
            )

    @override
    def estimate_calls(self, task: Task[IecItem]) -> Iterable[tuple[str, Call]]:
        """Return the call at the maximum load, because the search may make every call there."""
        load = max(self.max_load, self.path.min_load)
        return self.estimate_exercise_calls(self._generate_sample_exercise(load))

    @override
    async def measure_task(self, task: Task[IecItem]) -> None:
        item = task.items[0]
        tally = await self.request_and_tally_rewrite(item)
        set_ratio_scores(item, {TAIL_ACCURACY: SOURCE_ACCURACY}, tally.tail)
        item.words = count_words_by_outcome([tally])

    @override
    def summarize_items(self, items: Sequence[IecItem]) -> Summary:
        load_trials = self._build_load_trials(items)
        crossing = estimate_crossing(load_trials)
        scored_trials = [trial for trial in load_trials if trial.score is not None]
        estimates = {
            f"capacity_{unit}": self._build_capacity_estimate(
                crossing, unit, len(scored_trials), len(load_trials)
            )
            for unit in self.path.units_per_load
        }
        if len(scored_trials) < len(load_trials):
            worst_case_crossing = estimate_crossing(
                [trial._replace(score=trial.score or 0) for trial in load_trials]
            )
            for unit in self.path.units_per_load:
                name = f"capacity_{unit}"
                worst = self._build_capacity_estimate(worst_case_crossing, unit, 0, 0)
                at_worst = Interval(value=worst.value, low=worst.low, high=worst.high)
                estimates[name] = replace(estimates[name], at_worst=at_worst)
        statement = next(iter(estimates.values())).extra["statement"]
        capacity = Capacity(
            path=self.request.path,
            crossing=crossing.where if crossing else None,
            statement=statement,
            errors=self._estimate_error_rates_near_crossing(items, crossing) if crossing else None,
            loads=self._summarize_by_load(scored_trials),
        )
        notes = [
            f"Capacity: {statement}",
            *self._iter_caveats(load_trials),
            *self.build_loop_and_token_cap_notes(items),
        ]
        return Summary(
            estimates | summarize_metrics(items, self.usage.metrics),
            notes=notes,
            sections={"capacity": capacity},
        )

    def _build_load_trials(self, items: Sequence[IecItem]) -> list[LoadTrial]:
        """Return the load, tail accuracy and weight of each item that has a tail accuracy."""
        load_trials = []
        for item in items:
            if TAIL_ACCURACY in item.not_applicable:
                continue
            score = item.scores.get(TAIL_ACCURACY)
            if score is not None:
                score = min(max(score, 0), 1)  # a resumed report's scores come from the caller
            weight = max(item.get_weight(TAIL_ACCURACY), 1)
            load_trials.append(LoadTrial(self.load_by_item_id[item.id], score, weight))
        return load_trials

    def _build_capacity_estimate(
        self, crossing: Crossing | None, unit: str, scored_count: int, total_count: int
    ) -> Estimate:
        loads = (crossing.value, crossing.low, crossing.high) if crossing else (None,) * 3
        value, low, high = (load and load * self.path.units_per_load[unit] for load in loads)
        if value:
            statement = f"about {_format_quantity(value, unit)}"
        elif low:
            statement = f"at least {_format_quantity(low, unit)}"
        elif high:
            statement = f"below {_format_quantity(high, unit)}"
        else:
            statement = "not established"
        return Estimate(
            value=value,
            low=low,
            high=high,
            n=scored_count,
            units=scored_count,
            unscored=total_count - scored_count,
            approximate=True,
            about=self.metrics[f"capacity_{unit}"].about,
            extra={"statement": statement},
        )

    def _estimate_error_rates_near_crossing(
        self, items: Sequence[IecItem], crossing: Crossing
    ) -> dict[str, Interval]:
        """Return the rate of each tail error type near `crossing`, or at the nearest load."""
        loads = {self.load_by_item_id[item.id] for item in items if TAIL_ACCURACY in item.scores}
        center = crossing.value or (max(loads) if crossing.where == "above" else min(loads))
        max_log_distance = max(
            np.log(CROSSING_LOAD_FACTOR), min(abs(np.log(load / center)) for load in loads)
        )
        nearby_items = (
            item
            for item in items
            if abs(np.log(self.load_by_item_id[item.id] / center)) <= max_log_distance
        )
        tails = [tally.tail for item in nearby_items if (tally := self.get_tally(item))]

        def estimate_pooled_rate(share: OutcomeRatio) -> Interval:
            counts = [share.count_events_and_trials(tail).tolist() for tail in tails]
            rates = [events / trials for events, trials in counts if trials]
            return estimate_mean(rates, weights=[trials for _, trials in counts if trials])

        shares = {**SOURCE_ERRORS, "misfire_rate": RATIO_METRICS["misfire_rate"]}
        return {name: estimate_pooled_rate(share) for name, share in shares.items()}

    def _summarize_by_load(self, scored_trials: Sequence[LoadTrial]) -> list[LoadAccuracy]:
        rows = []
        for load in sorted({trial.load for trial in scored_trials}):
            trials_at_load = [trial for trial in scored_trials if trial.load == load]
            _, scores, weights = zip(*trials_at_load, strict=True)
            point = self.path.get_point(load)
            accuracy = estimate_mean(scores, weights=weights)
            rows.append(LoadAccuracy(point.rules, point.word_count, accuracy))
        return rows

    def _iter_caveats(self, load_trials: Sequence[LoadTrial]) -> Iterator[str]:
        if self.path.min_load <= self.max_load < self.requested_max_load:
            max_point = self.path.get_point(self.max_load)
            rules = _format_quantity(max_point.rules, "rules")
            words = _format_quantity(max_point.word_count, "words")
            yield f"The model's token limits allow no load beyond {rules} and {words}"
        if any(trial.score is None for trial in load_trials):
            yield "Unscored exercises are left out; if they were the harder ones, this is too high"

    def _resolve_requested_max_load(self) -> int:
        """Return the highest load that the request's limits and its vocabulary allow."""
        limits = {"rules": self.request.max_rules, "words": self.request.max_words}

        def find_error(load: int) -> tuple[str, str] | None:
            point = self.path.get_point(load)
            sizes = {"rules": point.rules, "words": point.word_count}
            for unit, limit in limits.items():
                if limit and sizes[unit] > limit:
                    start = _format_quantity(sizes[unit], unit)
                    return f"max_{unit}", f"The path '{self.request.path}' starts at {start}."
            if message := self.exercise_generator.find_point_error(point):
                return "vocabulary", message
            return None

        if error := find_error(self.path.min_load):
            raise InvalidRequest(*error)
        has_explicit_limit = any(limits[unit] for unit in self.path.units_per_load)
        upper_bound = MAX_WORDS if has_explicit_limit else self.path.default_max_load
        max_load = self._find_max_valid_load(find_error, upper_bound)
        self.exercise_generator.validate_total_characters(
            "calls", [self.path.get_point(max_load)], self.request.calls, MAX_SEARCH_CHARACTERS
        )
        return max_load

    def _find_max_valid_load(self, is_invalid: Callable[[int], object], max_load: int) -> int:
        """Bisect for the last load up to `max_load` for which `is_invalid` is false."""
        loads = range(self.path.min_load, max_load + 1)
        return loads.start - 1 + bisect_left(loads, True, key=lambda load: bool(is_invalid(load)))

    def _is_over_token_limit(self, load: int) -> bool:
        """Test `load` with a 25% margin, because texts vary and a loop needs extra tokens."""
        exercise = self._generate_sample_exercise(load)
        padded_text = exercise.text + exercise.text[: len(exercise.text) // 4]
        try:
            self.build_rewrite_call(Exercise(exercise.rules, padded_text), "specimen")
        except Unmeasured:
            return True
        return False

    def _generate_sample_exercise(self, load: int) -> Exercise:
        [(_, _, exercise)] = self.exercise_generator.generate_exercises([self.path.get_point(load)])
        return exercise


def _format_quantity(number: float, unit: str) -> str:
    if number == 1:
        return f"one {unit[:-1]}"
    return f"{number:,.0f} {unit}" if number >= 100 else f"{number:.3g} {unit}"
