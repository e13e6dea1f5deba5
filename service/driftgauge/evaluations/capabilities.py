"""Optional base classes of an evaluation. The runner uses each one's hooks if it is inherited."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from driftgauge.core.item import Item
from driftgauge.evaluations.base import Evaluation, EvaluationRequest, Task


class RescorableEvaluation[RequestT: EvaluationRequest, ItemT: Item](Evaluation[RequestT, ItemT]):
    """An evaluation that tracks each metric's scorer separately from the outputs.

    A baseline then remains usable when a scorer is added, changed or removed.
    """

    @abstractmethod
    def compute_metric_signatures(self) -> Mapping[str, str]:
        """Return, by metric name, a hash of everything that determines how it is scored."""

    @abstractmethod
    def get_rescorable_metrics(self, has_contexts: bool) -> set[str]:
        """Return the metrics that `measure_task` can score on a saved output, at no cost.

        Args:
            has_contexts: Whether the contexts of the saved outputs are known.
        """

    def plan_outdated_score_tasks(self, items: Sequence[ItemT]) -> Iterable[Task[ItemT]]:
        """Return tasks for the measured `items` whose reused scores have become outdated."""
        return ()


class AdaptiveEvaluation[RequestT: EvaluationRequest, ItemT: Item](Evaluation[RequestT, ItemT]):
    """An evaluation whose next tasks depend on previous scores. It must set `max_calls`."""

    @abstractmethod
    def plan_next_round(self, items: Sequence[ItemT]) -> Iterable[Task[ItemT]]:
        """Return the tasks that follow the measured `items`, or no tasks to end the run."""


@dataclass(frozen=True, slots=True)
class Round[ItemT: Item]:
    """The tasks to measure next, and the planned tasks that are no longer needed."""

    tasks: Sequence[Task[ItemT]]
    skipped_tasks: Sequence[Task[ItemT]] = ()


class MultiSubjectEvaluation[RequestT: EvaluationRequest, ItemT: Item](Evaluation[RequestT, ItemT]):
    """An evaluation of several models under test. It must set `subject_names`."""

    @abstractmethod
    def get_subject_model_name(self, item: Item) -> str:
        """Return the name of the model that answers `item`."""

    @abstractmethod
    def can_continue_without_model(self, model: str) -> bool:
        """Return whether the run should continue after the session has disabled `model`."""

    @abstractmethod
    def configure_run(self, stop_early: bool, is_gated: bool) -> None:
        """Receive the run's options, before `plan_tasks` is called.

        Args:
            stop_early: Whether subjects may be eliminated before they have answered every case.
            is_gated: Whether the request has a gate or a baseline.

        Raises:
            InvalidRequest: If the evaluation cannot run with these options.
        """

    @abstractmethod
    def plan_elimination_rounds(self, tasks: Sequence[Task[ItemT]]) -> Iterator[Round[ItemT]]:
        """Yield all planned `tasks` in rounds, which replace the gate's early stopping.

        The runner measures each round before it requests the next.
        """
