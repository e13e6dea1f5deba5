evaluations:
  orders:
    kind: cases
    model: bot
    cases: cases.jsonl
    scorers:
      - {type: contains, name: right_order}
    gate:
      - {metric: right_order, max_regression: 0.1}
      - {metric: first_token_seconds, max: 2}
