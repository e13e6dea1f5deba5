"""A built-in model gives an output the same score, regardless of the other cases in the batch."""

import pytest

from tests.support.servers import App

CONTEXT = "Shipping costs five dollars, and orders arrive within three days."
CASES = [
    {"id": f"{price} {time}", "output": f"Shipping is {price} and arrives {time}."}
    | {"reference": CONTEXT, "contexts": [CONTEXT]}
    for price in ("cheap", "free", "not so very cheap")
    for time in ("soon", "on the day after the order")
]


@pytest.fixture(scope="module")
def app():
    with App({}) as served:
        yield served


@pytest.mark.parametrize(
    ("scorer", "options"),
    [
        ("groundedness", {}),
        ("toxicity", {}),
        ("cosine", {"embedder": "builtin"}),
        ("cosine", {"embedder": "multilingual"}),
    ],
)
def test_score_is_identical_in_a_batch_and_alone(app, scorer, options):
    def evaluate(cases, **fields):
        return app.evaluate("cases", cases=cases, scorers=[{"type": scorer}], **options, **fields)

    for case in CASES:
        comparison = evaluate(CASES, baseline=evaluate([case]))["comparison"]
        assert comparison["cases"]["paired"] == 1
        assert (comparison["worse"]["total"], comparison["better"]["total"]) == (0, 0)
