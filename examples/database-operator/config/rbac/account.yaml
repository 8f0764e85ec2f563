apiVersion: v1
kind: ServiceAccount
metadata:
  name: database-operator
  namespace: default
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: database-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: database-operator}
subjects:
- {kind: ServiceAccount, name: database-operator, namespace: default}
