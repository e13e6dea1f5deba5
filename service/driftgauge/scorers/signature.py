"""Hashes of cases and scorer options. They omit defaults, so a new field changes no hash."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from driftgauge.core.case import Case
from driftgauge.hashing import compute_hash, suffix_duplicate_ids
from driftgauge.models.embedder_selection import get_embedder_identity
from driftgauge.scorers.base import Scorer, ScorerOptions, ScoringContext
from driftgauge.serialization.records import get_non_default_fields
from driftgauge.serialization.schema import Json, reject_duplicates

# Format 1 hashed these options even at their defaults, so saved reports and their ids have them.
_CASE_SENSITIVE = {"ignore_case": False}
_HASHED_DEFAULTS: dict[str, Json] = {
    "exact": _CASE_SENSITIVE,
    "contains": {**_CASE_SENSITIVE, "match": "all"},
    "not_contains": _CASE_SENSITIVE,
    "regex": _CASE_SENSITIVE,
    "json": {"allow_fence": False},
    "length": {"unit": "characters"},
    "bleu": {"tokenize": "auto"},
    "rouge": {"variant": "rougeL", "measure": "fmeasure", "tokenize": "auto"},
    "g_eval": {"scale": [1, 5], "samples": 5},
    "faithfulness": {"claims_per_call": 10},
    "factscore": {"claims_per_call": 10, "passages": 5, "length_penalty": False, "gamma": 10},
    "answer_relevance": {"questions": 3},
}


def get_options_to_hash(options: ScorerOptions) -> Json:
    """Return the options that enter a hash: non-default ones, and `_HASHED_DEFAULTS`."""
    return {**_HASHED_DEFAULTS.get(options.type, {}), **get_non_default_fields(options)}


def hash_options(options: ScorerOptions) -> str:
    """Return the key that identifies a scorer with these `options`."""
    return compute_hash(get_options_to_hash(options))


class ScoringSignature:
    """The settings that determine a request's scores.

    Args:
        context: The request's judge and embedder settings.
        metric_names: The metric names of every scorer.
        shared_scorers: The scorers that apply to all cases. A case's own scorers are part of its
            fingerprint instead.
        prepared: The state from `Scorer.prepare_run`, such as generated steps, by options hash.
        embedded_texts: The texts that determine which embedder is selected.
    """

    def __init__(
        self,
        context: ScoringContext,
        metric_names: Mapping[Scorer[ScorerOptions], Collection[str]],
        shared_scorers: Collection[Scorer[ScorerOptions]],
        prepared: Mapping[str, object],
        embedded_texts: Sequence[str],
    ) -> None:
        self.metric_names = metric_names
        self.shared_scorers = shared_scorers
        self.prepared = prepared
        self.scorers_by_key = {hash_options(scorer.options): scorer for scorer in metric_names}
        scorers, catalog = metric_names.keys(), context.session.catalog
        hashes = (
            compute_hash(get_options_to_hash(scorer.options), scorer.version) for scorer in scorers
        )
        self.parts: dict[str, object] = {"scorers": sorted(hashes)}
        if any(scorer.uses_judge for scorer in scorers):
            judge = catalog.get_model(context.judge)
            self.parts["judge"] = [judge.identity, get_non_default_fields(context.judge_params)]
        if prepared:
            self.parts["judge_steps"] = prepared
        if any(scorer.uses_embedder for scorer in scorers):
            self.parts["embedder"] = get_embedder_identity(
                catalog, context.embedder, embedded_texts
            )

    def hash_settings_by_metric(
        self, version_overrides: Mapping[Scorer[ScorerOptions], object] | None = None
    ) -> dict[str, str]:
        """Return a hash for each metric. It covers the judge or the embedder only if that is used.

        `versions` overrides the `version` of the scorers that it contains.
        """
        hashes = defaultdict(set)
        for key, scorer in self.scorers_by_key.items():
            options = key if scorer in self.shared_scorers else scorer.type
            models = [self.parts[part] for part in get_model_roles(scorer)]
            version = (version_overrides or {}).get(scorer, scorer.version)
            for name in self.metric_names[scorer]:
                hashes[name].add(compute_hash(options, version, models, self.prepared.get(key)))
        return {name: compute_hash(sorted(metric_hashes)) for name, metric_hashes in hashes.items()}

    def get_rescorable_metrics(self, has_contexts: bool) -> set[str]:
        """Return the metrics that can be recomputed from a saved output without a judge.

        Metrics that require contexts are included only if `has_contexts` is true.
        """
        excluded = (
            scorer
            for scorer in self.scorers_by_key.values()
            if scorer.uses_judge
            or scorer.is_caller_supplied
            or ("contexts" in scorer.required_fields and not has_contexts)
        )
        return self.get_metric_names(self.scorers_by_key.values()) - self.get_metric_names(excluded)

    def get_metric_names(self, scorers: Iterable[Scorer[ScorerOptions]]) -> set[str]:
        """Return the names of all metrics of `scorers`."""
        return {name for scorer in scorers for name in self.metric_names[scorer]}


def get_model_roles(scorer: Scorer[ScorerOptions]) -> list[str]:
    """Return the keys of `ScoringSignature.parts` for the models that `scorer` calls."""
    return ["judge"] * scorer.uses_judge + ["embedder"] * scorer.uses_embedder


def compute_case_fingerprint(case: Case, scorers: Sequence[ScorerOptions] | None = None) -> str:
    """Return a hash of the input and expected results of `case`, and of its own `scorers`.

    Outputs, contexts and caller-supplied scores are under test, so they are excluded.
    """
    scorer_options = None if scorers is None else [*map(get_options_to_hash, scorers)]
    calls = [
        [call.name, call.arguments and call.parsed_arguments] for call in case.expected_tools or ()
    ]
    parts = [
        case.messages,
        case.reference,
        case.label,
        scorer_options,
        case.instruction_id_list,
        case.kwargs,
    ]
    optional_fields = {
        "turns": case.turns or None,
        "vars": case.vars or None,
        "tool_results": case.tool_results or None,
        "numeric_reference": case.numeric_reference,
        "reference_contexts": case.reference_contexts,
        "expected_tools": None if case.expected_tools is None else calls,
    }
    present_fields = {name: value for name, value in optional_fields.items() if value is not None}
    return compute_hash(*parts, present_fields) if present_fields else compute_hash(*parts)


def assign_case_ids(cases: Sequence[Case], fingerprints: Sequence[str]) -> list[str]:
    """Return each case's `id`, or else its fingerprint, with a suffix if that repeats.

    Raises:
        InvalidRequest: Two cases have the same id.
    """
    generated_ids = suffix_duplicate_ids(
        fingerprint for case, fingerprint in zip(cases, fingerprints, strict=True) if not case.id
    )
    ids = [case.id or next(generated_ids) for case in cases]
    reject_duplicates("cases", ids)
    return ids


def get_case_unit(case: Case, case_id: str) -> str:
    """Return the cluster of `case`. Answers to the same input are not independent."""
    if case.unit:
        return case.unit
    if case.turns or case.vars:
        return compute_hash(case.messages, case.turns, case.vars)
    return compute_hash(case.messages) if case.messages else case_id
