"""Routes that compare, rank, mask and render saved reports."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any, override

from flask import Response
from marshmallow import ValidationError, fields, validate

from driftgauge.core.report import REPORT_FORMAT, Report
from driftgauge.errors import InvalidRequest
from driftgauge.evaluations.experiment.ranking import Ranking
from driftgauge.gates.gate import compare_and_gate_reports
from driftgauge.gates.saved_reports import ReportField
from driftgauge.gates.schemas import GatePolicy, GateSections
from driftgauge.hashing import suffix_duplicate_ids
from driftgauge.reports import documents, page
from driftgauge.reports.documents import render_csv
from driftgauge.reports.masking import mask_reports
from driftgauge.reports.rankings import build_rankings
from driftgauge.reports.view import ReportView, build_report_view
from driftgauge.serialization.records import get_schema
from driftgauge.serialization.schema import Json, Name, Text
from driftgauge.server.api.routing import post
from driftgauge.server.api.service import Service
from driftgauge.text.privacy.pii import mask_pii


@dataclass(frozen=True, kw_only=True)
class CompareRequest(GatePolicy):
    baseline: Annotated[Report, ReportField("The report to compare with.")]
    candidate: Annotated[Report, ReportField("A report of the same test.")]


def _build_example_trivia_report(model: str, scores: list[int]) -> Json:
    return {
        "kind": "trivia",
        "format": REPORT_FORMAT,
        "signature": "5d1c0e7a9b3f2c48",
        "subject": {"model": model, "signature": model, "parts": {"model": model}},
        "status": "complete",
        "metrics": {
            "accuracy": {"value": sum(scores) / len(scores), "better": "higher", "scale": [0, 1]}
        },
        "items": [
            {"id": f"q{n}", "unit": f"q{n}", "scores": {"accuracy": score}, "unscored": {}}
            for n, score in enumerate(scores)
        ],
    }


COMPARE_EXAMPLE = {
    "baseline": _build_example_trivia_report("prod", [1, 1]),
    "candidate": _build_example_trivia_report("next", [1, 0]),
    "gate": [{"metric": "accuracy", "max_regression": 0.03}],
}


@post(
    "/v1/compare",
    get_schema(CompareRequest),
    get_schema(GateSections),
    example=COMPARE_EXAMPLE,
    operation_id="compare",
)
def compare_saved_reports(service: Service, body: CompareRequest) -> GateSections:
    """Compare two reports of one test item by item, and apply a gate. No model is called."""
    return compare_and_gate_reports(body, body.baseline, body.candidate)


MAX_REPORTS = 200


def _build_example_cases_report(model: str, answers: str) -> Json:
    items = [
        {
            "id": f"q{n}",
            "unit": f"q{n}",
            "input": f"What is {n} plus 1?",
            "output": answer,
            "reference": str(n + 1),
            "scores": {"exact": int(answer == str(n + 1))},
            "unscored": {},
        }
        for n, answer in enumerate(answers)
    ]
    value = sum(answer == str(n + 1) for n, answer in enumerate(answers)) / len(items)
    return {
        "kind": "cases",
        "format": REPORT_FORMAT,
        "signature": "5a690db80f3ad82f",
        "subject": {"model": model, "signature": model},
        "status": "complete",
        "metrics": {"exact": {"value": value, "n": len(items), "scale": [0, 1]}},
        "items": items,
    }


REPORTS_EXAMPLE = {
    "reports": {
        "prod": _build_example_cases_report("prod", "12"),
        "next": _build_example_cases_report("next", "13"),
    }
}


class NamedReports(fields.Dict):
    """Reports by name, masked on loading, before a renderer truncates, escapes or splits text."""

    def __init__(self) -> None:
        metadata = {"description": "By name. In a list, each is named by its kind."}
        length_validator = validate.Length(max=MAX_REPORTS)
        super().__init__(Name(), ReportField(), validate=length_validator, metadata=metadata)

    @override
    def deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(value, list) and all(isinstance(report, dict) for report in value):
            names = suffix_duplicate_ids(str(report.get("kind")) for report in value)
            value = dict(zip(names, value, strict=True))
        if isinstance(value, dict):
            try:
                value = mask_reports(value)
            except RecursionError:
                raise ValidationError("A report is nested too deeply.") from None
        return super().deserialize(value, *args, **kwargs)


@dataclass(frozen=True, kw_only=True)
class SavedReports:
    """Reports to process. The file that `driftgauge run --out` writes is a valid body."""

    reports: Annotated[Mapping[str, Report], NamedReports()]
    errors: Annotated[
        Mapping[str, str],
        fields.Dict(Name(), Text(), validate=validate.Length(max=MAX_REPORTS)),
        "The error message of each evaluation that produced no report.",
    ] = field(default_factory=dict)
    format: Annotated[int, fields.Integer(strict=True, validate=validate.Equal(REPORT_FORMAT))] = (
        REPORT_FORMAT
    )
    title: Annotated[str | None, Name("The heading of a page, a summary or a JUnit file.")] = None
    metric: Annotated[
        str | None, Name("The metric to rank by, after the gate's verdict. The default is quality.")
    ] = None


@dataclass(frozen=True)
class Rankings:
    rankings: Annotated[Sequence[Ranking], "One for each test that several of the reports share."]


@dataclass(frozen=True)
class MaskedReports:
    reports: Annotated[Mapping[str, Report], fields.Dict(Name(), ReportField()), "By name."]


@contextmanager
def _reject_malformed_reports() -> Iterator[None]:
    """Convert the errors that a malformed report causes to InvalidRequest.

    The report schema validates the common fields, but not evaluation-specific item fields.
    """
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        message = f"A report is malformed ({type(error).__name__}). Send it unmodified."
        raise InvalidRequest("reports", message) from error


@post(
    "/v1/reports/rankings", get_schema(SavedReports), get_schema(Rankings), example=REPORTS_EXAMPLE
)
def rank_reports(service: Service, body: SavedReports) -> Rankings:
    """Rank the reports of one test: by gate verdict, then quality, then cost and time."""
    with _reject_malformed_reports():
        return Rankings(build_rankings(body.reports, body.metric))


@post(
    "/v1/reports/masked",
    get_schema(SavedReports),
    get_schema(MaskedReports),
    example=REPORTS_EXAMPLE,
)
def get_masked_reports(service: Service, body: SavedReports) -> MaskedReports:
    """Return the reports with personal data and keys masked, as in rendered documents."""
    return MaskedReports(body.reports)


def _add_render_route(
    name: str, render: Callable[[ReportView], str], media_type: str, doc: str
) -> None:
    path, request = f"/v1/reports/{name}", get_schema(SavedReports)

    @post(
        path,
        request,
        media_type,
        example=REPORTS_EXAMPLE,
        description=doc,
        operation_id=f"render_{name}",
    )
    def render_document(service: Service, body: SavedReports) -> Response:
        errors = {name: mask_pii(message) for name, message in body.errors.items()}
        title = body.title and mask_pii(body.title)
        with _reject_malformed_reports():
            document = render(build_report_view(body.reports, errors, title, body.metric))
        return Response(document, mimetype=media_type)


_add_render_route(
    "html", page.render_html, "text/html", "Render a standalone HTML page with every case in full."
)
_add_render_route(
    "markdown", documents.render_markdown, "text/markdown", "Render a pull request summary."
)
_add_render_route(
    "junit",
    documents.render_junit,
    "application/xml",
    "Render JUnit XML, with a test for each rule.",
)
_add_render_route("csv", render_csv, "text/csv", "Render CSV, with a row for each item.")
