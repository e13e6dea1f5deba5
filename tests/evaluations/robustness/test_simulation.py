from benchmarks.robustness import simulate_detection_rates


def test_false_positive_rate_is_controlled_for_equal_templates():
    different, detected, covered = simulate_detection_rates(0.05, [0.15, 0.15], runs=40)
    assert different <= 0.05
    assert min(detected, covered) >= 0.95
