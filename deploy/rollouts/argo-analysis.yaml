# An analysis step for Argo Rollouts 1.8 or later. It asks every minute, ends at the first pass or
# fail, and pauses the rollout after an hour without either. In a Rollout's steps:
#
#   - setWeight: 5
#   - analysis:
#       templates: [{templateName: driftgauge-canary}]
#       args:
#         - {name: labels, value: '{"service_name": "support"}'}
#         - {name: baseline, valueFrom: {podTemplateHashValue: Stable}}
#         - {name: candidate, valueFrom: {podTemplateHashValue: Latest}}
#
# Each pod must report the value of its label rollouts-pod-template-hash as the monitor's `label`,
# for example with OTEL_RESOURCE_ATTRIBUTES=service.version=$(POD_TEMPLATE_HASH). The secret
# driftgauge-canary holds the key of a caller that is allowed `canary`.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: driftgauge-canary
spec:
  args:
    - {name: url, value: "http://driftgauge:8080"}
    - {name: monitor, value: default}
    - {name: label, value: service_version}
    - {name: baseline}
    - {name: candidate}
    - {name: labels, value: "{}"}
    - {name: gate, value: '[{"metric": "refusal", "max_regression": 0.03}]'}
    - name: api-key
      valueFrom:
        secretKeyRef: {name: driftgauge-canary, key: api-key}
  metrics:
    - name: driftgauge
      interval: 1m
      # A step must have a count. Keep inconclusiveLimit under it, so that an hour without a
      # verdict always pauses the rollout.
      count: 60
      consecutiveSuccessLimit: 1
      failureLimit: 0
      inconclusiveLimit: 59
      successCondition: result == "pass"
      failureCondition: result == "fail"
      provider:
        web:
          method: POST
          url: "{{args.url}}/v1/canary"
          headers:
            - {key: Content-Type, value: application/json}
            - {key: Authorization, value: "Bearer {{args.api-key}}"}
          body: >-
            {"monitor": "{{args.monitor}}", "label": "{{args.label}}", "labels": {{args.labels}},
            "baseline": "{{args.baseline}}", "candidate": "{{args.candidate}}",
            "since_seconds": 7200, "gate": {{args.gate}} }
          jsonPath: "{$.verdict}"
