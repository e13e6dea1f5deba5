# The service with jobs: workers, and a Redis that also holds limits across replicas.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../base
  - worker.yaml
  - redis.yaml # leave it out if you have a Redis, and put its address in the secret

components:
  - ../pod

configMapGenerator:
  - name: driftgauge-env
    behavior: merge
    literals:
      - DRIFTGAUGE_REDIS_URL=redis://driftgauge-redis:6379/0
