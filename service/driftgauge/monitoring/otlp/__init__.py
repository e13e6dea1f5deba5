"""Extracting model calls from the spans and log records of OpenTelemetry exports.

The submodules import protobuf, which is slow, so import them lazily.
"""

from driftgauge.errors import Problem

PROTOBUF, JSON = "application/x-protobuf", "application/json"


class ExportTooLargeError(Problem):
    """An export exceeds the limit on its decompressed size or its number of parts."""

    status = 413
