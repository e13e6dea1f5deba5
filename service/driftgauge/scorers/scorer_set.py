"""Apply the scorers of one request to its cases."""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from driftgauge.core.case import Case, Response
from driftgauge.core.item import NOT_RUN, Item
from driftgauge.core.score import Metric, Score
from driftgauge.errors import FailureSource, InvalidRequest, Unmeasured
from driftgauge.providers.types import Call
from driftgauge.scorers.base import Scorer, ScorerOptions, ScoringContext, run_in_thread_if_large
from driftgauge.scorers.case_schema import RequestCase
from driftgauge.scorers.judge import (
    UnreadableReplyError,
    format_missing_field_error,
    gather_then_raise_first_error,
)
from driftgauge.scorers.registry import SCORERS
from driftgauge.scorers.review import build_judge_warning_notes
from driftgauge.scorers.signature import ScoringSignature, hash_options
from driftgauge.serialization.schema import Json, reject_duplicates

log = logging.getLogger("driftgauge")

type AnyScorer = Scorer[ScorerOptions]

MAX_METRICS = 1_000
MAX_SCORES = 1_000_000
DETAILS_BY_FINISH = {
    "truncated": "The reply was cut off. Raise params.max_tokens.",
    "refused": "The model refused to answer.",
    "filtered": "The provider blocked the prompt or the reply.",
}


