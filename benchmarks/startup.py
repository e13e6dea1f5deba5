"""Time from process start to /readyz, and the duration of `driftgauge --help`."""

import subprocess
import sys
import time
from statistics import median

from benchmarks.harness import print_comparison, read_memory_mb
from tests.support.servers import Gunicorn


def measure_startup():
    start_time = time.perf_counter()
    with Gunicorn({}) as server:
        assert server.get("/readyz").ok
        seconds = time.perf_counter() - start_time
        return seconds, read_memory_mb(
            [server.process.pid, *server.get_worker_pids()], "Pss", "smaps_rollup"
        )


def time_help_command():
    start_time = time.perf_counter()
    subprocess.check_output([sys.executable, "-m", "driftgauge_client", "--help"])
    return time.perf_counter() - start_time


if __name__ == "__main__":
    seconds, megabytes = map(median, zip(*(measure_startup() for _ in range(5)), strict=True))
    print_comparison("Start to /readyz, seconds", seconds, "the target", 1.5, 1, at_most=True)
    print_comparison(
        "Memory of both processes then, MB", megabytes, "the target", 150, 1, at_most=True
    )
    print(f"driftgauge --help: {median(time_help_command() for _ in range(5)) * 1000:.0f} ms")
