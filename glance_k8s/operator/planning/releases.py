"""Which changes of release and image are refused."""

from contextlib import suppress
from dataclasses import dataclass

from glance_core import Release
from glance_core.errors import Invalid
from glance_k8s.operator.model import Object, parse_release, wanted_build

MISMATCH = "ImageReleaseMismatch"


@dataclass(frozen=True)
class Refusal:
    reason: str
    message: str


def is_abort(glance: Object, status: Object) -> bool:
    return "upgradePhase" in status and glance["spec"]["openStackRelease"] == status.get("installedRelease")


def parse_refusal(glance: Object, status: Object) -> Refusal | None:
    names = {"spec.openStackRelease": glance["spec"]["openStackRelease"]}
    for field in ("installedRelease", "targetRelease"):
        if field in status or "upgradePhase" in status:
            names[f"status.{field}"] = status.get(field, "")
    for where, name in names.items():
        try:
            parse_release(name)
        except Invalid as error:
            return Refusal("VersionParseError", f"{where}: {error}")
    return None


def refusal(glance: Object, status: Object) -> Refusal | None:
    """Return why the spec's release or image is refused, or None.

    The releases must parse, and the change must not be an abort.
    """
    build = wanted_build(glance)
    wanted, installed = build.release, parse_release(status.get("installedRelease", str(build.release)))
    if "upgradePhase" in status and str(wanted) != (target := status["targetRelease"]):
        message = f"spec.openStackRelease is {wanted} during the upgrade {installed} → {target}"
        return Refusal("UpgradeTargetChanged", f"{message}; set {target} to go on, or {installed} to abort")
    if wanted < installed:
        return Refusal("DowngradeNotSupported", f"A downgrade is not supported: {installed} → {wanted}")
    if wanted > installed.next():
        return Refusal("UpgradePathInvalid", f"{installed} → {wanted} skips a release; go to {installed.next()} first")
    if (tagged := _release_of_tag(glance["spec"]["image"].get("tag", ""))) and tagged != wanted:
        return Refusal(MISMATCH, f"spec.image.tag is of {tagged}, but spec.openStackRelease is {wanted}")
    if wanted == installed and build.image in status.get("targetImages", ()):
        message = f"spec.image is that of the aborted upgrade {installed} → {installed.next()}"
        return Refusal(MISMATCH, f"{message}; go back to {status.get('installedImage', 'the installed image')}")
    return None


def _release_of_tag(tag: str) -> Release | None:
    with suppress(Invalid):
        return parse_release(tag.partition("-")[0])
    return None