class ScorerSet:
    """A request's scorers. `options` apply to every case, and `register_cases` adds others."""

    def __init__(self, options: Sequence[ScorerOptions], context: ScoringContext) -> None:
        self.context = context
        self.metrics: dict[str, Metric] = {}
        self.derived_metrics: dict[str, Metric] = {}  # computed by a formula; not stored in items
        self._prepared: Json = {}
        self._embedded_texts: list[str] = []  # the texts that outputs are compared with
        self._scorers_by_key: dict[str, AnyScorer] = {}
        self._metric_names: dict[AnyScorer, set[str]] = {}
        self.scorers = [
            self._register_scorer(scorer_options, f"scorers[{i}]")
            for i, scorer_options in enumerate(options)
        ]
        reject_duplicates("scorers", (scorer.name for scorer in self.scorers))

    def register_cases(self, cases: Iterable[tuple[RequestCase, Response | None]]) -> None:
        """Register each case's own scorers and metrics, and validate the case for its scorers.

        Args:
            cases: Each case, with its response or a placeholder for it; None if it will have none.

        Raises:
            InvalidRequest: A case cannot be scored, or the request exceeds a limit.
        """
        score_count = 0
        for case_index, (case, response) in enumerate(cases):
            field_path = f"cases[{case_index}]"
            for scorer_index, options in enumerate(case.scorers or ()):
                self._register_scorer(options, f"{field_path}.scorers[{scorer_index}]")
            scorers = self.get_scorers_for_case(case)
            score_count += len(scorers)
            if score_count > MAX_SCORES:
                raise InvalidRequest("cases", f"Over {MAX_SCORES:,} scores. Split the request.")
            if case.scorers:
                reject_duplicates(f"{field_path}.scorers", (scorer.name for scorer in scorers))
            for scorer in scorers:
                if field := find_missing_required_field(scorer, case, response):
                    raise InvalidRequest(
                        f"{field_path}.{field}", _describe_missing_field(scorer, field)
                    )
                try:
                    scorer.validate_case(case)
                except ValueError as error:
                    raise InvalidRequest(field_path, str(error)) from None
                if scorer.uses_embedder:
                    uses_reference = "reference" in scorer.required_fields
                    self._embedded_texts += case.references if uses_reference else [case.question]
                for name, metric in scorer.get_case_metrics(case).items():
                    if name not in self._metric_names[scorer]:
                        self._register_metric(scorer, name, metric, field_path)

    def get_scorers_for_case(self, case: RequestCase) -> list[AnyScorer]:
        """Return the shared scorers, then those of the registered `case`."""
        return self.scorers + [
            self._scorers_by_key[hash_options(options)] for options in case.scorers or ()
        ]

    def get_metric_names(self, case: RequestCase) -> list[str]:
        """Return the names of the metrics to plan for the registered `case`."""
        names = (
            name
            for scorer in self.get_scorers_for_case(case)
            for name in scorer.get_all_metrics(case)
        )
        return list(dict.fromkeys(names))

    @property
    def all_scorers(self) -> Collection[AnyScorer]:
        """The shared scorers and those of every registered case."""
        return self._scorers_by_key.values()

    @property
    def doubt_descriptions(self) -> dict[str, str]:
        """The `doubt_description` of each scorer that calls the judge, by scorer name."""
        return {
            scorer.name: scorer.doubt_description
            for scorer in self.all_scorers
            if scorer.uses_judge
        }

    @property
    def signature(self) -> ScoringSignature:
        """The settings that determine the scores, for comparison with a prior report."""
        return ScoringSignature(
            self.context, self._metric_names, self.scorers, self._prepared, self._embedded_texts
        )

    async def prepare_run(self, prior_state: Json | None) -> Json:
        """Prepare the judge scorers, reusing any `prior_state`, and return the state to save."""
        prior_by_key = (prior_state or {}).get("scorers")
        prior_by_key = prior_by_key if isinstance(prior_by_key, dict) else {}
        judge_scorers = {
            key: scorer for key, scorer in self._scorers_by_key.items() if scorer.uses_judge
        }
        states = await gather_then_raise_first_error(
            scorer.prepare_run(prior_by_key.get(key)) for key, scorer in judge_scorers.items()
        )
        self._prepared = {
            key: result for key, result in zip(judge_scorers, states, strict=True) if result
        }
        return {"scorers": self._prepared} if self._prepared else {}

    def plan_judge_calls(
        self, case: RequestCase, response: Response, item: Item
    ) -> Iterator[tuple[str, Call]]:
        """Yield the judge's name and the call, for each call that `item` is expected to need."""
        for scorer in self._get_pending_scorers(case, item):
            # In a dry run, there is no real output for `extract` to match.
            selected = select_scored_text(scorer, case, response) or response
            for call in scorer.plan_judge_calls(case, selected):
                yield self.context.judge, call

    def list_judge_name_per_call(
        self, case: RequestCase, response: Response, item: Item
    ) -> list[str]:
        """Return the judge's name once for each call in `plan_judge_calls`."""
        scorers = self._get_pending_scorers(case, item) if self.context.judge else ()
        call_count = sum(scorer.count_judge_calls(case, response) for scorer in scorers)
        return [self.context.judge] * call_count

    async def run_pending_scorers(
        self, case: RequestCase, response: Response | None, item: Item
    ) -> None:
        """Run the scorers with pending metrics in `item`. A failure affects only its own scorer."""

        async def apply_scorer(scorer: AnyScorer) -> None:
            record_score(item, scorer, case, await run_scorer(scorer, case, response))

        scorers = self._get_pending_scorers(case, item)
        for scorer in scorers:
            if not scorer.uses_judge:
                await apply_scorer(scorer)
        await gather_then_raise_first_error(
            apply_scorer(scorer) for scorer in scorers if scorer.uses_judge
        )

    def build_notes(self, items: Sequence[Item], model: str | None) -> Iterator[str]:
        """Yield the report's notes on how the outputs of `model` were scored."""
        if self.doubt_descriptions:
            yield from build_judge_warning_notes(self.context.session, self.context.judge, model)
        for scorer in {scorer.name: scorer for scorer in self.all_scorers}.values():
            yield from scorer.build_notes(items)

    def build_sections(self, items: Sequence[Item]) -> dict[str, dict[str, object]]:
        """Return the scorers' report content, by section and then by scorer name."""
        sections: dict[str, dict[str, object]] = {}
        for name, scorer in {scorer.name: scorer for scorer in self.all_scorers}.items():
            for section, content in scorer.build_sections(items).items():
                sections.setdefault(section, {})[name] = content
        return sections

    def _get_pending_scorers(self, case: RequestCase, item: Item) -> list[AnyScorer]:
        return [
            scorer
            for scorer in self.get_scorers_for_case(case)
            if NOT_RUN in map(item.unscored.get, scorer.get_all_metrics(case))
        ]

    def _register_scorer(self, options: ScorerOptions, field_path: str) -> AnyScorer:
        if (key := hash_options(options)) in self._scorers_by_key:
            return self._scorers_by_key[key]
        scorer = self._scorers_by_key[key] = SCORERS[options.type](options, self.context)
        catalog = self.context.session.catalog
        _apply_better_and_on_options(scorer, field_path)
        if scorer.uses_judge:
            if not self.context.judge:
                raise InvalidRequest(
                    "judge", f"{scorer.type} requires a judge. Name a model as `judge`."
                )
            catalog.get_model(self.context.judge, field="judge")
        if scorer.uses_embedder:
            catalog.get_embedder(self.context.embedder)
        for name, metric in scorer.metrics.items():
            self._register_metric(scorer, name, metric, f"{field_path}.name")
        for name, derived in scorer.derived_metrics.items():
            if self.derived_metrics.setdefault(name, derived) != derived:
                raise _build_name_conflict_error(name, f"{field_path}.name")
        return scorer

    def _register_metric(
        self, scorer: AnyScorer, name: str, metric: Metric, field_path: str
    ) -> None:
        # The Prometheus label uses the scorer's type, never a caller-chosen name.
        label = metric.label or scorer.type + name.removeprefix(scorer.name)
        metric = replace(metric, label=label, about=metric.about or scorer.metric_description)
        if self.metrics.setdefault(name, metric) != metric:
            raise _build_name_conflict_error(name, field_path)
        if self.metrics[name].about != metric.about:  # the options differ between cases
            self.metrics[name] = replace(metric, about=scorer.get_type_description())
        self._metric_names.setdefault(scorer, set()).add(name)
        if len(self.metrics) + len(self.derived_metrics) > MAX_METRICS:
            hint = "Use fewer names, and `per_field: false` for `json_match`."
            raise InvalidRequest(field_path, f"A run may have {MAX_METRICS:,} metrics. {hint}")


