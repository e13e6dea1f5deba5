"""The example suites of examples/robustness, on the built-in model and a sample of public texts."""

import json
import os
import random
import sys
from pathlib import Path

from driftgauge_client import load_suite
from tests.support.servers import Gunicorn

EXAMPLES = Path(__file__).parents[1] / "examples" / "robustness"
# The sources of each study, and how many texts it takes from each.
STUDIES = {
    "summarisation": (["pubmed", "arxiv", "goodwiki", "imdb"], 5),
    "sentiment": (["imdb"], 24),
}


def sample_cases(source, size):
    with Path(os.environ["DRIFTGAUGE_TEST_DATA"], "texts", f"{source}.jsonl").open() as lines:
        rows = random.Random(0).sample([json.loads(line) for line in lines], size)
    return [{"input": row.pop("text"), "group": source, **row} for row in rows]


def print_estimates(title, estimates):
    print(title)
    for name, f in estimates.items():
        if f["value"] is not None:
            line = f"  {name:24} {f['value']:7.3f} [{f['low']:.3f}, {f['high']:.3f}] n={f['n']}"
            print(line, *(f"{key}={f[key]:.3g}" for key in ("unscored", "p_value") if f.get(key)))


def run_study(server, name):
    [evaluation] = load_suite(EXAMPLES / f"{name}.yaml")
    sources, size = STUDIES[name]
    cases = [case for source in sources for case in sample_cases(source, size)]
    request = {**evaluation.request, "cases": cases}
    # Streamed, since a slow machine would outlast the wait for a whole reply.
    headers = {"Accept": "application/x-ndjson"}
    reply = server.post("/v1/evaluations/robustness", json=request, headers=headers)
    report = json.loads(reply.content.splitlines()[-1])["report"]
    print_estimates(f"{name}: {report['subject']['version']} {report['counts']}", report["metrics"])
    for facet, groups in report["breakdowns"].items():
        for group, estimates in groups.items() if len(groups) > 1 else ():
            print_estimates(f"{facet} = {group}", estimates)
    if comparison := report.get("template_comparison"):
        print_estimates(
            comparison["verdict"], {row["metric"]: row for row in comparison["differences"]}
        )


if __name__ == "__main__":
    with Gunicorn({}) as service:
        for chosen in sys.argv[1:] or STUDIES:
            run_study(service, chosen)
