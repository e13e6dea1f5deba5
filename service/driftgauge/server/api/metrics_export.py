"""Assembling the body of /metrics."""

import platform
from collections.abc import Iterator
from typing import override

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from driftgauge import __version__, metrics
from driftgauge.server.api.service import Service


class BuildInfoCollector(Collector):
    """Exports `driftgauge_build_info` at scrape time, so it is not aggregated over workers."""

    @override
    def collect(self) -> Iterator[GaugeMetricFamily]:
        family = GaugeMetricFamily(
            "driftgauge_build_info",
            "Always 1, with the versions of driftgauge and Python as labels.",
            labels=["version", "python_version"],
        )
        family.add_metric([__version__, platform.python_version()], 1)
        yield family


def render_replica_metrics(service: Service) -> bytes:
    """Return the service's, job workers' and monitors' metrics in the Prometheus text format."""
    collector = metrics.get_collector()
    if service.jobs:
        collector = service.jobs.pop_and_merge_worker_metrics(collector)
    build_info = generate_latest(BuildInfoCollector())
    return build_info + generate_latest(collector) + service.monitors.render_metrics()
