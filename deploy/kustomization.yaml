apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaces.yaml
  - crd.yaml
  - rbac.yaml
  - csi-role.yaml
  - operator.yaml
  - webhook.yaml
images:
  # Where you pushed what the Containerfile builds.
  - name: glance-core
    newName: registry.example.org/glance-core
    newTag: "2027.1"
