# Lets csi stores verify CDI's upload proxy. The ConfigMap holds public certificates only.
# Apply it in CDI's namespace: kubectl apply -n cdi -f deploy/csi-cdi-role.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: glance-csi-proxy-ca
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cdi-uploadproxy-signer-bundle]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: glance-csi-proxy-ca
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: glance-csi-proxy-ca
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:serviceaccounts
