"""The Python client of the driftgauge evaluation service."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from driftgauge_client.errors import (
    DriftgaugeError,
    InvalidRequest,
    JobFailed,
    ProviderFailed,
    Unauthorized,
    Unavailable,
)
from driftgauge_client.failures import assert_passes
from driftgauge_client.types import Estimate, Forecast, Job, Progress, Report
from driftgauge_client.verdicts import verdict

__version__ = "0.2.0"

__all__ = [
    "Client",
    "DriftgaugeError",
    "Estimate",
    "Forecast",
    "InvalidRequest",
    "Job",
    "JobFailed",
    "Progress",
    "ProviderFailed",
    "Report",
    "Unauthorized",
    "Unavailable",
    "assert_passes",
    "load_reports",
    "load_suite",
    "save_reports",
    "verdict",
]

if TYPE_CHECKING:
    from driftgauge_client.files.results_file import load_reports, save_reports
    from driftgauge_client.files.suite import load_suite
    from driftgauge_client.library.client import Client
else:
    _LAZY_MODULES = {
        "Client": "library.client",
        "load_reports": "files.results_file",
        "save_reports": "files.results_file",
        "load_suite": "files.suite",
    }

    def __getattr__(name: str) -> Any:
        """Import a name in `_LAZY_MODULES` on first use.

        Those modules import requests and PyYAML, which would slow down `driftgauge --help`.
        """
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)
