from benchmarks.gate import make_flip_sampler, simulate_gate


def test_early_stopping_reduces_calls():
    assert simulate_gate(make_flip_sampler(0.10), 2000, 30, stop_early=True)["calls"] <= 200
    assert (
        simulate_gate(make_flip_sampler(0.02, 0.02), 2000, 60, stop_early=True)["calls"] <= 2000 / 3
    )


def test_regression_equal_to_margin_rarely_passes():
    assert simulate_gate(make_flip_sampler(0.03), 30, 100)["pass"] == 0
    assert simulate_gate(make_flip_sampler(0.03), 120, 1000, stop_early=True)["pass"] <= 0.05


def test_false_fail_rate_does_not_grow_with_rule_count():
    assert simulate_gate(make_flip_sampler(0.1, 0.1), 100, 300, rules=5)["fail"] <= 0.05
