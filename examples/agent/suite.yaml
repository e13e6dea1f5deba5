evaluations:
  bookings:
    kind: cases
    model: agent
    cases: cases.jsonl
    repeats: 2
    pass_k: [2]
    scorers:
      - {type: tool_calls, order: given}
    gate:
      - {metric: tool_calls_pass_all_2, max_regression: 0.1}
      - {metric: cost_usd, max_regression: "20%"}
