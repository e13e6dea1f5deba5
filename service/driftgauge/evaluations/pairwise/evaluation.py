"""The `pairwise` evaluation: a judge compares two answers to each input, in both orders."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import override

from driftgauge.core.item import Item, build_pending_reasons
from driftgauge.core.score import Estimate, Metric
from driftgauge.errors import InvalidRequest
from driftgauge.evaluations.base import Evaluation, Summary, Task
from driftgauge.evaluations.pairwise.request import Pair, PairwiseRequest
from driftgauge.evaluations.scored_request import copy_case_fields_to_item
from driftgauge.models.session import Session
from driftgauge.providers.types import Call, Reply
from driftgauge.scorers.base import ScoringContext
from driftgauge.scorers.judge import (
    EXCERPT_CHARACTERS,
    JudgeQuestion,
    build_unreadable_reply_evidence,
    collect_case_texts,
    find_case_fields_in_criteria,
    format_missing_field_error,
    gather_then_raise_first_error,
    hash_prompts,
)
from driftgauge.scorers.prompts import PAIRWISE_PROMPT
from driftgauge.scorers.review import (
    ReviewEntry,
    build_judge_warning_notes,
    select_highest_doubt_entries,
)
from driftgauge.scorers.signature import assign_case_ids, compute_case_fingerprint, get_case_unit
from driftgauge.serialization.records import Extensible, get_non_default_fields
from driftgauge.serialization.schema import Json
from driftgauge.stats.agreement import RatedCase, estimate_agreement
from driftgauge.text.parsers.judge_replies import extract_reason_or_reply
from driftgauge.text.parsers.verdicts import parse_first_answer_win_share

ORDERS = ("ab", "ba")
WIN_RATE = "win_rate_a"
DISAGREEMENT_MESSAGE = "The judge's verdicts did not agree."


@dataclass(slots=True, kw_only=True)
class PairItem(Item):
    a: str | None = None
    b: str | None = None
    winner: str | None = None

    @property
    @override
    def display_output(self) -> str | None:
        return self.a


@dataclass(frozen=True)
class PairwiseSections(Extensible):
    """The sections specific to a `pairwise` report, for loading a saved one."""

    review: Sequence[ReviewEntry] = ()
    agreement: Mapping[str, Estimate] = field(default_factory=dict)


class Pairwise(Evaluation[PairwiseRequest, PairItem]):
    """Ask a judge which of two answers is better.

    Every pair is judged in both orders, and a tie counts as half a win. The report also has the
    judge's position and length biases, a `review` list of the least certain pairs and, if cases
    have a `human` verdict, the `agreement` with those verdicts.
    """

    kind = "pairwise"
    Request = PairwiseRequest
    item_type = PairItem
    example = {
        "judge": "local",
        "criteria": "The answer is correct.",
        "cases": [{"input": "Capital of Peru?", "a": "Lima.", "b": "Quito.", "human": "a"}],
    }
    metrics = {
        WIN_RATE: Metric(about="The share of verdicts for answer a. A tie is half a win."),
        "position_consistency": Metric(
            about="The share of pairs with the same winner in both orders."
        ),
        "first_win_rate": Metric(
            "lower", about="How often the answer shown first won. Without bias it is 0.5."
        ),
        "longer_win_rate": Metric("lower", about="How often the longer answer won."),
        "human_agreement": Metric(
            about="The share of rated pairs where the judge chose as the person did."
        ),
    }

    def __init__(self, request: PairwiseRequest, session: Session) -> None:
        super().__init__(request, session)
        self.judge = session.catalog.get_model(request.judge, field="judge")
        ids = assign_case_ids(request.cases, [*map(compute_case_fingerprint, request.cases)])
        self.cases_by_id = dict(zip(ids, request.cases, strict=True))
        for name in find_case_fields_in_criteria([request.criteria]):
            for index, case in enumerate(request.cases):
                if getattr(case, name) is None:
                    raise InvalidRequest(f"cases[{index}].{name}", format_missing_field_error(name))
        params = request.judge_params.merge_with_defaults(request.params)
        self.context = ScoringContext(session, request.judge, params, seed=self.seed)

    @override
    def describe_test(self) -> Mapping[str, object]:
        return {
            "cases": {
                id: [compute_case_fingerprint(case), case.unit]
                for id, case in self.cases_by_id.items()
            },
            "judge": [self.judge.identity, get_non_default_fields(self.context.judge_params)],
            "criteria": self.request.criteria,
            "samples": self.request.samples,
            "prompts": hash_prompts(PAIRWISE_PROMPT),
        }

    @override
    def describe_subject(self) -> Mapping[str, object]:
        cases = self.cases_by_id.items()
        return {
            "a": {id: case.a for id, case in cases},
            "b": {id: case.b for id, case in cases},
            "contexts": {id: case.contexts for id, case in cases},
            "group": {id: case.group for id, case in cases},
            "human": {id: case.preferred for id, case in cases},
        }

    @override
    def plan_tasks(self) -> Iterator[Task[PairItem]]:
        for id, case in self.cases_by_id.items():
            metrics = (name for name in self.metrics if name != "human_agreement" or case.preferred)
            item = PairItem(
                id=id,
                unit=get_case_unit(case, id),
                unscored=build_pending_reasons(metrics),
                fingerprint=compute_case_fingerprint(case),
                contexts=case.contexts,
                human=case.preferred,
                a=case.a,
                b=case.b,
            )
            yield Task([copy_case_fields_to_item(item, case)])

    @override
    def estimate_calls(self, task: Task[PairItem]) -> Iterator[tuple[str, Call]]:
        case = self.cases_by_id[task.items[0].id]
        for order in ORDERS:
            call = self._build_judge_question(case, order).build_call(self.context)
            yield from [(self.context.judge, call)] * self.request.samples

    @override
    async def measure_task(self, task: Task[PairItem]) -> None:
        [item] = task.items
        case = self.cases_by_id[item.id]
        questions = [self._build_judge_question(case, order) for order in ORDERS]
        evidence: Json = {order: [] for order in ORDERS}
        item.evidence[WIN_RATE] = evidence

        async def judge_order(question: JudgeQuestion, order: str) -> list[float]:
            verdicts = await self._request_verdicts(question, order)
            evidence[order] = [
                {"winner": _get_winner(share), "reason": reason} for share, reason in verdicts
            ]
            return [share for share, _ in verdicts]

        try:
            # Both orders must succeed, because one alone includes the judge's position bias.
            ab_shares, ba_shares = await gather_then_raise_first_error(
                map(judge_order, questions, ORDERS, strict=True)
            )
        finally:
            evidence |= build_unreadable_reply_evidence(*questions)
        ab_mean, ba_mean = fmean(ab_shares), fmean(ba_shares)
        share = (ab_mean + ba_mean) / 2
        item.winner = _get_winner(share)
        item.set_score(WIN_RATE, share)
        item.set_score("position_consistency", float(_get_winner(ab_mean) == _get_winner(ba_mean)))
        item.set_score("first_win_rate", (ab_mean + 1 - ba_mean) / 2)
        if len(case.a) == len(case.b):
            item.mark_not_applicable("longer_win_rate")
        else:
            item.set_score("longer_win_rate", share if len(case.a) > len(case.b) else 1 - share)
        if case.preferred:
            item.set_score("human_agreement", float(item.winner == case.preferred))
        variance = fmean((sample - share) ** 2 for sample in ab_shares + ba_shares)
        evidence["doubt"] = round(2 * variance**0.5, 3)

    @override
    def summarize_items(self, items: Sequence[PairItem]) -> Summary:
        summary = super().summarize_items(items)
        summary.sections["review"] = select_highest_doubt_entries(
            items, {WIN_RATE: DISAGREEMENT_MESSAGE}, self.request.review
        )
        summary.notes += build_judge_warning_notes(self.session, self.context.judge, None)
        if rated_items := [item for item in items if item.human and WIN_RATE in item.scores]:
            rows = [
                RatedCase(_get_winner(item.scores[WIN_RATE]), str(item.human), item.unit)
                for item in rated_items
            ]
            summary.sections["agreement"] = estimate_agreement(rows)
        return summary

    async def _request_verdicts(
        self, question: JudgeQuestion, order: str
    ) -> list[tuple[float, str]]:
        """Return each sampled verdict as the win share of `a`, with the judge's reason."""
        judged_text = "\n".join(question.texts.values())

        def parse_verdict(reply: Reply) -> tuple[float, str] | None:
            if (share := parse_first_answer_win_share(reply.text, judged_text)) is None:
                return None
            share_of_a = share if order == "ab" else 1 - share
            return share_of_a, extract_reason_or_reply(reply.text)[:EXCERPT_CHARACTERS]

        first = await question.request_answer(self.context, parse_verdict)
        others = await question.sample_answers(self.context, parse_verdict, self.request.samples)
        return [first, *others]

    def _build_judge_question(self, case: Pair, order: str) -> JudgeQuestion:
        first, second = (case.a, case.b) if order == "ab" else (case.b, case.a)
        return JudgeQuestion(
            PAIRWISE_PROMPT,
            {**collect_case_texts(case, case.contexts), "output_A": first, "output_B": second},
            {"criteria": self.request.criteria},
            temperature=1 if self.request.samples > 1 else 0,
        )


def _get_winner(share_of_a: float) -> str:
    if abs(share_of_a - 0.5) < 1e-9:
        return "tie"
    return "a" if share_of_a > 0.5 else "b"
