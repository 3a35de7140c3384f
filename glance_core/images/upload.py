"""Moving an image's data in and out."""

from collections.abc import Mapping, Sequence
from functools import partial

from glance_core import ports
from glance_core.errors import (
    DataNotFound,
    Forbidden,
    GlanceError,
    Gone,
    Invalid,
    RangeNotSatisfiable,
)
from glance_core.images.download import Download
from glance_core.model import state_machine as lifecycle
from glance_core.model import values
from glance_core.model.image import Image, Status
from glance_core.model.lease import Work
from glance_core.runtime.plugin_checks import returned
from glance_core.runtime.stream import Source
from glance_core.services.stored_data import checked_digests
from glance_core.work.store_writers import Delivery
from glance_core.work.undo import Leased


class Transfers(Leased):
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
        digests, stores = checked_digests(digests), self._parts.stores
        store_id = store if stores.are_named and store is not None else stores.default
        stores.writable(store_id)
        image = self._access.image_to_change(image_id, "upload_image")

        hold, image = self._parts.leases.take_with(
            Work.UPLOAD, image.id, lambda current, _: lifecycle.begin_upload(current), stores=[store_id]
        )
        with hold:
            delivery = Delivery(stores, self._caller, hold, all_or_nothing=True)
            try:
                self._announce("image.update", image)
                self._parts.hooks.ask(
                    "check_upload", caller=self._caller, image=image, size=size, usage=self._parts.images.usage
                )
                intake = self._intake(image, size, digests)
                self._announce("image.prepare", image, store=store_id)
                intake.ceiling.check(size or 0)
                with delivery:
                    content = intake.run(data, delivery.begin(image, size))
                    lifecycle.check_same_content(image, content)
                    self._ceiling(image).check(content.size)  # other uploads may have used up the quota by now
                    # Last: a crash after the commit must not leave rejected bytes under the image's name.
                    delivery.commit()
                image = hold.finish(partial(lifecycle.finish_upload, content=content, location=delivery.committed[0]))
            except BaseException as error:
                reason = str(error) if isinstance(error, GlanceError) else type(error).__name__
                self._announce("image.upload", image, store=store_id, error=reason)
                was_deleted = self._try_to_undo(hold, delivery.committed)
                if was_deleted and isinstance(error, GlanceError):
                    raise Gone(f"Image {image.id} was deleted during the upload.") from None
                raise
        self._announce("image.upload", image, store=store_id)
        self._announce("image.activate", image)
        self._announce("image.update", image)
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
        if image.status not in lifecycle.WITH_DATA or not image.locations:
            raise DataNotFound(f"Image {image.id} is {image.status} and has no data.")

        start, length = _span(image, offset, length)
        request = ports.Read(caller=self._caller, offset=start, length=length)

        def from_stores() -> ports.Reader:
            # Checked only here: a cached image is served whichever stores are named.
            if prefer and not self._parts.stores.are_named:
                raise Invalid("A store can be preferred only where enabled_backends names the stores.")
            for store_id in prefer:
                self._parts.stores.named(store_id)
            try:
                return self._open_any(image, request, prefer)
            except DataNotFound:  # a drain may have moved the data since the record was read
                return self._open_any(self._access.image(image.id, "download_image"), request, prefer)

        reader = self._parts.hooks.ask("open_download", image=image, request=request, from_stores=from_stores)
        reader = from_stores() if reader is None else returned(reader, ports.Reader, "open_download")
        if length is None:
            length = image.size if reader.size is None else reader.size

        def announce(bytes_sent: int) -> None:
            error = None if length in (None, bytes_sent) else "The download ended early."
            self._announce("image.send", image, bytes_sent=bytes_sent, error=error)

        return Download(reader, self._shown(image), start, length, on_close=announce)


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
