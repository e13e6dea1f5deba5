# The service alone: monitors, probes and direct evaluations, with no Redis and no workers.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - service.yaml
  - network.yaml

components:
  - ../pod

configMapGenerator:
  - name: driftgauge-config
    files: [config.yaml]
  - name: driftgauge-env
    literals:
      - DRIFTGAUGE_CONFIG=/etc/driftgauge/config.yaml
