"""Previous versions of the built-in scorers, and whether their saved scores remain valid."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from driftgauge.core.item import Item
from driftgauge.core.report import Report
from driftgauge.hashing import compute_hash
from driftgauge.scorers.base import Scorer, ScorerOptions
from driftgauge.scorers.g_eval import PROMPTS_HASH, GEval
from driftgauge.scorers.signature import (
    ScoringSignature,
    get_model_roles,
    get_options_to_hash,
    hash_options,
)
from driftgauge.serialization.schema import Json
from driftgauge.text.parsers.ratings import is_rating_misparsed

# Rating parsers 2 and 3 accept different replies, but agree on every reply that both accept.
G_EVAL_COMPATIBLE_VERSION = compute_hash(PROMPTS_HASH, 2)


def find_compatible_scorer_metrics(
    signature: ScoringSignature, prior_report: Report, case_scorers: Iterable[ScorerOptions]
) -> set[str]:
    """Return the metrics whose saved scores are valid although their hashes differ or are absent.

    Args:
        signature: The scorers of the current request.
        prior_report: The baseline or resumed report.
        case_scorers: The per-case scorers of the cases that `prior_report` contains.
    """
    if prior_report.metric_signatures:
        return _find_compatible_g_eval_metrics(signature, prior_report)
    keys = _find_first_release_scorer_keys(signature, prior_report, case_scorers)
    if keys is None:
        return set()
    prior_scorers, outdated_scorers = [], []
    for key, scorer in signature.scorers_by_key.items():
        if key in keys:
            prior_scorers.append(scorer)
            if not _are_first_release_scores_valid(signature, key, prior_report):
                outdated_scorers.append(scorer)
        elif scorer in signature.shared_scorers:  # a new scorer may share a prior scorer's metric
            outdated_scorers.append(scorer)
    return signature.get_metric_names(prior_scorers) - signature.get_metric_names(outdated_scorers)


def _find_compatible_g_eval_metrics(signature: ScoringSignature, prior_report: Report) -> set[str]:
    """Return the metrics that a compatible previous version of their scorer produced."""
    versions: dict[Scorer[Any], object] = {
        scorer: G_EVAL_COMPATIBLE_VERSION
        for scorer in signature.metric_names
        if isinstance(scorer, GEval)
    }
    hashes, saved_hashes = (
        signature.hash_settings_by_metric(versions),
        prior_report.metric_signatures,
    )
    names = signature.get_metric_names(versions)
    return {name for name in names if saved_hashes.get(name) == hashes[name]}


def _find_first_release_scorer_keys(
    signature: ScoringSignature, prior_report: Report, case_scorers: Iterable[ScorerOptions]
) -> Collection[str] | None:
    """Return the keys of the scorers that produced a report of release 0.1.0, or None.

    That release saved one hash for all scorers. It is compared with the hash of all current
    scorers, and then with the hash of those whose metrics the report contains.
    """
    scorers_by_key = signature.scorers_by_key
    saved_metrics = {
        name
        for item in prior_report.items
        for name in (*item.scores, *item.unscored, *item.not_applicable)
    }
    shared_options = (scorer.options for scorer in signature.shared_scorers)
    applicable_keys = map(hash_options, (*case_scorers, *shared_options))
    saved_keys = {key for key in applicable_keys if scorers_by_key[key].name in saved_metrics}
    for keys in scorers_by_key.keys(), saved_keys:
        hashes = (
            compute_hash(get_options_to_hash(scorer.options), _get_first_release_version(scorer))
            for scorer in (scorers_by_key[key] for key in keys)
        )
        if compute_hash(sorted(hashes)) == prior_report.test.get("scorers"):
            return keys
    return None


def _get_first_release_version(scorer: Scorer[ScorerOptions]) -> object:
    """Return the `version` of `scorer` in release 0.1.0.

    A judge's version is a hash of its prompts, so a judge whose prompts changed never matches.
    """
    if isinstance(scorer, GEval):
        return PROMPTS_HASH
    return scorer.version if scorer.uses_judge else 1


def _are_first_release_scores_valid(
    signature: ScoringSignature, key: str, prior_report: Report
) -> bool:
    """Return whether the scorer `key` has the same behaviour, judge steps and models as then."""
    scorer = signature.scorers_by_key[key]
    if isinstance(scorer, GEval):
        if _has_misparsed_rating(scorer, prior_report.items):
            return False
    elif scorer.version != _get_first_release_version(scorer):
        return False
    saved_states = prior_report.prepared.get("scorers")
    saved_state = saved_states.get(key) if isinstance(saved_states, dict) else None
    return saved_state == signature.prepared.get(key) and all(
        compute_hash(signature.parts[role]) == prior_report.test.get(role)
        for role in get_model_roles(scorer)
    )


def _has_misparsed_rating(scorer: GEval, items: Sequence[Item]) -> bool:
    """Return whether release 0.1.0 took a hypothetical rating in a reply as the actual rating."""
    for item in items:
        evidence = item.evidence.get(scorer.name, {})
        rating, reason = _get_quoted_rating(evidence), evidence.get("reason", "")
        if rating is not None and is_rating_misparsed(reason, rating, scorer.scale):
            return True
    return False


def _get_quoted_rating(evidence: Json) -> float | None:
    """Return the rating of the reply that `evidence` quotes, if there is one."""
    probabilities = evidence.get("probabilities", {})
    by_probability = sorted(probabilities, key=probabilities.get, reverse=True)
    ratings = [*evidence.get("ratings", ()), *by_probability]
    return float(ratings[0]) if ratings else None
