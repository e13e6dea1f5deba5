"""The request fields that specify IEC exercises, and the generator of those exercises."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from marshmallow import ValidationError

from driftgauge.errors import InvalidRequest
from driftgauge.evaluations.base import EvaluationRequest
from driftgauge.hashing import create_rng
from driftgauge.serialization.records import Record
from driftgauge.serialization.schema import (
    BoundedList,
    Choice,
    Integer,
    Json,
    Number,
    Text,
    reject_duplicates,
)
from driftgauge.text.iec.exercise import TEMPLATE, Exercise, Point, load_builtin_vocabulary
from driftgauge.text.template import find_placeholder_names

MAX_WORDS = 50_000
MAX_EXERCISES = 20_000
MAX_CHARACTERS = 60_000_000
MAX_WORD_LENGTH = 40
MAX_TEMPLATE_LENGTH = 100_000
MAX_PLACEHOLDERS = 4
METHOD_VERSION = 1  # increment when the generation or scoring of exercises changes

DEFAULT_SWEEP_VALUES: dict[str, list[float]] = {
    "rules": [1, 2, 4, 8, 16, 32, 64, 128],
    "length": [80, 160, 320, 640, 1280, 2560, 5120],
    "density": [1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1],
}


@dataclass(frozen=True, kw_only=True)
class PointRequest:
    distinct_words: Annotated[
        int, Integer(1, MAX_WORDS, "D: the number of distinct words in the text.")
    ]
    repeats: Annotated[int, Integer(1, MAX_WORDS, "n: the number of occurrences of each word.")]
    rules: Annotated[int, Integer(1, MAX_WORDS, "m: the number of words with a rule, at most D.")]

    def __post_init__(self) -> None:
        if self.rules > self.distinct_words:
            message = f"Must not exceed `distinct_words` ({self.distinct_words:,})."
            raise ValidationError(message, "rules")


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """Points that vary one load and keep the other two constant, up to integer rounding."""

    over: Annotated[str, Choice(DEFAULT_SWEEP_VALUES, "The load to vary.")]
    values: Annotated[
        Sequence[float],
        BoundedList(
            Number(1 / MAX_WORDS, MAX_WORDS),
            "The values of that load. By default, each is twice the previous one.",
            max_length=100,
        ),
    ] = ()
    rules: Annotated[int, Integer(1, MAX_WORDS, "The rule count, when it is constant.")] = 8
    length: Annotated[int, Integer(1, MAX_WORDS, "The word count, when it is constant.")] = 512
    density: Annotated[
        float, Number(1 / MAX_WORDS, 1, "Rules per distinct word, when it is constant.")
    ] = 0.5

    def __post_init__(self) -> None:
        if self.over == "density" and any(value > 1 for value in self.values):
            raise ValidationError("A density must not exceed 1.", "values")
        if self.over != "density" and any(value % 1 for value in self.values):
            raise ValidationError(f"Must be integers for `over: {self.over}`.", "values")


@dataclass(frozen=True, kw_only=True)
class PromptOptions(EvaluationRequest):
    template: Annotated[
        str, Text("Replaces the prompt. Needs {rules} and {text}.", max_length=MAX_TEMPLATE_LENGTH)
    ] = TEMPLATE
    vocabulary: Annotated[
        Sequence[str],
        BoundedList(
            Text(min_length=1, max_length=MAX_WORD_LENGTH),
            "Replaces the built-in words.",
            min_length=2,
        ),
    ] = ()

    def __post_init__(self) -> None:
        for name in ("rules", "text"):
            if not 1 <= find_placeholder_names(self.template).count(name) <= MAX_PLACEHOLDERS:
                message = f"Must contain {{{name}}} from 1 to {MAX_PLACEHOLDERS} times."
                raise ValidationError(message, "template")
        for index, word in enumerate(self.vocabulary):
            if word.split() != [word]:
                raise ValidationError({index: ["Must not contain whitespace."]}, "vocabulary")


@dataclass(frozen=True, kw_only=True)
class Loads(PromptOptions):
    points: Annotated[
        Sequence[PointRequest],
        BoundedList(Record(PointRequest), "The loads to measure at.", max_length=1000),
    ] = ()
    sweeps: Annotated[
        Sequence[Sweep],
        BoundedList(Record(Sweep), "Series of points, each varying one load.", max_length=10),
    ] = ()
    samples: Annotated[int, Integer(1, MAX_EXERCISES, "Exercises at each point.")] = 5


class ExerciseGenerator:
    """Generates exercises. Each depends only on the seed, its point and its sample number."""

    def __init__(self, request: PromptOptions) -> None:
        self.seed = request.seed
        self.template = request.template
        self.vocabulary = sorted(request.vocabulary or load_builtin_vocabulary())
        reject_duplicates("vocabulary", self.vocabulary)

    def describe_test(self) -> Mapping[str, object]:
        """Return the generator's inputs to the test's signature."""
        return {"vocabulary": self.vocabulary, "method": METHOD_VERSION}

    def expand_to_exercise_points(self, loads: Loads) -> list[Point]:
        """Return one point per exercise, from the `points`, `sweeps` and `samples` of `loads`.

        Raises:
            InvalidRequest: There is no point, a point is infeasible, or a size limit is exceeded.
        """
        points_with_paths = [
            (f"points[{index}]", Point(point.distinct_words, point.repeats, point.rules))
            for index, point in enumerate(loads.points)
        ]
        for index, sweep in enumerate(loads.sweeps):
            points_with_paths += (
                (f"sweeps[{index}]", point) for point in _iter_sweep_points(sweep)
            )
        if not points_with_paths:
            raise InvalidRequest("points", "Set `points`, `sweeps` or both.")
        for field_path, point in points_with_paths:
            if error := self.find_point_error(point):
                raise InvalidRequest(field_path, error)
        points, samples = [point for _, point in points_with_paths], loads.samples
        if len(points) * samples > MAX_EXERCISES:
            raise InvalidRequest(
                "samples", f"Points times `samples` must not exceed {MAX_EXERCISES:,}."
            )
        self.validate_total_characters("samples", points, samples)
        return [point for point in points for _ in range(samples)]

    def find_point_error(self, point: Point) -> str | None:
        """Return an error message if no exercise can be generated at `point`, or else None."""
        if point.word_count > MAX_WORDS:
            return (
                f"The text would have {point.word_count:,} words, and the limit is {MAX_WORDS:,}."
            )
        if (required_word_count := point.distinct_words + point.rules) > len(self.vocabulary):
            return (
                f"Requires {required_word_count:,} distinct words, but the vocabulary has "
                f"{len(self.vocabulary):,}. Reduce the load, or set a larger `vocabulary`."
            )
        return None

    def validate_total_characters(
        self,
        field_path: str,
        points: Iterable[Point],
        samples_per_point: int,
        max_characters: int = MAX_CHARACTERS,
    ) -> None:
        """Raise `InvalidRequest` if the prompts and answers could exceed `max_characters` in
        all.
        """
        mean_word_length = 1 + sum(map(len, self.vocabulary)) / len(self.vocabulary)
        text_copies, rule_list_copies = (
            1 + find_placeholder_names(self.template).count(name) for name in ("text", "rules")
        )
        character_count = samples_per_point * sum(
            len(self.template)
            + mean_word_length
            * (text_copies * point.word_count + rule_list_copies * 2 * point.rules)
            for point in points
        )
        if character_count > max_characters:
            raise InvalidRequest(
                field_path,
                f"The exercises could total {character_count:,.0f} characters, and the limit is "
                f"{max_characters:,}. Request fewer or shorter exercises.",
            )

    def generate_exercises(
        self, points: Iterable[Point], previous_points: Iterable[Point] = ()
    ) -> Iterator[tuple[str, Point, Exercise]]:
        """Yield `(id, point, exercise)` for `points`. Numbering continues from
        `previous_points`.
        """
        counts_by_point = Counter(previous_points)
        for point in points:
            counts_by_point[point] += 1
            id = f"{format_point(point)}#{counts_by_point[point]}"
            rng = create_rng(self.seed, "iec", id)
            yield id, point, Exercise.generate(point, self.vocabulary, rng)


def format_point(point: Point) -> str:
    """Return the label of `point` in item ids and breakdowns, such as `D20-n5-m4`."""
    return f"D{point.distinct_words}-n{point.repeats}-m{point.rules}"


def build_exercise_record(point: Point, exercise: Exercise) -> Json:
    """Return `point` and `exercise` in the record format of the published instrument."""
    return {
        "D": point.distinct_words,
        "n": point.repeats,
        "m": point.rules,
        "rules": [*map(list, exercise.rules.items())],
        "source_text": exercise.text,
    }


def _iter_sweep_points(sweep: Sweep) -> Iterator[Point]:
    for value in sweep.values or DEFAULT_SWEEP_VALUES[sweep.over]:
        loads = {"rules": sweep.rules, "length": sweep.length, "density": sweep.density}
        loads[sweep.over] = value
        distinct_words = round(loads["rules"] / loads["density"])
        yield Point(
            distinct_words, max(1, round(loads["length"] / distinct_words)), int(loads["rules"])
        )
