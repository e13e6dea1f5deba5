"""The request of the `experiment` kind, and its expansion into candidates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

from marshmallow import ValidationError, fields

from driftgauge.evaluations.cases.request import CasesRequest
from driftgauge.evaluations.prompt_template import IDENTITY_TEMPLATE
from driftgauge.serialization.schema import BoundedList, Name, Text, reject_duplicates

MAX_CANDIDATES = 50


@dataclass(frozen=True, kw_only=True)
class ExperimentRequest(CasesRequest):
    models: Annotated[
        Sequence[str],
        BoundedList(
            Name(), "The models to compare, instead of `model`.", max_length=MAX_CANDIDATES
        ),
    ] = ()
    templates: Annotated[
        Mapping[str, str],
        fields.Dict(Name(), Text(min_length=1)),
        "The templates to compare, by name, instead of `template`.",
    ] = field(default_factory=dict)
    metric: Annotated[
        str | None, Name("The metric to rank by. The default is the first scorer's, length last.")
    ] = None
    confirm_winner: Annotated[
        bool,
        "Have the winner answer every case again, so that the report can be a baseline. "
        "A gate or a baseline implies it.",
    ] = False

    def __post_init__(self) -> None:
        if bool(self.model) == bool(self.models):
            raise ValidationError("Set exactly one of `models` and `model`.", "models")
        if self.templates and self.template != IDENTITY_TEMPLATE:
            raise ValidationError("Set `templates` or `template`, not both.", "templates")
        candidate_count = max(len(self.models), 1) * max(len(self.templates), 1)
        if not 2 <= candidate_count <= MAX_CANDIDATES:
            raise ValidationError(
                f"The number of candidates, models times templates, must be from 2 to "
                f"{MAX_CANDIDATES}, not {candidate_count}.",
                "models",
            )
        has_outputs = any(case.output for case in self.cases)
        if self.outputs == "keep" or (has_outputs and not self.outputs):
            raise ValidationError(
                "Each candidate generates its own outputs. Set `replace`, or omit `output`.",
                "outputs",
            )

    def build_candidate_requests(self) -> dict[str, CasesRequest]:
        """Return a `cases` request for each candidate, by name.

        Human ratings are omitted, because they rate other outputs.
        """
        cases = [case if case.human is None else replace(case, human=None) for case in self.cases]
        base_request = CasesRequest(
            **{name: getattr(self, name) for name in CasesRequest.__dataclass_fields__}
        )
        named_requests = [
            (
                f"{model}/{name}" if name else model,
                replace(base_request, model=model, template=text, cases=cases),
            )
            for model in self.models or [self.model]
            for name, text in (self.templates or {"": self.template}).items()
        ]
        reject_duplicates("models", (name for name, _ in named_requests))
        return dict(named_requests)
