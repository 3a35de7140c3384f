"""The upgrade flow, row by row."""

from copy import deepcopy

import pytest

from glance_core.errors import Invalid
from glance_k8s.operator.planning.admission import admit
from tests.k8s.operator.specs import NEW, OLD, a_glance, at, image_of
from tests.k8s.operator.worlds import BACKENDS, PHASES, STEPS, World

MANAGE = "glance-manage --config-dir /etc/glance/glance-api.conf.d/ db"
OLD_IMAGE, NEW_IMAGE = image_of(at(OLD)), image_of(at(NEW))


def tracked(world):
    return tuple(world.status.get(name) for name in ("installedRelease", "targetRelease", "upgradePhase"))


def job_names(world):
    return {job["metadata"]["name"].removeprefix("glance-db-") for job in world.all("Job")}


def container(job):
    return job["spec"]["template"]["spec"]["containers"][0]


def assert_refused(world, reason):
    assert world.says() == ("False", reason)
    assert world.says("Ready") == ("False", "NotAllReady")
    assert world.events == [("Warning", reason)]
    assert world.last.failed


@pytest.mark.parametrize(
    ("installed", "wanted", "refusal"),
    [
        pytest.param("2026.1", "2026.2", None, id="same year"),
        pytest.param("2026.2", "2027.1", None, id="next year"),
        pytest.param("2026.1", "2027.1", "UpgradePathInvalid", id="skips one"),
        pytest.param("2026.2", "2027.2", "UpgradePathInvalid", id="skips the first half"),
        pytest.param("2026.2", "2026.1", "DowngradeNotSupported", id="one back"),
        pytest.param("2027.1", "2025.2", "DowngradeNotSupported", id="several back"),
        pytest.param("2026.2", "2009.2", "VersionParseError", id="before there were releases"),
        pytest.param("2026.2", "2026.3", "VersionParseError", id="a third half"),
        pytest.param("2026.2", "2027.1.0", "VersionParseError", id="three numbers"),
        pytest.param("2026.2", "1.0", "VersionParseError", id="a plugin's version"),
    ],
)
def test_transitions(installed, wanted, refusal):
    world = World.installed(at(installed)).edit(at(wanted)).converge()

    assert world.serving == image_of(at(installed))
    if refusal:
        assert_refused(world, refusal)
        assert (tracked(world), job_names(world)) == ((installed, None, None), {"sync"})
    else:
        assert tracked(world) == (installed, wanted, "Expanding")
        assert world.events == [("Normal", "UpgradeInitiated")]


@pytest.mark.parametrize("field", ["installedRelease", "targetRelease"])
def test_a_release_in_the_status_that_does_not_parse(field):
    world = World.upgrading("Migrating")
    world.status[field] = "2026.9"

    assert_refused(world.converge(), "VersionParseError")


def test_the_same_release_is_left_alone():
    world = World.installed()
    before = deepcopy(world.status)

    assert (world.step().last.actions, world.events, world.status) == ([], [], before)
    assert tracked(world) == (OLD, None, None)
    assert (world.says(), world.says("Ready")) == (("True", "DatabaseSynced"), ("True", "AllReady"))


@pytest.mark.parametrize(
    ("phase", "reason", "message", "serving"),
    [
        ("Expanding", "ExpandInProgress", "Expand phase running: 2026.2 → 2027.1", OLD_IMAGE),
        ("Migrating", "MigrateInProgress", "Migrate phase running: 2026.2 → 2027.1", OLD_IMAGE),
        ("RollingUpdate", "UpgradeRollingUpdate", "Rolling update running: 2026.2 → 2027.1", NEW_IMAGE),
        ("Contracting", "ContractInProgress", "Contract phase running: 2026.2 → 2027.1", NEW_IMAGE),
    ],
)
def test_a_phase_in_progress(phase, reason, message, serving):
    world = World.upgrading(phase).step()

    assert tracked(world) == (OLD, NEW, phase)
    assert (world.says(), world.condition()["message"], world.serving) == (("False", reason), message, serving)
    assert (world.events, world.last.actions, world.last.failed) == ([], [], False)
    assert job_names(world) == {"sync", *(STEPS.get(each, "sync") for each in PHASES[: PHASES.index(phase) + 1])}
    assert world.objects["CronJob", "glance-db-purge"]["spec"]["suspend"]