def _apply_better_and_on_options(scorer: AnyScorer, field_path: str) -> None:
    """Apply `better` and `on` to `scorer`. Raise InvalidRequest for an option with no effect."""
    options = scorer.options
    if options.better:
        scorer.metric = replace(scorer.metric, better=options.better)
        if all(metric.better != options.better for metric in scorer.metrics.values()):
            raise InvalidRequest(
                f"{field_path}.better", f"The direction of {scorer.type} is fixed."
            )
    reads_output_text = scorer.supports_text_selection and "output" in scorer.required_fields
    if options.selects_text and not reads_output_text:
        field = "extract" if options.extract else "on"
        raise InvalidRequest(
            f"{field_path}.{field}", f"{scorer.type} does not read the output's text."
        )
    if options.on == "input":
        scorer.required_fields = [
            "input" if field == "output" else field for field in scorer.required_fields
        ]


def select_scored_text(scorer: AnyScorer, case: Case, response: Response) -> Response | None:
    """Return `response` with the text that `on` and `extract` select, or None if none matches."""
    options = scorer.options
    if not options.selects_text:
        return response
    text: str | None = response.text
    if options.on == "input":
        text, response = case.question or case.transcript, replace(response, finish="stop")
    if options.extract:
        text = options.extract.extract_text(text or "")
    return None if text is None else replace(response, text=text, messages=())


