"""Export of a run's results as gauges to a Prometheus Pushgateway."""

import time
from base64 import urlsafe_b64encode
from collections.abc import Mapping

import requests
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from driftgauge_client.errors import Unavailable
from driftgauge_client.library.transport import (
    CONNECT_TIMEOUT_SECONDS,
    create_session,
    describe_root_cause,
    strip_credentials,
)
from driftgauge_client.types import Report
from driftgauge_client.verdicts import get_unmeasured_reason, verdict

GAUGE_BY_ESTIMATE_FIELD = {
    "value": ("score", "The metric, on its own scale."),
    "low": ("score_low", "The lower end of its 95% interval."),
    "high": ("score_high", "The upper end of its 95% interval."),
    "n": ("items_scored", "Items behind the score."),
    "unscored": ("items_unscored", "Items that could not be measured."),
}


def push_results(url: str, suite_name: str, reports: Mapping[str, Report | None]) -> None:
    """Replace all the metrics of `suite` at `url`, so that a failed run leaves no stale score.

    In `reports`, None stands for an evaluation that produced no report.

    Raises:
        Unavailable: The Pushgateway is unreachable or returned an error.
    """
    group = urlsafe_b64encode(suite_name.encode(errors="replace")).decode()
    try:
        response = create_session(url).put(
            f"{url.rstrip('/')}/metrics/job/driftgauge/suite@base64/{group}",
            data=render_exposition(reports),
            headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"},
            timeout=(CONNECT_TIMEOUT_SECONDS, 30),
        )
    except requests.RequestException as error:
        raise Unavailable(
            f"No answer from {strip_credentials(url)}: {describe_root_cause(error)}"
        ) from error
    if not response.ok:
        raise Unavailable(
            f"{strip_credentials(url)} answered {response.status_code} {response.reason}."
        )


def render_exposition(reports: Mapping[str, Report | None]) -> bytes:
    """Return the gauges for `reports` in the Prometheus text format."""
    registry = CollectorRegistry()

    def create_gauge(name: str, help_text: str, *labels: str) -> Gauge:
        return Gauge(f"driftgauge_suite_{name}", help_text, labels, registry=registry)

    create_gauge("finished_timestamp_seconds", "When the run ended.").set(time.time())
    success = create_gauge("success", "1 if it was measured, whether good or bad.", "evaluation")
    passed = create_gauge("passed", "1 if it was measured, and its gate passed.", "evaluation")
    info = create_gauge("model_info", "The model that answered.", "evaluation", "model", "version")
    gauges = {
        key: create_gauge(*definition, "evaluation", "metric")
        for key, definition in GAUGE_BY_ESTIMATE_FIELD.items()
    }
    for name, report in reports.items():
        is_measured = bool(report and not get_unmeasured_reason(report))
        success.labels(name).set(is_measured)
        passed.labels(name).set(bool(report and verdict(report) == "pass"))
        if not report or not is_measured:
            continue
        subject = report["subject"]
        info.labels(name, subject.get("model") or "", subject.get("version") or "").set(1)
        for metric, estimate in report["metrics"].items():
            for key, estimate_gauge in gauges.items():
                if isinstance(value := estimate.get(key), int | float):
                    estimate_gauge.labels(name, metric).set(value)
    return generate_latest(registry)
