import pytest

from tests.support.fake_openai import FakeOpenAI


def post_similarity(app, *pairs, status=200, **options):
    pairs = [{"reference": reference, "candidate": candidate} for reference, candidate in pairs]
    return app.post_expecting("/v1/similarity", {"pairs": pairs, **options}, status)


def test_each_pair_gets_a_number_or_a_reason(serve):
    reply = post_similarity(
        serve(),
        ("The film was good.", "The movie was great."),
        ("Same", "Same"),
        ("", "Hello"),
        ("Tokyo", "东京是日本的首都。"),
        embedder="builtin",
    )
    close, same, empty, foreign = reply["results"]
    assert 0.8 < close["cosine"] < 0.95
    assert same == {"ioo": 1, "cosine": 1, "unscored": {}}
    assert (empty["ioo"], empty["cosine"]) == (None, None)
    assert empty["unscored"] == {"ioo": "empty_reference", "cosine": "empty_text"}
    assert (foreign["ioo"], foreign["cosine"]) == (0, None)
    assert "multilingual" in foreign["error"]
    mean = reply["metrics"]["cosine"]
    assert (mean["n"], mean["unscored"]) == (2, 2)
    assert mean["low"] < mean["value"] == pytest.approx((close["cosine"] + 1) / 2)


def test_overlaps_and_a_diff_in_code_points(serve):
    reply = post_similarity(
        serve(), ("😀 a cat", "😀 a cut"), metrics=["ioo", "ioo_words"], diff=True
    )
    (result,) = reply["results"]
    assert (result["ioo"], result["ioo_words"]) == (6 / 7, 2 / 3)
    spans = [(s["op"], s["reference_start"], s["candidate_end"]) for s in result["diff"]]
    assert spans == [("equal", 0, 5), ("replace", 5, 6), ("equal", 6, 7)]


def test_pairs_of_one_reference_are_one_unit(serve):
    mean = post_similarity(serve(), ("ab", "a"), ("ab", "b"), ("c", "c"), metrics=["ioo"])[
        "metrics"
    ]
    assert (mean["ioo"]["n"], mean["ioo"]["units"]) == (3, 2)


def test_a_configured_embedder_keeps_pairs_in_order(serve):
    with FakeOpenAI(embed=lambda text: [3, 4] if text == "b" else [1, 0]) as remote:
        app = serve(embedders={"own": {"provider": "openai", "model": "m", "base_url": remote.url}})
        reply = post_similarity(app, *[("a", "b"), ("a", "c"), ("b", "b")] * 400, embedder="own")
    assert [r["cosine"] for r in reply["results"]] == pytest.approx([0.6, 1, 1] * 400)


def test_scores_reach_prometheus(serve):
    app, labels = serve(), {"evaluation": "similarity", "metric": "ioo"}
    before = app.sum_metric_samples("driftgauge_score_ratio_sum", **labels)
    post_similarity(app, ("abcd", "a"), metrics=["ioo"])
    assert app.sum_metric_samples("driftgauge_score_ratio_sum", **labels) == pytest.approx(
        before + 0.25
    )


def test_a_pair_that_is_too_long_leaves_the_others_scored(serve):
    long_pair = ("a" * 200_000, "b" * 200_000)
    long, short = post_similarity(serve(), long_pair, ("a", "a"), metrics=["ioo"], diff=True)[
        "results"
    ]
    assert long["unscored"] == {"ioo": "too_long", "diff": "too_long"}
    assert (long["ioo"], long["diff"], short["ioo"]) == (None, None, 1)


@pytest.mark.parametrize(
    ("count", "options", "cause"),
    [
        (21, {"metrics": ["ioo"]}, "products"),
        (6, {"metrics": ["ioo"], "diff": True}, "diff"),
        (21, {"metrics": ["cosine"]}, "built-in embedder"),
        (1, {"embedder": "multilingal"}, "Did you mean 'multilingual'"),
    ],
)
def test_validation_errors_name_the_cause(serve, count, options, cause):
    pairs = [("a" * 100_000, "b" * 100_000)] * count
    assert cause in post_similarity(serve(), *pairs, status=422, **options)["detail"]
