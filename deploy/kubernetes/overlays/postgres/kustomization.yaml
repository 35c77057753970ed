# Several replicas that share a gallery in your PostgreSQL with pgvector.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
secretGenerator:
  - name: clipserve
    behavior: merge
    envs: [secrets.env]  # you create it, with CLIPSERVE_DATABASE_URL=...
patches:
  - patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: clipserve
      spec:
        replicas: 2
        strategy:
          type: RollingUpdate
          rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
        template:
          spec:
            containers:
              - name: clipserve
                env:
                  - {name: CLIPSERVE_STATE_DIR, $patch: delete}
            volumes:
              - {name: state, persistentVolumeClaim: null, emptyDir: {}}
  - patch: |-
      $patch: delete
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: clipserve-state
  - patch: |-
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: clipserve-models
      spec:
        accessModes: [ReadWriteMany]  # replicas may run on different nodes
