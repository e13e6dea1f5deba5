"""Dispatching the model calls in an export to the monitors of their services."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence

from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces

from driftgauge.core.case import Response
from driftgauge.hashing import compute_hash
from driftgauge.monitoring.monitors import Monitor, SubmitCoroutine
from driftgauge.monitoring.observation import NO_TEXT, Observation
from driftgauge.monitoring.otlp.calls import LogReader, TracedCall, extract_span_calls
from driftgauge.monitoring.otlp.wire import decode_export

log = logging.getLogger("driftgauge")

WARNING_INTERVAL_SECONDS = 3600
NO_TEXT_HINT = (
    "Model calls arrive without their text, so they cannot be scored. In the application, set "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true and export logs as well as traces, or "
    "set it to span_only with OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental. Check that "
    "TRACELOOP_TRACE_CONTENT is not false, and OPENINFERENCE_HIDE_OUTPUTS not true."
)
UNREADABLE_MESSAGE = (
    "The messages of some model calls could not be read. They may have been cut by "
    "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT."
)


class OtlpReceiver:
    """Receives OTLP exports. `get_service_monitor` maps a service.name to its monitor."""

    def __init__(self, get_service_monitor: Callable[[str], Monitor]) -> None:
        self._get_service_monitor = get_service_monitor
        self._log_reader = LogReader()
        self._next_warning_times: dict[str, float] = {}

    def receive_traces(
        self, body: bytes, media_type: str, submit: SubmitCoroutine
    ) -> traces.ExportTraceServiceResponse:
        """Score the model calls in a trace export, and return the OTLP response.

        `submit` schedules scoring on the event loop. Raise BadRequest if `body` is not a valid
        export in `media_type`.
        """
        export = decode_export(traces.ExportTraceServiceRequest, body, media_type)
        reply = traces.ExportTraceServiceResponse()
        if unreadable_count := self._score_calls_and_count_unreadable(
            extract_span_calls(export), submit
        ):
            reply.partial_success.rejected_spans = unreadable_count
            reply.partial_success.error_message = UNREADABLE_MESSAGE
        return reply

    def receive_logs(
        self, body: bytes, media_type: str, submit: SubmitCoroutine
    ) -> logs.ExportLogsServiceResponse:
        """Score the model calls in a log export; see `receive_traces`."""
        calls = self._log_reader.buffer_prompts_and_extract_calls(
            decode_export(logs.ExportLogsServiceRequest, body, media_type)
        )
        for call in calls:
            if call.outcome != NO_TEXT:  # logs carry the text, so suppress the warning for spans
                self._next_warning_times[self._get_monitor(call).name] = (
                    time.monotonic() + WARNING_INTERVAL_SECONDS
                )
        reply = logs.ExportLogsServiceResponse()
        if unreadable_count := self._score_calls_and_count_unreadable(calls, submit):
            reply.partial_success.rejected_log_records = unreadable_count
            reply.partial_success.error_message = UNREADABLE_MESSAGE
        return reply

    def _score_calls_and_count_unreadable(
        self, calls: Sequence[TracedCall], submit: SubmitCoroutine
    ) -> int:
        """Pass `calls` to their monitors, and return the number of unreadable calls."""
        groups = defaultdict[Monitor, list[Observation]](list)
        for call in calls:
            monitor = self._get_monitor(call)
            groups[monitor].append(_build_observation(call, monitor))
        for monitor, observations in groups.items():
            scorings = monitor.score_inline(observations, submit)
            if monitor.queues:
                submit(monitor.score_deferred(scorings, wait=False)).result()
            is_text_missing = any(
                observation.missing_reason == NO_TEXT for observation in observations
            )
            if is_text_missing and time.monotonic() >= self._next_warning_times.get(
                monitor.name, 0
            ):
                self._next_warning_times[monitor.name] = time.monotonic() + WARNING_INTERVAL_SECONDS
                log.warning(
                    "no_text", extra={"fields": {"monitor": monitor.name, "detail": NO_TEXT_HINT}}
                )
        return sum(call.outcome == "unreadable" for call in calls)

    def _get_monitor(self, call: TracedCall) -> Monitor:
        return self._get_service_monitor(call.resource.get("service.name", ""))


def _build_observation(call: TracedCall, monitor: Monitor) -> Observation:
    """Convert `call` to an observation for `monitor`.

    Each label takes the attribute that `otel.labels` maps it to, or else the one with its name.
    """
    sources = monitor.config.otel.labels
    label_pairs = (
        (name, call.get_attribute_as_label_value(sources.get(name, name)))
        for name in monitor.labels.names
    )
    labels = {name: value for name, value in label_pairs if value}
    trace = compute_hash(monitor.name, call.trace_id)
    key, parent_key = f"{trace}{call.case.id}", call.parent_id and f"{trace}{call.parent_id}"
    response, missing_reason = (
        (call.outcome, None) if isinstance(call.outcome, Response) else (None, call.outcome)
    )
    return Observation(
        call.case, response, labels, key, call.trace_id, missing_reason, parent_key or None
    )
