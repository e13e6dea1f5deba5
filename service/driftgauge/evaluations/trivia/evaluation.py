"""The `trivia` evaluation: sample questions, send them, and score the choices."""

import asyncio
import itertools
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Annotated, override

from driftgauge.core.item import MAX_ITEMS, build_pending_reasons
from driftgauge.core.message import Message
from driftgauge.core.score import Metric
from driftgauge.errors import InvalidRequest, UpstreamFailed
from driftgauge.evaluations.base import Evaluation, Summary, Task
from driftgauge.evaluations.subject import build_response_with_total_usage
from driftgauge.evaluations.trivia import opentdb, prompts
from driftgauge.evaluations.trivia.questions import (
    FACETS,
    Question,
    load_starter_questions,
    parse_questions,
)
from driftgauge.evaluations.trivia.request import QuestionRow, TriviaRequest
from driftgauge.evaluations.trivia.results import (
    Iteration,
    TriviaItem,
    compute_min_mean_max,
    compute_position_bias,
)
from driftgauge.hashing import compute_hash
from driftgauge.providers.types import Call
from driftgauge.scorers.base import run_in_thread_if_large
from driftgauge.serialization.records import Record, load_record, to_json_value
from driftgauge.serialization.schema import BoundedList, Json
from driftgauge.text.parsers.choices import assign_option_letters
from driftgauge.text.parsers.numbered_answers import parse_numbered_answers

DEFAULT_AMOUNT = 20
MAX_LIVE_QUESTIONS = 1000  # the live API returns 50 questions every five seconds


@dataclass(frozen=True)
class FetchedQuestions:
    """The questions that a run fetched from Open Trivia DB, still HTML-encoded."""

    questions: Annotated[Sequence[QuestionRow], BoundedList(Record(QuestionRow))]


