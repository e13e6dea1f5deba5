apiVersion: apps/v1
kind: Deployment
metadata:
  name: driftgauge
spec:
  selector:
    matchLabels: {app: driftgauge}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: {app: driftgauge, driftgauge-redis: client}
    spec:
      containers:
        - name: driftgauge
          args: [serve, --host, 0.0.0.0]
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop: # time for the load balancer to learn that this pod is going
              exec: {command: [sleep, "5"]}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: driftgauge}
---
apiVersion: v1
kind: Service
metadata:
  name: driftgauge
spec:
  selector: {app: driftgauge}
  # A client stays with one replica, which recognises a batch that is sent again and joins a
  # logged prompt to its reply.
  sessionAffinity: ClientIP
  ports:
    - {name: http, port: 8080, targetPort: http}
---
# Its name resolves to every replica, for Prometheus's dns_sd_configs or a ServiceMonitor.
apiVersion: v1
kind: Service
metadata:
  name: driftgauge-replicas
  labels: {app: driftgauge}
spec:
  clusterIP: None
  selector: {app: driftgauge}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: driftgauge
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: driftgauge}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: driftgauge
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: driftgauge}
