"""Writing one stream to several stores, each of which may fail on its own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Self

from glance_core import ports
from glance_core.errors import GlanceError
from glance_core.log import get_logger
from glance_core.model.caller import Caller
from glance_core.model.image import Image, Location
from glance_core.runtime.leases import Hold
from glance_core.runtime.stream import Consumer
from glance_core.work.call import Call

LOG = get_logger(__name__)


class StoreWriters:
    """Writes one stream to the stores that a lease names. Leaving its `with` block aborts what is not committed.

    Unless `all_or_nothing`, it goes on while any store is left. `committed` and `failures` have the outcome.
    With `fail_together`, the image's record blames every store for a failure that undoes the work.
    """

    def __init__(
        self, call: Call, hold: Hold, *, all_or_nothing: bool = True, threads: int = 1, fail_together: bool = False
    ) -> None:
        self._call, self._hold, self._all_or_nothing = call, hold, all_or_nothing
        self.store_ids, self.fail_together = hold.lease.stores, fail_together
        self.threads = min(threads, len(self.store_ids))
        self.failures: dict[str, GlanceError] = {}
        self.committed: list[Location] = []
        self._writers: dict[str, ports.Writer] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for writer in self._writers.values():
            with suppress(GlanceError):
                writer.abort()

    def begin(self, image: Image, size: int | None, *, caller: Caller | None = None) -> list[Consumer]:
        """Return the consumers of the stream, one for each thread. Each writes to its share of the stores in turn."""
        request = ports.Write(
            caller=caller or self._call.caller,
            image_id=image.id,
            attempt_id=self._hold.lease.attempt_id,
            size=size,
            disk_format=image.disk_format,
            container_format=image.container_format,
        )
        for store_id in self.store_ids:
            with self._noting_failure(store_id):
                self._writers[store_id] = self._call.stores.writable(store_id).create(request)
        begun = list(self._writers)
        return [partial(self._write, begun[first :: self.threads]) for first in range(min(self.threads, len(begun)))]

    def commit(self) -> None:
        """Commit every writer that has not failed. If this raises, `committed` holds what must be deleted."""
        standing = tuple(store_id for store_id in self._writers if store_id not in self.failures)
        self._hold.save(replace(self._hold.lease, committing=standing))
        for store_id in standing:
            with self._noting_failure(store_id):
                self.committed.append(self._call.stores.label(self._writers[store_id].commit(), store_id))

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
