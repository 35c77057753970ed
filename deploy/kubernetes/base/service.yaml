apiVersion: v1
kind: Service
metadata:
  name: clipserve
spec:
  selector:
    app.kubernetes.io/name: clipserve
  ports:
    - name: http
      port: 8000
      targetPort: http
