apiVersion: sql.example.com/v1alpha1
kind: Database
metadata:
  name: orders
spec:
  version: "16"
  members: 3
  storage: 10Gi
  finalBackupURL: s3://vault/orders
