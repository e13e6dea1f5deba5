# Does the built-in model route a ticket differently when only the prompt's format changes?
#   driftgauge run examples/robustness/formats.yaml --html report.html
# The tickets are invented and model-labelled.
evaluations:
  tickets:
    kind: robustness
    model: local
    template: |-
      Task: Name the team that should get the last ticket.
      Ticket: The van never came.
      Team: shipping
      Ticket: I cannot get into my account.
      Team: login
      Ticket: My bill is too high.
      Team: billing
      Ticket: {input}
      Team:
    params: {max_tokens: 40, stop: [".", "\n"]}
    cases: tickets.jsonl
    kinds: [format]
    repeats: 1
    metrics: []
    scorers:
      - {type: contains, name: right}
