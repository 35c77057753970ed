apiVersion: batch/v1
kind: Job
metadata:
  name: clipserve-train
spec:
  backoffLimit: 3
  podFailurePolicy:
    rules:
      - action: Ignore  # a preemption or an eviction does not count toward backoffLimit
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120  # SIGTERM writes a checkpoint after the current step
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: train
          image: clipserve
          # Add `--data, /data/photos` to train on your own images instead of MNIST.
          args: [train, --auto-resume, --data-root, /data, --out, /models/trained]
          env:
            - name: MPLCONFIGDIR
              value: /cache/matplotlib
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {cpu: "4", memory: 8Gi}  # add nvidia.com/gpu: 1 for a GPU
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: models, mountPath: /models}
            - {name: cache, mountPath: /cache}
            - {name: tmp, mountPath: /tmp}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: clipserve-data}
        - name: models
          persistentVolumeClaim: {claimName: clipserve-models}
        - name: cache
          emptyDir: {}
        - name: tmp
          emptyDir: {}
        - name: shared-memory  # data loader workers pass batches through it
          emptyDir: {medium: Memory}
