"""The Kubernetes operator. Its public names are these: the port of the entry-point group `glance_k8s.backends`."""

from glance_k8s.operator.port import Backend, Mount, SecretKey, StoreNeeds, StoreSpec

__all__ = ["Backend", "Mount", "SecretKey", "StoreNeeds", "StoreSpec"]
