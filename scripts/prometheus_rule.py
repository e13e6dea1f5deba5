"""Print deploy/prometheus/rules.yml as a PrometheusRule: `make manifests`."""

import textwrap
from pathlib import Path

RULES_PATH = Path(__file__).parent.parent / "deploy/prometheus/rules.yml"
HEADER = """\
# Written by `make manifests` from deploy/prometheus/rules.yml.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: driftgauge
spec:
"""

if __name__ == "__main__":
    print(HEADER + textwrap.indent(RULES_PATH.read_text(), "  "), end="")
