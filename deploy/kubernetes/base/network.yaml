# Applications and Prometheus may be in any namespace, and every route that matters needs a key.
# What goes out is not limited, because only config.yaml knows where your models are.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: driftgauge
spec:
  podSelector:
    matchLabels: {app: driftgauge}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {}
      ports:
        - port: http
