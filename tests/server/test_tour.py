import subprocess
import sys

import pytest

from tests.support.servers import require_program

# Runs in a network namespace with only loopback. A call to any other address fails at once and is
# counted by the kernel; a look-up of a host's name is such a call too.
NAMESPACE_SCRIPT = """
from pathlib import Path
from tests.support.servers import Gunicorn, wait_until

with Gunicorn({}, ["--tour"]) as server:
    wait_until(lambda: "Serving at" in server.read_logs(), 600)
    print(server.read_logs())
    for evaluation in ("similarity", "trivia", "iec"):
        assert server.sum_metric_samples("driftgauge_score_ratio_count", evaluation=evaluation) > 0

names, counts = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
assert counts[names.index("OutNoRoutes")] == "0", "an external network connection was attempted"
"""


def test_tour_runs_without_external_network_access():
    for name in ("embedder", "entailment", "local"):
        subprocess.run([sys.executable, "-m", "driftgauge_client", "fetch", name], check=True)
    isolated = [require_program("unshare"), "--net", "--map-root-user", "sh", "-c"]
    if subprocess.run([*isolated, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make a network namespace")
    script = f'{require_program("ip")} link set lo up && exec "$0" -c "$1"'
    process = subprocess.run(
        [*isolated, script, sys.executable, NAMESPACE_SCRIPT],
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    for expected in ("typo", "cosine", "accuracy", "95% interval", "p_sync"):
        assert expected in process.stdout
    [unsupported_line] = [line for line in process.stdout.splitlines() if "unsupported" in line]
    assert "sauna" in unsupported_line
