"""Recorded judges, replayed through the service, versus their published results.

    DRIFTGAUGE_TEST_DATA=... python -m benchmarks.replay_judges

Each is replayed twice: as parsed by its authors, and verbatim through our parser.
"""

import json
import os
from pathlib import Path

from tests.support.fake_openai import FakeOpenAI
from tests.support.judge_replays import compute_correlations, replay_llmbar, replay_topicalchat
from tests.support.servers import Gunicorn


def compare_topicalchat(service, judge, data):
    for name, published in json.loads((data / "topicalchat/expected.json").read_text()).items():
        for verbatim in False, True:
            # The authors took a reply's first digit, so their groundedness has ratings up to 9.
            scale = [1, 3] if name != "groundedness" else [0, 1 if verbatim else 9]
            report = replay_topicalchat(service, judge, data, name, scale, verbatim)
            actual = compute_correlations(service, report)
            gap = max(
                abs(v - published[part][c]) for part in actual for c, v in actual[part].items()
            )
            read = sum(len(i["evidence"]["g_eval"].get("ratings", ())) for i in report["items"])
            print(
                f"{name:14} {'verbatim' if verbatim else 'as read':9}",
                f"Pearson {actual['pooled']['pearson']:.3f}",
                f"(published {published['pooled']['pearson']:.3f}), largest gap of six {gap:.6f},",
                f"{read} of {report['usage']['calls']} replies read",
            )


def compare_llmbar(service, judge, data):
    for name, published in json.loads((data / "pairwise/expected.json").read_text()).items():
        for verbatim in False, True:
            actual = replay_llmbar(service, judge, data, name, verbatim)
            gaps = [f"{k} {v}, not {published[k]}" for k, v in actual.items() if v != published[k]]
            print(
                f"{name:34} {'verbatim' if verbatim else 'as read':9}", "; ".join(gaps) or "equal"
            )


if __name__ == "__main__":
    with (
        FakeOpenAI(record=False) as fake,
        Gunicorn({"models": {"j": fake.build_config()}}) as server,
    ):
        for replay in compare_llmbar, compare_topicalchat:
            replay(server, fake, Path(os.environ["DRIFTGAUGE_TEST_DATA"]))
