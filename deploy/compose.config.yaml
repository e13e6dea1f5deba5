# The service's configuration under compose.yaml. Add your own models, monitors and probes.
prometheus_url: http://prometheus:9090 # for canaries
probes:
  smoke: {kind: trivia, source: starter, amount: 20}
monitors:
  support:
    labels: [prompt_version]
    scorers:
      - {type: contains, name: polite, value: please, ignore_case: true}
      - {type: length}
