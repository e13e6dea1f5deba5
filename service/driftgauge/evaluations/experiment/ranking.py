"""The ranking of candidates, and the conclusion that recommends one."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Annotated, get_args

from driftgauge.core.report import Difference, Verdict
from driftgauge.core.score import COST, SECONDS, Estimate
from driftgauge.evaluations.experiment.paired_comparison import PairedComparison, compute_pair_alpha
from driftgauge.serialization.records import Always, Extensible
from driftgauge.text.formatting import format_truncated_list

MAX_COMPARED_METRICS = 20  # bounds the cost of a ranking, since a report may have 1,000 metrics


@dataclass(frozen=True, kw_only=True)
class Candidate:
    name: str
    model: Always[str | None] = None
    version: Annotated[str | None, "The model version that answered."] = None
    template: Annotated[str | None, "The text of its template."] = None
    metrics: Annotated[Mapping[str, Estimate], "Estimates over the cases that it received."]
    versus_best: Annotated[
        Always[Difference | None],
        "Its score minus the first candidate's, corrected for multiple comparisons.",
    ] = None
    dropped_after: Annotated[
        Always[int | None], "The number of cases before it was eliminated."
    ] = None
    failures: Annotated[int, "The number of unanswered cases, which rank as the worst score."] = 0
    verdict: Annotated[Verdict | None, "The verdict of its report's gate, if it has one."] = None


@dataclass(frozen=True, kw_only=True)
class TradeOff:
    """A quality metric on which a candidate is significantly better than the first one."""

    candidate: str
    metric: str
    difference: Annotated[Difference, "Its score minus the first candidate's."]


@dataclass(frozen=True, kw_only=True)
class Ranking:
    metric: Annotated[str, "The metric by which the candidates are ranked."]
    conclusion: Annotated[str, "The recommendation, in plain sentences."]
    best: Annotated[
        Sequence[str],
        "The candidates with the best gate verdict that are not significantly worse than another.",
    ]
    cheapest: Annotated[
        Always[str | None], "The cheapest of `best`, if all of them have a price."
    ] = None
    candidates: Annotated[Sequence[Candidate], "All candidates, best first."]
    trade_offs: Annotated[Sequence[TradeOff], "The metrics that disagree with the order."] = ()


@dataclass(frozen=True, kw_only=True)
class ExperimentSections(Ranking, Extensible):
    """The sections specific to an `experiment` report, for loading a saved one."""


def select_contenders(candidates: Sequence[Candidate]) -> list[str]:
    """Return the names of the `candidates` that have the best gate verdict among them."""
    best_rank = min(map(_get_verdict_rank, candidates))
    return [candidate.name for candidate in candidates if _get_verdict_rank(candidate) == best_rank]


def get_usage_value(candidate: Candidate, metric: str) -> float:
    """Return the value of the usage `metric` as a sort key, which is infinite if it is unknown."""
    estimate = candidate.metrics.get(metric)
    return inf if estimate is None or estimate.value is None else estimate.value


def rank_candidates(
    comparison: PairedComparison,
    unranked_candidates: Sequence[Candidate],
    alpha_by_loser: Mapping[str, float],
    alpha: float,
    quality_comparisons: Sequence[PairedComparison],
    is_metric_decisive: bool = True,
) -> Ranking:
    """Return the candidates in order of gate verdict and then of score, with the conclusion.

    Args:
        comparison: The paired scores of all candidates on the ranking metric.
        unranked_candidates: The candidates, without `versus_best` and `failures`. Their order
            breaks ties.
        alpha_by_loser: The significance level at which each loser was found to be worse.
        alpha: The significance level at which the other candidates were tested.
        quality_comparisons: The paired scores on each metric that is searched for trade-offs.
        is_metric_decisive: If false, a loser that has a trade-off is still among the best.
    """
    contenders = select_contenders(unranked_candidates)
    remaining_names = [name for name in contenders if name not in alpha_by_loser]
    leader = comparison.find_leader(remaining_names)
    tied_names = {
        name
        for name in remaining_names
        if comparison.has_half_of_max_score_count(name, remaining_names)
    }
    names = [candidate.name for candidate in unranked_candidates]
    trade_offs = _find_trade_offs(quality_comparisons, leader, names)
    best_names = {*tied_names}
    if not is_metric_decisive:
        best_names |= {trade_off.candidate for trade_off in trade_offs} & {*contenders}

    def add_comparison(candidate: Candidate) -> Candidate:
        versus = comparison.compare_with_leader(
            leader, candidate.name, alpha_by_loser.get(candidate.name, alpha)
        )
        failures = comparison.failure_counts[candidate.name]
        return replace(
            candidate, versus_best=None if candidate.name == leader else versus, failures=failures
        )

    def compute_sort_key(candidate: Candidate) -> tuple[float, ...]:
        gap = candidate.versus_best.value if candidate.versus_best else 0
        return (
            _get_verdict_rank(candidate),
            candidate.name != leader,
            candidate.name not in best_names,
            -(candidate.dropped_after or inf),
            inf if gap is None else comparison.worse_sign * gap,
        )

    candidates = sorted(map(add_comparison, unranked_candidates), key=compute_sort_key)
    best_candidates = [candidate for candidate in candidates if candidate.name in best_names]
    tied_candidates = [candidate for candidate in candidates if candidate.name in tied_names]
    cheapest = _find_minimum_if_all_measured(best_candidates, COST)
    metric = comparison.estimator.name
    if len(contenders) == 1 and tied_candidates:
        sentences = [_describe_sole_contender(metric, candidates[0])]
    else:
        sentences = [
            *_iter_contender_sentences(candidates, contenders),
            *_iter_conclusion_sentences(
                metric, tied_candidates, len(alpha_by_loser), bool(trade_offs)
            ),
        ]
    sentences += _iter_trade_off_sentences(leader, trade_offs)
    sentences += _iter_verdict_sentences(candidates[len(contenders) :])
    sentences += _iter_missing_data_sentences(
        candidates, [name for name in remaining_names if name not in tied_names]
    )
    return Ranking(
        metric=metric,
        conclusion=" ".join(sentences),
        best=[candidate.name for candidate in best_candidates],
        cheapest=cheapest[1] if cheapest else None,
        candidates=candidates,
        trade_offs=trade_offs,
    )


def add_confirmation_sentence(ranking: Ranking, metrics: Mapping[str, Estimate]) -> Ranking:
    """Return `ranking` with the winner's score in the confirmation's `metrics`, if it has one."""
    if not (estimate := metrics.get(ranking.metric)) or estimate.value is None:
        return ranking
    winner, score = ranking.candidates[0].name, _format_score(estimate.value)
    return replace(ranking, conclusion=f"{ranking.conclusion} Asked again, {winner} has {score}.")


def _get_verdict_rank(candidate: Candidate) -> int:
    """Return a sort key that is lowest for a pass. A candidate with no gate counts as passing."""
    return -get_args(Verdict).index(candidate.verdict or "pass")


def _find_trade_offs(
    comparisons: Sequence[PairedComparison], leader: str, names: Sequence[str]
) -> list[TradeOff]:
    """Return each metric and candidate for which `leader` is significantly worse."""
    alpha = compute_pair_alpha(len(names)) / max(len(comparisons), 1)
    return [
        TradeOff(
            candidate=name,
            metric=comparison.estimator.name,
            difference=replace(
                comparison.compare_with_leader(leader, name, alpha), change="better"
            ),
        )
        for comparison in comparisons
        for name in names
        if name != leader and comparison.compute_deficit_p_value(leader, name) <= alpha
    ]


def _format_score(value: float | None) -> str:
    return "no score" if value is None else f"{value:,.{0 if abs(value) >= 1000 else 3}f}"


def _describe_sole_contender(metric: str, candidate: Candidate) -> str:
    outcome = "passes" if candidate.verdict == "pass" else "does not fail"
    estimate = candidate.metrics.get(metric)
    score = _format_score(estimate.value if estimate else None)
    return f"{candidate.name} is the only one that {outcome} the gate, with {metric} at {score}."


def _iter_contender_sentences(
    candidates: Sequence[Candidate], contenders: Collection[str]
) -> Iterator[str]:
    if candidates[0].verdict in ("fail", "inconclusive"):
        yield "No candidate passes the gate."
    if len(contenders) < len(candidates):
        yield f"The gate leaves {_format_names([*contenders])} to choose from."


def _iter_verdict_sentences(excluded_candidates: Sequence[Candidate]) -> Iterator[str]:
    for verdict, outcome in ("inconclusive", "is inconclusive"), ("fail", "fails"):
        if names := [entry.name for entry in excluded_candidates if entry.verdict == verdict]:
            yield f"The gate {outcome} for {_format_names(names)}."


def _iter_trade_off_sentences(leader: str, trade_offs: Sequence[TradeOff]) -> Iterator[str]:
    if clauses := [
        f"{trade_off.candidate} is better than {leader} on {trade_off.metric} "
        f"({_format_score(trade_off.difference.candidate)} against "
        f"{_format_score(trade_off.difference.baseline)})"
        for trade_off in trade_offs
    ]:
        yield f"There is a trade-off: {format_truncated_list(clauses)}."


def _format_names(names: Sequence[str]) -> str:
    return format_truncated_list(names, max_count=len(names))


def _find_minimum_if_all_measured(
    candidates: Sequence[Candidate], metric: str
) -> tuple[float, str] | None:
    """Return the lowest value of `metric` and its candidate's name, or None if any lacks it."""
    estimates = ((candidate.metrics.get(metric), candidate.name) for candidate in candidates)
    values = [
        (estimate.value, name)
        for estimate, name in estimates
        if estimate and estimate.value is not None
    ]
    return min(values, key=lambda pair: pair[0]) if 0 < len(values) == len(candidates) else None


