# It belongs to the namespace's owner. Each Database adds one key.
apiVersion: v1
kind: ConfigMap
metadata:
  name: databases
data:
  legacy: legacy.example.com
