"""The four quotas: what each counts, and when it refuses."""

from collections.abc import Callable, Collection, Mapping

from glance_core import Caller, Image
from glance_core.errors import LimitExceeded
from glance_core.ports import Quota, Usage, UsageLimit, hookimpl

MIB = 1 << 20

Measure = Callable[[str], Usage]


class Quotas:
    """The hooks that enforce and report quotas.

    `limits` returns a project's limits by name. A negative one means no limit.
    """

    def __init__(self, limits: Callable[[str, Collection[str]], Mapping[str, int]]) -> None:
        self._limits = limits

    @hookimpl
    def check_create(self, caller: Caller, image: Image, usage: Measure) -> None:
        self._enforce(caller, image, usage, image_count_total=1)

    @hookimpl
    def check_upload(self, caller: Caller, image: Image, size: int | None, usage: Measure) -> None:
        # The image's status already counts it as uploading.
        self._enforce(caller, image, usage, image_size_total=(size or 0) // MIB, image_count_uploading=0)

    @hookimpl(optionalhook=True)
    def check_stage(self, caller: Caller, image: Image, size: int | None, usage: Measure) -> None:
        self._enforce(caller, image, usage, image_stage_total=(size or 0) // MIB, image_count_uploading=0)

    @hookimpl(optionalhook=True)
    def check_import(self, caller: Caller, image: Image, usage: Measure) -> None:
        self._enforce(caller, image, usage, image_size_total=0)

    @hookimpl
    def limit_usage(self, caller: Caller, image: Image) -> UsageLimit | None:
        project_id = image.owner
        if project_id is None or caller.project_id not in (None, project_id):
            return None
        limits = self._limits(project_id, ("image_size_total", "image_stage_total", "image_count_total"))

        def check(before: Usage, after: Usage) -> None:
            used, wanted = _by_name(before), _by_name(after)
            for name, limit in limits.items():
                if wanted[name] > used[name]:
                    _check(project_id, name, limit, wanted[name])

        return check

    @hookimpl
    def report_quotas(self, project_id: str, usage: Measure) -> dict[str, Quota]:
        used = _by_name(usage(project_id))
        limits = self._limits(project_id, used)
        return {name: Quota(limit=limits[name], usage=amount) for name, amount in used.items()}

    def _enforce(self, caller: Caller, image: Image, usage: Measure, **additions: int) -> None:
        # As in Glance, an admin who works on another project's image is held to the admin's own limits.
        project_id = caller.project_id or image.owner
        if project_id is None:
            return
        # Measured first, or uploads that begin while Keystone answers would count against this earlier one.
        used = _by_name(usage(project_id))
        limits = self._limits(project_id, additions)
        for name, addition in additions.items():
            _check(project_id, name, limits[name], used[name] + addition)


def _check(project_id: str, name: str, limit: int, wanted: int) -> None:
    if 0 <= limit < wanted:
        unit = "" if name.startswith("image_count") else " MiB"
        raise LimitExceeded(
            f"Project {project_id} is over its limit {name} of {limit}{unit}: "
            f"this request would bring it to {wanted}{unit}."
        )


def _by_name(usage: Usage) -> dict[str, int]:
    return {
        "image_size_total": usage.stored_bytes // MIB,
        "image_stage_total": usage.staged_bytes // MIB,
        "image_count_total": usage.images,
        "image_count_uploading": usage.images_in_transfer,
    }
