"""The `iec` report for recorded answers, which needs no model call."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any, override

from marshmallow import ValidationError, fields

from driftgauge.errors import InvalidRequest, Unmeasured
from driftgauge.evaluations.base import EvaluationRequest, Task
from driftgauge.evaluations.iec.base import IecItem, RewritingTrial
from driftgauge.evaluations.iec.design import MAX_WORDS, METHOD_VERSION, format_point
from driftgauge.evaluations.iec.evaluation import FixedPointsEvaluation
from driftgauge.hashing import compute_hash, suffix_duplicate_ids
from driftgauge.models.session import Session
from driftgauge.providers.types import Call
from driftgauge.serialization.records import Extensible, Record
from driftgauge.serialization.schema import BoundedList, Name, Text, reject_duplicates
from driftgauge.text.iec.exercise import Exercise, Point
from driftgauge.text.iec.scoring import AnswerKey


class RulesField(fields.List[Any]):
    """A list of word pairs, validated directly: nested fields would be slower than alignment."""

    def __init__(self, **options: Any) -> None:
        doc = "[word, replacement] pairs, in the order that the model saw."
        super().__init__(
            BoundedList(Text(min_length=1), min_length=2, max_length=2),
            metadata={"description": doc},
            **options,
        )

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(value, list) or not 1 <= len(value) <= MAX_WORDS:
            raise ValidationError(f"Expected from 1 to {MAX_WORDS:,} [word, replacement] pairs.")
        if not _are_word_pairs(value):
            index = next(index for index, pair in enumerate(value) if not _are_word_pairs([pair]))
            raise ValidationError({index: ["Expected a [word, replacement] pair of single words."]})
        if len({*chain(*value)}) < 2 * len(value):
            raise ValidationError("A word must not occur more than once in the rules.")
        return dict(value)


def _are_word_pairs(pairs: list[Any]) -> bool:
    if {*map(type, pairs)} != {list} or {*map(len, pairs)} != {2}:
        return False
    words = [*chain(*pairs)]
    return {*map(type, words)} == {str} and " ".join(words).split() == words


@dataclass(frozen=True, kw_only=True)
class RecordedAnswer(Extensible):
    """One answer. Other fields, such as seeds of any size, are accepted and ignored."""

    id: Annotated[str | None, Name("By default, a hash of the rules and the text.")] = None
    group: Annotated[str | None, Name("A name to break the metrics down by.")] = None
    rules: Annotated[dict[str, str], RulesField()]
    source_text: Annotated[str, Text("The text as it was sent.")]
    answer: Annotated[
        str | None, Text("The model's reply; null if there was none.", allow_none=True)
    ]
    status: Annotated[str, Name("Any value but `ok` leaves the record unscored.")] = "ok"


@dataclass(frozen=True, kw_only=True)
class RecordsRequest(EvaluationRequest):
    records: Annotated[Sequence[RecordedAnswer], BoundedList(Record(RecordedAnswer))]


class Records(FixedPointsEvaluation[RecordsRequest]):
    """An `iec` evaluation of answers that come with the request."""

    Request = RecordsRequest

    def __init__(self, request: RecordsRequest, session: Session) -> None:
        super().__init__(request, session)
        records = self.records = request.records
        self.hashes = [
            compute_hash([*record.rules.items()], record.source_text) for record in records
        ]
        records_with_ids = zip(records, suffix_duplicate_ids(self.hashes), strict=True)
        self.ids = [record.id or default_id for record, default_id in records_with_ids]
        reject_duplicates("records", self.ids)

    @override
    def describe_test(self) -> Mapping[str, object]:
        return {
            "method": METHOD_VERSION,
            "records": sorted(zip(self.ids, self.hashes, strict=True)),
        }

    @override
    def describe_subject(self) -> Mapping[str, object]:
        pairs = zip(self.ids, self.records, strict=True)
        return {"answers": {id: (record.status, record.answer) for id, record in pairs}}

    @override
    def plan_tasks(self) -> Iterator[Task[IecItem]]:
        for index, (id, record) in enumerate(zip(self.ids, self.records, strict=True)):
            exercise = Exercise(record.rules, record.source_text)
            key = AnswerKey(exercise)
            trial = RewritingTrial(_infer_point(key, f"records[{index}].source_text"), exercise)
            if record.status == "ok" and record.answer is not None:
                trial.tally = key.count_answer_outcomes(
                    record.answer
                )  # planning is off the event loop
            item_fields = {"answer": record.answer, "status": record.status, "group": record.group}
            yield self.register_trial_and_create_task(
                id, trial, self.metrics, point=format_point(trial.point), **item_fields
            )

    @override
    def estimate_calls(self, task: Task[IecItem]) -> Iterable[tuple[str, Call]]:
        return ()

    @override
    async def measure_task(self, task: Task[IecItem]) -> None:
        item = task.items[0]
        if tally := self.trials_by_id[item.id].tally:
            self.score_item(item, tally)
        elif item.status in ("ok", "na"):
            raise Unmeasured("no_answer", "The record has no `answer`.")
        else:
            raise Unmeasured(
                "provider_error", "The record's `status` reports a failed call.", by="subject"
            )


def _infer_point(key: AnswerKey, field_path: str) -> Point:
    if not 1 <= len(key.text) <= MAX_WORDS:
        raise InvalidRequest(field_path, f"Must have from 1 to {MAX_WORDS:,} words.")
    distinct_count, contains_replacement = key.count_distinct_and_detect_targets()
    if contains_replacement:
        raise InvalidRequest(field_path, "Must not contain the replacement word of any rule.")
    return Point(distinct_count, round(len(key.text) / distinct_count), key.rule_count)
