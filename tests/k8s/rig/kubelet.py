"""Stands for the scheduler and for one node's kubelet: each Pod of the cluster gets a thread and an address."""

import itertools

from tests.k8s.rig.images import known_images, write_etc
from tests.k8s.rig.pod import Pod
from tests.k8s.rig.services import Services


class Kubelet:
    def __init__(self, folder, background, addresses, api_address, namespace_named):
        folder.mkdir()
        self.folder, self.background, self._namespace_named = folder, background, namespace_named
        self.images, self.etc = known_images(), write_etc(folder / "etc")
        self.variables = {"KUBERNETES_SERVICE_HOST": api_address[0], "KUBERNETES_SERVICE_PORT": str(api_address[1])}
        self.services = Services(folder, background, lambda namespace: [pod.object for pod in self.pods(namespace)])
        self._pods, self._threads, self._addresses = {}, {}, itertools.cycle(map(str, addresses.hosts()))
        background.watch("Pod", self._changed)

    def pods(self, namespace):
        return [pod for pod in list(self._pods.values()) if pod.namespace.name == namespace and not pod.gone]

    def drain(self, namespace):
        """Wait until the processes of a closed namespace have ended."""
        for uid, pod in list(self._pods.items()):
            if pod.namespace is namespace:
                self._threads[uid].join(60)

    def _changed(self, obj, gone):
        uid = obj["metadata"]["uid"]
        if pod := self._pods.get(uid):
            pod.object, pod.gone = obj, gone
            self.background.notify()
        elif not gone:
            pod = Pod(self, self._namespace_named(obj["metadata"]["namespace"]), obj, next(self._addresses))
            self._threads[uid] = self.background.start(pod.run)
            self._pods[uid] = pod
