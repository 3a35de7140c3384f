"""The control plane and the stand-ins, put together."""

import contextlib
import ipaddress
import itertools
import os
import socket
import subprocess
import threading

from tests.k8s.rig.api import condition
from tests.k8s.rig.background import Background
from tests.k8s.rig.control_plane import ControlPlane
from tests.k8s.rig.kubelet import Kubelet
from tests.k8s.rig.namespace import Namespace
from tests.k8s.rig.provisioner import Provisioner
from tests.support.programs import absent, need, tool


def claim_addresses():
    """Return a loopback network that no other cluster on this machine uses, and the socket that reserves it."""
    for number in range(77, 255):
        with contextlib.suppress(OSError):
            return ipaddress.ip_network(f"127.{number}.0.0/16"), socket.create_server((f"127.{number}.0.1", 6443))
    raise RuntimeError("every loopback network is taken")


class Cluster:
    def __init__(self, folder):
        if os.geteuid() or subprocess.run([need("unshare"), "--mount", "--pid", "--fork", "true"]).returncode:
            absent("a container runtime (root, with the right to make mount and PID namespaces)")
        self.folder, self._namespaces, self._numbers, self._lock = folder, {}, itertools.count(1), threading.Lock()
        with contextlib.ExitStack() as stack:
            network, reservation = claim_addresses()
            stack.enter_context(reservation)
            services, pods, *_ = network.subnets(new_prefix=20)
            self._plane = plane = stack.enter_context(contextlib.closing(ControlPlane(folder, services)))
            self.api, self.url, self.ca_file, self.kubeconfig = plane.api, plane.url, plane.ca_file, plane.kubeconfig
            plane.start()
            self.background = Background(self.api)
            stack.callback(self.background.closed.set)
            stack.callback(Provisioner(folder / "volumes", self.api, self.background).close)
            self.kubelet = Kubelet(
                folder / "node", self.background, pods, (plane.host, plane.port), self.existing_namespace
            )
            self.images = self.kubelet.images
            stack.callback(self.kubelet.services.close)
            stack.callback(lambda: [self._shut(each) for each in list(self._namespaces.values())])
            self.close = stack.pop_all().close

    @contextlib.contextmanager
    def namespace(self, name=None):
        """Yield a new namespace, or the one of that name. Afterwards its processes are killed and it is deleted."""
        self._plane.ensure_controllers()
        name = name or f"test-{next(self._numbers)}"
        if self.existing_namespace(name).closed:
            self.api.wait_gone("Namespace", name)
            del self._namespaces[name]
        namespace = self.existing_namespace(name)
        self.api.apply({"kind": "Namespace", "metadata": {"name": name}})
        namespace.wait("ServiceAccount", "default")
        try:
            yield namespace
        finally:
            self.api.delete("Namespace", name)
            self._shut(namespace)
        self.check_stand_ins()

    def check_stand_ins(self):
        failures, self.background.failures = self.background.failures, []
        assert not failures, "a stand-in failed:\n" + "\n".join(failures)

    def existing_namespace(self, name):
        """Give access to the logs and hooks of any namespace, whoever made it."""
        with self._lock:
            if name not in self._namespaces:
                (folder := self.folder / "logs" / name).mkdir(parents=True, exist_ok=True)
                self._namespaces[name] = Namespace(self, name, folder)
            return self._namespaces[name]

    def describe(self):
        described = [(name, each.describe()) for name, each in list(self._namespaces.items()) if not each.closed]
        return "\n".join([*(f"=== {name}\n{text}" for name, text in described), *self.background.failures])

    def install_crds(self, *definitions):
        """Install custom resource definitions, and restart any running controllers."""
        # The garbage collector looks for new kinds only twice a minute.
        kind = "CustomResourceDefinition"
        new = [each for each in definitions if not self.api.get(kind, each["metadata"]["name"])]
        ran = new and self._plane.stop_controllers()
        for definition in definitions:
            self.api.apply(definition)
        for definition in definitions:
            self.api.wait(
                kind, definition["metadata"]["name"], lambda d: condition(d, "Established")["status"] == "True"
            )
            self.api.connection.resource(definition["spec"]["names"]["kind"])
        if ran:
            self._plane.ensure_controllers()

    def kubeconfig_for(self, namespace, service_account):
        path = self.api.path("ServiceAccount", service_account, "token", namespace=namespace)
        token = self.api.request("POST", path, {"spec": {"expirationSeconds": 7200}})["status"]["token"]
        return self._plane.write_kubeconfig(f"{namespace}.{service_account}", token, namespace)

    def kubectl(self, *arguments, stdin=""):
        self._plane.ensure_controllers()
        command = [tool("kubernetes", "kubectl"), f"--kubeconfig={self.kubeconfig}", *map(str, arguments)]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, env={"HOME": str(self.folder)})
        assert done.returncode == 0, done.stderr
        return done.stdout

    def _shut(self, namespace):
        namespace.closed = True
        self.background.notify()
        self.kubelet.drain(namespace)
