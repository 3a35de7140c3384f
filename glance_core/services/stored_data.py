"""What the use cases that touch the stores have in common: taking data in, opening it, and deleting it."""

import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from glance_core import ports
from glance_core.errors import DataNotFound, GlanceError, Invalid, StoreUnavailable
from glance_core.model import values
from glance_core.model.image import Image, Location
from glance_core.runtime.plugin_checks import returned
from glance_core.runtime.settings import is_usable_hash
from glance_core.work.call import Service
from glance_core.work.ingest import Ceiling, Intake

LOG = logging.getLogger(__name__)


class StoredData(Service):
    def _intake(self, image: Image, size: int | None, digests: Mapping[str, str], *, copies: int = 1) -> Intake:
        """The checks for data that is to become this image's."""
        declared = ports.Inspect(disk_format=image.disk_format or "", container_format=image.container_format or "")
        taps = self._parts.hooks.ask("tap_stream", caller=self._caller, image=image)
        return Intake(
            declared_size=size,
            digests=digests,
            ceiling=self._ceiling(image, copies),
            hash_algorithm=image.os_hash_algo or self._parts.settings.hashing_algorithm,
            inspection=self._parts.inspector.begin(declared),
            taps=[returned(tap, ports.StreamTap, "tap_stream") for tap in taps],
        )

    def _size_cap(self) -> Ceiling:
        cap = self._parts.settings.image_size_cap
        return Ceiling(cap, f"The data is larger than the image size cap of {cap} bytes.")

    def _ceiling(self, image: Image, copies: int = 1) -> Ceiling:
        cap, quota = self._size_cap(), self._parts.settings.storage_quota
        if quota is None or image.owner is None:
            return cap
        left = max(quota - self._parts.images.usage(image.owner).stored_bytes, 0)
        refusal = f"The data exceeds the project's storage quota: {left} bytes are left."
        return cap if cap.size <= left // copies else Ceiling(left // copies, refusal)

    def _open_any(self, image: Image, request: ports.Read, prefer: Sequence[str] = ()) -> ports.Reader:
        """Open the first copy that is whole: in a preferred store, and otherwise by weight."""
        failures: list[GlanceError] = []
        for location in sorted(self._parts.stores.ranked(image.locations), key=lambda each: each.store not in prefer):
            try:
                backend = self._parts.stores.holder(location)
                reader = returned(backend.driver.open(location.url, request), ports.Reader, "open")
                if image.size and reader.size not in (None, image.size):
                    reader.close()
                    raise StoreUnavailable(
                        f"The copy in store {backend.info.id} is damaged: it has {reader.size} bytes "
                        f"in place of {image.size}."
                    )
            except (DataNotFound, StoreUnavailable) as error:
                LOG.warning("A copy of image %s cannot be read: %s", image.id, error)
                failures.append(error)
            else:
                return reader
        # While any store may yet come back, the client should retry rather than be told "no data".
        nothing = DataNotFound(f"Image {image.id} has no data.")
        raise max(failures, key=lambda error: isinstance(error, StoreUnavailable), default=nothing)

    def _delete_data(self, location: Location) -> None:
        driver = self._parts.stores.holder(location).driver
        if isinstance(driver, ports.WritableStore):
            with suppress(DataNotFound):
                driver.delete(location.url, ports.Access(caller=self._caller))


def checked_digests(digests: Mapping[str, str] | None) -> dict[str, str]:
    for name, value in (digests or {}).items():
        if not is_usable_hash(name):
            raise Invalid(f"{values.quoted(name)} is not a hash algorithm that can be checked.")
        if not isinstance(value, str) or not re.fullmatch(r"[0-9a-fA-F]{8,128}", value):
            raise Invalid(f"The {name} digest must be in hex, not {values.quoted(value)}.")
    return {name: value.lower() for name, value in (digests or {}).items()}
