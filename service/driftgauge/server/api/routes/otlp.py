"""The OTLP/HTTP routes for traces and logs."""

from typing import TYPE_CHECKING, Literal

from flask import Response, request
from werkzeug.exceptions import UnsupportedMediaType

from driftgauge.errors import BadRequest
from driftgauge.monitoring.otlp import JSON, PROTOBUF, ExportTooLargeError
from driftgauge.server.api.routing import post
from driftgauge.server.api.service import Service

if TYPE_CHECKING:
    from google.protobuf.message import Message as Protobuf

DESCRIPTION_TEMPLATE = """Score the model calls in an OTLP export of {}. Others are ignored.

The body is protobuf or JSON, compressed with gzip or not. Judges and local models are queued.
"""
OPENAPI_FIELDS = {
    "requestBody": {
        "required": True,
        "content": {
            JSON: {"schema": {"type": "object"}, "example": {}},
            PROTOBUF: {"schema": {"type": "string", "contentMediaType": PROTOBUF}},
        },
    },
    "responses": {
        str(status): {
            "description": doc,
            "content": {JSON: {"schema": {"type": "object"}}, PROTOBUF: {}},
        }
        for status, doc in [
            (200, "As OTLP specifies, in the request's encoding. Counts unreadable calls."),
            (400, "A google.rpc.Status."),
        ]
    },
}


@post(
    "/v1/traces",
    None,
    JSON,
    description=DESCRIPTION_TEMPLATE.format("spans"),
    openapi=OPENAPI_FIELDS,
)
def export_traces(service: Service) -> Response:
    return _receive_otlp_export(service, "traces")


@post(
    "/v1/logs",
    None,
    JSON,
    description=DESCRIPTION_TEMPLATE.format("log records"),
    openapi=OPENAPI_FIELDS,
)
def export_logs(service: Service) -> Response:
    return _receive_otlp_export(service, "logs")


def _receive_otlp_export(service: Service, signal: Literal["traces", "logs"]) -> Response:
    from google.rpc.status_pb2 import Status

    from driftgauge.monitoring.otlp import wire

    media_type, encoding = request.mimetype, (request.content_encoding or "identity").lower()
    if media_type not in (PROTOBUF, JSON):
        raise UnsupportedMediaType(f"Send OTLP over HTTP, as {PROTOBUF} or {JSON}.")
    if encoding not in ("identity", "gzip", "deflate"):
        raise UnsupportedMediaType("Compress the body with gzip, or not at all.")
    body, status = bytes(service.read_body_and_acquire_cpu_gate()), 200
    reply: Protobuf
    try:
        body = wire.check_and_decompress_body(
            body,
            media_type,
            is_compressed=encoding != "identity",
            max_bytes=service.settings.limits.max_body_bytes,
            reserve_bytes=service.request_lease.reserve_bytes,
        )
        receiver = service.otlp_receiver
        receive = receiver.receive_traces if signal == "traces" else receiver.receive_logs
        reply = receive(body, media_type, service.submit_coroutine)
    except (BadRequest, ExportTooLargeError) as error:
        reply, status = Status(message=str(error)), error.status
    return Response(wire.encode_message(reply, media_type), status, content_type=media_type)
