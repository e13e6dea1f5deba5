# Written by `make manifests` from deploy/prometheus/rules.yml.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: driftgauge
spec:
  # Recording and alerting rules. docs/monitoring.md explains the method and each alert.
  #
  # The recorded series carry these labels:
  #   window  "fast" (10 minutes against the 2 hours before) or "slow" (2 hours against the day before)
  #   period  "now" or "baseline"
  #   of      "score", "square" (the score squared), or a bucket's bound (1 for a score at or under it)
  #   per     "value" for the scores that have one value of each of the monitor's labels; else absent
  #   unscaled  "true" for scores with no scale, so that a scorer which gains one starts afresh
  #
  # Links start with the external label `manual`, if you set it to where the docs folder is served.
  groups:
    # Rules in a group run in order, and each of these builds on those above it.
    - name: driftgauge-drift
      interval: 1m
      rules:
        - record: driftgauge:series:increase
          expr: |
            sum without (job, instance, pod, container, node, le) (
                 label_replace(increase(driftgauge_monitor_score_ratio_bucket[10m]), "of", "$1", "le", "(.*)")
              or label_replace(increase(driftgauge_monitor_score_ratio_sum[10m]), "of", "score", "", "")
              or label_replace(increase(driftgauge_monitor_score_squares_total[10m]), "of", "square", "", "")
                 unless on (monitor, scorer) last_over_time(driftgauge_monitor_value_sum[10m])
            )
        - record: driftgauge:series:increase
          labels: {unscaled: "true"}
          expr: |
            sum without (job, instance, pod, container, node, le) (
                 label_replace(increase(driftgauge_monitor_value_bucket[10m]), "of", "$1", "le", "(.*)")
              or label_replace(increase(driftgauge_monitor_value_sum[10m]), "of", "score", "", "")
              or label_replace(increase(driftgauge_monitor_score_squares_total[10m]), "of", "square", "", "")
                 unless on (monitor, scorer) last_over_time(driftgauge_monitor_score_ratio_sum[10m])
            )
        - record: driftgauge:scores:sum
          labels: {window: fast, period: now}
          expr: sum by (monitor, scorer, of, unscaled) (driftgauge:series:increase)
        # Only where one value does not stand for nearly all of the traffic.
        - record: driftgauge:scores:sum
          labels: {window: fast, period: now, per: value}
          expr: |
            driftgauge:series:increase{of=~"score|square|.Inf"} and ignoring (of) (
              driftgauge:series:increase{of="+Inf"} < on (monitor, scorer, unscaled) group_left
              0.99 * driftgauge:scores:sum{of="+Inf", window="fast", period="now", per=""}
            )
        # A score lies in 10 fast windows, or 120 slow ones, since one is recorded every minute.
        - record: driftgauge:scores:sum
          labels: {window: slow}
          expr: sum_over_time(driftgauge:scores:sum{window="fast", period="now"}[2h]) / 10
        - record: driftgauge:scores:sum
          labels: {period: baseline}
          expr: |
            sum_over_time(driftgauge:steady:sum{window="fast"}[2h] offset 10m) / 10
            or sum_over_time(driftgauge:steady:sum{window="slow"}[1d] offset 2h) / 120

        # Fewer than 30 scores are not judged.
        - record: driftgauge:scores:count
          expr: sum without (of) (driftgauge:scores:sum{of="+Inf"}) >= 30
        - record: driftgauge:scores:mean
          expr: driftgauge:scores:sum{of!="+Inf"} / ignoring (of) group_left driftgauge:scores:count
        - record: driftgauge:scores:variance
          expr: |
            clamp_min(
              (
                   label_replace(driftgauge:scores:mean{of="square"}, "of", "score", "", "")
                or driftgauge:scores:mean{of!="square"}
              ) - driftgauge:scores:mean ^ 2,
              0
            )

        - record: driftgauge:shift:size
          expr: driftgauge:scores:mean{period="now", of!="square"} - ignoring (period) driftgauge:scores:mean{period="baseline"}
        - record: driftgauge:shift:count
          expr: 1 / sum without (period) (1 / driftgauge:scores:count)
        # The shift in whole scores, squared, and what that would average for independent scores. The
        # variance is that of both periods mixed, so a burst of rare failures widens its own margin.
        - record: driftgauge:shift:observed
          expr: (driftgauge:shift:size * ignoring (of) group_left driftgauge:shift:count) ^ 2
        - record: driftgauge:shift:expected
          expr: |
            (avg without (period) (driftgauge:scores:variance) + driftgauge:shift:size ^ 2 / 4)
            * ignoring (of) group_left driftgauge:shift:count > 0

        # Scores are not independent. Past windows say how much more than expected their means vary.
        - record: driftgauge:past:observed
          expr: |
            sum_over_time(driftgauge:steady:observed{window="fast"}[1d] offset 10m) / 10
            or sum_over_time(driftgauge:steady:observed{window="slow"}[7d] offset 2h) / 120
            or 0 * driftgauge:shift:expected
        - record: driftgauge:past:expected
          expr: |
            sum_over_time(driftgauge:steady:expected{window="fast"}[1d] offset 10m) / 10
            or sum_over_time(driftgauge:steady:expected{window="slow"}[7d] offset 2h) / 120
            or 0 * driftgauge:shift:expected
        - record: driftgauge:past:windows
          expr: |
            count_over_time(driftgauge:steady:observed{window="fast"}[1d] offset 10m) / 10
            or count_over_time(driftgauge:steady:observed{window="slow"}[7d] offset 2h) / 120
            or 0 * driftgauge:shift:expected
        # One imagined window at 5 times stands in for a past without failures. The last factor widens
        # the margin while the past is short, much as Student's t does.
        - record: driftgauge:shift:inflation
          expr: |
            clamp_min(
                (driftgauge:past:observed + 5 * driftgauge:shift:expected)
              / (driftgauge:past:expected + driftgauge:shift:expected),
              1
            ) * (1 + 4 / (driftgauge:past:windows + 2))
        - record: driftgauge:shift:z
          expr: sqrt(driftgauge:shift:observed / (driftgauge:shift:expected * driftgauge:shift:inflation))

        # Significant, and large enough to matter: a quarter of a standard deviation and 0.005 for the
        # mean, or a tenth of all scores across a bucket's bound.
        - record: driftgauge:shift:confirmed
          expr: |
            driftgauge:shift:size and driftgauge:shift:z > 5 and (
                 abs(driftgauge:shift:size{of!="score"}) > 0.1
              or abs(driftgauge:shift:size{of="score"}) > 0.005
                   > ignoring (period) 0.25 * sqrt(driftgauge:scores:variance{period="baseline"})
            )

        # Only steady windows become history, so that an incident does not hide the next one.
        - record: driftgauge:steady:sum
          expr: |
            sum without (period) (driftgauge:scores:sum{period="now"})
            unless ignoring (of) driftgauge:shift:confirmed
        - record: driftgauge:steady:observed
          expr: driftgauge:shift:observed unless ignoring (of) driftgauge:shift:confirmed
        - record: driftgauge:steady:expected
          expr: driftgauge:shift:expected unless ignoring (of) driftgauge:shift:confirmed

        # The direction of harm: 1 for up, -1 for down, and 0 for a score such as a length. The last
        # lines are for replicas that cannot be scraped, and for those that do not export it.
        - record: driftgauge:harm:sign
          expr: |
            group by (monitor, scorer) (driftgauge_monitor_scorer_info{better="lower"})
            or -group by (monitor, scorer) (driftgauge_monitor_scorer_info{better="higher"})
            or 0 * group by (monitor, scorer) (driftgauge_monitor_scorer_info)
            or sum by (monitor, scorer) (last_over_time(driftgauge:harm:sign[10m]))
               and on (monitor, scorer) driftgauge:scores:count
            or group by (monitor, scorer) (driftgauge:scores:count{scorer=~".*_rate"})
            or -group by (monitor, scorer) (driftgauge:scores:count)
        # Both means of a shift, from the fast window if that shows it.
        - record: driftgauge:moved:mean
          expr: |
            max without (window, of, unscaled) (
              driftgauge:scores:mean{of="score", window="fast"} and ignoring (period) driftgauge:shift:confirmed
            ) or max without (window, of, unscaled) (
              driftgauge:scores:mean{of="score"} and ignoring (period) driftgauge:shift:confirmed
            )
        - record: driftgauge:moved:size
          expr: driftgauge:moved:mean{period="now"} - ignoring (period) driftgauge:moved:mean{period="baseline"}

        - alert: DriftgaugeMeanShift
          expr: driftgauge:moved:size and driftgauge:moved:size * on (monitor, scorer) group_left driftgauge:harm:sign > 0
          for: 2m
          labels: {severity: critical}
          annotations: &moved
            summary: >-
              {{ $means := printf "and ignoring (period) driftgauge:moved:size{monitor=%q, scorer=%q} == %v" $labels.monitor $labels.scorer $value -}}
              The mean of {{ $labels.scorer }} in {{ $labels.monitor }}{{ if $labels.per }} for
              {{- range $name, $text := $labels }}{{ if not (match "^(monitor|scorer|per|__name__)$" $name) }} {{ $name }}={{ $text }}{{ end }}{{ end }}{{ end }}
              {{ if gt $value 0.0 }}rose{{ else }}fell{{ end }}
              from {{ print "driftgauge:moved:mean{period='baseline'} " $means | query | first | value | printf "%.3g" }}
              to {{ print "driftgauge:moved:mean{period='now'} " $means | query | first | value | printf "%.3g" }}.
            runbook_url: &manual '{{ or $externalLabels.manual "docs" }}/monitoring.md#alerts'
        - alert: DriftgaugeMeanMoved
          expr: driftgauge:moved:size and on (monitor, scorer) driftgauge:harm:sign == 0
          for: 2m
          labels: {severity: warning}
          annotations: *moved
        - alert: DriftgaugeMeanImproved
          expr: driftgauge:moved:size and driftgauge:moved:size * on (monitor, scorer) group_left driftgauge:harm:sign < 0
          for: 2m
          labels: {severity: info}
          annotations: *moved
        - alert: DriftgaugeDistributionShift
          expr: |
            max by (monitor, scorer) (abs(driftgauge:shift:confirmed{of!="score"}))
            unless on (monitor, scorer) driftgauge:shift:confirmed{of="score", per=""}
          for: 4m
          labels: {severity: warning}
          annotations:
            summary: '{{ $value | humanizePercentage }} of the scores of {{ $labels.scorer }} in {{ $labels.monitor }} have moved, and their mean has not.'
            runbook_url: *manual

        # What the mean of each label value is held against: the monitor's limits and, for a value in
        # its first 3 hours, the mean of all other scores if those are more.
        - record: driftgauge:value:mean
          expr: sum without (period, of) (driftgauge:scores:mean{per="value", period="now", of="score", unscaled=""})
        - record: driftgauge:value:count
          expr: sum without (period) (driftgauge:scores:count{per="value", period="now", unscaled=""})
        - record: driftgauge:value:limit
          labels: {limit: floor}
          expr: 0 * driftgauge:value:mean + on (monitor, scorer) group_left max by (monitor, scorer) (driftgauge_monitor_floor_ratio)
        - record: driftgauge:value:limit
          labels: {limit: ceiling}
          expr: 0 * driftgauge:value:mean + on (monitor, scorer) group_left max by (monitor, scorer) (driftgauge_monitor_ceiling_ratio)
        - record: driftgauge:value:limit
          labels: {limit: others}
          expr: |
            (
              driftgauge:scores:sum{per="", period="now", of="score", unscaled=""}
              - on (monitor, scorer, window) group_right driftgauge:value:mean * driftgauge:value:count
            ) / (
              driftgauge:scores:count{per="", period="now", unscaled=""}
              - on (monitor, scorer, window) group_right driftgauge:value:count
              > driftgauge:value:count
            )
            unless ignoring (window) last_over_time(driftgauge:value:count{window="slow"}[7d] offset 3h)
        # A value has few scores, so its margin is 3.5 standard errors of conversations that have ten
        # identical turns, and two more such conversations.
        - record: driftgauge:value:excess
          expr: |
            driftgauge:value:mean - ignoring (limit) group_right driftgauge:value:limit
            and
            abs(driftgauge:value:mean - ignoring (limit) group_right driftgauge:value:limit)
            > 3.5 * sqrt(10 * abs(driftgauge:value:limit * (1 - driftgauge:value:limit)) / ignoring (limit) group_left driftgauge:value:count)
              + ignoring (limit) group_left 20 / driftgauge:value:count

        - alert: DriftgaugeBelowFloor
          expr: |
            driftgauge:scores:mean{window="slow", period="now", of="score", per="", unscaled=""}
            < on (monitor, scorer) max by (monitor, scorer) (driftgauge_monitor_floor_ratio)
            or min without (window) (driftgauge:value:mean and ignoring (limit) driftgauge:value:excess{limit="floor"} < 0)
          for: 15m
          labels: {severity: critical}
          annotations:
            summary: >-
              The mean of {{ $labels.scorer }} in {{ $labels.monitor }}{{ if $labels.per }} for
              {{- range $name, $text := $labels }}{{ if not (match "^(monitor|scorer|per|__name__)$" $name) }} {{ $name }}={{ $text }}{{ end }}{{ end }}{{ end }}
              is {{ printf "%.3g" $value }}, under its floor.
            runbook_url: *manual
        - alert: DriftgaugeAboveCeiling
          expr: |
            driftgauge:scores:mean{window="slow", period="now", of="score", per="", unscaled=""}
            > on (monitor, scorer) max by (monitor, scorer) (driftgauge_monitor_ceiling_ratio)
            or max without (window) (driftgauge:value:mean and ignoring (limit) driftgauge:value:excess{limit="ceiling"} > 0)
          for: 15m
          labels: {severity: critical}
          annotations:
            summary: >-
              The mean of {{ $labels.scorer }} in {{ $labels.monitor }}{{ if $labels.per }} for
              {{- range $name, $text := $labels }}{{ if not (match "^(monitor|scorer|per|__name__)$" $name) }} {{ $name }}={{ $text }}{{ end }}{{ end }}{{ end }}
              is {{ printf "%.3g" $value }}, over its ceiling.
            runbook_url: *manual
        - alert: DriftgaugeNewValueWorse
          expr: |
            avg without (window) (
              driftgauge:value:mean and ignoring (limit)
              driftgauge:value:excess{limit="others"} * on (monitor, scorer) group_left driftgauge:harm:sign > 0.2
            )
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              The mean of {{ $labels.scorer }} in {{ $labels.monitor }}{{ if $labels.per }} for
              {{- range $name, $text := $labels }}{{ if not (match "^(monitor|scorer|per|__name__)$" $name) }} {{ $name }}={{ $text }}{{ end }}{{ end }}{{ end }}
              is {{ printf "%.3g" $value }}, over 0.2 worse than for the other values.
            runbook_url: *manual

    - name: driftgauge-health
      interval: 1m
      rules:
        # Scores that were not sampled or were capped are in driftgauge_monitor_skipped_total instead.
        # Live chats have many turns that are too short to show a language.
        - record: driftgauge:unscored:increase
          expr: sum by (monitor, scorer) (increase(driftgauge_monitor_unscored_total{reason!="unknown_language"}[30m]))
        - record: driftgauge:scored:increase
          expr: |
            sum by (monitor, scorer) (
              increase(driftgauge_monitor_score_ratio_count[30m]) or increase(driftgauge_monitor_value_count[30m])
            )
        - record: driftgauge:unscored:ratio
          expr: |
            driftgauge:unscored:increase / (driftgauge:unscored:increase + driftgauge:scored:increase)
        - alert: DriftgaugeUnscored
          expr: driftgauge:unscored:ratio > 0.1 and driftgauge:unscored:increase >= 10
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: '{{ $value | humanizePercentage }} of the scores of {{ $labels.scorer }} in {{ $labels.monitor }} could not be measured.'
            runbook_url: *manual
        - alert: DriftgaugeCapReached
          expr: sum by (monitor) (increase(driftgauge_monitor_skipped_total{reason="budget"}[1h])) >= 10
          for: 2h
          labels: {severity: info}
          annotations:
            summary: '{{ $labels.monitor }} keeps reaching max_calls_per_hour.'
            runbook_url: *manual

        - record: driftgauge:observations:increase
          expr: sum by (monitor) (increase(driftgauge_monitor_observations_total[30m]))
        # A busy monitor is silent after half an hour, and a quiet one after a day. Busy means that
        # nine in ten half-hours of the past day had traffic, so quiet nights do not count. Once
        # it fires, it holds until traffic returns. `default` falls silent, and cannot be removed,
        # when its services get monitors of their own.
        - alert: DriftgaugeSilent
          expr: |
            driftgauge:observations:increase == 0 and on (monitor) (
                 quantile_over_time(0.1, driftgauge:observations:increase[1d] offset 30m) >= 30
              or max_over_time(driftgauge:observations:increase[1d]) == 0
                 and max_over_time(driftgauge:observations:increase[7d]) > 0
              or ALERTS{alertname="DriftgaugeSilent", alertstate="firing"}
            ) unless (
              driftgauge:observations:increase{monitor="default"}
              and on () max_over_time(driftgauge:observations:increase{monitor!="default"}[1d]) > 0
            )
          for: 2m
          labels: {severity: warning}
          annotations:
            summary: '{{ $labels.monitor }} has stopped receiving observations.'
            runbook_url: *manual
        - alert: DriftgaugeNeverFed
          expr: sum by (monitor) (max_over_time(driftgauge_monitor_observations_total{monitor!="default"}[7d])) == 0
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: '{{ $labels.monitor }} is configured, and has had no observation.'
            runbook_url: *manual
        - alert: DriftgaugeRefused
          expr: |
            sum by (route) (increase(driftgauge_requests_total{route=~"/v1/(observations|traces|logs)", status=~"[45].."}[15m]))
            / sum by (route) (increase(driftgauge_requests_total[15m])) > 0.1
            or sum by (monitor) (increase(driftgauge_monitor_rejected_total[15m])) / (
                sum by (monitor) (increase(driftgauge_monitor_rejected_total[15m]))
              + sum by (monitor) (increase(driftgauge_monitor_observations_total[15m]))
            ) > 0.1
          for: 20m
          labels: {severity: warning}
          annotations:
            summary: '{{ $value | humanizePercentage }} of what is sent to {{ or $labels.route $labels.monitor }} is refused.'
            runbook_url: *manual
        - alert: DriftgaugeNoText
          expr: |
            sum by (monitor) (increase(driftgauge_monitor_without_text_total[30m])) >= 10
            unless on (monitor) driftgauge:scored:increase > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: 'The model calls that reach {{ $labels.monitor }} have no text to score.'
            runbook_url: *manual
        # The second line is for replicas that have left service discovery, and so have no `up`.
        - alert: DriftgaugeDown
          expr: |
            max by (job) (up{job=~"driftgauge.*"}) == 0
            or group by (job) (last_over_time(driftgauge_requests_total[1d])) unless on (job) up == 1
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: 'Prometheus can scrape no target of the job {{ $labels.job }}.'
            runbook_url: *manual

    - name: driftgauge-probes
      interval: 1m
      rules:
        # The whole interval must be worse than the usual score, by 0.02 or more.
        - alert: DriftgaugeCanaryFell
          expr: |
            last_over_time(driftgauge_probe_score_high_ratio{better="higher"}[10m])
              < avg_over_time(driftgauge_probe_score_ratio[1d] offset 30m) - 0.02
            or last_over_time(driftgauge_probe_score_low_ratio{better="lower"}[10m])
              > avg_over_time(driftgauge_probe_score_ratio[1d] offset 30m) + 0.02
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: '{{ $labels.target }} has got worse at {{ $labels.metric }} in the probe {{ $labels.module }}.'
            runbook_url: *manual
        # Versions that take turns behind one name are each reported once.
        - alert: DriftgaugeModelChanged
          expr: |
            max by (target, version) (last_over_time(driftgauge_probe_model_info[10m]))
            unless on (target, version) last_over_time(driftgauge_probe_model_info[1d] offset 1h)
            and on (target) last_over_time(driftgauge_probe_model_info[1d] offset 1h)
          labels: {severity: warning}
          annotations:
            summary: '{{ $labels.target }} now answers as {{ $labels.version }}.'
            runbook_url: *manual
        - alert: DriftgaugeProbeFailing
          expr: max_over_time(driftgauge_probe_success[10m]) == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: 'The probe {{ $labels.module }} cannot measure {{ $labels.target }}.'
            runbook_url: *manual
