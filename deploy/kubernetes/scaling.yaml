# All that the coordinator may do: read and set the number of its CPU workers.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: wheelfarm
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: wheelfarm
rules:
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames: [wheelfarm-worker]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wheelfarm
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wheelfarm}
subjects:
  - {kind: ServiceAccount, name: wheelfarm}
