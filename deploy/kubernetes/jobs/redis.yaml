apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: driftgauge-redis
spec:
  serviceName: driftgauge-redis
  selector:
    matchLabels: {app: driftgauge-redis}
  template:
    metadata:
      labels: {app: driftgauge-redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7.4-alpine
          args: [redis-server, --appendonly, "yes", --maxmemory, 1gb]
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 2
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: driftgauge-redis
spec:
  selector: {app: driftgauge-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
# This Redis has no password, and holds callers' texts.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: driftgauge-redis
spec:
  podSelector:
    matchLabels: {app: driftgauge-redis}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {driftgauge-redis: client}
      ports:
        - port: redis
