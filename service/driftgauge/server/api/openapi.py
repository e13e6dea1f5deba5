"""The OpenAPI document, built from the routes and their schemas."""

import inspect
import json
import re
from collections.abc import Iterable
from copy import deepcopy
from importlib.resources import files
from typing import Any, cast, override

import yaml
from apispec import APISpec
from apispec.ext.marshmallow import MarshmallowPlugin
from apispec.ext.marshmallow.common import resolve_schema_cls
from marshmallow import fields

from driftgauge import __version__
from driftgauge.serialization.records import AnyOf, get_schema
from driftgauge.serialization.schema import Json, OneOf
from driftgauge.server.api import problems
from driftgauge.server.api.routing import Route

DESCRIPTION = (
    "Evaluates language models, with confidence intervals. Bodies are strict JSON, unknown fields "
    "are rejected, and offsets count Unicode code points."
)
# The OpenAPI tags, which are the headings of /docs: each tag's description and route groups.
TAG_DEFINITIONS = {
    "Evaluations": ("Run a test, and get a report.", ["evaluations", "models"]),
    "Reports": ("Compare, rank and render saved reports.", ["compare", "reports"]),
    "Tools": (
        "Single measurements that need no model under test.",
        ["similarity", "perturb", "agreement", "drift", "iec"],
    ),
    "Monitoring": ("Score live traffic.", ["observations", "traces", "logs", "metrics"]),
    "Canaries and probes": (
        "These need a configuration file, with `prometheus_url` or `probes`.",
        ["canary", "probe"],
    ),
    "Jobs": ("These need a service that has Redis.", ["jobs"]),
    "Service": (
        "Health checks and API documentation.",
        ["healthz", "readyz", "docs", "openapi.yaml"],
    ),
}
TAGS_BY_ROUTE_GROUP = {word: tag for tag, (_, words) in TAG_DEFINITIONS.items() for word in words}
# A default service's reply to each example request, recorded by scripts/record_replies.py.
SAMPLE_REPLIES_PATH = files(__package__) / "sample_replies.json"


def build_openapi_yaml(routes: Iterable[Route]) -> str:
    """Return the OpenAPI 3.1 document of the documented `routes`, as YAML."""
    plugin = MarshmallowPlugin(_SchemaNameResolver())
    spec = APISpec("driftgauge", __version__, "3.1.0", [plugin], info={"description": DESCRIPTION})
    converter: Any = plugin.converter
    converter.add_attribute_function(_build_any_of_keywords)
    spec.components.security_scheme("key", {"type": "http", "scheme": "bearer"})
    for tag, (description, _) in TAG_DEFINITIONS.items():
        spec.tag({"name": tag, "description": description})
    replies = json.loads(SAMPLE_REPLIES_PATH.read_bytes())
    documented = (route for route in routes if route.documented)
    for route in sorted(
        documented, key=lambda route: ([*TAGS_BY_ROUTE_GROUP].index(route.group), route.path)
    ):
        operation = _build_operation(route, replies.get(route.path))
        spec.path(
            re.sub(r"<(\w+)>", r"{\1}", route.path), operations={route.method.lower(): operation}
        )
    document = spec.to_dict()
    document["components"]["schemas"]["ProblemDetails"]["examples"] = [replies["refusal"]]
    return yaml.dump(
        document, Dumper=_NoAliasDumper, sort_keys=False, allow_unicode=True, width=100
    )


def _build_operation(route: Route, sample_reply: object) -> Json:
    """Return the OpenAPI operation for `route`, with `sample_reply` as its example."""
    doc = inspect.cleandoc(route.description or route.view.__doc__ or "")
    summary, _, description = doc.partition("\n\n")
    if isinstance(route.reply_schema, str):
        schema_type = "object" if route.reply_schema == "application/yaml" else "string"
        content: Json = {route.reply_schema: {"schema": {"type": schema_type}}}
    else:
        content = {"application/json": {"schema": route.reply_schema}}
    problem = {problems.MEDIA_TYPE: {"schema": get_schema(problems.ProblemDetails)}}
    operation: Json = {
        "operationId": re.sub(r"\W", "_", route.operation_id or route.view.__name__),
        "tags": [TAGS_BY_ROUTE_GROUP[route.group]],
        "summary": summary,
        "description": description,
        "security": [] if route.public else [{"key": []}, {}],
        "parameters": [
            *(
                {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
                for name in re.findall(r"<(\w+)>", route.path)
            ),
            *route.openapi.get("parameters", ()),
        ],
        "responses": {
            "200": {"description": "Success.", "content": content},
            **deepcopy(route.openapi.get("responses", {})),
            "default": {"description": "The error and its remedy.", "content": problem},
        },
    }
    if sample_reply is not None:
        next(iter(operation["responses"]["200"]["content"].values()))["example"] = sample_reply
    if route.request_schema and route.method == "POST":
        body = {"application/json": {"schema": route.request_schema, "example": route.example}}
        operation["requestBody"] = {"required": True, "content": body}
    elif route.request_schema:
        operation["parameters"].append({"in": "query", "schema": route.request_schema})
    operation.setdefault("requestBody", deepcopy(route.openapi.get("requestBody")))
    return {key: value for key, value in operation.items() if value or key == "security"}


def _build_any_of_keywords(converter: Any, field: fields.Field[Any], ret: Json, **_: Any) -> Json:
    """Return the `anyOf` keywords for a union field, or {} for any other field.

    apispec passes `ret`, the schema generated for the field so far, by keyword.
    """
    if isinstance(field, AnyOf):
        alternatives = [*map(converter.field2property, field.alternatives)]
        return {"anyOf": [*alternatives, {"type": "null"}] if field.allow_none else alternatives}
    if isinstance(field, OneOf):
        tagged = (
            [converter.resolve_nested_schema(schema), {"properties": {field.tag: {"const": name}}}]
            for name, schema in field.schemas.items()
        )
        return {"anyOf": [{"allOf": parts} for parts in tagged]}
    if getattr(field, "or_string", False) and "$ref" in ret:
        return {"anyOf": [{"type": "string"}, {"$ref": ret.pop("$ref")}]}
    return {}


class _SchemaNameResolver:
    """Names a schema after its class, prefixed with its module's name on a collision."""

    def __init__(self) -> None:
        self.classes_by_name: dict[str, type] = {}

    def __call__(self, schema: Any) -> str:
        cls = cast(type, resolve_schema_cls(schema))
        name = cls.__qualname__.replace(".", "").removesuffix("Schema")
        if self.classes_by_name.setdefault(name, cls) is cls:
            return name
        return cls.__module__.rpartition(".")[2].title().replace("_", "") + name


class _NoAliasDumper(yaml.SafeDumper):
    @override
    def ignore_aliases(self, data: Any) -> bool:
        return True
