"""A real etcd, kube-apiserver and kube-controller-manager. There is no scheduler and no Node."""

import contextlib
import json
import secrets
import signal
import socket

import urllib3

from tests.k8s.rig.api import Api, ApiError, Connection, wait
from tests.k8s.rig.certificates import self_signed
from tests.support.processes import Daemon
from tests.support.programs import need, tool

CONTROLLERS = (
    "deployment,replicaset,job,cronjob,garbagecollector,namespace,serviceaccount,resourcequota,persistentvolume-binder,"
    "pvc-protection,pv-protection,root-ca-cert-publisher,ttl-after-finished,disruption,clusterrole-aggregation"
)


class ControlPlane:
    def __init__(self, folder, service_range):
        self.folder, self._service_range, self._daemons = folder, service_range, {}
        # The address is this cluster's alone, so fixed ports are free on it.
        self.host, self.port = str(service_range[1]), 8443
        self.url = f"https://{self.host}:{self.port}"
        self.ca_file, self._key_file = self_signed(folder / "apiserver", [self.host])
        self._token = secrets.token_hex()
        self.api = Api(Connection(self.url, self._token, self.ca_file))
        self.kubeconfig = self.write_kubeconfig("admin", self._token)

    def start(self):
        self._start_api_server(self._start_etcd())

    def close(self):
        for daemon in reversed(self._daemons.values()):
            daemon.stop(signal.SIGKILL)

    def write_kubeconfig(self, name, token, namespace="default"):
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "rig", "cluster": {"server": self.url, "certificate-authority": str(self.ca_file)}}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": name, "namespace": namespace}}],
            "current-context": "rig",
        }
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def ensure_controllers(self):
        if "kube-controller-manager" in self._daemons:
            return
        options = {"kubeconfig": self.kubeconfig, "controllers": CONTROLLERS, "leader-elect": "false"}
        options |= {"secure-port": 0, "bind-address": "127.0.0.1", "kube-api-qps": 500, "kube-api-burst": 1000}
        options |= {"root-ca-file": self.ca_file, "flex-volume-plugin-dir": self.folder / "flex"}
        self._run(tool("kubernetes", "kube-controller-manager"), options, lambda: True)
        # Controllers wait for their caches. The garbage collector is the last, and shows it by removing an orphan.
        gone = {"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "gone"}
        metadata = {"generateName": "orphan-", "namespace": "default", "ownerReferences": [gone]}
        name = self.api.create({"kind": "ConfigMap", "metadata": metadata})["metadata"]["name"]
        self.api.wait_gone("ConfigMap", name, namespace="default")

    def stop_controllers(self):
        """Stop the controllers, and return whether they were running."""
        daemon = self._daemons.pop("kube-controller-manager", None)
        if daemon:
            daemon.stop(signal.SIGKILL)
        return bool(daemon)

    def _start_etcd(self):
        clients, peers = f"http://{self.host}:2379", f"http://{self.host}:2380"
        options = {"data-dir": self.folder / "etcd", "listen-client-urls": clients, "advertise-client-urls": clients}
        options |= {"listen-peer-urls": peers, "initial-advertise-peer-urls": peers}
        options |= {"initial-cluster": f"default={peers}", "unsafe-no-fsync": "true"}
        self._run(need("etcd"), options, lambda: self._listens(2379))
        return clients

    def _start_api_server(self, etcd):
        tokens = self.folder / "tokens.csv"
        tokens.write_text(f"{self._token},admin,1,system:masters\n")
        _, signing_key = self_signed(self.folder / "service-accounts", ["127.0.0.1"])
        options = {
            "etcd-servers": etcd,
            "bind-address": self.host,
            "advertise-address": self.host,
            "secure-port": self.port,
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": self._service_range,
            "feature-gates": "WatchList=false",  # etcd 3.4 cannot say how far a watch has come
            "profiling": "false",
            "tls-cert-file": self.ca_file,
            "tls-private-key-file": self._key_file,
            "token-auth-file": tokens,
            "authorization-mode": "RBAC",
            "service-account-key-file": signing_key,
            "service-account-signing-key-file": signing_key,
            "service-account-issuer": self.url,
            "enable-admission-plugins": "OwnerReferencesPermissionEnforcement",
        }
        self._run(tool("kubernetes", "kube-apiserver"), options, lambda: self._listens(self.port))
        wait(self._ready, describe=lambda: (self.folder / "kube-apiserver.log").read_text()[-2000:])

    def _listens(self, port):
        with socket.socket() as probe:
            return probe.connect_ex((self.host, port)) == 0

    def _ready(self):
        with contextlib.suppress(ApiError, urllib3.exceptions.HTTPError):
            return self.api.connection.open("GET", "/readyz", timeout=30).status == 200

    def _run(self, program, options, ready):
        name = str(program).rpartition("/")[2]
        arguments = [f"--{option}={value}" for option, value in options.items()]
        command = [need("setpriv"), "--pdeathsig=KILL", program, *arguments]
        # No proxy variables, and a collector that trades memory for CPU.
        self._daemons[name] = Daemon(command, self.folder / f"{name}.log", ready, env={"GOGC": "400"})