class Trivia(Evaluation[TriviaRequest, TriviaItem]):
    """Measure accuracy on multiple-choice questions.

    A reply that selects no option, or several, is incorrect, and also counts in `unanswered_rate`.
    """

    kind = "trivia"
    Request = TriviaRequest
    item_type = TriviaItem
    example = {"model": "local", "source": "starter", "amount": 3}
    facets = (*FACETS, "iteration", "position")
    metrics = {
        "accuracy": Metric(about="The share of questions answered rightly."),
        "unanswered_rate": Metric(
            "lower", about="The share of replies that pick no option, or several."
        ),
    }

    @override
    async def prepare_run(self, prior_prepared: Json | None) -> Json:
        request, prepared = self.request, {}
        if request.grounding:
            self.session.catalog.get_model(request.model).require_web_search()
        self.question_count = (request.amount or DEFAULT_AMOUNT) * request.iterations
        if request.source != "opentdb":
            rows = request.questions or load_starter_questions()
        else:
            has_saved_questions = prior_prepared and "questions" in prior_prepared
            fetched = (
                load_record(FetchedQuestions, prior_prepared, "prepared")
                if has_saved_questions
                else await self._load_or_fetch_opentdb_questions()
            )
            rows, prepared = fetched.questions, {"questions": to_json_value(fetched.questions)}
        # Start and end times are kept out of the items, so that those are reproducible.
        self.times_by_item_id: dict[str, tuple[float, float]] = {}
        self.questions_by_iteration = await asyncio.to_thread(
            self._sample_questions_by_iteration, rows
        )
        self.example_messages = await asyncio.to_thread(self._validate_and_build_few_shot_messages)
        return prepared

    @override
    def describe_test(self) -> Mapping[str, object]:
        return {
            "questions": [
                [question.signature for question in sorted(questions)]
                for questions in self.questions_by_iteration
            ],
            "rotate": self.request.rotate,
            "batch_size": self.request.batch_size,
            "prompts": [prompts.SINGLE_INSTRUCTION, prompts.BATCH_INSTRUCTION],
        }

    @override
    def describe_subject(self) -> Mapping[str, object]:
        optional_parts = {"template": self.request.template, "examples": self.request.examples}
        present_parts = {name: part for name, part in optional_parts.items() if part}
        return {**super().describe_subject(), "grounding": self.request.grounding, **present_parts}

    @override
    def plan_tasks(self) -> Iterator[Task[TriviaItem]]:
        batch_size = self.request.batch_size
        for iteration, questions in enumerate(self.questions_by_iteration, 1):
            for start in range(0, len(questions), batch_size):
                items_by_question = [
                    self._iter_items_per_option_order(question, iteration)
                    for question in questions[start : start + batch_size]
                ]
                # The rotations of one question go into different prompts.
                for batch in itertools.zip_longest(*items_by_question):
                    yield Task([item for item in batch if item])

    @override
    def estimate_calls(self, task: Task[TriviaItem]) -> Iterable[tuple[str, Call]]:
        prompt = prompts.build_prompt(
            task.items, self.request.template, self.request.batch_size > 1
        )
        call = self.subject_model.build_call(
            [*self.example_messages, Message("user", prompt)],
            task.items[0].id,
            grounding=self.request.grounding,
            expected_tokens=8 * len(task.items),
        )
        return [(self.request.model, call)]

    @override
    def list_called_models(self, task: Task[TriviaItem]) -> Iterable[str]:
        return [self.request.model]

    @override
    async def measure_task(self, task: Task[TriviaItem]) -> None:
        [(_, call)] = self.estimate_calls(task)
        start_time = time.monotonic()
        reply = await self.subject_model.send_call(call)
        times = start_time, time.monotonic()
        response = build_response_with_total_usage([reply])
        for item in task.items:
            if item.pending_metrics:
                self.usage.set_usage_scores(item, response, items_per_prompt=len(task.items))
        self.subject_model.require_finished(reply)
        await run_in_thread_if_large(
            len(reply.text), self._score_pending_items, task.items, reply.text, times
        )

    def _score_pending_items(
        self, items: list[TriviaItem], reply: str, times: tuple[float, float]
    ) -> None:
        pending_items = {
            number: item for number, item in enumerate(items, 1) if item.pending_metrics
        }
        self.score_reply(pending_items, len(items), reply)
        for item in pending_items.values():
            self.times_by_item_id[item.id] = times

    def score_reply(
        self, items_by_number: Mapping[int, TriviaItem], question_count: int, reply: str
    ) -> None:
        """Score items from `reply`. If it contains no numbered answer, each stores the whole reply.

        Args:
            items_by_number: The items to score, by their 1-based position in the prompt.
            question_count: The number of questions in the prompt.
            reply: The model's reply to that prompt.
        """
        answers = (
            parse_numbered_answers(reply, question_count)
            if self.request.batch_size > 1
            else {1: [reply]}
        )
        for number, item in items_by_number.items():
            item_answers = answers.get(number, [])
            item.output = "\n".join(item_answers) if answers else reply
            item.score_answers(item_answers)

    @override
    def summarize_items(self, items: Sequence[TriviaItem]) -> Summary:
        summary = super().summarize_items(items)
        scored_items = [item for item in items if "accuracy" in item.scores]
        by_iteration = itertools.groupby(items, key=lambda item: item.iteration)
        iterations = [
            self._summarize_iteration(number, [*iteration_items])
            for number, iteration_items in by_iteration
        ]
        summary.sections["iterations"] = iterations
        summary.sections["across_iterations"] = {
            "accuracy": compute_min_mean_max([iteration.accuracy for iteration in iterations]),
            "seconds": compute_min_mean_max([iteration.seconds for iteration in iterations]),
        }
        summary.sections["chance_accuracy"] = (
            fmean(1 / len(item.options) for item in scored_items) if scored_items else None
        )
        if self.request.rotate:
            summary.sections["position_bias"] = compute_position_bias(scored_items)
        if self.request.source == "opentdb":
            summary.notes.append(opentdb.ATTRIBUTION)
        return summary

    async def _load_or_fetch_opentdb_questions(self) -> FetchedQuestions:
        rows = await asyncio.to_thread(opentdb.load_snapshot)
        if rows is None and self.question_count > MAX_LIVE_QUESTIONS:
            raise InvalidRequest(
                "amount",
                f"A run can fetch at most {MAX_LIVE_QUESTIONS:,} questions from the live API. "
                "For more, run `driftgauge fetch opentdb` on the server.",
            )
        if rows is not None:
            rows.sort(key=lambda row: compute_hash(self.seed, row))
        elif self.session.is_dry_run:  # estimate with starter questions, of similar length
            bank = itertools.cycle(load_starter_questions())
            return FetchedQuestions(
                [replace(next(bank), id=str(number)) for number in range(self.question_count)]
            )
        else:
            rows = []
            pages = opentdb.fetch_distinct_question_pages(
                self.session.catalog.opentdb_url, self.question_count
            )
            while (page := await asyncio.to_thread(next, pages, None)) is not None:
                rows += page
        rows = rows[: self.question_count]
        try:
            return await asyncio.to_thread(load_record, FetchedQuestions, {"questions": rows})
        except InvalidRequest as error:
            raise UpstreamFailed(f"Open Trivia DB returned invalid questions: {error}") from None

    def _sample_questions_by_iteration(self, rows: Sequence[QuestionRow]) -> list[list[Question]]:
        """Return the questions of each iteration."""
        request = self.request
        is_encoded = request.source == "opentdb"
        questions = parse_questions(rows, "questions", request.shuffle, is_encoded)
        uses_all_questions = request.questions and not request.amount
        # Samples and batches must not depend on the order of the request's questions.
        if not uses_all_questions or request.batch_size > 1:
            questions.sort(key=lambda question: compute_hash(self.seed, question.id))
        if uses_all_questions:
            items_per_iteration = len(questions)
            if request.rotate:
                items_per_iteration += sum(
                    len(question.incorrect_options) for question in questions
                )
            if items_per_iteration * request.iterations > MAX_ITEMS:
                raise InvalidRequest("iterations", f"The plan would exceed {MAX_ITEMS:,} items.")
            return [questions] * request.iterations
        if self.question_count > len(questions):
            raise InvalidRequest(
                "amount",
                f"`amount` times `iterations` requires {self.question_count:,} distinct "
                f"questions, but there are only {len(questions):,}.",
            )
        amount = self.question_count // request.iterations
        return [
            questions[start : start + amount] for start in range(0, self.question_count, amount)
        ]

    def _validate_and_build_few_shot_messages(self) -> list[Message]:
        """Return the few-shot messages for every prompt. Also validate examples and template."""
        request = self.request
        examples = parse_questions(request.examples, "examples", request.shuffle)
        questions_by_unit = {
            question.unit: question
            for questions in self.questions_by_iteration
            for question in questions
        }
        for index, example in enumerate(examples):
            question = questions_by_unit.get(example.unit)
            if question and question.incorrect_options == example.incorrect_options:
                message = "Is also one of the evaluated questions. Remove it from either list."
                raise InvalidRequest(f"examples[{index}]", message)
        example_items = [
            next(self._iter_items_per_option_order(example, 1)) for example in examples
        ]
        if request.template:
            items = (
                next(self._iter_items_per_option_order(question, 1))
                for question in questions_by_unit.values()
            )
            prompts.validate_template(request.template, itertools.chain(example_items, items))
        return prompts.build_example_messages(
            example_items, request.template, request.batch_size > 1
        )

    def _iter_items_per_option_order(
        self, question: Question, iteration: int
    ) -> Iterator[TriviaItem]:
        id = question.id if iteration == 1 else f"{question.id}/{iteration}"
        for options in question.iter_option_orders(self.request.rotate, self.seed, "options", id):
            options_by_letter = assign_option_letters(options)
            position = options.index(question.correct_option)
            yield TriviaItem(
                id=f"{id}@{position + 1}" if self.request.rotate else id,
                unit=question.unit,
                unscored=build_pending_reasons(self.metrics),
                question=question.text,
                options=options_by_letter,
                expected=list(options_by_letter)[position],
                position=position + 1,
                iteration=iteration,
                category=question.facets.get("category"),
                difficulty=question.facets.get("difficulty"),
                type=question.facets.get("type"),
                group=question.facets.get("group"),
                tags=question.tags or {},
            )

    def _summarize_iteration(self, number: int, items: list[TriviaItem]) -> Iteration:
        """Return the accuracy of `items`, and their wall time if this process timed them all."""
        scored_items = [item for item in items if "accuracy" in item.scores]
        times = [
            self.times_by_item_id[item.id]
            for item in scored_items
            if item.id in self.times_by_item_id
        ]
        has_all_times = times and len(times) == len(scored_items)
        return Iteration(
            number,
            fmean(item.scores["accuracy"] for item in scored_items) if scored_items else None,
            len(scored_items),
            round(max(end for _, end in times) - min(times)[0], 4) if has_all_times else None,
        )
