"""The response to a dry run, with its estimate of calls, tokens and cost."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from driftgauge.evaluations.base import Evaluation, Task
from driftgauge.gates.forecast import GateForecast
from driftgauge.models.session import estimate_input_tokens
from driftgauge.providers.types import Call


@dataclass(frozen=True, kw_only=True)
class Spend:
    """The estimated calls, tokens and cost of a run, excluding retries."""

    calls: int
    input_tokens: int
    output_tokens: int
    cost_usd: Annotated[float | None, "Null unless every model's price is known."]
    models: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class DryRun(GateForecast):
    kind: str
    dry_run: bool
    planned: int
    estimate: Spend
    notes: Sequence[str]


def estimate_spend(evaluation: Evaluation[Any, Any], tasks: Iterable[Task[Any]]) -> Spend:
    """Estimate what `tasks` will use. `cost_usd` is None unless every model has a price."""
    # Calls are priced by size, because some prices per token increase with the prompt's length.
    call_counts = Counter(
        (model, estimate_input_tokens(call), _estimate_output_tokens(call))
        for task in tasks
        for model, call in evaluation.estimate_calls(task)
    )
    catalog = evaluation.session.catalog
    total_input_tokens = total_output_tokens = 0
    known_costs = []
    for (model, input_tokens, output_tokens), count in call_counts.items():
        total_input_tokens += input_tokens * count
        total_output_tokens += output_tokens * count
        cost = catalog.get_model(model).calculate_cost(input_tokens, output_tokens)
        if cost is not None:
            known_costs.append(cost * count)
    # An adaptive evaluation has planned only its first round, so extrapolate to `max_calls`.
    call_count = call_counts.total()
    scale = evaluation.max_calls / call_count if evaluation.max_calls and call_count else 1
    return Spend(
        calls=round(call_count * scale),
        input_tokens=round(total_input_tokens * scale),
        output_tokens=round(total_output_tokens * scale),
        cost_usd=sum(known_costs) * scale if len(known_costs) == len(call_counts) else None,
        models=sorted({model for model, _, _ in call_counts}),
    )


def _estimate_output_tokens(call: Call) -> int:
    return min(call.expected_tokens, call.params.max_tokens or call.expected_tokens)
