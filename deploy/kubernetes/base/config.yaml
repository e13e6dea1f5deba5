# Replicas and workers read the same file. Keys go in the secret `driftgauge`.
# `openai/<model>` works once that holds OPENAI_API_KEY.
models: {}
# prometheus_url: http://prometheus-operated.monitoring:9090 # for canaries
probes:
  smoke: {kind: trivia, source: starter, amount: 20}
