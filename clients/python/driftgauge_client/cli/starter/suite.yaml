# What to measure, and what must hold. Run it with:
#   driftgauge run suite.yaml --config driftgauge.yaml
evaluations:
  answers:
    kind: cases
    cases: cases.jsonl    # or a .csv or .xlsx of your own

    # As it stands, this scores the `output` that each case has recorded.
    # To ask your own application, describe it in driftgauge.yaml and remove these two #:
    # model: my-app
    # outputs: replace

    scorers:
      - {type: contains, name: correct, ignore_case: true}    # it holds the case's `reference`
      - {type: length, name: brief, unit: words, max: 40}

    gate:
      - {metric: correct, min: 0.8}
      - {metric: brief, min: 1.0}
      # To hold a release against the last one, save that with `--no-gate --out baseline.json`,
      # then run with `--baseline baseline.json` and the rule below. Ten cases can only show
      # that a drop is under 0.3. More cases allow a smaller margin, and `--dry-run` gives it.
      # - {metric: correct, max_regression: 0.3}
