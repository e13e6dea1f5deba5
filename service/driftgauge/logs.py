"""JSON logs on standard error. They contain ids and numbers, never user text or secrets."""

import logging
import sys
import traceback
from datetime import UTC, datetime
from typing import override

import orjson


class JsonFormatter(logging.Formatter):
    """Formats a record as one JSON object, including its `fields` attribute."""

    @override
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[1]:
            line["exception"] = _format_traceback_without_message(record.exc_info[1])
        return orjson.dumps(line).decode()


def _format_traceback_without_message(error: BaseException) -> list[str]:
    """Return the frames and type of `error`. Its message may quote a request, so it is omitted."""
    if isinstance(error, BaseExceptionGroup):
        return _format_traceback_without_message(error.exceptions[0])
    frames = traceback.extract_tb(error.__traceback__)
    return [*(f"{f.filename}:{f.lineno} {f.name}" for f in frames), type(error).__name__]


def configure_logging() -> None:
    """Send JSON logs to standard error: INFO for driftgauge, WARNING for libraries."""
    # Every request is logged, so skip collecting record attributes that are never printed.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("driftgauge").setLevel(logging.INFO)
