"""A test's own namespace: a client for it, and control over what its Pods do."""

import json
from pathlib import Path

from tests.k8s.rig.api import DEADLINE, Api, wait
from tests.k8s.rig.provisioner import host_path


class Rule:
    """Applies, until it is released, to the Pods that `match`: a prefix of the name, or a function of the object."""

    def __init__(self, action, match, notify, **details):
        self.action, self.active, self._notify, self._caught = action, True, notify, {}
        self.matches = match if callable(match) else lambda pod: pod["metadata"]["name"].startswith(match)
        vars(self).update(details)

    @property
    def pods(self):
        return list(self._caught.values())

    def note(self, pod):
        self._caught.setdefault(pod["metadata"]["uid"], pod)

    def wait(self, seconds=DEADLINE):
        return wait(lambda: self.pods, seconds, describe=lambda: f"no Pod came to {self.action!r}")[0]

    def release(self):
        self.active = False
        self._notify()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.release()


class Namespace(Api):
    def __init__(self, cluster, name, folder):
        super().__init__(cluster.api.connection, name)
        self.name, self.folder, self._cluster, self._rules = name, folder, cluster, []
        self.history, self.shared, self.closed = [], [], False
        self.failure_speedup = 1  # how much sooner than in real time a failing probe counts

    def hold(self, match, at="start"):
        """Keep Pods Pending ("start"), Running with their command not begun, or unsignalled once they are deleted."""
        assert at in ("start", "running", "termination")
        return self._add(at, match)

    def fail(self, match, exit_code=1, message=""):
        return self._add("fail", match, exit_code=exit_code, message=message)

    def replace(self, match, command):
        return self._add("replace", match, command=command)

    def rule(self, action, pod, *, note=True):
        rule = next((r for r in self._rules[::-1] if r.active and r.action == action and r.matches(pod)), None)
        if rule and note:
            rule.note(pod)
        return rule

    def share(self, folder):
        """Let later Pods read and write a folder of the host, at the same path."""
        for path in (Path(folder), *Path(folder).rglob("*")):
            path.chmod(0o777 if path.is_dir() else 0o666)
        self.shared.append(folder)

    def kill(self, pod):
        for container in self._containers(pod):
            if process := container.process:
                process.kill()

    def exec(self, pod, *command):
        return self._containers(pod)[0].exec(command, DEADLINE)

    def logs(self, prefix=""):
        return "".join(log.read_text(errors="replace") for log in self._logs(prefix))

    def address(self, service):
        spec = self.wait("Service", service)["spec"]
        address = spec["clusterIP"], spec["ports"][0]["port"]
        wait(lambda: self._cluster.kubelet.services.listens(address))
        return address

    def volume(self, claim):
        self.wait("PersistentVolumeClaim", claim, lambda found: found["status"]["phase"] == "Bound")
        return host_path(self, claim)

    def describe(self):
        """What someone who debugs a failed test would ask kubectl for."""
        lines, written = [], [log for log in self._logs() if log.stat().st_size]
        for pod in self.list("Pod"):
            states = [each["state"] for each in pod["status"].get("containerStatuses", [])]
            lines.append(f"Pod {pod['metadata']['name']}: {json.dumps(states or pod['status'])}")
        lines += [
            f"{e['involvedObject'].get('name')}: {e.get('reason')}: {e.get('message')}" for e in self.events()[-40:]
        ]
        lines += [f"--- {log.name}\n{log.read_text(errors='replace')[-3000:]}" for log in written[-12:]]
        return "\n".join(lines)

    def _add(self, action, match, **details):
        self._rules.append(rule := Rule(action, match, self._cluster.background.notify, **details))
        return rule

    def _logs(self, prefix=""):
        return sorted(self.folder.glob(f"{prefix}*.log"), key=lambda log: log.stat().st_mtime)

    def _containers(self, pod):
        name = pod if isinstance(pod, str) else pod["metadata"]["name"]
        (found,) = [each for each in self._cluster.kubelet.pods(self.name) if each.name == name]
        return found.containers