@pytest.mark.parametrize(("phase", "step"), STEPS.items())
def test_the_job_of_a_phase(phase, step):
    job = World.upgrading(phase).job(step)

    assert " ".join(container(job)["command"]) == f"{MANAGE} {step}"
    assert (container(job)["image"], job["spec"]["backoffLimit"]) == (NEW_IMAGE, 4)
    assert {"name": "OS_UPGRADE__EXPECTED_RELEASE", "value": NEW} in container(job)["env"]
    assert "ttlSecondsAfterFinished" not in job["spec"]


@pytest.mark.parametrize(
    ("phase", "event", "after"),
    [
        ("Expanding", "ExpandComplete", (OLD, NEW, "Migrating")),
        ("Migrating", "MigrateComplete", (OLD, NEW, "RollingUpdate")),
        ("RollingUpdate", "DeploymentRolloutComplete", (OLD, NEW, "Contracting")),
        ("Contracting", "UpgradeComplete", (NEW, None, None)),
    ],
)
def test_the_end_of_a_phase(phase, event, after):
    world = World.upgrading(phase).finish(phase)
    jobs, serving = job_names(world), world.serving

    world.step()

    assert (tracked(world), world.events) == (after, [("Normal", event)])
    assert (job_names(world), world.serving) == (jobs, serving)  # the next phase waits until it is on record
    assert (world.says() == ("True", "DatabaseSynced")) is (phase == "Contracting")


def test_the_endpoint_is_not_stamped_on_the_flip():
    world = World.upgrading("RollingUpdate").roll_out()
    del world.status["endpoint"]

    assert "endpoint" not in world.step().status
    assert world.converge().end("contract").step().status["endpoint"] == "http://glance.glance.svc:9292"


def test_metadefs_are_loaded_again_after_an_upgrade():
    world = World.upgrading("Contracting").end("contract").converge()

    assert (container(world.job("sync"))["image"], world.job("sync").get("status")) == (NEW_IMAGE, None)
    assert world.end("sync").converge().says("Ready") == ("True", "AllReady")
    assert not world.objects["CronJob", "glance-db-purge"]["spec"]["suspend"]


def test_a_second_upgrade_trusts_no_job_of_the_first():
    world = World.upgrading("Contracting").end("contract").converge().end("sync").converge()

    world.edit(at("2027.2")).converge()

    assert (tracked(world), world.job("expand").get("status")) == ((NEW, "2027.2", "Expanding"), None)


@pytest.mark.parametrize("recovery", ["edit", "delete"])
@pytest.mark.parametrize(("phase", "step"), STEPS.items())
def test_a_failed_job_and_its_recovery(phase, step, recovery):
    world = World.upgrading(phase).end(step, "Failed").converge().step()
    assert_refused(world, f"{step.title()}Failed")
    assert tracked(world) == (OLD, NEW, phase)

    if recovery == "edit":
        world.edit({"deployment": {"resources": {"limits": {"memory": "2Gi"}}}})
    else:
        del world.objects["Job", f"glance-db-{step}"]

    assert world.converge().says() == ("False", f"{step.title()}InProgress")
    assert "status" not in world.job(step)


def test_the_deployment_is_still_reconciled_beside_a_failed_job():
    world = World.upgrading("Expanding").end("expand", "Failed").edit({"deployment": {"replicas": 5}}).converge()

    assert (world.objects["Deployment", "glance"]["spec"]["replicas"], world.serving) == (5, OLD_IMAGE)
    assert world.says() == ("False", "ExpandFailed")


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        pytest.param(at("2027.2"), "UpgradeTargetChanged", id="a third release"),
        pytest.param({"openStackRelease": "2026.1"}, "UpgradeTargetChanged", id="an older release"),
        pytest.param({"image": at(OLD)["image"]}, "ImageReleaseMismatch", id="the image alone goes back"),
    ],
)
def test_an_upgrade_is_held_and_goes_on(phase, edit, reason):
    world = World.upgrading(phase)
    serving = world.serving

    world.finish(phase).edit(edit).converge().roll_out().converge()
    assert_refused(world, reason)
    assert (tracked(world), world.serving) == ((OLD, NEW, phase), serving)

    assert world.edit(at(NEW)).converge().status.get("upgradePhase") != phase


