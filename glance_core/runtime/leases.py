"""Taking, renewing and ending leases.

Work that spans a store and the catalog takes a lease first: a row that says what the work is and which stores it may
have written to. A thread renews the lease for as long as the work runs, however slowly its data flows. If the worker
dies, the lease runs out, and `recovery.py` on any node takes it over and undoes the work. Each write of the work
carries the lease in its transaction, so a worker that has lost its lease can no longer change the image.
"""

import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

from oslo_config import cfg

from glance_core.errors import GlanceError
from glance_core.log import get_logger
from glance_core.model.image import Image, Location
from glance_core.model.lease import Action, Lease, LeaseLost, LeaseWrite, Work
from glance_core.ports import Fence
from glance_core.ports.repository import NO_TERMS, Repository, Terms
from glance_core.runtime.context import PluginContext
from glance_core.runtime.threads import PerProcess

LOG = get_logger(__name__)

SECTION = "recovery"
OPTS = [
    cfg.IntOpt(
        "lease_seconds",
        default=60,
        min=1,
        max=86400,
        help="Seconds after a worker's last sign of life at which another undoes its uploads and imports.",
    )
]


class Hold:
    """A lease as its holder sees it. Every write raises `LeaseLost` once another worker has taken it over.

    Leaving the `with` block stops the renewals: a lease that was not ended then runs out, and is recovered.
    """

    def __init__(self, keeper: "Leases", lease: Lease) -> None:
        self._keeper, self.lease = keeper, lease
        self.is_lost = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._keeper.let_go(self)

    @contextmanager
    def kept_unless_failing(self) -> Iterator[None]:
        """Stop the renewals only if the block raises. It is for the steps before another thread gets the lease."""
        try:
            yield
        except BaseException:
            self._keeper.let_go(self)
            raise

    def check(self) -> None:
        """Raise `LeaseLost` if the last renewal failed. This does not ask the database."""
        if self.is_lost:
            raise LeaseLost

    def confirm(self) -> None:
        """Renew now, and learn whether a write that seemed to fail went through."""
        held = self._keeper.stored.renew([self.lease.holder], self.lease.seconds)
        if not held:
            raise LeaseLost
        self.lease = held[0]

    @property
    def fence(self) -> Fence:
        """What a delete needs if the data's name may be used again."""
        return Fence(confirm=self.confirm, seconds=self.lease.seconds)

    def save(self, lease: Lease) -> None:
        self._keeper.stored.write(LeaseWrite(Action.KEEP, lease))
        self.lease = lease

    def change(self, change: Callable[[Image], Image], terms: Terms = NO_TERMS, *, is_done: bool = False) -> Image:
        """Change the image and keep the lease, in one transaction."""
        lease = replace(self.lease, is_done=is_done or self.lease.is_done)
        image = self._keeper.images.update(str(lease.image_id), change, LeaseWrite(Action.KEEP, lease), terms)
        self.lease = lease
        return image

    def finish(self, change: Callable[[Image], Image], terms: Terms = NO_TERMS) -> Image:
        """Change the image and end the lease, in one transaction."""
        return self._keeper.images.update(str(self.lease.image_id), change, LeaseWrite(Action.END, self.lease), terms)

    def end(self) -> None:
        self._keeper.stored.write(LeaseWrite(Action.END, self.lease))


class Leases:
    """This process's leases. The thread uses the database only while there are any, so a server may fork."""

    def __init__(self, context: PluginContext, repository: Repository) -> None:
        self.seconds: int = context.options(OPTS, SECTION).lease_seconds
        self.stored, self.images = repository.leases, repository.images
        self._closed = threading.Event()
        self._holds = PerProcess(self._start_renewing)  # or a child would keep its dead parent's leases alive

    def take(self, work: Work, image_id: str | None, *, id: str | None = None, stores: Sequence[str] = ()) -> Hold:
        lease = self._new(work, image_id, id, stores)
        self.stored.write(LeaseWrite(Action.TAKE, lease))
        return self._renewing(lease)

    def take_with(
        self,
        work: Work,
        image_id: str,
        change: Callable[[Image, Lease], Image],
        terms: Terms = NO_TERMS,
        *,
        stores: Sequence[str] = (),
        locations: Sequence[Location] = (),
    ) -> tuple[Hold, Image]:
        """Take a lease in the transaction that marks the image as busy, so that there is never one alone."""
        lease = replace(self._new(work, image_id, None, stores), locations=tuple(locations))
        image = self.images.update(image_id, lambda each: change(each, lease), LeaseWrite(Action.TAKE, lease), terms)
        return self._renewing(lease), image

    def take_over(self, lease: Lease, *, only_if_expired: bool) -> Hold | None:
        """Become the holder of another worker's lease. Return None if it has changed since it was read."""
        successor = replace(lease, holder=uuid.uuid4().hex, seconds=self.seconds, takeovers=lease.takeovers + 1)
        if not self.stored.swap(lease, successor, only_if_expired=only_if_expired):
            return None
        if (own := self._holds.get().get(lease.holder)) is not None:
            own.is_lost = True
        return self._renewing(successor)

    def let_go(self, hold: Hold) -> None:
        self._holds.get().pop(hold.lease.holder, None)

    def close(self) -> None:
        self._closed.set()

    def _new(self, work: Work, image_id: str | None, id: str | None, stores: Sequence[str]) -> Lease:
        return Lease(
            id=id or str(uuid.uuid4()),
            holder=uuid.uuid4().hex,
            work=work,
            seconds=self.seconds,
            image_id=image_id,
            stores=tuple(stores),
        )

    def _renewing(self, lease: Lease) -> Hold:
        hold = self._holds.get()[lease.holder] = Hold(self, lease)
        return hold

    def _start_renewing(self) -> dict[str, Hold]:
        """Start this process's thread, and return the holds that it will renew, by holder."""
        holds: dict[str, Hold] = {}
        threading.Thread(target=self._renew_until_closed, args=[holds], name="leases", daemon=True).start()
        return holds

    def _renew_until_closed(self, current: dict[str, Hold]) -> None:
        pause = self.seconds / 4
        while not self._closed.wait(pause):
            holds, pause = current.copy(), self.seconds / 4
            try:
                held = {each.holder for each in self.stored.renew(list(holds), self.seconds)} if holds else set()
            except Exception as error:
                LOG.warning("Leases could not be renewed: %s", error, exc_info=not isinstance(error, GlanceError))
                pause = min(self.seconds / 16, 1)  # so as to be first when the database is back
                continue
            for holder in holds.keys() - held:
                holds[holder].is_lost = True
