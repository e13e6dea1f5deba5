"""Reuse of the baseline's judge verdicts for unchanged outputs."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from driftgauge.core.case import Response
from driftgauge.core.item import NOT_RUN, Item, build_pending_reasons
from driftgauge.errors import Unmeasured
from driftgauge.hashing import compute_hash
from driftgauge.scorers.case_schema import RequestCase
from driftgauge.scorers.scorer_set import AnyScorer, ScorerSet

JUDGE_CHANGED = Unmeasured("judge_changed", "The judge's version has changed.", by="instrument")


class VerdictCache:
    """Applies `scorers`, and calls the judge only for verdicts that `baseline` lacks."""

    def __init__(self, scorers: ScorerSet, baseline: Iterable[Item] = ()) -> None:
        self.scorers = scorers
        self._baseline_items_by_id = {item.id: item for item in baseline if item.judged}

    async def score_item_reusing_verdicts(
        self, case: RequestCase, response: Response | None, item: Item
    ) -> None:
        """Set the pending scores of `item` for `response`, reusing verdicts that are still
        valid.
        """
        judges = [scorer for scorer in self.scorers.get_scorers_for_case(case) if scorer.uses_judge]
        if not (judges and response):
            await self.scorers.run_pending_scorers(case, response, item)
            return
        # Tool call ids differ between runs, so they are not hashed.
        message_contents = [(message.role, message.display_text) for message in response.messages]
        judge_input_hash = compute_hash(
            item.fingerprint, response.text, message_contents, response.contexts, response.finish
        )
        cache_keys = {
            scorer.name: compute_hash(judge_input_hash, self._metric_signatures[scorer.name])
            for scorer in judges
        }
        pending_judges = [scorer for scorer in judges if item.unscored.get(scorer.name) == NOT_RUN]
        baseline_item = self._baseline_items_by_id.get(item.id)
        if item.reused:  # it is being remeasured, because the reused verdicts were outdated
            item.reused = []
        elif baseline_item and self._has_current_judge_version(baseline_item):
            for scorer in pending_judges:
                if baseline_item.judged.get(scorer.name) == cache_keys[scorer.name]:
                    _copy_verdict(scorer, baseline_item, item)
        await self.scorers.run_pending_scorers(case, response, item)
        if baseline_item and item.reused and not self._has_current_judge_version(baseline_item):
            item.unscored |= build_pending_reasons(self._clear_reused_scores(item))
            item.reused = []
            await self.scorers.run_pending_scorers(case, response, item)
        item.judged = {name: key for name, key in cache_keys.items() if name not in item.unscored}

    def invalidate_outdated_verdicts(self, items: Sequence[Item]) -> list[Item]:
        """Mark reused verdicts of a previous judge version as unscored, and return their items."""
        current_versions = {
            item.judge_version for item in items if item.judged.keys() - {*item.reused}
        } - {None}
        outdated_items = [
            item for item in items if item.reused and current_versions - {item.judge_version}
        ]
        for item in outdated_items:
            item.mark_unscored(JUDGE_CHANGED, self._clear_reused_scores(item))
        return outdated_items

    @cached_property
    def _metric_signatures(self) -> dict[str, str]:
        return self.scorers.signature.hash_settings_by_metric()

    def _get_judge_versions(self) -> set[str]:
        context = self.scorers.context
        return context.session.versions.get(context.judge, set())

    def _has_current_judge_version(self, baseline_item: Item) -> bool:
        """Return whether all judge replies so far have the version that judged `baseline_item`."""
        return self._get_judge_versions() <= {baseline_item.judge_version}

    def _clear_reused_scores(self, item: Item) -> set[str]:
        names = {
            name
            for scorer in self.scorers.all_scorers
            if scorer.name in item.reused
            for name in scorer.metrics
        }
        for name in names:
            item.remove_metric(name)
        return names


def _copy_verdict(scorer: AnyScorer, baseline_item: Item, item: Item) -> None:
    for name in scorer.metrics:
        if name in baseline_item.scores:
            item.set_score(name, baseline_item.scores[name], baseline_item.weights.get(name))
        elif name in baseline_item.not_applicable:
            item.mark_not_applicable(name)
    if scorer.name in baseline_item.evidence:
        item.evidence[scorer.name] = baseline_item.evidence[scorer.name]
    item.reused.append(scorer.name)
    item.judge_version = baseline_item.judge_version