@pytest.mark.parametrize("phase", PHASES)
def test_abort(phase):
    world = World.upgrading(phase).edit(at(OLD)).step()

    assert (tracked(world), job_names(world)) == ((OLD, None, None), {"sync"})
    assert world.events == [
        ("Normal", "UpgradeAborted"),
        *[("Warning", "AbortedDuringContract")] * (phase in PHASES[3:]),
    ]
    assert world.converge().says() == ("True", "DatabaseSynced")
    assert world.serving == OLD_IMAGE


def test_abort_needs_no_secret():
    world = World.upgrading("Expanding").edit(at(OLD))
    world.secrets.clear()

    assert tracked(world.step()) == (OLD, None, None)


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("target", [at(NEW), at(NEW, digest="b"), at(NEW, "latest")], ids=["tag", "digest", "latest"])
def test_abort_of_the_release_alone_never_syncs_the_new_image(phase, target):
    world = World.upgrading(phase, target).edit({"openStackRelease": OLD}).converge()

    assert world.says() == ("False", "ImageReleaseMismatch")
    assert (container(world.job("sync"))["image"], world.serving) == (OLD_IMAGE, OLD_IMAGE)
    assert tracked(world.edit(target).converge()) == (OLD, NEW, "Expanding")


def test_every_image_of_an_aborted_upgrade_is_remembered():
    world = World.upgrading("Expanding", at(NEW, digest="b")).edit(at(NEW, digest="c")).converge()

    assert world.edit(at(OLD, digest="b")).converge().says() == ("False", "ImageReleaseMismatch")


def test_an_image_that_proved_not_to_be_the_target_may_be_a_patch():
    world = World.upgrading("Expanding", at(NEW, digest="a")).end("expand", "Failed", 78).converge()
    assert_refused(world, "ImageReleaseMismatch")

    assert world.edit({"openStackRelease": OLD}).converge().says() == ("False", "DBSyncInProgress")


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        pytest.param(at(NEW, OLD), "ImageReleaseMismatch", id="release alone"),
        pytest.param(at(OLD, NEW), "ImageReleaseMismatch", id="image alone"),
        pytest.param(at(NEW, f"{OLD}-p1"), "ImageReleaseMismatch", id="patch of the old release"),
        pytest.param(at(NEW, f"{NEW}-p1-x"), "ExpandInProgress", id="patch of the new release"),
        pytest.param(at(NEW, "latest"), "ExpandInProgress", id="tag that is no release"),
        pytest.param(at(NEW, "2027.9"), "ExpandInProgress", id="tag that is nearly one"),
        pytest.param(at(NEW, digest="b"), "ExpandInProgress", id="digest"),
        pytest.param(at(OLD, f"{OLD}-p1"), "DBSyncInProgress", id="patch bump"),
    ],
)
def test_image_and_release_lockstep(edit, reason):
    world = World.installed().edit(edit).converge()

    assert (world.says(), world.serving) == (("False", reason), OLD_IMAGE)
    started = [container(job)["image"] for job in world.all("Job") if "status" not in job]
    assert started == ([] if reason == "ImageReleaseMismatch" else [image_of(edit)])


def test_fresh_install():
    world = World().converge()
    assert (job_names(world), world.all("Deployment"), world.all("CronJob")) == ({"sync"}, [], [])
    assert container(world.job("sync"))["command"] == ["sh", "-c", f"{MANAGE} sync && {MANAGE} load_metadefs"]
    assert (tracked(world), world.says()) == ((None, None, None), ("False", "DBSyncInProgress"))

    world.end("sync").converge()
    assert (tracked(world), world.says("Ready"), "status" in world.job("sync")) == (
        *((NEW, None, None), ("False", "NotAllReady"), True),
    )
    assert (world.roll_out().converge().says("Ready"), world.events) == (("True", "AllReady"), [])


