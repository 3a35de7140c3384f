"""Looking after the stores: for admins, and safe while the service runs."""

from collections.abc import Generator
from contextlib import closing

from glance_core.model.store_reports import Meter, StoreFinding, StoreUsage
from glance_core.repair.check import StoreCheck
from glance_core.repair.drain import StoreDrain
from glance_core.repair.inventory import Holdings
from glance_core.work.call import Service


class Storage(Service):
    """A check or a drain does its work as its findings are read."""

    def usage(self) -> list[StoreUsage]:
        """What each store holds, by the catalog alone."""
        self._access.require_admin("see what the stores hold")
        return Holdings(self._parts).usage()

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
        self._access.require_admin("check or drain the stores")
        with closing(StoreCheck(self._parts, self._access, meter or Meter(), dry_run=dry_run)) as check:
            yield from check.run(store, verify=verify, repair=repair)

    def drain(
        self, source: str, target: str, *, dry_run: bool = False, meter: Meter | None = None
    ) -> Generator[StoreFinding, None, None]:
        """Move every image's copy from one store to another. No quota applies. Safe to stop, and to repeat."""
        self._access.require_admin("check or drain the stores")
        with closing(StoreDrain(self._parts, self._access, meter or Meter(), dry_run=dry_run)) as drain:
            yield from drain.run(source, target)
