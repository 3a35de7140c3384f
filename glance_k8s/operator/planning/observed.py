"""What a pass knows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from glance_k8s.operator.model import COMPONENT, Object, name_of
from glance_k8s.operator.render.stores import Backends

_ORDINARY_WAITS = ("ContainerCreating", "PodInitializing")


@dataclass(frozen=True, kw_only=True)
class Observed:
    glance: Object
    objects: Mapping[str, Sequence[Object]]
    """By kind, whatever has the Glance's labels."""
    secrets: Mapping[str, Object]
    """By name, those that the spec names and that exist."""
    backends: Backends
    now: datetime

    def all(self, kind: str, *components: str) -> list[Object]:
        found = self.objects.get(kind, ())
        return [each for each in found if not components or each["metadata"]["labels"].get(COMPONENT) in components]

    def find(self, kind: str, name: str) -> Object | None:
        return next((each for each in self.all(kind) if name_of(each) == name), None)

    def live_pods(self, *components: str) -> list[Object]:
        """A Pod that is being deleted still runs, and controllers no longer count it."""
        return [pod for pod in self.all("Pod", *components) if status(pod).get("phase") not in ("Succeeded", "Failed")]

    @property
    def ipv6(self) -> bool:
        """A Service gets the cluster's first family, as does a Pod's `podIP`."""
        service = self.find("Service", name_of(self.glance))
        return service is not None and ":" in service["spec"].get("clusterIP", "")


def status(thing: Object) -> Object:
    return thing.get("status") or {}


def condition(thing: Object, kind: str, value: str = "True") -> Object | None:
    conditions = status(thing).get("conditions", ())
    return next((each for each in conditions if (each["type"], each["status"]) == (kind, value)), None)


def is_going(thing: Object) -> bool:
    return "deletionTimestamp" in thing["metadata"]


def is_finished(job: Object) -> bool:
    return bool(condition(job, "Complete") or condition(job, "Failed"))


def is_working(pod: Object) -> bool:
    return status(pod).get("phase") == "Running" or any("running" in each["state"] for each in _containers(pod))


def trouble(pods: Sequence[Object]) -> str:
    """Why the first Pod that is stuck does not run, as a clause to append; or nothing."""
    for pod in pods:
        causes = [each["state"].get("waiting") for each in _containers(pod)] + [condition(pod, "PodScheduled", "False")]
        for cause in filter(None, causes):
            if cause.get("reason", _ORDINARY_WAITS[0]) not in _ORDINARY_WAITS:
                return f"; Pod {name_of(pod)} waits: {cause['reason']}: {cause.get('message', '')[:300]}".rstrip(": ")
    return ""


def _containers(pod: Object) -> list[Object]:
    return [*status(pod).get("initContainerStatuses", ()), *status(pod).get("containerStatuses", ())]
