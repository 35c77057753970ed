apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: clipserve-data
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
