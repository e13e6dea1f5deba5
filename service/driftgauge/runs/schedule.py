"""The order in which a run's tasks are measured. This module does no I/O."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from driftgauge.core.item import MAX_ITEMS, Item
from driftgauge.errors import InvalidRequest
from driftgauge.evaluations.base import Evaluation, Task, group_tasks_by_shuffled_unit
from driftgauge.evaluations.capabilities import (
    AdaptiveEvaluation,
    MultiSubjectEvaluation,
    RescorableEvaluation,
    Round,
)
from driftgauge.gates.gate import Gate
from driftgauge.gates.group_coverage import has_unchecked_group
from driftgauge.models.secrets import MASKED_OUTPUT_ERROR, has_masked_response
from driftgauge.runs.sample import select_sample_tasks
from driftgauge.runs.version_changes import ItemHistory, collect_subject_and_judge_versions

# After this many changes of version in one run, the subject is a mixture and is reported as one.
MAX_RESTARTS = 3


class Schedule:
    """The planned items of `evaluation`, and which of their tasks are still to run.

    With `unit_limit`, `items` are those of a seeded sample of that many units. `all_items` also
    has the items that the sample omits.
    """

    def __init__(self, evaluation: Evaluation[Any, Item], unit_limit: int | None = None) -> None:
        self.evaluation = evaluation
        self._unit_limit = unit_limit
        self.prior_items: dict[str, Item] = {}
        self.items: list[Item] = []
        self.resumed_ids: set[str] = set()
        self.skipped_count = 0
        self.rounds: Iterator[Round[Item]] | None = None  # if the evaluation stops early by itself
        self.on_restart: Callable[[set[str]], None] = lambda outdated_ids: None
        self._restart_count = 0
        self._discarded_items: list[Item] = []  # those whose results the last restart discarded
        self._mixed_versions: set[str] = set()
        self._dispatched: dict[str, Item] = {}  # in order of dispatch
        self._retained_ids: set[str] = set()  # ids of dispatched items that the last restart kept
        self._supplied_ids: set[str] = set()  # ids of items whose output came with the request
        self._dependency_ids: dict[str, str] = {}  # by the id of the dependent item
        self._has_secrets, self._retry_unscored = False, True
        self._plan_first_round()

    def resume_items(
        self, prior_items: Iterable[Item], has_secrets: bool, retry_unscored: bool
    ) -> None:
        """Restore the results in `prior_items`, in this round and in later ones.

        Args:
            prior_items: The usable items of the resumed report.
            has_secrets: Whether saved outputs may be masked. A masked output is not scored further.
            retry_unscored: Whether to measure unscored metrics again.
        """
        self._has_secrets, self._retry_unscored = has_secrets, retry_unscored
        self.prior_items = {item.id: item for item in prior_items}
        self._restore_items(self.items)

    def iter_waves(self, gate: Gate) -> Iterator[list[Task[Item]]]:
        """Yield groups of tasks that may run concurrently. Measure each before taking the next."""
        waves = self._plan_waves(gate)
        while True:
            if wave := next(waves, None):
                for item in (item for task in wave for item in self.get_pending_items(task)):
                    self._dispatched.pop(item.id, None)
                    self._dispatched[item.id] = item
                yield wave
            if self.restart_on_version_change():
                if self.rounds and isinstance(self.evaluation, MultiSubjectEvaluation):
                    self.rounds = self.evaluation.plan_elimination_rounds(self.first_round)
                waves = self._plan_waves(gate)
            elif not wave:
                return

    def restart_on_version_change(self) -> bool:
        """Plan again without the results from before a version change, and return whether it did.

        The decision depends only on the items, so it is the same on every worker of a job.
        """
        if self._restart_count == MAX_RESTARTS or not (self._retry_unscored or self._dispatched):
            return False
        self._record_mixed_versions()
        outdated_outputs, outdated_scores = self._find_outdated_output_and_score_ids()
        if not (outdated := outdated_outputs | outdated_scores):
            return False
        items_by_id = self.prior_items | self._dispatched
        self._discarded_items = [items_by_id[id] for id in outdated if id in items_by_id]
        usage_metrics = self.evaluation.reported_metrics.keys() - self.evaluation.metrics.keys()
        for id in outdated:
            prior_item = self.prior_items.pop(id, None)
            if (item := self._dispatched.pop(id, prior_item)) and id not in outdated_outputs:
                self.prior_items[id] = output_only_item = item.copy_with_only_metrics(usage_metrics)
                output_only_item.judged = {}
                output_only_item.judge_version = None
                output_only_item.reused = []
        self._restart_count += 1
        self._retained_ids = {*self._dispatched}
        self.items, self.resumed_ids, self.skipped_count = [], set(), 0
        self._plan_first_round()
        self.on_restart(outdated)
        return True

    def _plan_first_round(self) -> None:
        """Set `first_round`, `items` and `all_items` from the evaluation's plan."""
        self.first_round = self._register_tasks(self.evaluation.plan_tasks())
        self.all_items = self.items
        if self._unit_limit:
            seed = self.evaluation.seed
            self.first_round = select_sample_tasks(self.first_round, self._unit_limit, seed)
            self.items = [item for task in self.first_round for item in task.items]
            self.resumed_ids &= {item.id for item in self.items}

    def _record_mixed_versions(self) -> None:
        """Record a mixture if the discarded items got the same versions again, as from a router."""
        discarded_versions = collect_subject_and_judge_versions(self._discarded_items)
        ids = {item.id for item in self._discarded_items} & self._dispatched.keys()
        new_versions = collect_subject_and_judge_versions(self._dispatched[id] for id in ids)
        if discarded_versions and discarded_versions <= new_versions:
            items = [*self.prior_items.values(), *self._dispatched.values()]
            self._mixed_versions |= collect_subject_and_judge_versions(items)
            self._discarded_items = []

    def _find_outdated_output_and_score_ids(self) -> tuple[set[str], set[str]]:
        """Return the ids of items with outdated outputs, and of items with outdated scores."""
        history = ItemHistory(self.prior_items, self._dispatched, self._mixed_versions)
        generated = history.filter_items(lambda item: item.id not in self._supplied_ids)
        by_model = [generated]
        if isinstance(self.evaluation, MultiSubjectEvaluation):
            by_model = generated.group_items(self.evaluation.get_subject_model_name)
        outputs = {id for group in by_model for id in group.find_ids_before_subject_change()}
        scores = {*history.find_ids_before_judge_change()}
        outdated = outputs | scores
        return outputs, scores | {
            id for id, dependency_id in self._dependency_ids.items() if dependency_id in outdated
        }

    def _plan_waves(self, gate: Gate) -> Iterator[list[Task[Item]]]:
        if self.rounds:
            yield from self._iter_elimination_round_waves(self.rounds)
            return
        *early_stages, last_stage = self._split_at_interim_analyses(gate)
        seen_items: list[Item] = []
        for stage in early_stages:
            yield from self._split_pending_by_dependency(stage)
            seen_items += (item for task in stage for item in task.items)
            yield from self._plan_remeasurement_waves(seen_items)
            self.evaluation.derive_scores(seen_items)
            if self._can_stop_early(gate, seen_items):
                self._skip_other_items(seen_items)
                return
        yield from self._split_pending_by_dependency(last_stage)
        yield from self._plan_remeasurement_waves(self.items)
        if isinstance(self.evaluation, AdaptiveEvaluation):
            while tasks := self._register_tasks(self.evaluation.plan_next_round(self.items)):
                yield from self._split_pending_by_dependency(tasks)

    def _can_stop_early(self, gate: Gate, seen_items: Sequence[Item]) -> bool:
        """Return whether `seen_items` fail `gate`, or pass it and leave no group unchecked."""
        return gate.is_interim_verdict_conclusive(seen_items) and (
            not has_unchecked_group(gate, seen_items, self.items)
            or gate.evaluate_rules(seen_items, "stopped_early").verdict == "fail"
        )

    def filter_pending_tasks(self, tasks: Iterable[Task[Item]]) -> list[Task[Item]]:
        """Return the `tasks` that have pending items."""
        return [task for task in tasks if self.get_pending_items(task)]

    def get_pending_items(self, task: Task[Item]) -> list[Item]:
        """Return the items of `task` that were neither resumed nor retained by a restart."""
        return [
            item
            for item in task.items
            if item.id not in self.resumed_ids and item.id not in self._retained_ids
        ]

    def _register_tasks(self, plan: Iterable[Task[Item]]) -> list[Task[Item]]:
        """Add the items of `plan`, restore their prior results, and return its tasks."""
        tasks = []
        for task in plan:
            tasks.append(task)
            self.items += task.items
            if len(self.items) > MAX_ITEMS:
                raise InvalidRequest("", f"This plans over {MAX_ITEMS:,} items. Split the request.")
            for item in task.items:
                if item.display_output is not None:
                    self._supplied_ids.add(item.id)
                if task.dependency:
                    self._dependency_ids[item.id] = task.dependency.id
            self._restore_items(task.items)
        return tasks

    def _restore_items(self, items: Iterable[Item]) -> None:
        for item in items:
            if item.id in self._retained_ids:
                item.copy_from(self._dispatched[item.id])
                self._dispatched[item.id] = item
            elif prior_item := self.prior_items.get(item.id):
                self._resume_item(item, prior_item)

    def _resume_item(self, item: Item, prior_item: Item) -> None:
        """Restore `item` from `prior_item`, and add it to `resumed_ids` unless it needs work."""
        item.restore_from(prior_item, self.evaluation.reported_metrics)
        pending_metrics = item.pending_metrics
        if prior_item.is_fully_scored and item.is_fully_scored:
            self.resumed_ids.add(item.id)
        elif not self._retry_unscored and prior_item.unscored.keys() >= {*pending_metrics}:
            item.unscored |= {name: prior_item.unscored[name] for name in pending_metrics}
            item.error, item.reason = prior_item.error, prior_item.reason
            self.resumed_ids.add(item.id)
        elif self._has_secrets and pending_metrics and has_masked_response(item):
            item.mark_unscored(MASKED_OUTPUT_ERROR)
            self.resumed_ids.add(item.id)

    def _iter_elimination_round_waves(
        self, rounds: Iterator[Round[Item]]
    ) -> Iterator[list[Task[Item]]]:
        for current_round in rounds:
            skipped_ids = {item.id for task in current_round.skipped_tasks for item in task.items}
            if skipped_ids:
                self._skip_other_items([item for item in self.items if item.id not in skipped_ids])
            yield from self._split_pending_by_dependency(current_round.tasks)
            yield from self._plan_remeasurement_waves(
                [item for task in current_round.tasks for item in task.items]
            )

    def _split_at_interim_analyses(self, gate: Gate) -> list[list[Task[Item]]]:
        """Split the first round at each interim analysis, in the order of `order_seed`."""
        if not gate.stop_early or self.evaluation.max_calls:
            return [self.first_round]
        look_sizes = gate.plan_analysis_unit_counts(len({item.unit for item in self.items}))
        stages: list[list[Task[Item]]] = [[] for _ in look_sizes]
        look_index, units = 0, set[str]()
        for tasks in group_tasks_by_shuffled_unit(self.first_round, self.evaluation.order_seed):
            stages[look_index] += tasks
            units.update(item.unit for task in tasks for item in task.items)
            while look_index < len(look_sizes) - 1 and len(units) >= look_sizes[look_index]:
                look_index += 1
        return stages

    def _split_pending_by_dependency(
        self, tasks: Sequence[Task[Item]]
    ) -> Iterator[list[Task[Item]]]:
        """Return the pending `tasks` in up to two waves, with dependent tasks in the second."""
        tasks = self.filter_pending_tasks(tasks)
        independent_tasks = [task for task in tasks if task.dependency is None]
        dependent_tasks = [task for task in tasks if task.dependency is not None]
        return filter(None, (independent_tasks, dependent_tasks))

    def _plan_remeasurement_waves(self, items: Sequence[Item]) -> Iterator[list[Task[Item]]]:
        if not isinstance(self.evaluation, RescorableEvaluation):
            return iter(())
        tasks = [*self.evaluation.plan_outdated_score_tasks(items)]
        ids = {item.id for task in tasks for item in task.items}
        self.resumed_ids -= ids
        self._retained_ids -= ids
        return self._split_pending_by_dependency(tasks)

    def _skip_other_items(self, kept_items: Sequence[Item]) -> None:
        """Drop all items except `kept_items`, and count them as skipped."""
        ids = {item.id for item in kept_items}
        self.skipped_count += len(self.items) - len(ids)
        self.items = [item for item in self.items if item.id in ids]
        self.resumed_ids &= ids
