# Give these the labels by which your Prometheus selects ServiceMonitors and PrometheusRules.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - service-monitor.yaml
  - rules.yaml
