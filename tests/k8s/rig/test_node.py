"""The stand-ins for the node behave as the real ones do, where the operator and the store rely on it."""

import http.client
from dataclasses import replace

import pytest

from tests.k8s.rig import LATE_STORAGE_CLASS, OURS, condition, wait
from tests.support.disks import MIB

SERVER = """
import os, signal, socketserver
class Name(socketserver.StreamRequestHandler):
    def handle(self):
        while self.rfile.readline().strip():
            pass
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + os.environ["HOSTNAME"].encode())
signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
socketserver.TCPServer.allow_reuse_address = True
socketserver.TCPServer(("0.0.0.0", 9292), Name).serve_forever()
"""


def pod(name, script, container=None, **spec):
    container = {"name": "main", "image": OURS, "command": ["sh", "-ec", script], **(container or {})}
    spec = {"containers": [container], "restartPolicy": "Never", **spec}
    return {"kind": "Pod", "metadata": {"name": name}, "spec": spec}


def state(found):
    return found["status"]["containerStatuses"][0]["state"]


def ended(namespace, name):
    return namespace.wait("Pod", name, lambda found: found["status"]["phase"] in ("Succeeded", "Failed"))


def ready(found):
    return condition(found, "Ready").get("status") == "True"


def test_a_container_has_its_variables_volumes_and_user_and_nothing_of_the_host(namespace, tmp_path):
    namespace.create({"kind": "Secret", "metadata": {"name": "s"}, "stringData": {"key": "secret"}})
    namespace.create({"kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"a.conf": "config"}})
    script = f"""echo $(KEY) $IP $$$$ `id -u` `cat /etc/glance/a.conf /private/key /scratch/first` >/dev/termination-log
        for path in /tmp/x /etc/glance/x /usr/x; do touch $path && exit 1; done
        test ! -e {tmp_path}; exit 7"""
    paths = {"config": "/etc/glance", "secret": "/private", "scratch": "/scratch"}
    mounts = {"volumeMounts": [{"name": name, "mountPath": path} for name, path in paths.items()]}
    env = [
        {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "s", "key": "key"}}},
        {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
    ]
    volumes = [
        {"name": "config", "configMap": {"name": "c"}},
        {"name": "secret", "secret": {"secretName": "s", "defaultMode": 0o400}},
        {"name": "scratch", "emptyDir": {}},
    ]
    first = {"name": "first", "image": OURS, "command": ["sh", "-c", "echo init > /scratch/first"], **mounts}
    container = {"env": env, "securityContext": {"readOnlyRootFilesystem": True}, **mounts}
    security = {"runAsUser": 1234, "fsGroup": 99}
    namespace.create(pod("p", script, container, volumes=volumes, initContainers=[first], securityContext=security))

    found = ended(namespace, "p")

    assert state(found)["terminated"]["message"] == f"secret {found['status']['podIP']} 1 1234 configsecretinit\n"
    assert [(run.container, run.exit_code) for run in namespace.history] == [("first", 0), ("main", 7)]


def test_a_volume_does_not_hide_the_environment_under_it(cluster, namespace, tmp_path):
    (tmp_path / "program").write_text("exit 7")
    image = f"{OURS}-in-tmp"
    cluster.images[image] = replace(cluster.images[OURS], files={"/tmp/checkout": tmp_path})
    tmp_path.chmod(0o755)
    container = {"image": image, "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}]}
    script = "touch /tmp/x; . /tmp/checkout/program"
    namespace.create(pod("p", script, container, volumes=[{"name": "tmp", "emptyDir": {}}]))

    assert state(ended(namespace, "p"))["terminated"]["exitCode"] == 7


def test_a_pod_that_cannot_start_says_why(namespace):
    namespace.create(pod("image", "true", {"image": "registry.example.org/typo:1"}))
    namespace.create(pod("secret", "true", {"envFrom": [{"secretRef": {"name": "late"}}]}))
    namespace.create(pod("command", "", {"command": ["no-such-program"]}))
    namespace.create(pod("slow", "exec sleep 600", activeDeadlineSeconds=1, terminationGracePeriodSeconds=1))

    namespace.wait("Pod", "image", lambda found: state(found)["waiting"]["reason"] == "ImagePullBackOff")
    namespace.wait("Pod", "secret", lambda found: state(found)["waiting"]["reason"] == "CreateContainerConfigError")
    namespace.create({"kind": "Secret", "metadata": {"name": "late"}})

    assert ended(namespace, "secret")["status"]["phase"] == "Succeeded"
    assert state(ended(namespace, "command"))["terminated"]["reason"] == "StartError"
    slow = ended(namespace, "slow")
    # PID 1 ignores a SIGTERM that it does not handle.
    assert (slow["status"]["reason"], state(slow)["terminated"]["exitCode"]) == ("DeadlineExceeded", 137)


def test_a_client_in_a_pod_is_held_to_its_role(namespace):
    script = f"""
import os, ssl, http.client
folder = "/var/run/secrets/kubernetes.io/serviceaccount/"
address = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
for path in ("/api", "{namespace.path("Secret")}"):
    connection = http.client.HTTPSConnection(*address, context=ssl.create_default_context(cafile=folder + "ca.crt"))
    connection.request("GET", path, headers={{"Authorization": "Bearer " + open(folder + "token").read()}})
    print(connection.getresponse().status)
import glance_core
"""
    namespace.create(pod("p", "", {"command": ["python", "-c", script]}))

    assert ended(namespace, "p")["status"]["phase"] == "Succeeded"
    assert namespace.logs("p").split() == ["200", "403"]


def test_a_failing_job_uses_up_its_retries_at_once(namespace):
    rule = namespace.fail("job", exit_code=3)
    template = {"spec": pod("", "true")["spec"]}
    namespace.create({"kind": "Job", "metadata": {"name": "job"}, "spec": {"backoffLimit": 2, "template": template}})

    namespace.wait("Job", "job", lambda job: condition(job, "Failed"), seconds=28)  # the real back-off is 30 s

    assert [run.exit_code for run in namespace.history] == [3, 3, 3]
    assert len(rule.pods) == 3


def test_a_service_leads_to_its_ready_pods_and_not_to_one_that_terminates(namespace):
    container = {"command": ["python", "-Sc", SERVER], "ports": [{"name": "api", "containerPort": 9292}]}
    container |= {"readinessProbe": {"httpGet": {"port": "api"}}}
    for name in ("a", "b"):
        server = pod(name, "", container, restartPolicy="Always")
        namespace.create(server | {"metadata": {"name": name, "labels": {"app": "x"}}})
    spec = {"selector": {"app": "x"}, "ports": [{"port": 80, "targetPort": "api"}]}
    namespace.create({"kind": "Service", "metadata": {"name": "web"}, "spec": spec})
    addresses = {name: namespace.wait("Pod", name, ready)["status"]["podIP"] for name in "ab"}

    def answer(*address):
        connection = http.client.HTTPConnection(*address, timeout=30)
        connection.request("GET", "/")
        return connection.getresponse().read().decode()

    with pytest.raises(ConnectionRefusedError):  # as it would not be, had the Pods really bound every address
        answer(addresses["a"].rsplit(".", 2)[0] + ".255.254", 9292)
    service = namespace.address("web")
    wait(lambda: {answer(*service), answer(*service)} == {"a", "b"})
    assert namespace.exec("a", "getent", "hosts", f"web.{namespace.name}.svc").stdout.split()[0] == service[0]
    with namespace.hold("a", at="termination") as hold:
        namespace.delete("Pod", "a")
        hold.wait()
        assert {answer(*service) for _ in range(4)} == {"b"}
        assert answer(addresses["a"], 9292) == "a"
    namespace.wait_gone("Pod", "a")
    namespace.kill("b")
    namespace.wait("Pod", "b", lambda b: b["status"]["containerStatuses"][0]["restartCount"] == 1 and ready(b))
    assert sorted((run.pod, run.exit_code) for run in namespace.history if run.ended) == [("a", 0), ("b", 137)]


def test_a_failing_liveness_probe_stops_the_container_after_its_hook(namespace):
    namespace.failure_speedup = 100
    container = {"livenessProbe": {"exec": {"command": ["false"]}}}
    container |= {"lifecycle": {"preStop": {"exec": {"command": ["touch", "/tmp/stop"]}}}}
    namespace.create(pod("p", "until test -e /tmp/stop; do sleep 0.1; done; exit 5", container))

    assert state(ended(namespace, "p"))["terminated"]["exitCode"] == 5


@pytest.mark.parametrize(("at", "phase"), [("start", "Pending"), ("running", "Running")])
def test_a_held_pod_runs_nothing_until_it_is_released(namespace, at, phase):
    with namespace.hold("p", at=at) as hold:
        namespace.create(pod("p", "echo ran"))
        hold.wait()
        assert (namespace.get("Pod", "p")["status"]["phase"], namespace.logs()) == (phase, "")

    assert (ended(namespace, "p")["status"]["phase"], namespace.logs()) == ("Succeeded", "ran\n")


def test_a_block_volume_starts_as_noise_keeps_what_is_written_and_goes_with_its_claim(namespace):
    spec = {"storageClassName": LATE_STORAGE_CLASS, "volumeMode": "Block", "accessModes": ["ReadWriteOnce"]}
    spec |= {"resources": {"requests": {"storage": "1Mi"}}}
    namespace.create({"kind": "PersistentVolumeClaim", "metadata": {"name": "disk"}, "spec": spec})
    device = {"volumeDevices": [{"name": "disk", "devicePath": "/dev/disk"}]}

    for name, read_only, phase in (("writer", False, "Succeeded"), ("reader", True, "Failed")):
        volumes = [{"name": "disk", "persistentVolumeClaim": {"claimName": "disk", "readOnly": read_only}}]
        namespace.create(pod(name, f"printf {name} 1<>/dev/disk", device, volumes=volumes))
        assert ended(namespace, name)["status"]["phase"] == phase
        namespace.delete("Pod", name)

    content = namespace.volume("disk").read_bytes()
    assert (content[:6], len(content), len(set(content[6:]))) == (b"writer", MIB, 256)
    volume = namespace.delete("PersistentVolumeClaim", "disk")["spec"]["volumeName"]
    namespace.wait_gone("PersistentVolume", volume)