def _iter_conclusion_sentences(
    metric: str, best: Sequence[Candidate], loser_count: int, has_trade_offs: bool
) -> Iterator[str]:
    if not best:
        yield f"No candidate could be ranked, since {metric} was not measured."
        return
    first, *tied_candidates = best
    value = first.metrics[metric].value if metric in first.metrics else None
    value_clause = "" if value is None else f", at {_format_score(value)}"
    if has_trade_offs and not tied_candidates:
        yield f"{first.name} leads on {metric}{value_clause}."
        return
    if not tied_candidates:
        others = f"{loser_count} others are" if loser_count > 1 else "other is"
        losers_sentence = f" The {others} shown to be worse." if loser_count else ""
        yield f"{first.name} is best on {metric}{value_clause}.{losers_sentence}"
        return
    names = _format_names([candidate.name for candidate in tied_candidates])
    yield f"{first.name} leads on {metric}{value_clause}, but {names} cannot be told from it."
    if cheapest := _find_minimum_if_all_measured(best, COST):
        price = 1000 * cheapest[0]
        dollars = f"{price:,.2f}" if price >= 0.1 else f"{price:.2g}"
        yield f"The cheapest of these is {cheapest[1]}, at ${dollars} for 1,000 cases."
    elif fastest := _find_minimum_if_all_measured(best, SECONDS):
        yield f"Not all have a price; the fastest is {fastest[1]}, at {fastest[0]:.3g} s a case."


def _iter_missing_data_sentences(
    candidates: Sequence[Candidate], unranked: Sequence[str]
) -> Iterator[str]:
    if 0 < len(unranked) < len(candidates):
        yield f"Too few cases were scored to rank {_format_names(unranked)}."
    if failure_counts := [
        f"{candidate.failures:,} for {candidate.name}"
        for candidate in candidates
        if candidate.failures
    ]:
        counts = format_truncated_list(failure_counts, max_count=len(failure_counts))
        yield f"Failed and empty answers rank as the worst score: {counts}."
