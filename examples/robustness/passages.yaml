# Does the built-in model's answer depend on the order of its passages, or on the prompt's format?
#   driftgauge run examples/robustness/passages.yaml --html report.html
# The huts are invented. Each case has four passages, and the needed one comes first.
evaluations:
  openings:
    kind: robustness
    model: local
    template: |-
      Passages:
      {contexts}
      Question: {input}
      Instruction: Answer with the month alone.
    params: {max_tokens: 60, stop: [".", "\n"]}
    cases: openings.jsonl
    kinds: [context_order, format]
    variants_per_kind: 5
    repeats: 1
    metrics: []
    scorers:
      - {type: contains, name: right}