@pytest.mark.parametrize(("code", "reason"), [(None, "DBSyncFailed"), (78, "ImageReleaseMismatch")])
def test_a_patch_bump_rolls_out_only_after_its_sync(code, reason):
    world = World.installed().edit(at(OLD, digest="a")).converge().end("sync", "Failed", code).converge()
    assert_refused(world, reason)
    assert world.serving == OLD_IMAGE

    world.edit(at(OLD, f"{OLD}-p2")).converge().end("sync").converge()
    assert (world.serving, job_names(world), tracked(world)) == (f"{OLD_IMAGE}-p2", {"sync"}, (OLD, None, None))


@pytest.mark.parametrize(("code", "phase"), [(3, "Expanding"), (4, "Migrating"), (5, "RollingUpdate")])
def test_without_a_status_the_database_says_where_to_resume(code, phase):
    world = World().converge().end("sync", "Failed", code).converge()
    assert tracked(world) == (OLD, NEW, phase)

    for each in PHASES[PHASES.index(phase) :]:
        world.finish(each).converge()
    assert (tracked(world), world.says()) == ((NEW, None, None), ("False", "DBSyncInProgress"))


@pytest.mark.parametrize("phase", PHASES)
def test_a_status_lost_in_mid_upgrade_leads_to_no_blind_sync(phase):
    world = World.upgrading(phase)
    serving = world.serving
    del world.glance["status"]

    assert world.converge().serving == serving
    if serving == OLD_IMAGE:
        assert (tracked(world)[:2], container(world.job("sync"))["image"]) == ((OLD, NEW), OLD_IMAGE)
    else:
        assert world.converge().job("sync")["spec"]["template"]["spec"]["initContainers"][-1]["name"] == "db-check"


@pytest.mark.parametrize(
    "counters",
    [{"observedGeneration": 1}, {"replicas": 4}, {"updatedReplicas": 2}, {"availableReplicas": 2}],
    ids=lambda counters: next(iter(counters)),
)
def test_contract_waits_for_the_rollout(counters):
    assert World.upgrading("RollingUpdate").roll_out(**counters).converge().status["upgradePhase"] == "RollingUpdate"


@pytest.mark.parametrize("flipped", [False, True])
@pytest.mark.parametrize("pod_phase", ["Running", "Pending", "Unknown"])
def test_contract_waits_for_an_old_pod_that_no_counter_shows(flipped, pod_phase):
    world = World.upgrading("Migrating")
    old = deepcopy(world.objects["Deployment", "glance"])
    world.end("migrate").converge().roll_out()
    if flipped:
        world.step()
    pod = world.add_pod(old, pod_phase, deleted=True)
    world.add_pod(world.objects["Deployment", "glance"])

    assert world.converge().job("contract") is None
    assert f"old Pod {pod['metadata']['name']}" in world.condition()["message"]
    pod["status"]["phase"] = "Succeeded"
    assert world.converge().job("contract")


def test_no_job_starts_while_the_pod_of_an_aborted_one_lives():
    world = World.upgrading("Expanding")
    pod = world.add_pod(world.job("expand"), deleted=True)

    assert "status" in world.edit(at(OLD)).converge().job("sync")
    assert world.edit(at(OLD, f"{OLD}-p1")).converge().job("sync") is None
    pod["status"]["phase"] = "Failed"
    assert world.converge().job("sync")


@pytest.mark.parametrize(("pod_phase", "replaced"), [("Pending", True), ("Running", False)])
def test_a_stale_job_is_replaced_unless_it_is_at_work(pod_phase, replaced):
    world = World.upgrading("Expanding", at(NEW, f"{NEW}-typo"))
    world.add_pod(world.job("expand"), pod_phase, waiting="ImagePullBackOff" if replaced else None)
    assert ("ImagePullBackOff" in world.converge().condition()["message"]) is replaced

    assert (world.edit(at(NEW)).converge().job("expand") is None) is replaced


