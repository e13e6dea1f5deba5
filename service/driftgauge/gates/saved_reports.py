"""Load and validate a saved report, for use as a baseline, for resuming or for rendering."""

from types import NoneType
from typing import Any, override

from marshmallow import INCLUDE, ValidationError, fields, post_load

from driftgauge.core.item import MAX_ITEMS
from driftgauge.core.report import REPORT_FORMAT, Report
from driftgauge.evaluations.registry import get_item_type
from driftgauge.serialization.records import get_schema
from driftgauge.serialization.schema import Json, Schema

_OPTIONAL_STRING = (str, NoneType)
_ITEM_FIELD_TYPES: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(
        ["error", "reason", "fingerprint", "input", "output", "group"], _OPTIONAL_STRING
    ),
    **dict.fromkeys(["label", "judge_version"], _OPTIONAL_STRING),
    **dict.fromkeys(["weights", "failed_by", "evidence", "judged", "tags"], dict),
    **dict.fromkeys(["not_applicable", "messages", "output_messages", "contexts", "reused"], list),
    **dict.fromkeys(["reference_contexts", "expected_tools", "versions"], list),
    **dict.fromkeys(["out_of_steps", "had_failed_attempt"], bool),
    "reference": (*_OPTIONAL_STRING, int, float, dict, list),
    "human": (*_OPTIONAL_STRING, int, float, dict),
}


class ReportItem(Schema):
    """One row of a report. Evaluations add fields of their own."""

    class Meta:
        unknown = INCLUDE

    id = fields.String(required=True)
    unit = fields.String(required=True, metadata={"description": "Its statistical cluster."})
    scores = fields.Dict(fields.String(), fields.Float(), required=True)
    unscored = fields.Dict(
        fields.String(),
        fields.String(),
        required=True,
        metadata={"description": "The reason code, by metric."},
    )
    failed_by = fields.Dict(
        fields.String(),
        fields.String(),
        metadata={"description": "The source of each metric's failure: subject or instrument."},
    )


class ReportItemsField(fields.List[Any]):
    """A report's items, validated without a nested schema, which takes seconds on a large
    report.
    """

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> list[Any]:
        if not isinstance(value, list) or len(value) > MAX_ITEMS:
            raise ValidationError(f"Must be a list of at most {MAX_ITEMS} items.")
        for index, item in enumerate(value):
            if not _is_valid_item(item):
                message = "An item needs `id`, `unit`, `scores` and `unscored`, and valid types."
                raise ValidationError({index: [message]})
        return list({item["id"]: item for item in value}.values())


def _is_valid_item(item: Any) -> bool:
    match item:
        case {"id": str(), "unit": str(), "scores": dict(scores), "unscored": dict(unscored)}:
            return (
                all(
                    isinstance(item[name], _ITEM_FIELD_TYPES[name])
                    for name in item.keys() & _ITEM_FIELD_TYPES.keys()
                )
                and all(type(v) in (int, float) and abs(v) < 1e100 for v in scores.values())
                and all(
                    type(v) in (int, float) and 0 <= v < 1e100
                    for v in item.get("weights", {}).values()
                )
                and all(isinstance(v, dict) for v in item.get("evidence", {}).values())
                and all(isinstance(v, str) for v in unscored.values())
                and all(isinstance(v, str) for v in item.get("tags", {}).values())
                and (
                    not isinstance(human := item.get("human"), dict)
                    or all(isinstance(v, int | float | None) for v in human.values())
                )
                and all(isinstance(v, str) for v in item.get("not_applicable", ()))
                and all(isinstance(v, str) for v in item.get("versions", ()))
            )
    return False


def _validate_format(format: int) -> None:
    if format != REPORT_FORMAT:
        raise ValidationError(f"This version reads format {REPORT_FORMAT}. Upgrade driftgauge.")


class ReportSchema(get_schema(Report)):  # type: ignore[misc]
    """The result of an evaluation. Resuming needs only its header and any subset of its items."""

    format = fields.Integer(strict=True, required=True, validate=_validate_format)
    items = ReportItemsField(fields.Nested(ReportItem), required=True)

    @post_load
    def build(self, loaded: Json, **_: Any) -> Report:
        item_type = get_item_type(loaded["kind"])
        try:
            items = [*map(item_type.from_json, loaded["items"])]
        except ValueError as error:
            raise ValidationError(str(error), "items") from None
        report: Report = super().build({**loaded, "items": items})
        return report


class ReportField(fields.Nested):
    """A request field that loads a saved report into a `Report`."""

    def __init__(self, doc: str = "", **options: Any) -> None:
        super().__init__(ReportSchema, metadata={"description": doc} if doc else {}, **options)
