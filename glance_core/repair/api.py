"""`session.storage`: the public methods. Each command is a function in the file that its import names."""

from collections.abc import Generator

from glance_core.model.image import ImageId, Status, id_of_image
from glance_core.model.store_reports import Meter, ProjectUsage, StagingUsage, StoreFinding, StoreUsage
from glance_core.repair.check import check_stores
from glance_core.repair.drain import drain_store
from glance_core.repair.heal import heal_marked, scrub_due
from glance_core.repair.inventory import usage_by_project, usage_by_store
from glance_core.repair.reset import reset_images
from glance_core.repair.run import Run
from glance_core.repair.space import free_by_store, staging_usage
from glance_core.repair.stranded import find_stranded
from glance_core.work.call import Call


class Storage:
    """Looks after the stores. It is for admins, and safe while the service runs.

    A check, a heal, a scrub, a drain or a reset does its work as its findings are read.
    """

    def __init__(self, call: Call) -> None:
        self._call = call

    def usage(self) -> list[StoreUsage]:
        """Return what each store holds, by the catalog alone."""
        self._call.access.require_admin("see what the stores hold")
        return usage_by_store(self._call)

    def usage_by_project(self) -> list[ProjectUsage]:
        """Return what each project holds, the largest first, by the catalog alone."""
        self._call.access.require_admin("see what the stores hold")
        return usage_by_project(self._call)

    def image_counts(self) -> dict[Status, int]:
        """Count the images of all projects, hidden ones included, by each status but `deleted`."""
        self._call.access.require_admin("see what the stores hold")
        return dict(self._call.repository.inventory.count_by_status())

    def free_bytes(self) -> dict[str, int | None]:
        """Ask each configured store for its free space. That is None if it does not tell, or is out of reach."""
        self._call.access.require_admin("see what the stores hold")
        return free_by_store(self._call)

    def staging(self) -> StagingUsage:
        """Measure this node's staging folder."""
        self._call.access.require_admin("see what the stores hold")
        return staging_usage(self._call)

    def check(
        self,
        *,
        store: str | None = None,
        verify: bool = False,
        repair: bool = False,
        dry_run: bool = False,
        meter: Meter | None = None,
    ) -> Generator[StoreFinding, None, None]:
        """Find data that is missing, damaged or unaccounted for. `verify` reads all data to compare its hash."""
        self._call.access.require_admin("check or drain the stores")
        yield from check_stores(Run(self._call, meter or Meter(), dry_run=dry_run), store, verify=verify, repair=repair)

    def damaged(self, *, limit: int | None = None) -> list[StoreFinding]:
        """Return the copies that are marked as failed, by the catalog alone."""
        self._call.access.require_admin("see what the stores hold")
        marks = self._call.repository.integrity.marks(only_due=False, limit=limit)
        return [
            StoreFinding(kind=it.kind, store=it.store, image_id=it.image_id, detail=f"Tries to heal it: {it.tries}.")
            for it in marks
        ]

    def heal(self, *, meter: Meter | None = None) -> Generator[StoreFinding, None, None]:
        """Replace marked copies from good ones. One that cannot be healed is tried ever more rarely, at least daily."""
        self._call.access.require_admin("check or drain the stores")
        yield from heal_marked(Run(self._call, meter or Meter(), dry_run=False))

    def scrub(self, seconds: float, *, meter: Meter | None = None) -> Generator[StoreFinding, None, None]:
        """Verify the images that no scrub has read for so many seconds, and mark the copies that fail."""
        self._call.access.require_admin("check or drain the stores")
        yield from scrub_due(Run(self._call, meter or Meter(), dry_run=False), seconds)

    def drain(
        self, source: str, target: str, *, dry_run: bool = False, meter: Meter | None = None
    ) -> Generator[StoreFinding, None, None]:
        """Move every image's copy from one store to another. No quota applies. Safe to stop, and to repeat."""
        self._call.access.require_admin("check or drain the stores")
        yield from drain_store(Run(self._call, meter or Meter(), dry_run=dry_run), source, target)

    def stranded(self, *, idle_seconds: float = 3600) -> Generator[StoreFinding, None, None]:
        """Find the images that show work and have no lease. That is Glance's, and dead if it was silent for so long."""
        self._call.access.require_admin("find or reset stranded images")
        yield from find_stranded(Run(self._call, Meter(), dry_run=True), idle_seconds)

    def reset(
        self, *image_ids: ImageId, idle_seconds: float = 3600, discard_staged: bool = False, dry_run: bool = False
    ) -> Generator[StoreFinding, None, None]:
        """Make stranded images `queued` and empty. One with accepted or staged data only loses its import lock."""
        self._call.access.require_admin("find or reset stranded images")
        ids = list(dict.fromkeys(map(id_of_image, image_ids)))
        run = Run(self._call, Meter(), dry_run=dry_run)
        yield from reset_images(run, ids, idle_seconds, discard_staged=discard_staged)