async def run_scorer(scorer: AnyScorer, case: Case, response: Response | None) -> Score:
    """Return the scorer's range-checked score. Any exception becomes the score's `failure`."""
    accepts_unfinished = scorer.accepts_unfinished or scorer.options.on == "input"
    if response and response.finish != "stop" and not accepts_unfinished:
        detail = DETAILS_BY_FINISH[response.finish]
        return Score(failure=Unmeasured(response.finish, detail, by="subject"))
    if field := find_missing_required_field(scorer, case, response):
        detail = _describe_missing_field(scorer, field)
        return Score(failure=Unmeasured(f"no_{field}", detail, by="subject"))
    response = response or Response("", contexts=case.contexts)
    try:
        if scorer.options.selects_text:
            character_count = len(response.text) + len(case.question)
            response = await run_in_thread_if_large(
                character_count, select_scored_text, scorer, case, response
            )
            if response is None:
                return scorer.build_worst_score(case, "`extract` found nothing.")
        score = await scorer.score(case, response)
        _check_score_within_scale(scorer, score)
    except UnreadableReplyError as failure:
        return Score(evidence={"unread_replies": failure.replies}, failure=failure)
    except Unmeasured as failure:
        return Score(failure=failure)
    except Exception as error:
        log.exception("scorer_error", extra={"fields": {"scorer": scorer.type}})
        detail = f"The scorer '{scorer.name}' raised {type(error).__name__}. See the log."
        return Score(failure=Unmeasured("scorer_error", detail))
    return score


def record_score(item: Item, scorer: AnyScorer, case: Case, score: Score) -> None:
    """Write `score` to `item`, for each metric of `scorer` that the item has."""
    values = {scorer.name: score.value, **score.others}
    for name, metric in scorer.get_all_metrics(case).items():
        is_pending = item.unscored.get(name) == NOT_RUN
        if (value := values.get(name)) is not None and item.has_metric(name):
            # If scorers share a metric, such as abstention_rate, keep the worse score.
            select_worse = max if metric.worse_direction > 0 else min
            worse_value = select_worse(float(value), item.scores.get(name, value))
            item.set_score(name, worse_value, score.weights.get(name))
        elif is_pending and (failure := score.failure):
            source = _get_failure_source(scorer, failure)
            item.mark_unscored(Unmeasured(failure.reason, failure.detail, by=source), [name])
        elif is_pending:
            item.mark_not_applicable(name)
    if score.evidence:
        item.evidence[scorer.name] = score.evidence


def find_missing_required_field(
    scorer: AnyScorer, case: Case, response: Response | None
) -> str | None:
    """Return the first of the scorer's `required_fields` that is missing, or None."""
    for field in scorer.required_fields:
        match field:
            case "output":
                value: object = response
            case "contexts":
                value = response.contexts if response else case.contexts
            case "input":
                value = case.messages or case.vars or None
            case _:
                value = getattr(case, field)
        if value is None:
            return field
    return None


def _get_failure_source(scorer: AnyScorer, failure: Unmeasured) -> FailureSource:
    """Return who caused `failure`. A deterministic check fails only because of the response."""
    return failure.by or ("instrument" if scorer.uses_judge or scorer.uses_embedder else "subject")


def _check_score_within_scale(scorer: AnyScorer, score: Score) -> None:
    values = {scorer.name: score.value, **score.others}
    for name, metric in scorer.metrics.items():
        low, high = metric.scale or (-1e100, 1e100)
        if (value := values.get(name)) is not None and not low <= value <= high:
            detail = f"'{name}' is {value:g}, outside its scale of {low:g} to {high:g}."
            raise Unmeasured("out_of_range", detail)


def _build_name_conflict_error(name: str, field_path: str) -> InvalidRequest:
    message = f"'{name}' already names a metric of another type or scale. Rename one."
    return InvalidRequest(field_path, message)


def _describe_missing_field(scorer: AnyScorer, field: str) -> str:
    if field in scorer.criteria_fields:
        return format_missing_field_error(field)
    return f"The scorer '{scorer.name}' needs `{field}`. Add it to the case."
