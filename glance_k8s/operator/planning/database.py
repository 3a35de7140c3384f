"""The steps of a schema change: sync, or expand, migrate, roll out and contract."""

from contextlib import suppress

from glance_core import Release
from glance_core.errors import Invalid
from glance_k8s.operator.model import IMAGE, RELEASE, Build, annotation, name_of, parse_release
from glance_k8s.operator.planning import job_gate, releases
from glance_k8s.operator.planning.draft import Draft
from glance_k8s.operator.planning.job_gate import Complete, Failed, Unfinished
from glance_k8s.operator.render import jobs
from glance_k8s.operator.render.pods import Pods

READY = "DatabaseReady"
EXPANDING, MIGRATING, ROLLING_UPDATE, CONTRACTING = "Expanding", "Migrating", "RollingUpdate", "Contracting"
UNSAFE_ABORT = "Contract may have dropped what the installed release needs; check the database before relying on it"

_STEPS = {EXPANDING: "expand", MIGRATING: "migrate", CONTRACTING: "contract"}
_AFTER = {EXPANDING: MIGRATING, MIGRATING: ROLLING_UPDATE}
_RESUME_AT = {jobs.NEEDS_EXPAND: EXPANDING, jobs.NEEDS_MIGRATE: MIGRATING, jobs.NEEDS_CONTRACT: ROLLING_UPDATE}
_MAX_TARGET_IMAGES = 20


def abort(draft: Draft) -> None:
    for step in _STEPS.values():
        if job := draft.observed.find("Job", jobs.job_name(draft.glance, step)):
            draft.delete("Job", job)
    phase = draft.status["upgradePhase"]
    message = f"Upgrade aborted in {phase}: {_path(draft)}"
    draft.announce("UpgradeAborted", message)
    if phase == CONTRACTING:
        draft.announce("AbortedDuringContract", UNSAFE_ABORT, "Warning")
    draft.report(READY, False, "DBSyncInProgress", message)
    draft.record(upgradePhase=None, targetRelease=None)


def advance(draft: Draft, pods: Pods) -> Build | None:
    """Take one step towards the spec's build. Return the build that is to serve; None leaves the Deployment alone."""
    wanted, deployed = pods.config.build, _deployed(draft)
    if "installedRelease" not in draft.status and deployed and deployed.release != wanted.release:
        draft.record(installedRelease=str(deployed.release), installedImage=deployed.image)  # the status was lost
    phase = draft.status.get("upgradePhase")
    is_rolling = phase in (ROLLING_UPDATE, CONTRACTING)

    if refusal := releases.refusal(draft.glance, draft.status):
        draft.fail(READY, refusal.reason, refusal.message)
        return deployed if is_rolling else _installed(draft)
    if phase:
        _record_image(draft, wanted.image, is_target=True)
        _continue(draft, pods, phase)
        return wanted if is_rolling else _installed(draft)
    if draft.status.get("installedRelease", str(wanted.release)) == str(wanted.release):
        _sync(draft, pods)
    else:
        _initiate(draft, wanted, EXPANDING)
    return _installed(draft)


def begin_contract(draft: Draft, target: Build) -> None:
    """Enter the contract phase once no old Pod is left. The Deployment must have rolled out on the target."""
    if waiting := _old_pod(draft, target):
        _report_progress(draft, f"; {waiting}")
    else:
        _enter(draft, CONTRACTING)
        draft.announce("DeploymentRolloutComplete", f"The Deployment has rolled out: {_path(draft)}")


def _sync(draft: Draft, pods: Pods) -> None:
    build = pods.config.build
    match job_gate.run(draft, jobs.sync_job(pods, ask_first="installedRelease" not in draft.status)):
        case Complete():
            _install(draft, build)
        case Unfinished(detail):
            draft.report(READY, False, "DBSyncInProgress", f"Syncing the database for {build.release}{detail}")
        case Failed(exit_code=jobs.WRONG_RELEASE):
            _fail_on_image(draft, build)
        case Failed(exit_code=int(code)) if code in _RESUME_AT:
            # No status, yet a database with a schema that is behind: older servers may be using it.
            year = build.release.year
            before = Release(year, 1) if build.release.half == 2 else Release(year - 1, 2)
            draft.record(installedRelease=str(before))
            _initiate(draft, build, _RESUME_AT[code])
        case Failed(cause):
            draft.fail(READY, "DBSyncFailed", cause)


