# A patch for a Flagger Canary: it is promoted only on a pass, and rolled back on a fail. Until
# there is a verdict, it waits for promotion at its last step.
#
# Flagger sends no headers, so the key is the password in the URL. Anyone who can read the Canary
# can read it: use a caller that is allowed only `canary`.
#
# Set `baseline` and `candidate` to the two versions in each release. If your pods report their role
# instead (primary or canary), an earlier release within `since_seconds` would count as this one.
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: support
spec:
  analysis:
    webhooks:
      - name: driftgauge-promote
        type: confirm-promotion
        url: http://flagger:CANARY_KEY@driftgauge:8080/v1/canary/promote
        timeout: 10s
        metadata: &asked
          monitor: default
          label: service_version
          labels: '{"service_name": "support"}'
          baseline: v1
          candidate: v2
          since_seconds: "7200"
          gate: '[{"metric": "refusal", "max_regression": 0.03}]'
      - name: driftgauge-rollback
        type: rollback
        url: http://flagger:CANARY_KEY@driftgauge:8080/v1/canary/rollback
        timeout: 10s
        metadata: *asked
