apiVersion: apps/v1
kind: Deployment
metadata:
  name: clipserve
spec:
  replicas: 1
  strategy:
    type: Recreate  # the SQLite volume attaches to one node at a time
  selector:
    matchLabels:
      app.kubernetes.io/name: clipserve
  template:
    metadata:
      labels:
        app.kubernetes.io/name: clipserve
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # they would set CLIPSERVE_PORT
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: clipserve
          image: clipserve
          args: [serve]
          env:
            - name: CLIPSERVE_MODEL
              value: digits  # or /models/trained, or a Hugging Face id
            - name: CLIPSERVE_STATE_DIR
              value: /state
            - name: CLIPSERVE_CACHE_DIR
              value: /cache/clipserve
          envFrom:
            - secretRef:
                name: clipserve
          ports:
            - name: http
              containerPort: 8000
          # No probe uses /ready, which fails during a database outage or a backfill. Inference
          # works through both.
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            failureThreshold: 180  # a first start downloads and exports a pretrained model
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6  # the service replaces a dead worker by itself
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]  # until the Service has stopped routing to this pod
          resources:
            requests: {cpu: "2", memory: 6Gi}
            limits: {cpu: "2", memory: 6Gi}  # the number of workers follows from these
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: models, mountPath: /models, readOnly: true}
            - {name: cache, mountPath: /cache}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: state
          persistentVolumeClaim: {claimName: clipserve-state}
        - name: models
          persistentVolumeClaim: {claimName: clipserve-models}
        - name: cache
          emptyDir: {}
        - name: tmp
          emptyDir: {}
