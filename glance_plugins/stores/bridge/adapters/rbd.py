"""The adapter for Ceph.

An attempt writes an RBD image of its own, which is renamed, protected snapshot and all, at the commit.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from typing import Any
from urllib.parse import quote, unquote

from glance_store import exceptions

from glance_core import Location
from glance_core.errors import StoreUnavailable
from glance_core.ports import Access, Read, Write
from glance_plugins.stores.bridge.adapters.base import Opened, PerAttemptAdapter, added, attempt_name
from glance_plugins.stores.bridge.pipe import Pipe
from glance_plugins.stores.names import is_image_id

SNAPSHOT = "snap"


class Rbd(PerAttemptAdapter):
    def start(self) -> None:
        self._rados, self._rbd = import_module("rados"), import_module("rbd")
        if (path := self.options.rbd_store_ceph_conf) and not os.access(path, os.R_OK):
            raise self.context.bad_option("rbd_store_ceph_conf", f"{path} cannot be read")
        super().start()

    def new_driver(self) -> Any:
        driver = super().new_driver()
        driver.backend_group = None  # it has its options by now; with this set, `configure` would connect
        return driver

    def describe(self) -> Mapping[str, object]:
        prefix = self.prefix()
        return {
            "chunk_size": self.options.rbd_store_chunk_size << 20,
            "pool": self.options.rbd_store_pool,
            "thin_provisioning": self.options.rbd_thin_provisioning,
            "fsid": prefix and unquote(prefix.split("/")[2]),
        }

    def check_readiness(self, request: Access) -> None:
        with self._pool():  # it logs in at the monitors, and fails if the pool is missing
            pass

    def owns(self, url: str) -> bool:
        if self.parsed(url).store_location.fsid is None:  # the oldest form, rbd://IMAGE
            return self.backend is None
        return super().owns(url)

    def find_prefix(self) -> str:
        driver = self.driver()
        client = self._rados.Rados(conffile=driver.conf_file, rados_id=driver.user)
        fsid = client.conf_get("fsid")
        if not fsid.strip("0-"):  # ceph.conf does not say
            with driver.get_connection(conffile=driver.conf_file, rados_id=driver.user) as cluster:
                fsid = cluster.get_fsid()
        return f"rbd://{quote(fsid, '')}/{quote(driver.pool, '')}/"

    @contextmanager
    def opened(self, url: str, request: Read) -> Iterator[Opened]:
        """Read the range through librbd, because the driver would read from the start."""
        where, step = self.parsed(url).store_location, self.options.rbd_store_chunk_size << 20
        with self._pool(where.pool) as (_, pool), ExitStack() as stack:
            try:
                image = stack.enter_context(self._rbd.Image(pool, where.image, where.snapshot, read_only=True))
            except self._rbd.ImageNotFound:
                raise exceptions.NotFound(image=where.image) from None
            size = image.size()
            end = size if request.length is None else min(size, request.offset + request.length)
            yield (image.read(start, min(step, end - start)) for start in range(request.offset, end, step)), size

    def size(self, url: str, request: Access) -> int:
        return int(self.driver().get_size(self.parsed(url)))

    def deletable(self, url: str, request: Access) -> str | None:
        where = self.parsed(url).store_location
        with self._pool() as (cluster, _):  # which fails if the store's pool is missing
            # The driver ignores the fsid. The pool may have moved to this cluster, if the name is an image's id.
            is_same_cluster = where.fsid in (None, cluster.get_fsid()) or is_image_id(where.image)
        return url if is_same_cluster and where.pool in (None, self.options.rbd_store_pool) else None

    def committed(self, request: Write) -> Location | None:
        with self._pool() as (cluster, pool), suppress(self._rbd.ImageNotFound):
            self._rbd.Image(pool, request.image_id, SNAPSHOT, read_only=True).close()
            return Location(self._url(cluster.get_fsid(), request.image_id))
        return None

    def abandon(self, request: Write) -> list[Location]:
        self.discard(request, None)
        # Not `committed`: Glance writes under the image's own name, and makes the snapshot last.
        with self._pool() as (cluster, pool), suppress(self._rbd.ImageNotFound):
            self._rbd.Image(pool, request.image_id, read_only=True).close()
            return [Location(self._url(cluster.get_fsid(), request.image_id))]
        return []

    def add(self, request: Write, data: Pipe) -> tuple[Location, int]:
        return added(self.driver().add, attempt_name(request), data, request.size, request)

    def publish(self, request: Write, stored: Location) -> Location:
        with self._pool() as (cluster, pool):
            try:
                self._rbd.RBD().rename(pool, attempt_name(request), request.image_id)
            except self._rbd.ImageExists:
                raise exceptions.Duplicate(image=request.image_id) from None
            return replace(stored, url=self._url(cluster.get_fsid(), request.image_id))

    def discard(self, request: Write, stored: Location | None) -> None:
        try:
            self.delete(self._url("any", attempt_name(request)), request)
        except exceptions.NotFound:
            pass
        except exceptions.InUseByStore:
            raise StoreUnavailable("Ceph takes the unfinished data to be open still, for up to 30 seconds.") from None

    def _url(self, fsid: str, name: str) -> str:
        return "rbd://" + "/".join(quote(part, "") for part in (fsid, self.options.rbd_store_pool, name, SNAPSHOT))

    @contextmanager
    def _pool(self, name: str | None = None) -> Iterator[tuple[Any, Any]]:
        driver = self.driver()
        with (
            driver.get_connection(conffile=driver.conf_file, rados_id=driver.user) as cluster,
            cluster.open_ioctx(name or driver.pool) as pool,
        ):
            yield cluster, pool
