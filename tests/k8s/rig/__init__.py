"""A Kubernetes cluster on loopback. The control plane is real; the node, Services, volumes and CDI are stand-ins."""

from tests.k8s.rig.api import ApiError, condition, wait
from tests.k8s.rig.cluster import Cluster
from tests.k8s.rig.images import OURS, REFERENCE, Image
from tests.k8s.rig.provisioner import LATE_STORAGE_CLASS, STORAGE_CLASS

__all__ = [
    "LATE_STORAGE_CLASS",
    "OURS",
    "REFERENCE",
    "STORAGE_CLASS",
    "ApiError",
    "Cluster",
    "Image",
    "condition",
    "wait",
]
