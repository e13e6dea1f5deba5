import re

import numpy as np
import pytest
import yaml

from benchmarks.drift import (
    CHATS,
    DAY,
    SCORERS,
    LiveTraffic,
    count_false_alarms,
    evaluate_shift_alerts,
    simulate_alert_delays,
    solve_quality_drop,
)
from driftgauge.metrics import RATIO_BUCKETS
from tests.support.prometheus import DEPLOY, RULES, run_promtool

UNIT_TESTS = RULES.with_name("rules.test.yml")


def test_promtool_accepts_the_configuration_and_the_rules():
    run_promtool("check", "config", "--syntax-only", RULES.with_name("prometheus.yml"))
    run_promtool("check", "rules", "--lint-fatal", RULES)


def test_the_rules_pass_their_unit_tests():
    run_promtool("test", "rules", UNIT_TESTS)


def test_every_alert_is_tested_and_documented():
    names = re.findall(r"alert: (\w+)", RULES.read_text())
    assert names
    for page in (UNIT_TESTS, DEPLOY.parent / "docs" / "monitoring.md"):
        assert [name for name in names if name not in page.read_text()] == []


def test_steady_conversations_raise_no_alarm():
    assert count_false_alarms(CHATS, 3 * DAY, np.random.default_rng(0), (0.9, 0.075, 0.025)) == 0


@pytest.mark.parametrize("scorer", ["passes 90%", "rating 1-5", "cosine"])
def test_shift_of_half_a_standard_deviation_alerts_within_15_minutes(scorer):
    delays = simulate_alert_delays(LiveTraffic(1), SCORERS[scorer], 5, np.random.default_rng(0))
    assert delays.max() <= 15


def build_input_series(sums):
    """Convert per-minute `sums` to promtool input series, omitting duplicate buckets."""
    names = ["ratio_sum{%s}", *(f'ratio_bucket{{%s, le="{b}"}}' for b in (*RATIO_BUCKETS, "+Inf"))]
    columns = {}
    for name, column in zip([*names, "squares_total{%s}"], sums.cumsum(axis=0).T, strict=True):
        columns[" ".join(f"{value:.6f}" for value in column), "bucket" in name] = name
    return [
        {"series": "driftgauge_monitor_score_" + name % 'monitor="m", scorer="s"', "values": values}
        for (values, _), name in columns.items()
    ]


def test_the_simulation_runs_the_shipped_rules(tmp_path):
    scorer = SCORERS["rating 1-5"]
    sums = CHATS.simulate_minute_sums(
        scorer, 420, np.random.default_rng(0), solve_quality_drop(scorer, 1.5), drop_minute=330
    )
    sums[0] = 0  # a counter is first scraped at zero
    firing, z = evaluate_shift_alerts(sums[:, np.newaxis])
    assert not firing["DriftgaugeMeanShift"][329] and firing["DriftgaugeMeanShift"][345]

    def build_check(minute, query, expected):
        samples = [{"labels": "{}", "value": int(expected)}]
        query = f"count({query}) or vector(0)"
        return {"eval_time": f"{minute}m", "expr": query, "exp_samples": samples}

    checks = [
        build_check(
            minute, f'ALERTS{{alertname=~"{name[:14]}.*", alertstate="firing"}}', on[minute, 0]
        )
        for name, on in firing.items()
        for minute in range(420)
    ]
    # Prometheus 2 counts one more sample into a range than Prometheus 3 and the simulation do.
    for window, values in z.items():
        for minute in range(260, 420, 5):
            series, value = (
                f'driftgauge:shift:z{{of="score", window="{window}"}}',
                values[minute, 0],
            )
            checks.append(
                build_check(minute, f"abs({series} - {value}) < {0.05 + 0.03 * value}", True)
            )
    case = {"interval": "1m", "input_series": build_input_series(sums), "promql_expr_test": checks}
    (tmp_path / "test.yml").write_text(
        yaml.safe_dump({"rule_files": [str(RULES)], "tests": [case]})
    )
    run_promtool("test", "rules", tmp_path / "test.yml")
