# A worker serves no HTTP, so it has no probes. The shards of one that dies go to the others.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: driftgauge-worker
spec:
  selector:
    matchLabels: {app: driftgauge-worker}
  template:
    metadata:
      labels: {app: driftgauge-worker, driftgauge-redis: client}
    spec:
      containers:
        - name: driftgauge
          args: [worker]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: driftgauge-worker
spec:
  podSelector:
    matchLabels: {app: driftgauge-worker}
  policyTypes: [Ingress]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: driftgauge-worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: driftgauge-worker}
  minReplicas: 1
  maxReplicas: 8
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
    # A worker that waits for a slow model uses little CPU. With an adapter that serves
    # max(driftgauge_job_shards_waiting) as an external metric, add:
    # - type: External
    #   external:
    #     metric: {name: driftgauge_job_shards_waiting}
    #     target: {type: AverageValue, averageValue: "50"}
