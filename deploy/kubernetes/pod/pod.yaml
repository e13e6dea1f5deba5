# What the pods of the service and of the workers have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-deployment
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would set variables named DRIFTGAUGE_*
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # Models that were baked into the image are copied, and any others are downloaded on first
        # use. To keep them across pods, make `models` a ReadWriteMany claim.
        - name: models
          image: driftgauge
          command: [cp, --recursive, --update, /models/., /volume]
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext: &locked
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /volume}
      containers:
        - name: driftgauge
          image: driftgauge
          envFrom:
            - configMapRef: {name: driftgauge-env}
            - secretRef: {name: driftgauge} # last, so that its values win
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 3Gi}
          securityContext: *locked
          volumeMounts:
            - {name: config, mountPath: /etc/driftgauge, readOnly: true}
            - {name: models, mountPath: /models}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: driftgauge-config}}
        - {name: models, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
