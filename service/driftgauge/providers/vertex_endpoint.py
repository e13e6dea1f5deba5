"""A client for a model that is deployed to a Vertex AI endpoint. Slow to import.

PredictionServiceClient only builds the endpoint's name, and aiohttp makes the call. Over REST, that
client retries outside the budget, reorders schema keys, and cannot parse a chat container's reply.
"""

from collections.abc import Mapping
from typing import Any

from google.cloud.aiplatform_v1 import PredictionServiceClient

from driftgauge.providers.chat_format import build_chat_body, parse_chat_reply
from driftgauge.providers.errors import ApiError, convert_parse_errors, parse_reply_object
from driftgauge.providers.http_client import HttpClient
from driftgauge.providers.request_options import RequestAdapter
from driftgauge.providers.templates import BodyTemplate, require_text_at_path
from driftgauge.providers.types import Call, Reply
from driftgauge.providers.vertex_auth import GoogleAccount, get_vertex_url
from driftgauge.providers.vertex_settings import VertexChatSettings


class VertexEndpointClient:
    def __init__(self, settings: VertexChatSettings, name: str) -> None:
        self._settings, self._account = settings, GoogleAccount(settings)
        if not name.startswith("projects/"):
            project = self._account.project
            name = PredictionServiceClient.endpoint_path(project, settings.location, name)
        location = PredictionServiceClient.parse_endpoint_path(name).get("location", "global")
        self._url = f"{get_vertex_url(settings, location)}/v1/{name}"
        self._client = HttpClient(self._url, {})
        self._template = None if settings.instance is None else BodyTemplate(settings.instance)
        self._adapter = RequestAdapter()

    async def complete(self, call: Call) -> Reply:
        options = self._adapter.build_options(call)
        if self._template:
            instance, options.notes = (
                self._template.render_body(call),
                self._template.get_omission_notes(call),
            )
        else:
            instance = build_chat_body(call, options) | {"@requestFormat": "chatCompletions"}
        # `predict` reads the instance into a protobuf Struct, whose keys have no order.
        needs_key_order = options.response_format or (options.json_schema and not self._template)
        url = f"{self._url}:{'rawPredict' if needs_key_order or call.tools else 'predict'}"
        body = {**(self._settings.extra_body or {}), "instances": [instance]}
        await self._account.ensure_valid_credentials()
        headers: dict[str, str] = {}
        self._account.credentials.apply(headers)
        try:
            content, response_headers = await self._client.post(url, body, headers)
            with convert_parse_errors():
                return options.copy_adaptation_notes_to_reply(
                    self._parse_prediction(parse_reply_object(content), response_headers, call)
                )
        except ApiError as error:
            if not self._template:
                self._adapter.raise_if_adaptable(error, call, options)
            raise error.to_failure() from None

    def _parse_prediction(self, data: Any, headers: Mapping[str, str], call: Call) -> Reply:
        # Model Garden's chat containers return one object instead of a list.
        predictions = data.get("predictions", data)
        prediction = predictions[0] if isinstance(predictions, list) else predictions
        if self._template or self._settings.output or isinstance(prediction, str):
            reply = Reply(require_text_at_path(self._settings.output or "@", prediction))
        elif prediction.get("error") or prediction.get("object") == "error":
            raise ApiError(200, prediction)
        else:
            reply = parse_chat_reply(prediction, call)
        deployed_model_id = data.get("deployedModelId") or headers.get(
            "x-vertex-ai-deployed-model-id"
        )
        reply.version = str(deployed_model_id) if deployed_model_id else reply.version
        return reply

    async def close(self) -> None:
        await self._client.close()
