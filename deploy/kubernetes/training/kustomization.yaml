# Trains into the base's models volume.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - job.yaml
  - volume.yaml
images:
  - name: clipserve
    newName: registry.example.com/clipserve  # where you pushed the image
    newTag: 0.4.0
