"""The Jobs that run glance-manage."""

from glance_k8s.operator.model import GROUP, Object, annotated, digest, labels, name_of, owned
from glance_k8s.operator.render import paths
from glance_k8s.operator.render.pods import Pods, variable

POD_SPEC_HASH = f"{GROUP}/pod-spec-hash"
CHECK_CONTAINER = "db-check"
WRONG_RELEASE = 78
NEEDS_EXPAND, NEEDS_MIGRATE, NEEDS_CONTRACT = 3, 4, 5

_DEADLINE_SECONDS = 6 * 3600
_MANAGE = f"glance-manage --config-dir {paths.CONFIG} db"
_EXPECTED_RELEASE = "OS_UPGRADE__EXPECTED_RELEASE"

# glance-core's own commands honour the variable. OpenStack Glance's do not, but its major version tells its release.
_RELEASE_CHECK = f"""\
import os, sys
from importlib import metadata
if not list(metadata.distributions(name="glance-core")):
    for glance in metadata.distributions(name="glance"):
        year, half = divmod(int(glance.version.split(".")[0]) - 32, 2)
        held, expected = f"{{2026 + year}}.{{half + 1}}", os.environ["{_EXPECTED_RELEASE}"]
        if held != expected:
            print(f"This image holds Glance {{glance.version}}, of release {{held}} and not {{expected}}")
            sys.exit({WRONG_RELEASE})
"""

# `db check` gives 3 for an empty database too, and OpenStack Glance's refuses to look at PostgreSQL.
_DATABASE_CHECK = f"""\
version=`{_MANAGE} version` || exit 1
case $version in *"database is empty"* | *"not under migration control"*) exit 0;; esac
answer=`{_MANAGE} check 2>&1`
status=$?
echo "$answer"
case $answer in *"supported only for"*) exit 0;; esac
exit $status"""


def job_name(glance: Object, step: str) -> str:
    return f"{name_of(glance)}-db-{step}"


def phase_job(pods: Pods, step: str) -> Object:
    return _job(pods, step, [*_MANAGE.split(), step])


def sync_job(pods: Pods, *, ask_first: bool) -> Object:
    """Build the Job that runs `db sync`.

    With `ask_first`, it fails with the code of `db check` rather than sync a database that is in use.
    """
    job = _job(pods, "sync", ["sh", "-c", f"{_MANAGE} sync && {_MANAGE} load_metadefs"])
    if ask_first:  # outside the hash, or each install would sync twice
        check = _container(pods, CHECK_CONTAINER, ["sh", "-c", _DATABASE_CHECK])
        job["spec"]["template"]["spec"]["initContainers"].append(check)
        rule = _fail_on(NEEDS_EXPAND, NEEDS_MIGRATE, NEEDS_CONTRACT, containerName=CHECK_CONTAINER)
        job["spec"]["podFailurePolicy"]["rules"].append(rule)
    return job


def asks_first(job: Object) -> bool:
    return any(each["name"] == CHECK_CONTAINER for each in job["spec"]["template"]["spec"].get("initContainers", []))


def purge_cron_job(pods: Pods, *, suspend: bool) -> Object:
    glance, settings = pods.glance, pods.glance["spec"]["dbPurge"]
    commands = ["purge", "purge_images_table"] if settings["purgeImagesTable"] else ["purge"]
    limits = f"--age_in_days {settings['retentionDays']} --max_rows {settings['maxRows']}"
    script = " && ".join(f"{_MANAGE} {command} {limits}" for command in commands)
    template = pods.template("purge", [pods.container("db-purge", ["sh", "-c", script])])
    template["spec"]["restartPolicy"] = "Never"
    spec = {
        "schedule": settings["schedule"],
        "suspend": suspend,
        "concurrencyPolicy": "Forbid",
        "jobTemplate": {
            "metadata": {"labels": labels(glance, "purge")},
            "spec": {"activeDeadlineSeconds": 3600, "backoffLimit": 2, "template": template},
        },
    }
    return owned(glance, "CronJob", job_name(glance, "purge"), "purge", spec=spec)


def _job(pods: Pods, step: str, command: list[str]) -> Object:
    template = pods.template("database", [_container(pods, f"db-{step}", command)])
    check = _container(pods, "release-check", ["python3", "-c", _RELEASE_CHECK])
    template["spec"] |= {"restartPolicy": "Never", "initContainers": [check]}
    evicted = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
    spec = {
        "backoffLimit": 4,
        "activeDeadlineSeconds": _DEADLINE_SECONDS,
        "podFailurePolicy": {"rules": [evicted, _fail_on(WRONG_RELEASE)]},
        "template": template,
    }
    job = owned(pods.glance, "Job", job_name(pods.glance, step), "database", spec=spec)
    # With the uid, a Glance that was deleted and made again trusts no Job of the one before.
    return annotated(job, {POD_SPEC_HASH: digest(pods.glance["metadata"]["uid"], template)})


def _container(pods: Pods, name: str, command: list[str]) -> Object:
    container = pods.container(name, command)
    container["env"].append(variable(_EXPECTED_RELEASE, str(pods.config.build.release)))
    return container


def _fail_on(*codes: int, **where: str) -> Object:
    return {"action": "FailJob", "onExitCodes": {"operator": "In", "values": list(codes), **where}}
