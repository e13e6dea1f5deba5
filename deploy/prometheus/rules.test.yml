# promtool test rules deploy/prometheus/rules.test.yml
# Values are one a minute. `0+60x180` counts up by 60, 180 times; `_x5` is five missed scrapes.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a fall of half a standard deviation fires within 15 minutes, and ends after the repair
    interval: 1m
    input_series:
      - series: 'driftgauge_monitor_score_ratio_sum{monitor="m", scorer="s"}'
        values: 0+54x180 9765+45x19 10674+54x179
      - series: 'driftgauge_monitor_score_squares_total{monitor="m", scorer="s"}'
        values: 0+54x180 9765+45x19 10674+54x179
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="0"}'
        values: 0+6x180 1095+15x19 1386+6x179
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="+Inf"}'
        values: 0+60x180 10860+60x19 12060+60x179
    promql_expr_test:
      - eval_time: 180m
        expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 195m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeMeanShift"}', value: 1}]
      - eval_time: 215m
        expr: *firing
        exp_samples: []
      - eval_time: 330m
        expr: *firing
        exp_samples: []

  - name: a rise pages nobody
    interval: 1m
    input_series:
      - series: 'driftgauge_monitor_score_ratio_sum{monitor="m", scorer="s"}'
        values: 0+45x180 8154+54x19
      - series: 'driftgauge_monitor_score_squares_total{monitor="m", scorer="s"}'
        values: 0+45x180 8154+54x19
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="0"}'
        values: 0+15x180 2706+6x19
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="+Inf"}'
        values: 0+60x180 10860+60x19
    promql_expr_test:
      - eval_time: 200m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeMeanImproved"}', value: 1}]

  - name: a restart is no shift, and does not hide one
    interval: 1m
    input_series:
      - series: 'driftgauge_monitor_score_ratio_sum{monitor="m", scorer="s"}'
        values: 0+54x150 stale _x2 0+54x30 1665+45x4 stale _x2 0+45x20
      - series: 'driftgauge_monitor_score_squares_total{monitor="m", scorer="s"}'
        values: 0+54x150 stale _x2 0+54x30 1665+45x4 stale _x2 0+45x20
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="0"}'
        values: 0+6x150 stale _x2 0+6x30 195+15x4 stale _x2 0+15x20
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="+Inf"}'
        values: 0+60x150 stale _x2 0+60x30 1860+60x4 stale _x2 0+60x20
    promql_expr_test:
      - eval_time: 156m
        expr: *firing
        exp_samples: []
      - eval_time: 165m
        expr: *firing
        exp_samples: []
      - eval_time: 184m
        expr: *firing
        exp_samples: []
      - eval_time: 208m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeMeanShift"}', value: 1}]

  - name: a shift too small to matter stays quiet at any volume
    interval: 1m
    input_series:
      - series: 'driftgauge_monitor_score_ratio_sum{monitor="m", scorer="s"}'
        values: 0+54000x180 9.7728e+06+52800x29
      - series: 'driftgauge_monitor_score_squares_total{monitor="m", scorer="s"}'
        values: 0+54000x180 9.7728e+06+52800x29
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="0"}'
        values: 0+6000x180 1.0872e+06+7200x29
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="+Inf"}'
        values: 0+60000x180 1.086e+07+60000x29
    promql_expr_test:
      - eval_time: 195m
        expr: *firing
        exp_samples: []
      - eval_time: 210m
        expr: *firing
        exp_samples: []

  - name: one bad conversation at low traffic stays quiet
    interval: 1m
    input_series:
      - series: 'driftgauge_monitor_score_ratio_sum{monitor="m", scorer="s"}'
        values: 0+3x180 540+0x0 543+3x29
      - series: 'driftgauge_monitor_score_squares_total{monitor="m", scorer="s"}'
        values: 0+3x180 540+0x0 543+3x29
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="0"}'
        values: 0+0x180 10+10x0 10+0x29
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="+Inf"}'
        values: 0+3x180 550+10x0 553+3x29
    promql_expr_test:
      - eval_time: 185m
        expr: *firing
        exp_samples: []
      - eval_time: 190m
        expr: *firing
        exp_samples: []
      - eval_time: 210m
        expr: *firing
        exp_samples: []

  - name: a collapse at one score a minute fires
    interval: 1m
    input_series:
      - series: 'driftgauge_monitor_score_ratio_sum{monitor="m", scorer="s"}'
        values: 0+0.9x400 360+0x129
      - series: 'driftgauge_monitor_score_squares_total{monitor="m", scorer="s"}'
        values: 0+0.9x400 360+0x129
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="0"}'
        values: 0+0.1x400 41+1x129
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="+Inf"}'
        values: 0+1x400 401+1x129
    promql_expr_test:
      - eval_time: 410m
        expr: *firing
        exp_samples: []
      - eval_time: 530m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeMeanShift"}', value: 1}]

  - name: a new shape with the same mean
    interval: 1m
    input_series:
      - series: 'driftgauge_monitor_score_ratio_sum{monitor="m", scorer="s"}'
        values: 0+30x180 5430+30x19
      - series: 'driftgauge_monitor_score_squares_total{monitor="m", scorer="s"}'
        values: 0+18x180 3270+30x19
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="0"}'
        values: 0+6x180 1110+30x19
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="0.5"}'
        values: 0+54x180 9750+30x19
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="+Inf"}'
        values: 0+60x180 10860+60x19
    promql_expr_test:
      - eval_time: 180m
        expr: *firing
        exp_samples: []
      - eval_time: 195m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeDistributionShift"}', value: 1}]

  - name: a mean under the floor, across a restart
    interval: 1m
    input_series:
      - series: 'driftgauge_monitor_floor_ratio{monitor="m", scorer="s"}'
        values: 0.8x300
      - series: 'driftgauge_monitor_score_ratio_sum{monitor="m", scorer="s"}'
        values: 0+45x20 stale _x2 0+45x20
      - series: 'driftgauge_monitor_score_squares_total{monitor="m", scorer="s"}'
        values: 0+45x20 stale _x2 0+45x20
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="0"}'
        values: 0+15x20 stale _x2 0+15x20
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="+Inf"}'
        values: 0+60x20 stale _x2 0+60x20
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples: []
      - eval_time: 22m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeBelowFloor"}', value: 1}]
      - eval_time: 40m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeBelowFloor"}', value: 1}]

  - name: a mean above the floor
    interval: 1m
    input_series:
      - series: 'driftgauge_monitor_floor_ratio{monitor="m", scorer="s"}'
        values: 0.8x300
      - series: 'driftgauge_monitor_score_ratio_sum{monitor="m", scorer="s"}'
        values: 0+54x40
      - series: 'driftgauge_monitor_score_squares_total{monitor="m", scorer="s"}'
        values: 0+54x40
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="0"}'
        values: 0+6x40
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="+Inf"}'
        values: 0+60x40
    promql_expr_test:
      - eval_time: 40m
        expr: *firing
        exp_samples: []

  - name: too few scores to hold against the floor
    interval: 1m
    input_series:
      - series: 'driftgauge_monitor_floor_ratio{monitor="m", scorer="s"}'
        values: 0.8x300
      - series: 'driftgauge_monitor_score_ratio_sum{monitor="m", scorer="s"}'
        values: 0+0x200
      - series: 'driftgauge_monitor_score_squares_total{monitor="m", scorer="s"}'
        values: 0+0x200
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="0"}'
        values: 0+0.2x200
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="+Inf"}'
        values: 0+0.2x200
    promql_expr_test:
      - eval_time: 200m
        expr: *firing
        exp_samples: []

  - name: a judge that starts to fail, across a restart
    interval: 1m
    input_series:
      - series: 'driftgauge_monitor_score_ratio_count{monitor="m", scorer="s"}'
        values: 0+10x40 400+0x9 stale _x2 0+0x10
      - series: 'driftgauge_monitor_unscored_total{monitor="m", scorer="s", reason="timeout"}'
        values: 0+0.5x40 30+10x9 stale _x2 0+10x10
    promql_expr_test:
      - eval_time: 40m
        expr: *firing
        exp_samples: []
      - eval_time: 52m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeUnscored"}', value: 1}]
      - eval_time: 60m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeUnscored"}', value: 1}]

  - name: a few failures at low traffic, and scores that were not sampled
    interval: 1m
    input_series:
      - series: 'driftgauge_monitor_score_ratio_count{monitor="m", scorer="s"}'
        values: 0+0.2x200
      - series: 'driftgauge_monitor_unscored_total{monitor="m", scorer="s", reason="timeout"}'
        values: 0+0.1x200
      - series: 'driftgauge_monitor_skipped_total{monitor="m", scorer="s", reason="not_sampled"}'
        values: 0+50x200
    promql_expr_test:
      - eval_time: 200m
        expr: *firing
        exp_samples: []

  - name: a cap that is reached hour after hour
    interval: 1m
    input_series:
      - series: 'driftgauge_monitor_score_ratio_count{monitor="m", scorer="s"}'
        values: 0+10x150
      - series: 'driftgauge_monitor_skipped_total{monitor="m", scorer="s", reason="budget"}'
        values: 0+5x60 stale _x2 0+5x90
    promql_expr_test:
      - eval_time: 60m
        expr: *firing
        exp_samples: []
      - eval_time: 150m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeCapReached"}', value: 1}]

  - name: a busy monitor falls silent, and stays so until traffic returns
    interval: 1m
    input_series:
      - series: 'driftgauge_monitor_observations_total{monitor="m"}'
        values: 0+10x60 stale _x2 0+10x60 600+0x4 stale _x2 0+0x150 10+10x9
      - series: 'driftgauge_monitor_observations_total{monitor="default"}' # replaced by m
        values: 0+10x80 800+0x210
    promql_expr_test:
      - eval_time: 70m
        expr: *firing
        exp_samples: []
      - eval_time: 140m
        expr: *firing
        exp_samples: []
      - eval_time: 160m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeSilent"}', value: 1}]
      - eval_time: 280m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeSilent"}', value: 1}]
      - eval_time: 290m
        expr: *firing
        exp_samples: []

  - name: a quiet monitor is silent only after a day
    interval: 5m
    input_series:
      - series: 'driftgauge_monitor_observations_total{monitor="m"}'
        values: 0+1x10 10+0x299
    promql_expr_test:
      - eval_time: 12h
        expr: *firing
        exp_samples: []
      - eval_time: 25h30m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeSilent"}', value: 1}]

  - name: one replica of two is down, then both
    interval: 1m
    input_series:
      - series: 'up{job="driftgauge", instance="a"}'
        values: 0x40
      - series: 'up{job="driftgauge", instance="b"}'
        values: 1x10 0x2 1x5 0x20
    promql_expr_test:
      - eval_time: 14m
        expr: *firing
        exp_samples: []
      - eval_time: 30m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeDown"}', value: 1}]

  - name: every replica leaves service discovery
    interval: 1m
    input_series:
      - series: 'up{job="evaluator"}'
        values: 1x10 stale
      - series: 'driftgauge_requests_total{job="evaluator"}'
        values: 0+1x10 stale
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples: []
      - eval_time: 20m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeDown"}', value: 1}]

  - name: a canary dips within its interval, then falls past it, with a failed probe between
    interval: 1m
    input_series:
      - series: 'driftgauge_probe_score_ratio{module="smoke", target="prod", metric="accuracy", better="higher"}'
        values: 0.9x60 0.8x20 0.5x5 stale _x2 0.5x10
      - series: 'driftgauge_probe_score_low_ratio{module="smoke", target="prod", metric="accuracy", better="higher"}'
        values: 0.7x60 0.58x20 0.3x5 stale _x2 0.3x10
      - series: 'driftgauge_probe_score_high_ratio{module="smoke", target="prod", metric="accuracy", better="higher"}'
        values: 0.97x60 0.92x20 0.7x5 stale _x2 0.7x10
    promql_expr_test:
      - eval_time: 80m
        expr: *firing
        exp_samples: []
      - eval_time: 94m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeCanaryFell"}', value: 1}]

  - name: a canary where lower is better improves, then worsens
    interval: 1m
    input_series:
      - series: 'driftgauge_probe_score_ratio{module="smoke", target="prod", metric="flip_rate", better="lower"}'
        values: 0.3x60 0x20 0.7x20
      - series: 'driftgauge_probe_score_low_ratio{module="smoke", target="prod", metric="flip_rate", better="lower"}'
        values: 0.2x60 0x20 0.6x20
      - series: 'driftgauge_probe_score_high_ratio{module="smoke", target="prod", metric="flip_rate", better="lower"}'
        values: 0.4x60 0.1x20 0.8x20
    promql_expr_test:
      - eval_time: 80m
        expr: *firing
        exp_samples: []
      - eval_time: 95m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeCanaryFell"}', value: 1}]

  - name: the version is the same after an outage, then changes
    interval: 1m
    input_series:
      - series: 'driftgauge_probe_model_info{module="smoke", target="prod", version="v1"}'
        values: 1x60 stale _x30 1x60 stale
      - series: 'driftgauge_probe_model_info{module="smoke", target="prod", version="v2"}'
        values: _x155 1x90
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples: []
      - eval_time: 100m
        expr: *firing
        exp_samples: []
      - eval_time: 160m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeModelChanged"}', value: 1}]
      - eval_time: 240m
        expr: *firing
        exp_samples: []

  - name: a probe fails once, then for good
    interval: 1m
    input_series:
      - series: 'driftgauge_probe_success{module="smoke", target="prod"}'
        values: 1x20 0x2 1x20 0x10 stale _x2 0x20
    promql_expr_test:
      - eval_time: 30m
        expr: *firing
        exp_samples: []
      - eval_time: 70m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeProbeFailing"}', value: 1}]

  - name: refusals fall from 40% to none
    interval: 1m
    input_series:
      - series: 'driftgauge_monitor_scorer_info{monitor="m", scorer="s", better="lower"}'
        values: 1x300
      - series: 'driftgauge_monitor_score_ratio_sum{monitor="m", scorer="s"}'
        values: 0+24x60 1440+0x29
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="+Inf"}'
        values: 0+60x90
    promql_expr_test:
      - eval_time: 80m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeMeanImproved"}', value: 1}]
    alert_rule_test:
      - eval_time: 80m
        alertname: DriftgaugeMeanImproved
        exp_alerts:
          - exp_labels: {monitor: m, scorer: s, severity: info}
            exp_annotations:
              summary: The mean of s in m fell from 0.396 to 0.
              runbook_url: docs/monitoring.md#alerts

  - name: refusals rise for one label value, which the page names
    interval: 1m
    input_series:
      - series: 'driftgauge_monitor_scorer_info{monitor="m", scorer="s", better="lower"}'
        values: 1x300
      - series: 'driftgauge_monitor_score_ratio_sum{monitor="m", scorer="s", v="a"}'
        values: 0+0x90
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", v="a", le="+Inf"}'
        values: 0+2400x90
      - series: 'driftgauge_monitor_score_ratio_sum{monitor="m", scorer="s", v="b"}'
        values: 0+0x60 30+30x29
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", v="b", le="+Inf"}'
        values: 0+60x90
    alert_rule_test:
      - eval_time: 80m
        alertname: DriftgaugeMeanShift
        exp_alerts:
          - exp_labels: {monitor: m, scorer: s, severity: critical, per: value, v: b}
            exp_annotations:
              summary: The mean of s in m for v=b rose from 0.00513 to 0.5.
              runbook_url: docs/monitoring.md#alerts

  - name: a score that has no better direction moves
    interval: 1m
    input_series:
      - series: 'driftgauge_monitor_scorer_info{monitor="m", scorer="s", better="neither"}'
        values: 1x300
      - series: 'driftgauge_monitor_score_ratio_sum{monitor="m", scorer="s"}'
        values: 0+54x60 3246+6x29
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="+Inf"}'
        values: 0+60x90
    promql_expr_test:
      - eval_time: 80m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeMeanMoved"}', value: 1}]

  - name: a label value with 2.5% of the traffic fails everything, under a floor
    interval: 1m
    input_series:
      - series: 'driftgauge_monitor_floor_ratio{monitor="m", scorer="s"}'
        values: 0.9x300
      - series: 'driftgauge_monitor_score_ratio_sum{monitor="m", scorer="s", v="a"}'
        values: 0+58x90
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", v="a", le="+Inf"}'
        values: 0+58.5x90
      - series: 'driftgauge_monitor_score_ratio_sum{monitor="m", scorer="s", v="b"}'
        values: 0+0x90
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", v="b", le="+Inf"}'
        values: 0+1.5x90
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples: []
      - eval_time: 70m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeBelowFloor"}', value: 1}, {labels: '{alertname="DriftgaugeNewValueWorse"}', value: 1}]
    alert_rule_test:
      - eval_time: 70m
        alertname: DriftgaugeBelowFloor
        exp_alerts:
          - exp_labels: {monitor: m, scorer: s, severity: critical, per: value, v: b}
            exp_annotations:
              summary: The mean of s in m for v=b is 0, under its floor.
              runbook_url: docs/monitoring.md#alerts

  - name: a canary refuses everything, and no limit is set
    interval: 1m
    input_series:
      - series: 'driftgauge_monitor_scorer_info{monitor="m", scorer="s", better="lower"}'
        values: 1x300
      - series: 'driftgauge_monitor_score_ratio_sum{monitor="m", scorer="s", v="old"}'
        values: 0+6x60
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", v="old", le="+Inf"}'
        values: 0+600x60
      - series: 'driftgauge_monitor_score_ratio_sum{monitor="m", scorer="s", v="new"}'
        values: _x30 0+10x30
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", v="new", le="+Inf"}'
        values: _x30 0+10x30
    promql_expr_test:
      - eval_time: 30m
        expr: *firing
        exp_samples: []
    alert_rule_test:
      - eval_time: 45m
        alertname: DriftgaugeNewValueWorse
        exp_alerts:
          - exp_labels: {monitor: m, scorer: s, severity: critical, per: value, v: new}
            exp_annotations:
              summary: The mean of s in m for v=new is 1, over 0.2 worse than for the other values.
              runbook_url: docs/monitoring.md#alerts

  - name: a mean over the ceiling
    interval: 1m
    input_series:
      - series: 'driftgauge_monitor_scorer_info{monitor="m", scorer="s", better="lower"}'
        values: 1x300
      - series: 'driftgauge_monitor_ceiling_ratio{monitor="m", scorer="s"}'
        values: 0.05x300
      - series: 'driftgauge_monitor_score_ratio_sum{monitor="m", scorer="s"}'
        values: 0+6x40
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="+Inf"}'
        values: 0+60x40
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples: []
      - eval_time: 30m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeAboveCeiling"}', value: 1}]

  - name: a length gains bounds, and every rule goes on
    interval: 1m
    input_series:
      - series: 'driftgauge_monitor_value_sum{monitor="m", scorer="s"}'
        values: 0+30000x40 stale
      - series: 'driftgauge_monitor_value_count{monitor="m", scorer="s"}'
        values: 0+60x40 stale
      - series: 'driftgauge_monitor_value_bucket{monitor="m", scorer="s", le="+Inf"}'
        values: 0+60x40 stale
      - series: 'driftgauge_monitor_score_squares_total{monitor="m", scorer="s"}'
        values: 0+16000000x40 0+60x40
      - series: 'driftgauge_monitor_score_ratio_sum{monitor="m", scorer="s"}'
        values: _x41 0+60x40
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="s", le="+Inf"}'
        values: _x41 0+60x40
      - series: 'driftgauge_monitor_score_ratio_count{monitor="m", scorer="s"}'
        values: _x41 0+60x40
      - series: 'driftgauge_monitor_floor_ratio{monitor="m", scorer="t"}'
        values: 0.9x300
      - series: 'driftgauge_monitor_score_ratio_sum{monitor="m", scorer="t"}'
        values: 0+30x90
      - series: 'driftgauge_monitor_score_ratio_bucket{monitor="m", scorer="t", le="+Inf"}'
        values: 0+60x90
    promql_expr_test:
      - eval_time: 45m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeBelowFloor"}', value: 1}]
      - eval_time: 75m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeBelowFloor"}', value: 1}]

  - name: every post is refused, so a monitor never gets data
    interval: 1m
    input_series:
      - series: 'driftgauge_requests_total{route="/v1/observations", status="422"}'
        values: 0+1x90
      - series: 'up'
        values: 1x90
      - series: 'driftgauge_monitor_observations_total{monitor="m"}'
        values: 0x90
      - series: 'driftgauge_monitor_observations_total{monitor="default"}'
        values: 0x90
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples: []
      - eval_time: 30m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeRefused"}', value: 1}]
      - eval_time: 70m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeRefused"}', value: 1}, {labels: '{alertname="DriftgaugeNeverFed"}', value: 1}]

  - name: a fifth of the rows are rejected
    interval: 1m
    input_series:
      - series: 'driftgauge_monitor_rejected_total{monitor="m"}'
        values: 0+2x40
      - series: 'driftgauge_monitor_observations_total{monitor="m"}'
        values: 0+8x40
    promql_expr_test:
      - eval_time: 30m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeRefused"}', value: 1}]

  - name: spans have no text, and then it arrives as logs
    interval: 1m
    input_series:
      - series: 'driftgauge_monitor_without_text_total{monitor="m"}'
        values: 0+5x40
      - series: 'driftgauge_monitor_score_ratio_count{monitor="m", scorer="s"}'
        values: 0x20 5+5x19
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftgaugeNoText"}', value: 1}]
      - eval_time: 25m
        expr: *firing
        exp_samples: []
