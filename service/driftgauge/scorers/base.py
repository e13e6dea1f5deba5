"""The base classes of scorers and their options, which plugins extend."""

import asyncio
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Final, Literal, override

from driftgauge.core.case import Case, Response
from driftgauge.core.item import Item
from driftgauge.core.score import Better, Metric, Score
from driftgauge.errors import Unmeasured
from driftgauge.models.embedder_selection import select_embedder_by_language
from driftgauge.models.session import Session
from driftgauge.providers.builtin.embedder import AUTO
from driftgauge.providers.types import NO_PARAMS, Call, Params, Vector
from driftgauge.scorers.extraction import Extract
from driftgauge.serialization.schema import Json, Name

# Below this length, running a check inline is faster than dispatching it to a thread.
MAX_INLINE_CHARACTERS = 2_000


@dataclass(frozen=True, kw_only=True)
class ScorerOptions:
    """The options that every scorer accepts.

    To add options, extend this class with a frozen, keyword-only dataclass, and assign it to the
    scorer's `Options`. Its fields become request fields, with the description or marshmallow field
    given in `Annotated`. `__post_init__` may raise `marshmallow.ValidationError`. The first
    paragraph of its docstring describes the metric in reports.
    """

    type: Annotated[str, Name()]
    name: Annotated[str | None, Name("The metric's name. The default is `type`.")] = None
    on: Annotated[Literal["output", "input"], "The text to score."] = "output"
    extract: Extract | None = None
    better: Annotated[Better | None, "The direction in which the score is better."] = None

    @property
    def selects_text(self) -> bool:
        """Whether `on` or `extract` selects a text other than the whole output."""
        return self.on != "output" or self.extract is not None


class BadReference(Unmeasured, ValueError):
    """A reference that a scorer cannot use. From `validate_case`, it rejects the request."""

    def __init__(self, detail: str) -> None:
        super().__init__("bad_reference", detail)


@dataclass(frozen=True, slots=True)
class ScoringContext:
    """The model session and the settings that all scorers of one request share."""

    session: Session
    judge: str = ""
    judge_params: Params = NO_PARAMS
    embedder: str = AUTO
    seed: int = 0

    async def embed_texts(self, *texts: str) -> list[Vector | Unmeasured]:
        """Return a vector or a failure for each of `texts`, all from the same embedder."""
        embedder = await select_embedder_by_language(self.session, self.embedder, texts)
        return await self.session.embed_texts(embedder, texts)


