"""A Pod's life on the one node: scheduling, volumes, containers in order, its status, and its removal."""

import shutil
import socket
import threading

from tests.k8s.rig import mounts
from tests.k8s.rig.api import ApiError, timestamp
from tests.k8s.rig.background import unless_overtaken
from tests.k8s.rig.container import Container
from tests.k8s.rig.environment import NotYet
from tests.k8s.rig.provisioner import SELECTED_NODE

NODE = "node"


class Pod:
    def __init__(self, kubelet, namespace, obj, ip):
        self.kubelet, self.namespace, self.object, self.ip = kubelet, namespace, obj, ip
        self.name, self.uid, self.spec = obj["metadata"]["name"], obj["metadata"]["uid"], obj["spec"]
        self.api, self.background, self.folder = namespace, kubelet.background, kubelet.folder / self.uid
        policy = self.spec["restartPolicy"]
        until_done = "Never" if policy == "Never" else "OnFailure"
        self._init = [
            Container(self, c, c.get("restartPolicy", until_done)) for c in self.spec.get("initContainers", [])
        ]
        self.containers = [Container(self, each, policy) for each in self.spec["containers"]]
        self.volumes, self.gone = {}, False
        self._over, self._initialized, self._result = False, not self._init, {}
        self._started, self._conditions, self._reporting = timestamp(), {}, threading.Lock()

    @property
    def deleted(self):
        return self.gone or self.namespace.closed or "deletionTimestamp" in self.object["metadata"]

    @property
    def stopping(self):
        return self.deleted or self._over

    def grace(self):
        if self.namespace.closed:
            return 0
        usual = self.spec["terminationGracePeriodSeconds"]
        return 2 if self.gone else self.object["metadata"].get("deletionGracePeriodSeconds", usual)

    def sleep(self, seconds):
        """Return true, and early, if the Pod is to stop."""
        return self.background.sleep_until(lambda: self.stopping, seconds)

    def pass_hold(self, at, unless=bool):
        """Wait while a test holds the Pod here. Return whether it is to go on."""

        def over():
            return self.namespace.closed or unless() if at == "termination" else self.stopping

        self.background.sleep_until(lambda: over() or not self.namespace.rule(at, self.object))
        return not self.stopping

    def run(self):
        try:
            if self._retry(self._schedule, self._unschedulable):
                self.report()
                if self.pass_hold("start") and self._retry(self._mount, self._not_mounted):
                    self._run_containers()
                elif not self.namespace.closed:
                    self.pass_hold("termination")
                succeeded = not self._result and all(each.exit_code == 0 for each in self.containers)
                self._result = {"phase": "Succeeded" if succeeded else "Failed"} | self._result
                self.report()
            self.background.sleep_until(lambda: self.deleted)
            with unless_overtaken():
                self.api.delete("Pod", self.name, gracePeriodSeconds=0, preconditions={"uid": self.uid})
        finally:
            shutil.rmtree(self.folder)

    def as_running(self):
        status = {"podIP": self.ip, "podIPs": self.ip, "hostIP": "127.0.0.1"}
        return self.object | {"spec": self.spec | {"nodeName": NODE}, "status": status}

    def variables(self):
        own = {"HOSTNAME": self.name, **self.kubelet.variables}
        links = self.kubelet.services.links(self.namespace.name) if self.spec.get("enableServiceLinks") else {}
        return links | own

    def etc(self):
        own = {"/etc/pod-ip": self.folder / "ip", "/etc/hosts": self.kubelet.services.hosts_file(self.namespace.name)}
        return self.kubelet.etc | {target: str(source) for target, source in own.items()}

    def report(self):
        with self._reporting:
            started = any(each.exit_code is not None or "running" in each.status["state"] for each in self.containers)
            ready = all(each.status["ready"] for each in self.containers)
            truths = {"PodScheduled": True, "Initialized": self._initialized, "ContainersReady": ready, "Ready": ready}
            for name, truth in truths.items():
                if self._conditions.get(name, {}).get("status") != str(truth):
                    self._conditions[name] = {"type": name, "status": str(truth), "lastTransitionTime": timestamp()}
            status = {"phase": "Running" if started else "Pending", "conditions": list(self._conditions.values())}
            status |= {"podIP": self.ip, "podIPs": [{"ip": self.ip}], "startTime": self._started}
            status |= {"initContainerStatuses": [each.status for each in self._init]}
            self._write_status(status | {"containerStatuses": [each.status for each in self.containers]} | self._result)

    def _write_status(self, status):
        with unless_overtaken():
            self.api.patch("Pod", self.name, {"metadata": {"uid": self.uid}, "status": status}, subresource="status")

    def _retry(self, step, complain):
        said = None
        while not self.stopping:
            try:
                step()
                return True
            except (NotYet, ApiError) as error:
                if said != (said := str(error)):
                    with unless_overtaken():
                        complain(said)
                self.sleep(0.25)
        return False

    def _schedule(self):
        claims = [
            each["persistentVolumeClaim"] for each in self.spec.get("volumes", []) if "persistentVolumeClaim" in each
        ]
        for name in (each["claimName"] for each in claims):
            claim = self.api.get("PersistentVolumeClaim", name)
            if not claim or "deletionTimestamp" in claim["metadata"]:
                raise NotYet(f'persistentvolumeclaim "{name}" {"is being deleted" if claim else "not found"}')
            if claim["status"]["phase"] != "Bound":
                self.api.patch("PersistentVolumeClaim", name, {"metadata": {"annotations": {SELECTED_NODE: NODE}}})
                raise NotYet("pod has unbound PersistentVolumeClaims")
        if "nodeName" not in self.spec:
            binding = {"metadata": {"name": self.name, "uid": self.uid}, "target": {"name": NODE}}
            self.api.request("POST", self.api.path("Pod", self.name, "binding"), binding)

    def _unschedulable(self, why):
        scheduled = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
        self._write_status({"conditions": [scheduled | {"message": f"0/1 nodes are available: {why}."}]})

    def _mount(self):
        (self.folder / "ip").write_bytes(socket.inet_aton(self.ip))
        for volume in self.spec.get("volumes", []):
            if (name := volume["name"]) not in self.volumes:
                self.volumes[name] = mounts.prepare(self.api, self.as_running(), volume, self.folder / "volumes" / name)

    def _not_mounted(self, why):
        self.api.warn(self.object, "FailedMount", f"MountVolume.SetUp failed: {why}")

    def _run_containers(self):
        if seconds := self.spec.get("activeDeadlineSeconds"):
            self.background.start(self._enforce_deadline, seconds)
        threads = []
        for container in self._init:
            threads.append(self.background.start(container.run))
            if not self._lets_next_start(container):
                break
        else:
            self._initialized = True
            for thread in [self.background.start(each.run) for each in self.containers]:
                thread.join()
        self._end()
        for thread in threads:
            thread.join()

    def _lets_next_start(self, container):
        sidecar = container.spec.get("restartPolicy") == "Always"
        while not container.finished and not (sidecar and container.status["started"]):
            self.background.sleep_until(lambda: container.finished, 0.2)
        return not self.stopping and (sidecar or container.exit_code == 0)

    def _enforce_deadline(self, seconds):
        if not self.sleep(seconds):
            message = "Pod was active on the node longer than the specified deadline"
            self._result = {"reason": "DeadlineExceeded", "message": message}
            self._end()

    def _end(self):
        self._over = True
        self.background.notify()
