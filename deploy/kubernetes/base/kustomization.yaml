# One replica with a SQLite gallery. docs/kubernetes.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - volumes.yaml
secretGenerator:
  - name: clipserve
    envs: [secrets.env]  # you create it, with CLIPSERVE_API_KEY=...
images:
  - name: clipserve
    newName: registry.example.com/clipserve  # where you pushed the image
    newTag: 0.4.0