class Scorer[OptionsT: ScorerOptions]:
    """The base class of scorers, which give a case and its response a `Score`.

    A subclass implements `score`; the other methods are optional. Extend `Check` instead if scoring
    is synchronous and needs no model. One instance scores many cases concurrently, so it must not
    store results or modify its arguments. The constructor may override the attributes that are not
    class variables.

    Attributes:
        Options: The dataclass of the scorer's options.
        uses_judge: Whether it calls the judge, which the request must then name.
        uses_embedder: Whether it calls the embedder.
        uses_local_model: Whether it runs a model in this process; see `load_model`.
        is_caller_supplied: Whether its score comes with the case, and not from the output.
        doubt_description: The explanation, in the `review` list, of a `doubt` in its evidence.
        accepts_unfinished: Whether it also scores truncated, filtered and refused replies.
        supports_text_selection: Whether the options `on` and `extract` apply to it.
        version: Part of the report's signature. Change it whenever scores would change.
        is_binary: Whether every score is 0 or 1.
        required_fields: The fields that a case or its response must have.
        criteria_fields: The `required_fields` that only the caller's criteria require.
        metric: The scale and direction of its metric. The option `better` overrides the direction.
        options: The options from the request.
        context: The request's model session and settings.
        name: The name of its main metric.
    """

    Options: ClassVar[type[ScorerOptions]] = ScorerOptions
    uses_judge: ClassVar[bool] = False
    uses_embedder: ClassVar[bool] = False
    uses_local_model: ClassVar[bool] = False
    is_caller_supplied: ClassVar[bool] = False
    doubt_description: ClassVar[str] = "The judge was unsure."
    accepts_unfinished: ClassVar[bool] = False
    supports_text_selection: ClassVar[bool] = True

    version: object = 1
    is_binary = False
    required_fields: Sequence[str] = ("output",)
    criteria_fields: Sequence[str] = ()
    metric = Metric()

    def __init__(self, options: OptionsT, context: ScoringContext) -> None:
        self.options: Final = options  # read-only, which makes the class covariant in OptionsT
        self.context = context
        self.type = options.type
        self.name = options.name or options.type

    @classmethod
    def get_type_description(cls) -> str:
        """Return the first docstring paragraph of a custom `Options`, or else of this class."""
        documented_class = cls if cls.Options is ScorerOptions else cls.Options
        return " ".join((inspect.getdoc(documented_class) or "").partition("\n\n")[0].split())

    @property
    def metric_description(self) -> str:
        """The meaning of the score, as shown in reports."""
        return self.get_type_description()

    @property
    def metrics(self) -> dict[str, Metric]:
        """The metrics that every case gets, by name. Override it to report several."""
        return {self.name: self.metric}

    def get_case_metrics(self, case: Case) -> dict[str, Metric]:
        """Return additional metrics that depend on `case`, by name."""
        return {}

    def get_all_metrics(self, case: Case) -> dict[str, Metric]:
        """Return `metrics` together with the additional metrics of `case`."""
        return self.metrics | self.get_case_metrics(case)

    def build_worst_score(self, case: Case, explanation: str) -> Score:
        """Return the score of a wrong answer, with `explanation` as its evidence.

        Each bounded metric gets its worst value. An unbounded metric is left unscored.
        """
        worst_values = {
            name: max(metric.scale[0], 0) if metric.better == "higher" else metric.scale[1]
            for name, metric in self.get_all_metrics(case).items()
            if metric.scale
        }
        failure = Unmeasured("nothing_to_score", explanation, by="subject")
        return Score(
            worst_values.pop(self.name, None), {"fault": explanation}, worst_values, failure=failure
        )

    @property
    def derived_metrics(self) -> dict[str, Metric]:
        """Additional metrics that a `formula` computes from all items' scores, by name."""
        return {}

    def validate_case(self, case: Case) -> None:
        """Validate a case that has all `required_fields`, before any model is called.

        Raises:
            ValueError: The case cannot be scored. The request is rejected with this message.
        """
        judges_reference = self.uses_judge and "reference" in self.required_fields
        if judges_reference and not all(map(str.strip, case.references)):
            raise BadReference(f"The scorer '{self.name}' needs a reference that is not blank.")

    async def load_model(self) -> None:
        """Load the local model before its first use. Raise Unmeasured if that fails."""

    async def prepare_run(self, prior_state: Json | None) -> Json | None:
        """Do a judge scorer's once-per-run work, such as generating evaluation steps.

        Args:
            prior_state: What this method returned for the baseline or the resumed report, if any.

        Returns:
            JSON state to save in the report and include in its signature, or None.
        """
        return None

    def plan_judge_calls(self, case: Case, response: Response) -> Iterable[Call]:
        """Return the judge calls that scoring this case is expected to make, for cost estimates."""
        return ()

    def build_sections(self, items: Sequence[Item]) -> Mapping[str, object]:
        """Return report content by section name. It is stored there under the scorer's name."""
        return {}

    def count_judge_calls(self, case: Case, response: Response) -> int:
        """Return the length of `plan_judge_calls`. Override it to avoid building the calls."""
        return sum(1 for _ in self.plan_judge_calls(case, response))

    def build_notes(self, items: Sequence[Item]) -> Iterable[str]:
        """Return the report's notes on how `items` were scored."""
        return ()

    async def score(self, case: Case, response: Response) -> Score:
        """Score one response. This runs on the event loop, so it must not block.

        Args:
            case: The input and the expected results. It has all `required_fields`.
            response: The subject's response, with `on` and `extract` already applied.

        Returns:
            A score within the metric's scale, or `Score()` if the metric does not apply.

        Raises:
            Unmeasured: The item cannot be scored, and is counted under that reason. Any other
                exception is logged, and leaves the item unscored as `scorer_error`.
        """
        raise NotImplementedError


class Check[OptionsT: ScorerOptions](Scorer[OptionsT]):
    """A synchronous scorer that needs no model. A subclass implements `check`."""

    def check(self, case: Case, response: Response) -> Score:
        """Score one response. For long texts, this runs in a thread, so it must be thread-safe.

        Args:
            case: The input and the expected results. It has all `required_fields`.
            response: The subject's response, with `on` and `extract` already applied.

        Returns:
            A score within the metric's scale, or `Score()` if the metric does not apply.

        Raises:
            Unmeasured: The item cannot be scored, and is counted under that reason.
        """
        raise NotImplementedError

    @override
    async def score(self, case: Case, response: Response) -> Score:
        character_count = len(response.text) + sum(map(len, case.references))
        return await run_in_thread_if_large(character_count, self.check, case, response)


async def run_in_thread_if_large[T](
    character_count: int, function: Callable[..., T], *arguments: Any
) -> T:
    """Return `function(*arguments)`, using a thread unless `character_count` is small."""
    if character_count < MAX_INLINE_CHARACTERS:
        return function(*arguments)
    return await asyncio.to_thread(function, *arguments)