@pytest.mark.parametrize("actions", range(5))
def test_dying_within_any_pass_changes_no_outcome(actions):
    world = World.installed().edit(at(NEW))
    for phase in PHASES:
        for _ in range(3):
            world.step(dies_after=actions).step()
        assert tracked(world) == (OLD, NEW, phase)
        world.finish(phase)

    assert tracked(world.step(dies_after=actions).converge()) == (NEW, None, None)
    assert len(world.events) == 5


@pytest.mark.parametrize(
    ("outcomes", "suspend", "says"),
    [
        ([], False, ("True", "DBPurgeScheduled")),
        (["Failed"], True, ("True", "DBPurgeSuspended")),
        (["Complete", "Failed", "Suspended"], False, ("False", "DBPurgeJobFailed")),
        (["Failed", "Complete"], False, ("True", "DBPurgeScheduled")),
    ],
)
def test_the_newest_finished_purge_sets_the_condition(outcomes, suspend, says):
    world = World.installed().edit({"dbPurge": {"suspend": suspend}})
    labels = world.objects["CronJob", "glance-db-purge"]["spec"]["jobTemplate"]["metadata"]["labels"]
    for day, outcome in enumerate(outcomes, 1):
        metadata = {"name": f"glance-db-purge-{day}", "labels": labels, "creationTimestamp": f"2027-04-0{day}"}
        world.objects["Job", metadata["name"]] = {"metadata": metadata}
        world.end(f"purge-{day}", outcome)

    assert world.converge().says("DBPurgeReady") == says


def test_old_config_stays_until_no_pod_can_need_it():
    world = World.installed()
    pod = world.add_pod(world.objects["Deployment", "glance"], deleted=True)
    world.edit({"region": "two"}).set_secret("glance-database", password="new").converge().end("sync").converge()

    assert [len(world.roll_out().converge().all(kind)) for kind in ("ConfigMap", "Secret")] == [2, 2]
    pod["status"]["phase"] = "Succeeded"
    assert [len(world.converge().all(kind)) for kind in ("ConfigMap", "Secret")] == [1, 1]


@pytest.mark.parametrize(
    ("edit", "kind", "reason"),
    [
        ({"stores": [{"name": "a", "type": "tape"}]}, "BackendsReady", "InvalidStores"),
        ({"dbPurge": {"schedule": "never"}}, "ConfigReady", "InvalidSpec"),
        ({"database": {"secretRef": {"name": "absent"}}}, "SecretsReady", "WaitingForSecrets"),
        ({"database": {"secretRef": {"key": "absent"}}}, "SecretsReady", "WaitingForSecrets"),
    ],
)
def test_a_spec_that_cannot_be_rendered_changes_nothing(edit, kind, reason):
    world = World.installed().edit(edit).step()

    assert (world.says(kind), world.says("Ready")[0], world.last.actions) == (("False", reason), "False", [])
    assert world.step().events == [("Warning", reason)]


@pytest.mark.parametrize(
    ("phase", "edit", "starts"),
    [
        ("Migrating", at(OLD), []),
        ("Migrating", at("2027.2"), ["UpgradeTargetChanged"]),
        ("Migrating", {"openStackRelease": OLD}, ["ImageReleaseMismatch"]),
        ("Contracting", at(OLD), ["This aborts the upgrade in Contracting"]),
    ],
)
def test_admission_warns_of_what_will_follow(phase, edit, starts):
    world = World.upgrading(phase)
    old = world.glance

    warnings = admit(world.edit(edit).glance, old, BACKENDS)

    assert [warning[: len(start)] for warning, start in zip(warnings, starts, strict=True)] == starts


def test_admission_lets_the_metadata_of_a_bad_glance_change():
    bad = a_glance(dbPurge={"schedule": "never"})

    assert admit(bad, bad, BACKENDS) == []
    with pytest.raises(Invalid):
        admit(bad, a_glance(), BACKENDS)
