"""Build a report's header and counts, and limit its size."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from driftgauge.core.item import Item
from driftgauge.core.report import REPORT_FORMAT, Counts, ReportHeader, Subject
from driftgauge.errors import InvalidRequest, Unmeasured
from driftgauge.evaluations.base import Evaluation
from driftgauge.evaluations.capabilities import RescorableEvaluation
from driftgauge.evaluations.prompt_template import IDENTITY_TEMPLATE
from driftgauge.hashing import compute_hash
from driftgauge.models.secrets import mask_secrets
from driftgauge.serialization.records import to_json

OMITTED_PARAMS_PART = "left_out"  # the parameters that the model rejected; known only after calls

ITEMS_SIZE_FRACTION = 0.75  # the rest is for calls in flight at a stop, and other sections
SIZE_BATCH_LENGTH = 8  # serializing items in batches is faster than singly
SIZE_SAMPLE_LENGTH = 200
UNSCORED_OVERHEAD_BYTES = 300  # added to an item if the run stops before measuring it


def build_header(evaluation: Evaluation[Any, Any], secrets: Collection[str] = ()) -> ReportHeader:
    """Return the report header of `evaluation`, with `secrets` masked in its prompts."""
    subject = {**evaluation.describe_subject()}
    if evaluation.model:
        subject["model"] = evaluation.session.catalog.get_model(evaluation.model).identity
    test = _hash_parts({"seed": evaluation.seed, **evaluation.describe_test()})
    parts = _hash_parts(subject)
    return ReportHeader(
        kind=evaluation.kind,
        format=REPORT_FORMAT,
        seed=evaluation.seed,
        signature=compute_hash(evaluation.kind, test),
        test=test,
        metric_signatures=(
            evaluation.compute_metric_signatures()
            if isinstance(evaluation, RescorableEvaluation)
            else {}
        ),
        subject=Subject(
            model=evaluation.model or None,
            system=mask_secrets(_get_non_default_prompt(subject.get("system")), secrets),
            template=mask_secrets(_get_non_default_prompt(subject.get("template")), secrets),
            signature=compute_hash(parts),
            parts=parts,
        ),
        prepared=evaluation.prepared,
    )


def finalize_subject(
    planned_subject: Subject, versions: Sequence[str], omitted_params: Sequence[str]
) -> Subject:
    """Return `planned_subject` with the `versions` that replied and the parameters it rejected."""
    parts = {**planned_subject.parts}
    if omitted_params:
        parts[OMITTED_PARAMS_PART] = ", ".join(omitted_params)
    version = ", ".join(versions) or None
    return replace(planned_subject, version=version, signature=compute_hash(parts), parts=parts)


def _get_non_default_prompt(part: object) -> str | None:
    """Return `part` if it is a prompt string other than the default template."""
    return part if isinstance(part, str) and part != IDENTITY_TEMPLATE else None


def _hash_parts(parts: Mapping[str, object]) -> dict[str, str]:
    return {name: compute_hash(part) for name, part in parts.items()}


def count_items_by_outcome(
    items: Sequence[Item], skipped_count: int, resumed_count: int, extra_counts: Mapping[str, int]
) -> Counts:
    """Return a report's `counts`. An item with unscored metrics counts under its first reason."""
    unfinished_items = (item for item in items if not item.is_fully_scored)
    reasons = Counter(
        next(iter(item.unscored.values()), item.reason or "") for item in unfinished_items
    )
    return Counts(
        planned=len(items) + skipped_count,
        scored=len(items) - reasons.total(),
        unscored=dict(reasons),
        skipped=skipped_count,
        resumed=resumed_count,
        extra={**extra_counts},
    )


class ReportSizeLimit:
    """Tracks a report's size, so that it can be sent back to resume, compare or render it.

    Raises:
        InvalidRequest: If the inputs of `planned_items` alone are too large for `max_bytes`.
    """

    def __init__(
        self, max_bytes: int, planned_items: Sequence[Item], resumed_ids: Collection[str]
    ) -> None:
        remedy = "Split the request, or raise `limits.max_report_bytes`."
        message = f"The report could exceed its limit of {max_bytes:,} bytes. {remedy}"
        self.error = Unmeasured("report_too_large", message)
        self._remaining_bytes = ITEMS_SIZE_FRACTION * max_bytes
        self._uncounted_items: list[Item] = []
        pending_items = [item for item in planned_items if item.id not in resumed_ids]
        stride = len(pending_items) // SIZE_SAMPLE_LENGTH + 1
        input_bytes = stride * len(to_json(pending_items[::stride]))
        if (
            input_bytes > self._remaining_bytes / 4
        ):  # near the limit, a sample is not accurate enough
            input_bytes = sum(len(to_json(item)) for item in pending_items)
        input_bytes += UNSCORED_OVERHEAD_BYTES * len(pending_items)
        if input_bytes > self._remaining_bytes and not resumed_ids:
            raise InvalidRequest("", message)
        self._planned_bytes_per_item = input_bytes / max(len(pending_items), 1)
        resumed_items = [item for item in planned_items if item.id in resumed_ids]
        self._remaining_bytes -= input_bytes + len(to_json(resumed_items))

    def add_items_and_check_fit(self, items: Sequence[Item]) -> bool:
        """Count the measured `items`, and return whether the report is still within its limit."""
        self._uncounted_items += items
        if len(self._uncounted_items) >= SIZE_BATCH_LENGTH:
            actual_bytes = len(to_json(self._uncounted_items))
            planned_bytes = self._planned_bytes_per_item * len(self._uncounted_items)
            self._remaining_bytes -= actual_bytes - planned_bytes
            self._uncounted_items = []
        return self._remaining_bytes >= 0
