# Apart, so that what a store may do beside the API gives it no hold on the operator.
apiVersion: v1
kind: Namespace
metadata:
  name: glance-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Deleting this one deletes the claims in it, and so the images on them.
apiVersion: v1
kind: Namespace
metadata:
  name: glance
