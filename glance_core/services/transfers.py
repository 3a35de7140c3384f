"""Moving an image's data in and out."""

import logging
import re
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial

from glance_core import ports
from glance_core.errors import (
    DataNotFound,
    Forbidden,
    GlanceError,
    Gone,
    Invalid,
    NotFound,
    RangeNotSatisfiable,
    StoreUnavailable,
)
from glance_core.model import lifecycle, values
from glance_core.model.image import Image, Location, Status
from glance_core.runtime.download import Download
from glance_core.runtime.intake import Ceiling, Intake
from glance_core.runtime.settings import is_usable_hash
from glance_core.runtime.stream import Source
from glance_core.services.removal import Removal

LOG = logging.getLogger(__name__)


class Transfers(Removal):
    def upload(
        self,
        image_id: str,
        data: Source,
        *,
        size: int | None = None,
        digests: Mapping[str, str] | None = None,
        store: str | None = None,
    ) -> Image:
        """Store the data of a `queued` image, from a binary file, bytes or an iterable of bytes.

        `size` and `digests` (hex, by hashlib name) are verified if given. When this returns the data is
        durable and the image `active`. When it raises, nothing is kept and the image is `queued` again.
        """
        size = None if size is None else values.count("The size", size)
        digests = _checked_digests(digests or {})
        store_id, driver = self._parts.stores.destination(store)
        image = self._access.image_to_change(image_id, "upload_image")
        hooks, usage = self._parts.hooks, self._parts.repository.images.usage

        image = self._change(image, lifecycle.begin_upload)
        location = None
        try:
            hooks.ask("check_upload", caller=self._caller, image=image, size=size, usage=usage)
            intake = self._intake(image, size, digests)
            intake.ceiling.check(size or 0)
            self._announce("image.prepare", image, store=store_id)
            attempt = ports.Write(caller=self._caller, image_id=image.id, attempt_id=uuid.uuid4().hex, size=size)
            writer = driver.create(attempt)
            with ExitStack() as stack:
                stack.callback(writer.abort)
                content = intake.run(data, [writer])
                lifecycle.check_same_content(image, content)
                self._ceiling(image).check(content.size)  # other uploads may have used up the quota by now
                # Last: a crash after the commit must not leave rejected bytes under the image's name.
                location = self._parts.stores.label(writer.commit(), store_id)
            image = self._change(image, partial(lifecycle.finish_upload, content=content, location=location))
        except BaseException as error:
            still_exists = self._undo_upload(image, location)
            reason = str(error) if isinstance(error, GlanceError) else type(error).__name__
            self._announce("image.upload", image, store=store_id, error=reason)
            if not still_exists and isinstance(error, GlanceError):
                raise Gone(f"Image {image.id} was deleted during the upload.") from None
            raise
        self._announce("image.upload", image, store=store_id)
        self._announce("image.activate", image)
        return self._shown(image)

    def download(
        self,
        image_id: str,
        *,
        offset: int | None = None,
        length: int | None = None,
        prefer: Sequence[str] = (),
    ) -> Download:
        """Open the data, or `length` bytes of it from `offset`; a negative offset counts from the end.

        The stores in `prefer` are tried first, then the others by weight. Raise `DataNotFound` if the image
        has no data.
        """
        image = self._access.image(image_id, "download_image")
        if image.status is Status.DEACTIVATED and not self._access.viewer.is_admin:
            raise Forbidden(f"Image {image.id} is deactivated; only an admin can download it.")
        if prefer:
            self._access.require("download_from_store", self._access.target(image))
            if not self._parts.stores.are_named:
                raise Invalid("A store can be preferred only where enabled_backends names the stores.")
            for store_id in prefer:
                self._parts.stores.named(store_id)
        if image.status not in lifecycle.WITH_DATA or not image.locations:
            raise DataNotFound(f"Image {image.id} is {image.status} and has no data.")

        start, length = _span(image, offset, length)
        request = ports.Read(caller=self._caller, offset=start, length=length)
        locations = sorted(self._parts.stores.ranked(image.locations), key=lambda each: each.store not in prefer)
        reader = self._open_any(image, locations, request)
        if length is None:
            length = image.size if reader.size is None else reader.size

        def announce(bytes_sent: int) -> None:
            error = None if length in (None, bytes_sent) else "The download ended early."
            self._announce("image.send", image, bytes_sent=bytes_sent, error=error)

        return Download(reader, self._shown(image), start, length, on_close=announce)

    def _intake(self, image: Image, size: int | None, digests: Mapping[str, str]) -> Intake:
        declared = ports.Inspect(disk_format=image.disk_format or "", container_format=image.container_format or "")
        return Intake(
            declared_size=size,
            digests=digests,
            ceiling=self._ceiling(image),
            hash_algorithm=image.os_hash_algo or self._parts.settings.hashing_algorithm,
            inspection=self._parts.inspector.begin(declared),
            taps=self._parts.hooks.ask("tap_stream", caller=self._caller, image=image),
        )

    def _ceiling(self, image: Image) -> Ceiling:
        cap, quota = self._parts.settings.image_size_cap, self._parts.settings.storage_quota
        if quota is not None and image.owner is not None:
            left = max(quota - self._parts.repository.images.usage(image.owner).stored_bytes, 0)
            if left < cap:
                return Ceiling(left, f"The data exceeds the project's storage quota: {left} bytes are left.")
        return Ceiling(cap, f"The data is larger than the image size cap of {cap} bytes.")

    def _undo_upload(self, image: Image, location: Location | None) -> bool:
        """Return whether the image still exists."""
        still_exists = True
        try:
            self._change(image, lifecycle.abandon_upload)
        except NotFound:
            still_exists = False
        except GlanceError as error:
            # The activation may have been committed after all, so the data has to stay.
            LOG.error("Image %s could not be set back to queued: %s", image.id, error)
            return True
        if location is not None:
            self._discard(image, location)
        return still_exists

    def _open_any(self, image: Image, locations: Sequence[Location], request: ports.Read) -> ports.Reader:
        failures: list[GlanceError] = []
        for location in locations:
            try:
                backend = self._parts.stores.holder(location)
                reader = backend.driver.open(location.url, request)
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
        raise max(failures, key=lambda error: isinstance(error, StoreUnavailable))


def _checked_digests(digests: Mapping[str, str]) -> dict[str, str]:
    for name, value in digests.items():
        if not is_usable_hash(name):
            raise Invalid(f"{values.quoted(name)} is not a hash algorithm that can be checked.")
        if not isinstance(value, str) or not re.fullmatch(r"[0-9a-fA-F]{8,128}", value):
            raise Invalid(f"The {name} digest must be in hex, not {values.quoted(value)}.")
    return {name: value.lower() for name, value in digests.items()}


def _span(image: Image, offset: int | None, length: int | None) -> tuple[int, int | None]:
    """Resolve a range against the image's size. The length is None for the whole image."""
    if offset is None and length is None:
        return 0, None
    if image.size is None:
        raise Invalid(f"The size of image {image.id} is not recorded, so it cannot be read in ranges.")
    offset = offset or 0
    start = max(image.size + offset, 0) if offset < 0 else offset
    if start >= image.size:
        raise RangeNotSatisfiable(f"The range starts past the image's {image.size} bytes.", image.size)
    if length is not None and length < 0:
        raise Invalid("The length cannot be negative.")
    return start, image.size - start if length is None else min(length, image.size - start)
