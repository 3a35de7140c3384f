"""Stands for kube-proxy and the cluster's DNS. A Service's address is on loopback, so a proxy can listen on it."""

import contextlib
import itertools
import socket
import struct
import threading

from tests.k8s.rig.api import condition
from tests.k8s.rig.probes import port_number


class Services:
    def __init__(self, folder, background, pods_in):
        self._folder, self._background, self._pods_in = folder, background, pods_in
        self._services, self._listeners, self._hosts_files = {}, {}, {}
        self._lock, self._round_robin = threading.RLock(), itertools.count()
        background.watch("Service", self._changed)

    def close(self):
        with self._lock:
            self._services.clear()
            self._listen()

    def listens(self, address):
        return address in self._listeners

    def hosts_file(self, namespace):
        with self._lock:
            if namespace not in self._hosts_files:
                self._hosts_files[namespace] = path = self._folder / f"{namespace}.hosts"
                path.touch()
                self._write_hosts(namespace)
            return self._hosts_files[namespace]

    def links(self, namespace):
        """Return the variables that a kubelet adds for each Service: a Service named `glance` sets GLANCE_PORT."""
        variables = {}
        for (home, name), spec in list(self._services.items()):
            if home == namespace:
                prefix, ip, port = name.upper().replace("-", "_"), spec["clusterIP"], spec["ports"][0]["port"]
                variables |= {f"{prefix}_SERVICE_HOST": ip, f"{prefix}_SERVICE_PORT": str(port)}
                variables |= {f"{prefix}_PORT": f"tcp://{ip}:{port}"}
        return variables

    def _changed(self, service, gone):
        key = service["metadata"]["namespace"], service["metadata"]["name"]
        with self._lock:
            self._services.pop(key, None)
            if not gone and service["spec"].get("clusterIP", "None") != "None":
                self._services[key] = service["spec"]
            self._listen()
            for namespace in self._hosts_files:
                self._write_hosts(namespace)

    def _write_hosts(self, namespace):
        lines = ["127.0.0.1 localhost"]
        for (home, name), spec in self._services.items():
            names = [f"{name}.{home}{suffix}" for suffix in (".svc.cluster.local", ".svc", "")]
            lines.append(" ".join([spec["clusterIP"], *names, name if home == namespace else ""]))
        with open(self._hosts_files[namespace], "r+") as file:  # in place: containers have this very file mounted
            file.write("\n".join(lines) + "\n")
            file.truncate()

    def _listen(self):
        wanted = {
            (spec["clusterIP"], port["port"]): key
            for key, spec in self._services.items()
            for port in spec["ports"]
            if spec.get("selector")
        }
        for address in self._listeners.keys() - wanted.keys():
            with self._listeners.pop(address) as listener:
                listener.shutdown(socket.SHUT_RDWR)
        for address in wanted.keys() - self._listeners.keys():
            self._listeners[address] = listener = socket.create_server(address)
            self._background.start(self._accept, listener, wanted[address], address[1])

    def _accept(self, listener, key, port):
        with contextlib.suppress(OSError):
            while True:
                self._background.start(self._forward, listener.accept()[0], key, port)

    def _endpoints(self, key, port):
        spec = self._services.get(key, {"ports": []})
        targets = [each["targetPort"] for each in spec["ports"] if each["port"] == port]
        for pod, target in itertools.product(self._pods_in(key[0]), targets):
            selected = spec["selector"].items() <= pod["metadata"].get("labels", {}).items()
            serving = condition(pod, "Ready").get("status") == "True" and "deletionTimestamp" not in pod["metadata"]
            if selected and serving and (number := port_number(pod["spec"]["containers"], target)):
                yield pod["status"]["podIP"], number

    def _forward(self, client, key, port):
        """Forward a connection to one Pod.

        As on a cluster, a connection that its Pod refuses is not offered to another.
        """
        with client:
            try:
                if not (endpoints := list(self._endpoints(key, port))):
                    raise ConnectionRefusedError
                with socket.create_connection(endpoints[next(self._round_robin) % len(endpoints)]) as server:
                    requests = self._background.start(_copy, client, server)
                    _copy(server, client)
                    requests.join()
            except OSError:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # closing resets


def _copy(source, target):
    try:
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 18):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
    except OSError:
        with contextlib.suppress(OSError):
            source.shutdown(socket.SHUT_RD)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_WR)
