import numpy as np
import pytest
from scipy import stats

from benchmarks.drift import SAMPLES, simulate_drift_rate
from driftgauge.stats.drift import measure_label_drift, measure_number_drift
from tests.support.fake_openai import FakeOpenAI, FakeReply

PETS = [f"my {a} {b} sleeps on the sofa all day" for a in ("old", "big", "shy") for b in "ABCDEFGH"]
BANKS = [f"interest rates rose again in quarter {n} said analysts" for n in range(24)]


@pytest.mark.parametrize("name", SAMPLES)
def test_samples_of_one_distribution_rarely_drift_and_different_ones_do(name):
    random = np.random.default_rng(0)
    for sizes in [(5, 5), (8, 120), (60, 60)]:
        assert simulate_drift_rate(name, sizes, 0, 100, random) <= 0.05
    assert simulate_drift_rate(name, (100, 100), 1, 3, random) == 1


def test_p_values_are_uniform_without_drift():
    random = np.random.default_rng(1)
    p = [measure_number_drift(*random.normal(size=(2, 40)), seed).p_value for seed in range(300)]
    assert stats.kstest(p, "uniform").pvalue > 0.01


def test_drift_statistics_match_scipy():
    random = np.random.default_rng(2)
    a, b = random.normal(size=40), random.normal(0.4, size=50)
    assert measure_number_drift(a, b).effect_size == pytest.approx(stats.ks_2samp(a, b).statistic)
    drift = measure_label_drift(["a"] * 20 + ["b"] * 10, ["a"] * 10 + ["b"] * 20)
    assert drift.effect_size == pytest.approx(1 / 3)
    assert drift.p_value == pytest.approx(stats.fisher_exact([[20, 10], [10, 20]]).pvalue, rel=0.4)


def test_detects_rare_failures_among_tied_values():
    failures = np.linspace(0, 0.9, 150)
    assert measure_number_drift([1] * 20_000, [1] * 19_850 + [*failures]).has_drifted(0.01, 0.005)


def test_detects_many_new_labels():
    assert measure_label_drift(["a", "b"] * 50, ["a", "b"] * 25 + [*range(50)]).has_drifted(
        0.01, 0.05
    )


@pytest.fixture
def post_drift(serve, stack):
    def build_embedding_reply(body):
        return FakeReply(status=401) if "locked" in body["input"][0] else ""

    embedder = stack.enter_context(FakeOpenAI(embedding=build_embedding_reply))
    app = serve(embedders={"words": embedder.build_config(max_retries=0)})

    def post_samples(reference, current, status=200, **options):
        body = {"reference": reference, "current": current, "embedder": "words", **options}
        return app.post_expecting("/v1/drift", body, status)

    return post_samples


@pytest.mark.parametrize("value", [0, 1e300, True, "yes", "the same long answer, every time"])
def test_constant_samples_do_not_drift(post_drift, value):
    reply = post_drift([value] * 30, [value] * 50)
    assert (reply["drifted"], reply["p_value"], reply["effect_size"]) == (False, 1, 0)


def test_significant_effect_below_min_effect_is_not_drift(post_drift):
    random = np.random.default_rng(3)
    samples = random.normal(0, 1, 100_000).tolist(), random.normal(0.05, 1, 100_000).tolist()
    reply = post_drift(*samples)
    assert reply["p_value"] < 0.001 and not reply["drifted"]
    assert post_drift(*samples, min_effect=0.01)["drifted"]


def test_label_drift_lists_the_changed_labels(post_drift):
    reply = post_drift(["ok"] * 90 + ["odd"] * 10, ["ok"] * 60 + ["odd"] * 5 + ["refused"] * 35)
    assert (reply["kind"], reply["drifted"]) == ("labels", True)
    assert reply["labels"][0] == {"label": "refused", "reference": 0, "current": 0.35}


def test_text_drift_lists_novel_examples(post_drift):
    assert not post_drift(PETS[::2], PETS[1::2] + PETS[:6:2])["drifted"]
    reply = post_drift(PETS, PETS[:12] + BANKS[:12])
    assert (reply["kind"], reply["drifted"]) == ("texts", True)
    assert all(e["text"] == BANKS[e["index"] - 12] for e in reply["examples"])


def test_embedder_failure_returns_502(post_drift):
    assert "embedded" in post_drift(["locked"], ["locked out"], 502, kind="texts")["detail"]


def test_small_samples_add_a_note(post_drift):
    reply = post_drift([1, 2], [8, 9])
    assert not reply["drifted"] and "too small" in reply["notes"][0]


@pytest.mark.parametrize(
    ("reference", "current", "options"),
    [
        ([], [1], {}),
        ([1], [None], {}),
        ([1], [[1]], {}),
        ([1], ["a"], {}),
        (["a"], ["b"], {"kind": "numbers"}),
        ([1] * 100_001, [1], {}),
        (["a"] * 2_001, ["b"], {"kind": "texts"}),
    ],
)
def test_rejects_invalid_samples(post_drift, reference, current, options):
    post_drift(reference, current, 422, **options)


@pytest.mark.parametrize(("good", "bad"), [(0, 1), (False, True), ("ok", "failed")])
def test_a_rare_failure_that_grows_fivefold_has_drifted(serve, good, bad):
    def detect_drift(before, after, n=1000, **options):
        samples = [[bad] * failed + [good] * (n - failed) for failed in (before, after)]
        body = {"reference": samples[0], "current": samples[1], **options}
        reply = app.post_expecting("/v1/drift", body)
        return reply["drifted"], reply["direction"]

    app = serve()
    assert detect_drift(10, 50) == (True, "up")
    assert detect_drift(50, 10) == (True, "down")
    assert detect_drift(10, 50, min_effect=0.05) == (False, None)
    assert detect_drift(500, 650, n=50_000) == (False, None)
