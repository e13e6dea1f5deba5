"""The `experiment` evaluation: one `cases` evaluation per candidate, with shared scorers."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import cached_property
from itertools import pairwise
from typing import override

from driftgauge.core.item import NOT_RUN, Item
from driftgauge.core.score import COST, Metric, select_sources_and_pass_k_metrics
from driftgauge.errors import InvalidRequest, Unmeasured
from driftgauge.evaluations.base import (
    Summary,
    Task,
    build_mixed_version_notes,
    collect_model_versions,
    group_tasks_by_shuffled_unit,
)
from driftgauge.evaluations.capabilities import MultiSubjectEvaluation, RescorableEvaluation, Round
from driftgauge.evaluations.cases.evaluation import Cases
from driftgauge.evaluations.cases.request import CasesRequest
from driftgauge.evaluations.experiment.paired_comparison import (
    PairedComparison,
    compute_pair_alpha,
)
from driftgauge.evaluations.experiment.ranking import (
    MAX_COMPARED_METRICS,
    Candidate,
    Ranking,
    add_confirmation_sentence,
    get_usage_value,
    rank_candidates,
)
from driftgauge.evaluations.experiment.request import ExperimentRequest
from driftgauge.evaluations.experiment.winner import (
    CONFIRMATION,
    CandidateItem,
    copy_item_for_confirmation,
    is_confirmation_item,
)
from driftgauge.evaluations.prompt_template import IDENTITY_TEMPLATE
from driftgauge.models.session import Session
from driftgauge.providers.errors import FatalError
from driftgauge.providers.types import Call
from driftgauge.scorers.scorer_set import ScorerSet
from driftgauge.scorers.text_checks import Length
from driftgauge.serialization.records import get_non_default_fields
from driftgauge.serialization.schema import Json, format_name_suggestion, reject_duplicates
from driftgauge.stats import sequential
from driftgauge.stats.estimators import create_estimator
from driftgauge.stats.estimators.base import Estimator

WINNER_CHANGED = Unmeasured(NOT_RUN, "The winner has changed, and has not answered again yet.")


class CandidateCases(Cases):
    """The evaluation of one model with one template. Item ids start with its `name`."""

    def __init__(
        self, name: str, request: CasesRequest, session: Session, scorers: ScorerSet
    ) -> None:
        super().__init__(request, session, scorers)
        self.name = name

    @override
    def plan_tasks(self) -> Iterator[Task[Item]]:
        planned_items = [item for task in super().plan_tasks() for item in task.items]
        cases, self.cases_by_item_id = self.cases_by_item_id, {}
        for item in planned_items:
            candidate_item = CandidateItem(
                **{field.name: getattr(item, field.name) for field in fields(item)},
                candidate=self.name,
                case=item.get_facet("case") or item.id,
            )
            candidate_item.id, candidate_item.extra = f"{self.name}/{item.id}", {}
            self.cases_by_item_id[candidate_item.id] = cases[item.id]
            yield Task([candidate_item])


class Experiment(
    MultiSubjectEvaluation[ExperimentRequest, Item], RescorableEvaluation[ExperimentRequest, Item]
):
    """Find the best of several models and prompts.

    Each combination of a model and a template is a candidate, and all candidates answer the same
    cases. The report ranks the `candidates`, names the `best`, and recommends one in its
    `conclusion`. With `stop_early`, a candidate is eliminated as soon as it is significantly worse
    than another. The report's `metrics` are the top-ranked candidate's. For a gate or a baseline,
    that candidate answers every case again, since the scores that selected it overstate it.
    """

    kind = "experiment"
    Request = ExperimentRequest
    uses_embedder = True
    item_type = CandidateItem
    example = {
        "models": ["local"],
        "templates": {"bare": "{input}", "brief": "Answer in one word. {input}"},
        "cases": [
            {"input": "What is the capital of France?", "reference": "Paris"},
            {"input": "What is the capital of Italy?", "reference": "Rome"},
        ],
        "scorers": [{"type": "contains"}],
        "params": {"max_tokens": 20},
    }

    def __init__(self, request: ExperimentRequest, session: Session) -> None:
        super().__init__(request, session)
        self.model = ""
        for index, model in enumerate(request.models):
            session.catalog.get_model(model, field=f"models[{index}]")
        scorers = request.build_scorer_set(session)
        self.candidates: dict[str, CandidateCases] = {}
        for name, candidate_request in request.build_candidate_requests().items():
            try:
                self.candidates[name] = CandidateCases(name, candidate_request, session, scorers)
            except InvalidRequest as error:
                if request.templates and (message := error.fields.get("template")):
                    field_path = f"templates.{name.removeprefix(f'{candidate_request.model}/')}"
                    raise InvalidRequest(field_path, message) from None
                raise
        self.first_candidate = next(iter(self.candidates.values()))
        self.subject_names = [*dict.fromkeys(cases.model for cases in self.candidates.values())]
        self.metrics = self.first_candidate.metrics
        self.supplied_metrics = self.first_candidate.supplied_metrics
        length_metrics = {
            scorer.name for scorer in scorers.all_scorers if isinstance(scorer, Length)
        }
        self.quality_metrics = sorted(scorers.metrics, key=length_metrics.__contains__)
        self.estimator = create_estimator(self._select_ranking_metric(), self.reported_metrics)
        self.stop_early = False
        self.has_confirmation = False
        self._unanswered_confirmation_items: dict[str, Item] = {}  # by id
        self.look_sizes: tuple[int, ...] = (0,)  # without `stop_early`, one look at the end
        self.look_index = 0
        self.alpha_by_loser: dict[str, float] = {}  # the significance level of each elimination
        self.dropped_after: dict[str, int] = {}

    @override
    def configure_run(self, stop_early: bool, is_gated: bool) -> None:
        self.stop_early = stop_early
        self.has_confirmation = is_gated or self.request.confirm_winner
        sources = select_sources_and_pass_k_metrics({*self.supplied_metrics}, self.metrics)
        if self.has_confirmation and self.estimator.source in sources:
            raise InvalidRequest(
                "metric",
                f"The winner cannot be confirmed, because '{self.estimator.name}' is scored after "
                "all calls. Run the experiment without a gate, a baseline or `confirm_winner`, "
                "and then gate its winner in an evaluation of kind `cases`.",
            )

    @cached_property
    @override
    def reported_metrics(self) -> Mapping[str, Metric]:
        return {
            name: metric
            for candidate in self.candidates.values()
            for name, metric in candidate.reported_metrics.items()
        }

    @override
    def get_subject_model_name(self, item: Item) -> str:
        candidate = self.candidates.get(_get_answering_candidate_name(item))
        return candidate.model if candidate else ""

    @override
    def can_continue_without_model(self, model: str) -> bool:
        """Let an unavailable candidate lose, but stop on a configuration error such as a bad
        key.
        """
        disabled_models = self.session.fatal_errors
        is_candidate_only = model in self.subject_names and model != self.request.judge
        return (
            is_candidate_only
            and not isinstance(disabled_models[model], FatalError)
            and bool({*self.subject_names} - {*disabled_models})
        )

    @override
    async def prepare_run(self, prior_prepared: Json | None) -> Json:
        return await self.first_candidate.prepare_run(prior_prepared)

    @override
    def describe_test(self) -> Mapping[str, object]:
        return self.first_candidate.describe_test()

    @override
    def compute_metric_signatures(self) -> Mapping[str, str]:
        return self.first_candidate.compute_metric_signatures()

    @override
    def get_rescorable_metrics(self, has_contexts: bool) -> set[str]:
        return self.first_candidate.get_rescorable_metrics(has_contexts)

    @override
    def describe_subject(self) -> Mapping[str, object]:
        models = {
            name: self.session.catalog.get_model(name).identity for name in self.subject_names
        }
        templates = self.request.templates or {"": self.request.template}
        candidate_parts = {"models": sorted(models.items()), "template": sorted(templates.items())}
        return {**self.first_candidate.describe_subject(), **candidate_parts}

    @override
    def plan_tasks(self) -> Iterator[Task[Item]]:
        """Interleave the candidates, so that models run in parallel and a partial run is paired."""
        self.look_index, self.alpha_by_loser, self.dropped_after = 0, {}, {}
        for candidate in self.candidates.values():
            candidate.baseline_items = self.baseline_items
        plans = [candidate.plan_tasks() for candidate in self.candidates.values()]
        confirmation_cases = {}
        for tasks in zip(*plans, strict=True):
            if self.has_confirmation:
                [item] = tasks[0].items
                unanswered_item = copy_item_for_confirmation(item)
                self._unanswered_confirmation_items[unanswered_item.id] = unanswered_item
                confirmation_cases[unanswered_item.id] = self.first_candidate.cases_by_item_id[
                    item.id
                ]
            yield from tasks
        ids = (id for candidate in self.candidates.values() for id in candidate.cases_by_item_id)
        reject_duplicates("cases", (*ids, *confirmation_cases))
        for candidate in self.candidates.values():  # any of them may win
            candidate.cases_by_item_id |= confirmation_cases
        for item in self._unanswered_confirmation_items.values():
            yield Task([copy_item_for_confirmation(item)])

    @override
    def estimate_calls(self, task: Task[Item]) -> Iterable[tuple[str, Call]]:
        return self._get_candidate(task.items[0]).estimate_calls(task)

    @override
    async def measure_task(self, task: Task[Item]) -> None:
        await self._get_candidate(task.items[0]).measure_task(task)

    @override
    def derive_scores(self, items: Sequence[Item]) -> None:
        for candidate_items in _group_by_candidate(items).values():
            self._get_candidate(candidate_items[0]).derive_scores(candidate_items)

    @override
    def plan_outdated_score_tasks(self, items: Sequence[Item]) -> Iterator[Task[Item]]:
        """Also yield the confirmation's items that were reset because the winner changed."""
        for name, candidate_items in _group_by_candidate(items).items():
            candidate = self._get_candidate(candidate_items[0])
            if name == CONFIRMATION:
                yield from (
                    Task([item])
                    for item in candidate_items
                    if item.output is None and item.pending_metrics
                )
            yield from candidate.plan_outdated_score_tasks(candidate_items)

    @override
    def plan_elimination_rounds(self, tasks: Sequence[Task[Item]]) -> Iterator[Round[Item]]:
        """Yield the rounds that select the winner, and then its confirmation."""
        selection_tasks = [task for task in tasks if not is_confirmation_item(task.items[0])]
        confirmation_tasks = [task for task in tasks if is_confirmation_item(task.items[0])]
        rounds = (
            self._plan_early_stopping_rounds(selection_tasks)
            if self.stop_early
            else [Round(selection_tasks)]
        )
        measured_items: list[Item] = []
        for current_round in rounds:
            yield current_round
            measured_items += (task.items[0] for task in current_round.tasks)
        if confirmation_tasks:
            self.derive_scores(measured_items)
            ranking, _ = self._rank_and_summarize_candidates(measured_items)
            confirmation_items = [task.items[0] for task in confirmation_tasks]
            self._assign_confirmation(confirmation_items, ranking.candidates[0].name)
            yield Round(confirmation_tasks)

    def _plan_early_stopping_rounds(self, tasks: Sequence[Task[Item]]) -> Iterator[Round[Item]]:
        """Eliminate losers after each round, until one candidate or no task remains."""
        units = group_tasks_by_shuffled_unit(tasks, self.order_seed)
        self.look_sizes = sequential.plan_elimination_looks(len(units))
        measured_items: list[Item] = []
        for look_index, (start, end) in enumerate(pairwise((0, *self.look_sizes))):
            self.look_index = look_index
            round_tasks = self._exclude_eliminated_tasks(
                task for unit in units[start:end] for task in unit
            )
            yield Round(round_tasks)
            measured_items += (task.items[0] for task in round_tasks)
            remaining_tasks = self._exclude_eliminated_tasks(
                task for unit in units[end:] for task in unit
            )
            if not remaining_tasks:
                return
            losers = self._eliminate_losers(measured_items)
            if len(self._list_remaining_candidates()) == 1:
                yield Round([], skipped_tasks=remaining_tasks)
                return
            loser_tasks = [
                task
                for task in remaining_tasks
                if self._get_candidate(task.items[0]).name in losers
            ]
            yield Round([], skipped_tasks=loser_tasks)

    @override
    def summarize_items(self, items: Sequence[Item]) -> Summary:
        ranking, summaries = self._rank_and_summarize_candidates(
            [item for item in items if not is_confirmation_item(item)]
        )
        winner = ranking.candidates[0].name
        breakdown = {name: {**summary.metrics} for name, summary in summaries.items()}
        summary = summaries[winner]
        if confirmation_items := [*filter(is_confirmation_item, items)]:
            for item in self._assign_confirmation(confirmation_items, winner):
                item.mark_unscored(self.session.stop_cause or WINNER_CHANGED)
            summary = self.candidates[winner].summarize_items(confirmation_items)
            ranking = add_confirmation_sentence(ranking, summary.metrics)
            summaries[CONFIRMATION] = summary
        summary.breakdowns["candidate"] = breakdown
        summary.sections |= get_non_default_fields(ranking)
        summary.counts = sum(
            (Counter(candidate.counts) for candidate in summaries.values()), Counter()
        )
        summary.notes = [*self._iter_notes(summaries)]
        return summary

    def _rank_and_summarize_candidates(
        self, items: Sequence[Item]
    ) -> tuple[Ranking, dict[str, Summary]]:
        """Return the ranking and each candidate's summary, from the selection's `items`."""
        items_by_candidate = _group_by_candidate(items)
        summaries = {
            name: self.candidates[name].summarize_items(items_by_candidate[name])
            for name in self.candidates
        }
        comparison = self._build_paired_comparison(self.estimator, items, self.candidates)
        losers = self.alpha_by_loser | self._find_losers_with_alphas(comparison)
        candidates = [
            self._build_candidate_and_add_notes(name, summary, items_by_candidate[name])
            for name, summary in summaries.items()
        ]
        # Latency does not break ties here, so that equal scores always select the same winner.
        candidates.sort(key=lambda candidate: (get_usage_value(candidate, COST), candidate.name))
        other_metrics = [name for name in self.quality_metrics if name != self.estimator.source]
        quality_comparisons = [
            self._build_paired_comparison(
                create_estimator(name, self.metrics), items, self.candidates
            )
            for name in other_metrics[:MAX_COMPARED_METRICS]
        ]
        alpha = self._compute_current_look_alpha(len(candidates) - len(losers))
        ranking = rank_candidates(comparison, candidates, losers, alpha, quality_comparisons)
        return ranking, summaries

    def _assign_confirmation(self, items: Sequence[Item], winner: str) -> list[Item]:
        """Assign the confirmation's `items` to `winner`. Reset and return those of another one.

        A resumed run can select another winner than its earlier attempt did.
        """
        reset_items: list[Item] = []
        for item in items:
            assert isinstance(item, CandidateItem)
            if item.winner not in ("", winner):
                unanswered_item = self._unanswered_confirmation_items[item.id]
                item.copy_from(copy_item_for_confirmation(unanswered_item))
                reset_items.append(item)
            item.winner = winner
        return reset_items

    def _eliminate_losers(self, items: Sequence[Item]) -> Collection[str]:
        """Eliminate the candidates that are significantly worse on `items`. Return their names."""
        self.derive_scores(items)
        comparison = self._build_paired_comparison(
            self.estimator, items, self._list_remaining_candidates()
        )
        losers = self._find_losers_with_alphas(comparison)
        self.alpha_by_loser |= losers
        items_by_candidate = _group_by_candidate(items)
        for name in losers:
            case_ids = {item.get_facet("case") for item in items_by_candidate[name]}
            self.dropped_after[name] = len(case_ids)
        return losers

    def _select_ranking_metric(self) -> str:
        name = self.request.metric or self.quality_metrics[0]
        if name not in self.reported_metrics:
            raise InvalidRequest(
                "metric",
                f"No metric '{name}'. {format_name_suggestion(name, self.reported_metrics)}",
            )
        for candidate in self.candidates.values():
            if name not in candidate.reported_metrics:
                remedy = "Configure its `price`." if name == "cost_usd" else "Rank by another."
                raise InvalidRequest(
                    "metric", f"The model '{candidate.model}' has no {name}. {remedy}"
                )
        return name

    def _get_candidate(self, item: Item) -> CandidateCases:
        """Return the candidate that answers `item`: the first one if no winner is known yet."""
        return self.candidates.get(_get_answering_candidate_name(item), self.first_candidate)

    def _list_remaining_candidates(self) -> list[str]:
        return [name for name in self.candidates if name not in self.alpha_by_loser]

    def _exclude_eliminated_tasks(self, tasks: Iterable[Task[Item]]) -> list[Task[Item]]:
        return [
            task
            for task in tasks
            if self._get_candidate(task.items[0]).name not in self.alpha_by_loser
        ]

    def _build_paired_comparison(
        self, estimator: Estimator, items: Iterable[Item], candidate_names: Collection[str]
    ) -> PairedComparison:
        items_by_candidate = _group_by_candidate(items)
        stop_cause = self.session.stop_cause
        exempt_reasons = [stop_cause.reason] if stop_cause else []
        return PairedComparison(
            estimator,
            {name: items_by_candidate[name] for name in candidate_names},
            exempt_reasons,
        )

    def _find_losers_with_alphas(self, comparison: PairedComparison) -> dict[str, float]:
        return comparison.find_significantly_worse(
            self._list_remaining_candidates(), self._compute_current_look_alpha
        )

    def _compute_current_look_alpha(self, candidate_count: int) -> float:
        """Return the significance level of one comparison at the current look."""
        pair_alpha = compute_pair_alpha(candidate_count)
        return sequential.compute_elimination_alphas(self.look_sizes, pair_alpha)[self.look_index]

    def _build_candidate_and_add_notes(
        self, name: str, summary: Summary, items: Sequence[Item]
    ) -> Candidate:
        request, versions = self.candidates[name].request, collect_model_versions(items)
        summary.notes += build_mixed_version_notes(versions)
        return Candidate(
            name=name,
            model=request.model,
            version=", ".join(versions) or None,
            template=None if request.template == IDENTITY_TEMPLATE else request.template,
            metrics=summary.metrics,
            dropped_after=self.dropped_after.get(name),
        )

    def _iter_notes(self, summaries: Mapping[str, Summary]) -> Iterator[str]:
        for note in dict.fromkeys(note for summary in summaries.values() for note in summary.notes):
            names = [name for name, summary in summaries.items() if note in summary.notes]
            yield note if len(names) == len(summaries) else f"{', '.join(names)}: {note}"
        if any(case.human is not None for case in self.request.cases):
            yield "The cases' `human` ratings were not used, since they are of other answers."


def _get_answering_candidate_name(item: Item) -> str:
    return item.get_facet("winner" if is_confirmation_item(item) else "candidate") or ""


def _group_by_candidate(items: Iterable[Item]) -> dict[str, list[Item]]:
    """Return `items` by candidate name, with the confirmation's items under `CONFIRMATION`."""
    items_by_candidate = defaultdict(list)
    for item in items:
        items_by_candidate[str(item.get_facet("candidate"))].append(item)
    return items_by_candidate
