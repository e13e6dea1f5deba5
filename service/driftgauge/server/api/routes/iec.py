"""IEC routes for callers that call the model themselves: generating and scoring exercises."""

from flask import Response
from marshmallow import fields

from driftgauge.evaluations.iec.design import ExerciseGenerator, Loads, build_exercise_record
from driftgauge.evaluations.iec.records import Records, RulesField
from driftgauge.gates.saved_reports import ReportSchema
from driftgauge.runs.request import RunRequest, get_request_schema
from driftgauge.serialization.records import get_schema
from driftgauge.serialization.schema import BoundedList, Json, Name, Schema
from driftgauge.server.api.connection import iter_while_connected
from driftgauge.server.api.routing import post
from driftgauge.server.api.run_responses import run_evaluation_and_respond
from driftgauge.server.api.service import Service


class IecTask(Schema):
    """An exercise. With the model's `answer` added, it is a record for /v1/iec/score."""

    id = Name(required=True)
    D = fields.Integer(metadata={"description": "The number of distinct words."})
    n = fields.Integer(metadata={"description": "How often each word occurs."})
    m = fields.Integer(metadata={"description": "The number of rules."})
    rules = RulesField(required=True)
    source_text = fields.String(required=True)
    prompt = fields.String(required=True, metadata={"description": "What to send to the model."})
    expected = fields.String(required=True, metadata={"description": "The correct answer."})


class IecTasks(Schema):
    tasks = BoundedList(IecTask, required=True)


@post(
    "/v1/iec/tasks",
    get_schema(Loads),
    IecTasks,
    example={"points": [{"distinct_words": 5, "repeats": 4, "rules": 2}], "samples": 2},
    operation_id="iec_tasks",
)
def generate_iec_tasks(service: Service, body: Loads) -> Json:
    """Generate the exercises of an `iec` evaluation that has the same fields."""
    design = ExerciseGenerator(body)
    return {
        "tasks": [
            {
                "id": id,
                **build_exercise_record(point, exercise),
                "prompt": exercise.render_prompt(design.template),
                "expected": exercise.expected_output,
            }
            for id, point, exercise in iter_while_connected(
                design.generate_exercises(design.expand_to_exercise_points(body))
            )
        ]
    }


@post(
    "/v1/iec/score",
    get_request_schema(Records),
    ReportSchema,
    example={
        "records": [
            {
                "rules": [["lake", "stone"]],
                "source_text": "tree lake hill lake hill tree",
                "answer": "tree stone hill lake hill tree",
            }
        ]
    },
    operation_id="iec_score",
)
def score_iec_answers(service: Service, body: RunRequest) -> Response:
    """Score recorded answers, with no model call. The reply is an `iec` report."""
    return run_evaluation_and_respond(service, Records, body)
