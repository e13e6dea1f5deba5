"""An evaluation request: the fields of its kind, and the options that the runner handles."""

from dataclasses import dataclass
from typing import Annotated, Any

from marshmallow import ValidationError, post_load

from driftgauge.core.report import Report
from driftgauge.evaluations.base import EvaluationRequest
from driftgauge.gates.saved_reports import ReportField
from driftgauge.gates.schemas import GateOptions
from driftgauge.models.budget import Budget
from driftgauge.serialization.records import cache_by_class, get_schema
from driftgauge.serialization.schema import MAX_SEED, Integer, Json, Number, Schema


@dataclass(frozen=True, kw_only=True)
class RunBudget:
    """When any of these limits is reached, the run ends with a partial report that can be
    resumed.
    """

    max_calls: Annotated[int | None, Integer(0, 10**9, "Model calls, retries included.")] = None
    max_cost_usd: Annotated[
        float | None, Number(0, 10**9, "Needs a known or configured price.")
    ] = None
    max_seconds: Annotated[float | None, Number(0, 10**7)] = None


NO_BUDGET = RunBudget()


@dataclass(frozen=True)
class RunLimits:
    """The operator's limits on one run, which a request's budget cannot exceed."""

    max_calls: int = 50_000
    max_tokens: int = 100_000_000
    max_report_bytes: int = 256 * 2**20  # a larger report could not be sent back

    def cap_budget(self, budget: RunBudget | None = None) -> Budget:
        """Return the request's `budget`, reduced to these limits."""
        budget = budget or NO_BUDGET
        requested_calls = self.max_calls if budget.max_calls is None else budget.max_calls
        return Budget(
            max_calls=min(requested_calls, self.max_calls),
            max_cost_usd=budget.max_cost_usd,
            max_tokens=self.max_tokens,
        )


@dataclass(frozen=True, kw_only=True)
class RunOptions(GateOptions):
    """The options that every kind of evaluation accepts."""

    dry_run: Annotated[
        bool, "Check the request and estimate its cost, without calling a model."
    ] = False
    limit: Annotated[
        int | None,
        Integer(1, 10**9, "Measure only a sample of this many units, which `seed` determines."),
    ] = None
    order_seed: Annotated[
        int | None,
        Integer(
            0,
            MAX_SEED,
            "Replays the order of units of a report with `stop_early`. The default is that of "
            "`resume`, or else a new random seed.",
        ),
    ] = None
    budget: RunBudget = NO_BUDGET
    resume: Annotated[
        Report | None,
        ReportField("A saved report of this request. Only its missing scores are measured."),
    ] = None
    retry_unscored: Annotated[
        bool,
        "False keeps the items of `resume` as they are, with their failures and `reported` scores.",
    ] = True

    def __post_init__(self) -> None:
        if not (self.retry_unscored or self.resume):
            raise ValidationError("`retry_unscored: false` requires `resume`.", "retry_unscored")


@dataclass(frozen=True)
class RunRequest:
    """A validated evaluation request."""

    evaluation: EvaluationRequest
    options: RunOptions
    body: Json  # the raw request, which a job's workers load again


@cache_by_class
def get_request_schema(evaluation_type: Any) -> type[Schema]:
    """Return the schema that loads a request for `evaluation_type` into a `RunRequest`."""
    options_schema = get_schema(RunOptions)
    option_names = options_schema().fields.keys()

    @post_load(pass_original=True)
    def build(schema: Schema, loaded: Json, body: Json, **_: Any) -> RunRequest:
        options = {name: loaded.pop(name) for name in loaded.keys() & option_names}
        return RunRequest(evaluation_type.Request(**loaded), RunOptions(**options), body)

    return type(
        f"{evaluation_type.__name__}Run",
        (get_schema(evaluation_type.Request), options_schema),
        {"build": build},
    )
