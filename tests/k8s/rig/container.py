"""A container's life: waiting, running under its probes, stopping, and starting again."""

import time
from dataclasses import dataclass

from tests.k8s.rig import probes
from tests.k8s.rig.api import timestamp
from tests.k8s.rig.environment import NotYet, expand, variables_of
from tests.k8s.rig.images import USER
from tests.k8s.rig.process import Process

SPEEDUP = 10
# The Job controller counts its back-off from a Pod's finishing time, so one in the past is retried at once.
BACKDATED = 3600


@dataclass
class Run:
    pod: str
    container: str
    image: str
    command: list
    labels: dict
    started: float
    ended: float | None = None
    exit_code: int | None = None


class Container:
    def __init__(self, pod, spec, restart_policy):
        self.pod, self.spec, self.name, self._restart_policy = pod, spec, spec["name"], restart_policy
        self._hooks, self._background = pod.namespace, pod.background
        self._folder = pod.folder / "containers" / self.name
        self._folder.mkdir(parents=True)
        self._message_file = self._folder / "termination-log"
        self.log = pod.namespace.folder / f"{pod.name}.{self.name}.log"
        self.process, self.exit_code, self.finished, self._unhealthy = None, None, False, False
        self.status = {"name": self.name, "image": spec["image"], "imageID": "", "restartCount": 0}
        self.status |= {"ready": False, "started": False, "state": {"waiting": {"reason": "ContainerCreating"}}}

    def run(self):
        try:
            while launch := self._wait_until_startable():
                self._run_once(launch)
                again = self._restart_policy == "Always" or (self._restart_policy == "OnFailure" and self.exit_code)
                if not again or self.pod.stopping:
                    return
                waiting = {"reason": "CrashLoopBackOff", "message": f"back-off restarting failed container={self.name}"}
                self._report(state={"waiting": waiting}, lastState=self.status["state"])
                if self.pod.sleep(min(2 ** self.status["restartCount"] / 2, 30)):
                    return
                self.status["restartCount"] += 1
        finally:
            self.finished = True
            self._background.notify()

    def exec(self, command, seconds):
        if not self.process:
            raise ProcessLookupError(f"{self.name} is not running")
        return self.process.exec(command, seconds)

    def _report(self, **changes):
        if self.status | changes != self.status:
            self.status |= changes
            self.pod.report()

    def _wait_until_startable(self):
        while not self.pod.stopping:
            if image := self.pod.kubelet.images.get(self.spec["image"]):
                try:
                    return self._launch_spec(image)
                except NotYet as missing:
                    waiting = {"reason": "CreateContainerConfigError", "message": str(missing)}
            elif self.status["state"].get("waiting", {}).get("reason") == "ErrImagePull":
                waiting = {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{self.spec["image"]}"'}
            else:
                waiting = {"reason": "ErrImagePull", "message": f'failed to pull "{self.spec["image"]}": not found'}
            self._report(state={"waiting": waiting})
            self.pod.sleep(4 if waiting["reason"] == "ImagePullBackOff" else 1)
        return None

    def _launch_spec(self, image):
        spec, pod = self.spec, self.pod
        security = pod.spec.get("securityContext", {}) | spec.get("securityContext", {})
        user = security.get("runAsUser", image.user)
        if security.get("runAsNonRoot") and not user:
            raise NotYet("container has runAsNonRoot and would run as root")
        groups = [security.get("runAsGroup", USER if user == USER else 0), *security.get("supplementalGroups", [])]
        variables = pod.variables() | variables_of(pod.api, pod.as_running(), spec)
        command = [expand(word, variables) for word in spec.get("command", image.entrypoint) + spec.get("args", [])]
        if not command:
            raise NotYet("no command specified")
        return {
            "root": str(self._folder / "root"),
            "image": image.content() | pod.etc(),
            "mounts": list(self._mounts()),
            "read_only": security.get("readOnlyRootFilesystem", False),
            "hostname": pod.name[:63],
            "user": user,
            "groups": groups + ([security["fsGroup"]] if "fsGroup" in security else []),
            "cwd": spec.get("workingDir", "/"),
            "env": image.variables() | variables,
            "command": command,
        }

    def _mounts(self):
        yield self.spec["terminationMessagePath"], str(self._message_file), False
        yield from ((str(folder), str(folder), False) for folder in self._hooks.shared)
        for mount in self.spec.get("volumeMounts", []) + self.spec.get("volumeDevices", []):
            volume, read_only = self.pod.volumes[mount["name"]]
            if volume.is_dir() and "devicePath" in mount:
                raise NotYet(f"volume {mount['name']} has volumeMode Filesystem, but is specified in volumeDevices")
            if not (source := volume / mount.get("subPath", "")).exists():
                source.mkdir(parents=True)
                source.chmod(volume.stat().st_mode)
            target = (mount.get("mountPath") or mount["devicePath"]).rstrip("/")
            yield target, str(source), read_only or mount.get("readOnly", False)

    def _run_once(self, launch):
        for path in (self.log, self._message_file):
            path.touch()
            path.chmod(0o666)
        self._message_file.write_text("")
        labels = self.pod.object["metadata"].get("labels", {})
        run = Run(self.pod.name, self.name, self.spec["image"], launch["command"], labels, time.monotonic())
        self._hooks.history.append(run)
        self._unhealthy, running = False, {"running": {"startedAt": timestamp()}}
        self.exit_code, reason, message = self._outcome(launch, running)
        run.exit_code, run.ended = self.exit_code, time.monotonic()
        ago = BACKDATED if self.exit_code and "job-name" in labels else 0
        ended = {"exitCode": self.exit_code, "reason": reason or ("Error" if self.exit_code else "Completed")}
        ended |= {"startedAt": timestamp(ago + run.ended - run.started), "finishedAt": timestamp(ago)}
        self._report(state={"terminated": ended | {"message": message}}, ready=False, started=False)

    def _outcome(self, launch, running):
        """Return the exit code, a special reason if there is one, and the termination message."""
        if self.spec in self.pod.spec["containers"]:
            if self._hooks.rule("running", self.pod.object, note=False):
                self._report(state=running)
                if not self.pod.pass_hold("running"):
                    self.pod.pass_hold("termination")
                    return 143, None, ""
            if rule := self._hooks.rule("fail", self.pod.object):
                return rule.exit_code, None, rule.message
            if rule := self._hooks.rule("replace", self.pod.object):
                launch = launch | {"command": rule.command}
        self.process = process = Process(launch, self._folder, self.log)
        self._background.start(lambda: (process.wait(), self._background.notify()))
        if process.error:
            process.wait()
            return 128, "StartError", process.error
        started = "startupProbe" not in self.spec
        self._report(state=running, started=started, ready=started and "readinessProbe" not in self.spec)
        prober = self._background.start(self._probe, process)
        self._background.sleep_until(lambda: process.exit_code is not None or self._unhealthy or self.pod.stopping)
        if process.exit_code is None:
            self._stop(process)
        prober.join()
        self.process = None
        message = self._message_file.read_text(errors="replace")[-4096:]
        if process.exit_code and not message and self.spec["terminationMessagePolicy"] == "FallbackToLogsOnError":
            message = "".join(self.log.read_text(errors="replace").splitlines(keepends=True)[-80:])[-2048:]
        return process.exit_code, None, message

    def _stop(self, process):
        def ended():
            return process.exit_code is not None

        if self.pod.stopping:
            self.pod.pass_hold("termination", unless=ended)
        begun = time.monotonic()
        if (hook := self.spec.get("lifecycle", {}).get("preStop")) and self.pod.grace():
            self._pre_stop(hook, ended)
        process.terminate()
        while not ended() and (left := begun + (grace := self.pod.grace()) - time.monotonic()) > 0:
            self._background.sleep_until(lambda: ended() or self.pod.grace() != grace, left)
        process.kill()
        process.wait()

    def _pre_stop(self, hook, ended):
        if "sleep" in hook:
            seconds = hook["sleep"]["seconds"]
            shortened = max(seconds / SPEEDUP, min(seconds, 1))
            self._background.sleep_until(lambda: ended() or not self.pod.grace(), shortened)
        else:
            probes.succeeds(hook, self, self.pod.grace())

    def _probe(self, process):
        if probe := self.spec.get("startupProbe"):
            if not next(self._verdicts(probe, process), False):
                self._give_up()
                return
            self._report(started=True, ready="readinessProbe" not in self.spec)
        if probe := self.spec.get("livenessProbe"):
            self._background.start(self._check_liveness, probe, process)
        if probe := self.spec.get("readinessProbe"):
            for verdict in self._verdicts(probe, process):
                self._report(ready=verdict)

    def _check_liveness(self, probe, process):
        if not all(self._verdicts(probe, process)) and process is self.process:
            self._give_up()

    def _give_up(self):
        self._unhealthy = True
        self._background.notify()

    def _verdicts(self, probe, process):
        """Run a probe over and over, and yield its verdicts."""
        # Success is looked for often. Failure takes its real time, or a busy machine would kill healthy Pods.
        period, due = probe["periodSeconds"], probe.get("initialDelaySeconds", 0)
        since, passing = time.monotonic(), False
        while True:
            pause = period / self._hooks.failure_speedup if passing else min(period / SPEEDUP, 0.5)
            if self._background.sleep_until(lambda: process.exit_code is not None, pause):
                return
            if passing := probes.succeeds(probe, self, probe["timeoutSeconds"]):
                since, due = time.monotonic(), 0
                yield True
            elif (time.monotonic() - since) * self._hooks.failure_speedup > due + period * probe["failureThreshold"]:
                yield False
