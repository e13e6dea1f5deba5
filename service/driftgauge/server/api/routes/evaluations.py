"""One route per registered evaluation, and the routes that poll and cancel jobs."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from flask import Response
from marshmallow import fields

from driftgauge.errors import NotFound, Problem
from driftgauge.evaluations.base import Evaluation
from driftgauge.evaluations.registry import EVALUATION_KINDS
from driftgauge.gates.saved_reports import ReportSchema
from driftgauge.runs.dry_run import DryRun
from driftgauge.runs.request import RunRequest, get_request_schema
from driftgauge.runs.runner import Progress
from driftgauge.serialization.records import Record, get_schema, to_json_value
from driftgauge.serialization.schema import Choice, Json, Schema, Text
from driftgauge.server.api.problems import ProblemDetails, build_problem_details
from driftgauge.server.api.routing import build_json_response, delete, get, post
from driftgauge.server.api.run_responses import (
    NDJSON,
    get_job_owner_api_key,
    run_evaluation_and_respond,
)
from driftgauge.server.api.service import Service

if TYPE_CHECKING:
    from driftgauge.jobs.service import JobState

JOBS_DISABLED_MESSAGE = "This service runs no jobs: it has no DRIFTGAUGE_REDIS_URL."


class Job(Schema):
    id = Text(required=True)
    status = Choice(["queued", "running", "done", "failed", "cancelled"], required=True)
    progress = Record(Progress, required=True)
    report = fields.Nested(ReportSchema, metadata={"description": "If done, or cancelled midway."})
    error = Record(ProblemDetails, "If failed.")


def _build_openapi_job_response(description: str, **extra_fields: Json) -> Json:
    return {
        "description": description,
        "content": {"application/json": {"schema": Job}},
        **extra_fields,
    }


@get("/v1/jobs/<id>", None, Job)
def get_job(service: Service, id: str) -> Response:
    """Get a job's progress and, once it ends, its report. Only the creating key has access."""
    if not service.jobs:
        raise NotFound(JOBS_DISABLED_MESSAGE)
    return _build_job_response(service.jobs.poll_job(id, get_job_owner_api_key(service)))


@delete(
    "/v1/jobs/<id>",
    None,
    Job,
    openapi={
        "responses": {
            "202": _build_openapi_job_response("The job is stopping, and has no report yet.")
        }
    },
)
def cancel_job(service: Service, id: str) -> Response:
    """Cancel a job. Measured items are kept in a partial report; a finished job is unchanged."""
    if not service.jobs:
        raise NotFound(JOBS_DISABLED_MESSAGE)
    job = service.jobs.cancel(id, get_job_owner_api_key(service))
    return _build_job_response(job, 202 if job.status == "running" else 200)


def _build_job_response(job: JobState, status: int = 200) -> Response:
    if error := job.error:
        problem = Problem(error["detail"], fields=error["errors"])
        problem.status = error["status"]
        job = replace(job, error=to_json_value(build_problem_details(problem, job.id)))
    return build_json_response(job, status)


STREAM_DESCRIPTION = (
    "With `Accept: application/x-ndjson`, JSON lines whose `event` is `start` (with the `report`'s "
    "header), `item` or `progress`, and last `report` or `error`."
)
EVALUATION_RESPONSES = {
    "200": {
        "description": f"A report, or the estimate of a `dry_run`. {STREAM_DESCRIPTION}",
        "content": {
            "application/json": {"schema": {"anyOf": [ReportSchema, get_schema(DryRun)]}},
            NDJSON: {"schema": {"type": "string"}},
        },
    },
    "202": _build_openapi_job_response(
        "The job, if `Prefer: respond-async` was applied.",
        headers={"Location": {"description": "The job's path.", "schema": {"type": "string"}}},
    ),
}
JOB_HEADERS = [
    {"name": name, "in": "header", "description": description, "schema": {"type": "string"}}
    for name, description in {
        "Prefer": "`respond-async` asks for a job. Ignored without Redis, and in a dry run.",
        "Idempotency-Key": "The same key and request give the same job. Another request gets 422.",
    }.items()
]


def _add_evaluation_route(evaluation_type: type[Evaluation[Any, Any]]) -> None:
    @post(
        f"/v1/evaluations/{evaluation_type.kind}",
        get_request_schema(evaluation_type),
        ReportSchema,
        openapi={"responses": EVALUATION_RESPONSES, "parameters": JOB_HEADERS},
        example=evaluation_type.example,
        description=evaluation_type.__doc__,
        operation_id=f"evaluate_{evaluation_type.kind}",
    )
    def run_evaluation(service: Service, body: RunRequest) -> Response:
        return run_evaluation_and_respond(service, evaluation_type, body)


for kind in EVALUATION_KINDS.values():
    _add_evaluation_route(kind.evaluation_type)