def _initiate(draft: Draft, target: Build, phase: str) -> None:
    draft.record(targetRelease=str(target.release))
    _record_image(draft, target.image, is_target=True)
    _enter(draft, phase)
    draft.announce("UpgradeInitiated", f"Upgrade initiated: {_path(draft)}")


def _continue(draft: Draft, pods: Pods, phase: str) -> None:
    if phase == ROLLING_UPDATE:
        _report_progress(draft)
        return
    target, step = pods.config.build, _STEPS[phase]
    held_by = _old_pod(draft, target) if phase == CONTRACTING else ""
    match job_gate.run(draft, jobs.phase_job(pods, step), held_by=held_by):
        case Complete() if phase == CONTRACTING:
            draft.announce("UpgradeComplete", f"Upgrade complete: {_path(draft)}")
            draft.record(upgradePhase=None, targetRelease=None, targetImages=None)
            _install(draft, target)
        case Complete():
            draft.announce(f"{step.title()}Complete", f"{step.title()} phase complete: {_path(draft)}")
            _enter(draft, _AFTER[phase])
        case Unfinished(detail):
            _report_progress(draft, detail)
        case Failed(exit_code=jobs.WRONG_RELEASE):
            _record_image(draft, target.image, is_target=False)
            _fail_on_image(draft, target)
        case Failed(cause):
            draft.fail(READY, f"{step.title()}Failed", f"{step.title()} phase failed: {_path(draft)}; {cause}")


def _enter(draft: Draft, phase: str) -> None:
    draft.record(upgradePhase=phase)
    _report_progress(draft)


def _report_progress(draft: Draft, detail: str = "") -> None:
    if step := _STEPS.get(draft.status["upgradePhase"], "").title():
        draft.report(READY, False, f"{step}InProgress", f"{step} phase running: {_path(draft)}{detail}")
    else:
        draft.report(READY, False, "UpgradeRollingUpdate", f"Rolling update running: {_path(draft)}{detail}")


def _install(draft: Draft, build: Build) -> None:
    draft.record(installedRelease=str(build.release), installedImage=build.image)
    draft.report(READY, True, "DatabaseSynced", f"The database is at {build.release}")


def _fail_on_image(draft: Draft, build: Build) -> None:
    draft.fail(READY, releases.MISMATCH, f"{build.image} does not hold {build.release}; its Job changed nothing")


def _record_image(draft: Draft, image: str, *, is_target: bool) -> None:
    """Add an image to `status.targetImages`, or remove it."""
    # The list outlives an abort, so that no image of the next release is taken for a patch and synced.
    images = [each for each in draft.status.get("targetImages", ()) if each != image]
    if is_target and image != draft.status.get("installedImage"):
        images.append(image)
    draft.record(targetImages=images[-_MAX_TARGET_IMAGES:])


def _old_pod(draft: Draft, target: Build) -> str:
    for pod in draft.observed.live_pods("api"):
        if any(annotation(pod, name) != value for name, value in target.annotations.items()):
            return f"waiting for the old Pod {name_of(pod)} to end"
    return ""


def _installed(draft: Draft) -> Build | None:
    if "installedImage" not in draft.status:
        return None
    return Build(parse_release(draft.status["installedRelease"]), draft.status["installedImage"])


def _deployed(draft: Draft) -> Build | None:
    if deployment := draft.observed.find("Deployment", name_of(draft.glance)):
        with suppress(Invalid):
            return Build(parse_release(annotation(deployment, RELEASE)), annotation(deployment, IMAGE))
    return None


def _path(draft: Draft) -> str:
    """Describe the upgrade for a message, as "installed → target"."""
    return f"{draft.status['installedRelease']} → {draft.status.get('targetRelease')}"
