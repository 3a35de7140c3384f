"""Writing one stream to several stores, each of which may fail on its own."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Self

from glance_core import ports
from glance_core.errors import GlanceError
from glance_core.model.caller import Caller
from glance_core.model.image import Image, Location
from glance_core.runtime.leases import Hold
from glance_core.runtime.plugin_checks import returned
from glance_core.runtime.stores import Stores
from glance_core.runtime.stream import Consumer

LOG = logging.getLogger(__name__)


class Delivery:
    """To the stores of a lease. Unless `all_or_nothing`, it goes on while any store is left.

    Leaving it aborts what is not committed.
    """

    def __init__(self, stores: Stores, caller: Caller, hold: Hold, *, all_or_nothing: bool) -> None:
        self._stores, self._caller, self._all_or_nothing = stores, caller, all_or_nothing
        self._hold, self.store_ids = hold, hold.lease.stores
        self.failures: dict[str, GlanceError] = {}
        self.committed: list[Location] = []
        self.has_begun = False
        self._writers: dict[str, ports.Writer] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for writer in self._writers.values():
            with suppress(GlanceError):
                writer.abort()

    def begin(self, image: Image, size: int | None, *, lanes: int = 1) -> list[Consumer]:
        """Return the consumers of the stream. Each writes to its share of the stores in turn."""
        self.has_begun = True
        request = ports.Write(
            caller=self._caller,
            image_id=image.id,
            attempt_id=self._hold.lease.attempt_id,
            size=size,
            disk_format=image.disk_format,
            container_format=image.container_format,
        )
        for store_id in self.store_ids:
            with self._noting_failure(store_id):
                writer = self._stores.writable(store_id).create(request)
                self._writers[store_id] = returned(writer, ports.Writer, "create")
        begun = list(self._writers)
        return [partial(self._write, begun[lane::lanes]) for lane in range(min(lanes, len(begun)))]

    def commit(self) -> None:
        """If this raises, `committed` holds what the caller has to delete."""
        standing = tuple(store_id for store_id in self._writers if store_id not in self.failures)
        self._hold.save(replace(self._hold.lease, committing=standing))
        for store_id in standing:
            with self._noting_failure(store_id):
                location = returned(self._writers[store_id].commit(), Location, "commit")
                self.committed.append(self._stores.label(location, store_id))

    def _write(self, store_ids: Sequence[str], chunk: bytes) -> None:
        self._hold.check()
        for store_id in store_ids:
            if store_id not in self.failures:
                with self._noting_failure(store_id):
                    self._writers[store_id].write(chunk)

    @contextmanager
    def _noting_failure(self, store_id: str) -> Iterator[None]:
        try:
            yield
        except GlanceError as error:
            self.failures[store_id] = error
            if self._all_or_nothing or len(self.failures) == len(self.store_ids):
                raise
            LOG.warning("Going on without store %s: %s", store_id, error)
