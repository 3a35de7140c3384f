"""Holding leases: a thread renews them for as long as their work runs, however slowly its data flows."""

import logging
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

from oslo_config import cfg

from glance_core.errors import GlanceError
from glance_core.model.image import Image
from glance_core.model.lease import Action, Lease, LeaseLost, LeaseWrite, Work
from glance_core.ports.repository import ImageRepository, LeaseRepository
from glance_core.runtime.context import PluginContext

LOG = logging.getLogger(__name__)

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
        """For the steps before a lease is handed to another thread."""
        try:
            yield
        except BaseException:
            self._keeper.let_go(self)
            raise

    def check(self) -> None:
        """Cheap, and as old as the last renewal."""
        if self.is_lost:
            raise LeaseLost

    def confirm(self) -> None:
        """Renew now, and learn whether a write that seemed to fail went through."""
        held = self._keeper.stored.renew([self.lease.holder], self.lease.seconds)
        if not held:
            raise LeaseLost
        self.lease = held[0]

    def save(self, lease: Lease) -> None:
        self._keeper.stored.write(LeaseWrite(Action.KEEP, lease))
        self.lease = lease

    def change(self, change: Callable[[Image], Image], *, is_done: bool = False) -> Image:
        lease = replace(self.lease, is_done=is_done or self.lease.is_done)
        image = self._keeper.images.update(str(lease.image_id), change, LeaseWrite(Action.KEEP, lease))
        self.lease = lease
        return image

    def finish(self, change: Callable[[Image], Image]) -> Image:
        """Change the image and end the lease, in one transaction."""
        return self._keeper.images.update(str(self.lease.image_id), change, LeaseWrite(Action.END, self.lease))

    def end(self) -> None:
        self._keeper.stored.write(LeaseWrite(Action.END, self.lease))


class Leases:
    """This process's leases. The thread uses the database only while there are any, so a server may fork."""

    def __init__(self, context: PluginContext, stored: LeaseRepository, images: ImageRepository) -> None:
        self.seconds: int = context.options(OPTS, SECTION).lease_seconds
        self.stored, self.images = stored, images
        self._holds: dict[str, Hold] = {}
        self._thread: threading.Thread | None = None
        self._starting, self._closed = threading.Lock(), threading.Event()

    def take(self, work: Work, image_id: str | None, *, id: str | None = None, stores: Sequence[str] = ()) -> Hold:
        lease = self._new(work, image_id, id, stores)
        self.stored.write(LeaseWrite(Action.TAKE, lease))
        return self._renewing(lease)

    def take_with(
        self, work: Work, image_id: str, change: Callable[[Image, Lease], Image], *, stores: Sequence[str] = ()
    ) -> tuple[Hold, Image]:
        """Take a lease in the transaction that marks the image as busy, so that there is never one alone."""
        lease = self._new(work, image_id, None, stores)
        image = self.images.update(image_id, lambda each: change(each, lease), LeaseWrite(Action.TAKE, lease))
        return self._renewing(lease), image

    def take_over(self, lease: Lease, *, only_if_expired: bool) -> Hold | None:
        """Return None if the lease has changed since it was read."""
        successor = replace(lease, holder=uuid.uuid4().hex, seconds=self.seconds, takeovers=lease.takeovers + 1)
        if not self.stored.swap(lease, successor, only_if_expired=only_if_expired):
            return None
        if (own := self._holds.get(lease.holder)) is not None:
            own.is_lost = True
        return self._renewing(successor)

    def let_go(self, hold: Hold) -> None:
        self._holds.pop(hold.lease.holder, None)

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
        with self._starting:
            if self._thread is None or not self._thread.is_alive():  # no thread outlives a fork
                self._holds = {}  # or a child would keep its dead parent's leases alive
                self._thread = threading.Thread(target=self._renew_for_ever, name="leases", daemon=True)
                self._thread.start()
            hold = self._holds[lease.holder] = Hold(self, lease)
        return hold

    def _renew_for_ever(self) -> None:
        pause = self.seconds / 4
        while not self._closed.wait(pause):
            holds, pause = self._holds.copy(), self.seconds / 4
            try:
                held = {each.holder for each in self.stored.renew(list(holds), self.seconds)} if holds else set()
            except Exception as error:
                LOG.warning("Leases could not be renewed: %s", error, exc_info=not isinstance(error, GlanceError))
                pause = min(self.seconds / 16, 1)  # so as to be first when the database is back
                continue
            for holder in holds.keys() - held:
                holds[holder].is_lost = True
