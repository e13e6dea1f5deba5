"""The base class of evaluations, and the types that they exchange with the runner."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, ClassVar

from driftgauge.core.item import Item
from driftgauge.core.score import Estimate, Metric
from driftgauge.evaluations.subject import SubjectModel, UsageMetrics
from driftgauge.hashing import compute_hash, create_rng
from driftgauge.models.session import Session
from driftgauge.providers.builtin.embedder import AUTO
from driftgauge.providers.types import NO_PARAMS, Call, Params
from driftgauge.serialization.records import get_non_default_fields
from driftgauge.serialization.schema import Json, Name, Seed, Text
from driftgauge.stats.summary import summarize_with_facets


@dataclass(frozen=True, kw_only=True)
class EvaluationRequest:
    seed: Annotated[int, Seed()] = 0
    embedder: Annotated[
        str,
        Name("The embedder for cosine similarities. `auto` selects a built-in one by language."),
    ] = AUTO


@dataclass(frozen=True, kw_only=True)
class ModelRequest(EvaluationRequest):
    """The request fields of every evaluation that calls a model under test."""

    model: Annotated[str, Name("The model under test: a name from /v1/models.")]
    system: Annotated[str | None, Text("A system prompt for the model under test.")] = None
    params: Params = NO_PARAMS


@dataclass(slots=True)
class Task[ItemT: Item]:
    """A unit of work that scores `items`. It runs after the task of the `dependency` item."""

    items: list[ItemT]
    dependency: ItemT | None = None


def group_tasks_by_shuffled_unit[ItemT: Item](
    tasks: Iterable[Task[ItemT]], seed: int
) -> list[list[Task[ItemT]]]:
    """Return `tasks` grouped by unit, in a random order that `seed` determines.

    Any prefix is a sample that is stratified in proportion to the size of each `group`, so its
    unweighted mean estimates that of all units. The shuffled units of a group are spaced evenly
    over the order, from a random offset. A unit belongs to the group of its first item.
    """
    tasks_by_unit: dict[str, list[Task[ItemT]]] = {}
    for task in tasks:
        tasks_by_unit.setdefault(task.items[0].unit, []).append(task)
    units_by_group: dict[str | None, list[str]] = {}
    for unit in sorted(tasks_by_unit, key=lambda unit: compute_hash(seed, "order", unit)):
        units_by_group.setdefault(tasks_by_unit[unit][0].items[0].group, []).append(unit)
    positions: dict[str, float] = {}
    for group, units in units_by_group.items():
        offset = create_rng(seed, "offset", group).random()
        positions |= {unit: (index + offset) / len(units) for index, unit in enumerate(units)}
    return [tasks_by_unit[unit] for unit in sorted(positions, key=positions.__getitem__)]


@dataclass(slots=True)
class Summary:
    """The aggregated part of a report. `sections` and `counts` are specific to the kind."""

    metrics: dict[str, Estimate]
    breakdowns: dict[str, dict[str, dict[str, Estimate]]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    sections: dict[str, object] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)


def collect_model_versions(items: Iterable[Item]) -> list[str]:
    """Return the distinct model versions that answered `items`, sorted."""
    return sorted({version for item in items for version in item.versions})


def build_mixed_version_notes(versions: Sequence[str]) -> list[str]:
    """Return a report note if there are several `versions`, or else an empty list."""
    note = f"More than one version of the model answered: {', '.join(versions)}."
    return [note] if len(versions) > 1 else []


class Evaluation[RequestT: EvaluationRequest, ItemT: Item](ABC):
    """The base class of a kind of evaluation. An instance serves one request.

    A subclass sets `kind`, `Request`, `example` and `metrics`, and implements the four abstract
    methods. Its docstring describes its route. The runner provides budgets, retries, streaming,
    resuming, baselines and gates. `evaluations.capabilities` has the hooks that few kinds need.

    The constructor raises `InvalidRequest` for errors that the schema cannot detect. `prepare_run`
    and `measure_task` run on the event loop. The other methods do no I/O, and run in threads.

    Attributes:
        kind: The last segment of the route, and the `kind` of the report.
        Request: The request dataclass, from which the schema is derived.
        example: A valid request body, for the API reference.
        metrics: The definitions of the kind's own metrics, by name.
        item_type: The class of the items, with which saved reports are loaded.
        facets: The item fields by which the metrics are broken down.
        uses_embedder: Whether the request's `embedder` has an effect.
        supplied_metrics: The metrics whose scores come with the request.
        max_calls: The call limit of an adaptive evaluation, over all of its rounds.
    """

    kind: ClassVar[str]
    Request: ClassVar[type[EvaluationRequest]]
    example: ClassVar[Json]
    metrics: Mapping[str, Metric]
    item_type: ClassVar[type[Item]] = Item
    facets: ClassVar[Sequence[str]] = ("group",)
    uses_embedder: ClassVar[bool] = False
    supplied_metrics: Collection[str] = ()
    max_calls: int | None = None

    def __init__(self, request: RequestT, session: Session) -> None:
        self.request = request
        self.session = session
        self.seed = request.seed
        self.model = request.model if isinstance(request, ModelRequest) else ""
        self.subject_names = [self.model] if self.model else []  # every model under test
        # The runner sets these three before it calls `plan_tasks`.
        self.order_seed = request.seed  # of the order of units under `stop_early`
        self.prepared: Json = {}
        self.baseline_items: Sequence[Item] = ()
        if request.embedder != AUTO and not self.uses_embedder:
            session.add_note(
                f"`embedder` has no effect, since {self.kind} has no cosines. Remove it."
            )

    @cached_property
    def subject_model(self) -> SubjectModel:
        """The model under test, with the request's system prompt and parameters."""
        request = self.request
        assert isinstance(request, ModelRequest)
        return SubjectModel(self.session, self.model, request.system, request.params, self.seed)

    @cached_property
    def usage(self) -> UsageMetrics:
        """The latency, token and cost metrics. Set `metrics` first: its names take precedence."""
        model = self.session.catalog.get_model(self.model) if self.model else None
        return UsageMetrics(model, reserved_names=self.metrics)

    @cached_property
    def reported_metrics(self) -> Mapping[str, Metric]:
        """Every metric that the report can contain, and that a gate can name."""
        return {**self.metrics, **self.usage.metrics, **self.usage.derived_metrics}

    # Required hooks

    @abstractmethod
    def describe_test(self) -> Mapping[str, object]:
        """Return the named inputs of the test's signature, independent of the order of cases.

        Include everything but the subject that can change a score. A baseline must have equal
        parts, except for those in `ReportPolicy.case_parts`.
        """

    @abstractmethod
    def plan_tasks(self) -> Iterable[Task[ItemT]]:
        """Yield the tasks, whose items have every metric pending.

        The plan must depend only on the request and `prepared`. Yield lazily, so that the runner
        can reject an oversized plan early. If the subject or the judge changes version, this
        method is called again, and must create new items.
        """

    @abstractmethod
    def estimate_calls(self, task: Task[ItemT]) -> Iterable[tuple[str, Call]]:
        """Return the `(model name, call)` pairs that `task` is likely to need, for cost checks."""

    @abstractmethod
    async def measure_task(self, task: Task[ItemT]) -> None:
        """Set the pending scores of the items of `task`.

        Raises:
            Unmeasured: The runner then marks the metrics that are still pending as unscored.
        """

    # Optional hooks, in the order in which the runner first calls them

    async def prepare_run(self, prior_prepared: Json | None) -> Json:
        """Return the results of nondeterministic setup, which the report stores as `prepared`.

        The session rejects model calls in a dry run, so skip them there.

        Args:
            prior_prepared: The `prepared` of the baseline or resumed report, to be reused.
        """
        return {}

    def describe_subject(self) -> Mapping[str, object]:
        """Return the named inputs of the subject's signature, other than the model.

        A resumed report must have equal parts. Override this if `Request` has no `model`.
        """
        return {
            "system": self.subject_model.system,
            "params": get_non_default_fields(self.subject_model.params),
        }

    def list_called_models(self, task: Task[ItemT]) -> Iterable[str]:
        """Return the model names of `estimate_calls`. An override can skip building the prompts."""
        return (model for model, _ in self.estimate_calls(task))

    def derive_scores(self, items: Sequence[ItemT]) -> None:
        """Set the scores that depend on several measured `items`. Must be idempotent."""
        self.usage.derive_error_rates(items)
        self.usage.mark_unanswered_usage_unscored(items)

    def summarize_items(self, items: Sequence[ItemT]) -> Summary:
        """Return the metrics and breakdowns of `items`. Extend this to add sections and notes."""
        metrics_by_facet = {
            facet: self.reported_metrics if facet == "group" else self.metrics
            for facet in self.facets
        }
        return Summary(*summarize_with_facets(items, self.reported_metrics, metrics_by_facet))
