# kubectl create secret generic driftgauge --from-literal DRIFTGAUGE_API_KEYS=$(openssl rand -hex 24)
# kubectl apply --kustomize deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - jobs # or `base`, for the service alone, which is all that monitoring needs

# With the Prometheus Operator:
# components:
#   - prometheus-operator

images:
  - name: driftgauge
    newName: registry.example.com/driftgauge # where you pushed the image
    newTag: 0.2.0
