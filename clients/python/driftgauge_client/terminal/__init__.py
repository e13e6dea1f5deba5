"""Human-readable output of reports and progress."""

from driftgauge_client.terminal.console import (
    print_stderr,
    print_stdout,
    print_table,
    print_verdict,
    stdout_console,
    track_progress,
)
from driftgauge_client.terminal.reports import (
    print_evaluation_error,
    print_forecasts,
    print_model_comparison,
    print_report,
)

__all__ = [
    "print_evaluation_error",
    "print_forecasts",
    "print_model_comparison",
    "print_report",
    "print_stderr",
    "print_stdout",
    "print_table",
    "print_verdict",
    "stdout_console",
    "track_progress",
]
