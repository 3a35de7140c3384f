apiVersion: v1
kind: ServiceAccount
metadata:
  name: glance-operator
  namespace: glance-system
---
# What the operator does in a namespace that it serves. It is bound there, not cluster-wide.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: glance-operator
rules:
  - apiGroups: [glance-core.dev]
    resources: [glances]
    verbs: [get, list, watch]
  - apiGroups: [glance-core.dev]
    resources: [glances/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch, create, delete]
  - apiGroups: [""]
    resources: [services, serviceaccounts]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch, create, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [get, list, watch, create, patch, delete]
  # The roles that store types ask for.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [glance-csi-store]
    verbs: [bind]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: glance-operator
  namespace: glance
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: glance-operator}
subjects:
  - {kind: ServiceAccount, name: glance-operator, namespace: glance-system}
---
# Its lease and its certificate. RBAC cannot limit `create` to a name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: glance-operator-home
  namespace: glance-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [glance-operator]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [glance-operator-webhook]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: glance-operator-home
  namespace: glance-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: glance-operator-home}
subjects:
  - {kind: ServiceAccount, name: glance-operator, namespace: glance-system}
---
# Its only cluster-wide right: to publish that certificate.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: glance-operator-webhook
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [glance-operator]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: glance-operator-webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: glance-operator-webhook}
subjects:
  - {kind: ServiceAccount, name: glance-operator, namespace: glance-system}
