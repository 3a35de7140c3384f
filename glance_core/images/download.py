"""A download: the policy check, the range, the choice of a copy, and the file that the caller reads."""

import io
import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from glance_core.errors import DataNotFound, Forbidden, GlanceError, Invalid, RangeNotSatisfiable, StoreUnavailable
from glance_core.model import state_machine
from glance_core.model.image import Image, Status
from glance_core.ports import FileBacked, Read, Reader
from glance_core.runtime.stream import CHUNK_SIZE
from glance_core.work.call import Call

LOG = logging.getLogger(__name__)


class Download(io.BufferedIOBase):
    """A read-only binary file: `length` bytes of the data of `image`, from `offset`.

    `length` is None only if neither the catalog nor the store knows the size. If the store ends early,
    reading raises `StoreUnavailable` rather than hand over a short image.
    """

    def __init__(
        self, reader: Reader, image: Image, offset: int, length: int | None, on_close: Callable[[int], None]
    ) -> None:
        self.image, self.offset, self.length = image, offset, length
        self._reader, self._on_close = reader, on_close
        self._delivered = 0

    def readable(self) -> bool:
        return True

    def read1(self, size: int = -1, /) -> bytes:
        if self.closed:
            raise ValueError("read of a closed download")
        size = CHUNK_SIZE if size < 0 else size
        if self.length is not None:
            size = min(size, self.length - self._delivered)
        if size == 0:
            return b""
        data = self._reader.read(size)
        if not data and self.length is not None:
            raise StoreUnavailable(f"The store ended the data after {self._delivered} of {self.length} bytes.")
        self._delivered += len(data)
        return data

    def read(self, size: int | None = -1, /) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(self.read1, b""))
        pieces = []
        while piece := self.read1(size):
            pieces.append(piece)
            size -= len(piece)
        return b"".join(pieces)

    def fileno(self) -> int:
        """Return a descriptor of the whole image for sendfile, positioned at `offset`, if the store has one.

        Tell `count_sent` what was taken from it.
        """
        if not isinstance(self._reader, FileBacked):
            raise io.UnsupportedOperation("this store's data is not in a local file")
        return self._reader.fileno()

    def count_sent(self, size: int) -> None:
        self._delivered += size

    def close(self) -> None:
        if not self.closed:
            with ExitStack() as stack:
                stack.callback(self._on_close, self._delivered)
                stack.callback(self._reader.close)
                super().close()


def download_image(
    call: Call, image_id: str, *, offset: int | None, length: int | None, prefer: Sequence[str]
) -> Download:
    image = call.access.image(image_id, "download_image")
    if image.status is Status.DEACTIVATED and not call.access.viewer.is_admin:
        raise Forbidden(f"Image {image.id} is deactivated; only an admin can download it.")
    if prefer:
        call.access.require("download_from_store", call.access.target(image))
    if image.status not in state_machine.WITH_DATA or not image.locations:
        raise DataNotFound(f"Image {image.id} is {image.status} and has no data.")

    start, length = _resolve_range(image, offset, length)
    request = Read(caller=call.caller, offset=start, length=length)

    def from_stores() -> Reader:
        # Checked only here: a cached image is served whichever stores are named.
        for store_id in prefer:
            call.stores.require_ids(Invalid("A store can be preferred only where enabled_backends names the stores."))
            call.stores.named(store_id)
        try:
            return open_any_copy(call, image, request, prefer)
        except DataNotFound:  # a drain may have moved the data since the record was read
            return open_any_copy(call, call.access.image(image.id, "download_image"), request, prefer)

    reader = call.hooks.ask("open_download", image=image, request=request, from_stores=from_stores)
    if reader is None:
        reader = from_stores()
    if length is None:
        length = image.size if reader.size is None else reader.size

    def announce(bytes_sent: int) -> None:
        error = None if length in (None, bytes_sent) else "The download ended early."
        call.announce("image.send", image, bytes_sent=bytes_sent, error=error)

    return Download(reader, call.shown(image), start, length, on_close=announce)


def open_any_copy(call: Call, image: Image, request: Read, prefer: Sequence[str] = ()) -> Reader:
    """Open the first copy that has the recorded size: in a preferred store, and otherwise by weight."""
    failures: list[GlanceError] = []
    for location in sorted(call.stores.ranked(image.locations), key=lambda each: each.store not in prefer):
        try:
            backend = call.stores.holder(location)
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
    nothing = DataNotFound(f"Image {image.id} has no data.")
    raise max(failures, key=lambda error: isinstance(error, StoreUnavailable), default=nothing)


def _resolve_range(image: Image, offset: int | None, length: int | None) -> tuple[int, int | None]:
    """Return a range's start and length within the image. The length is None for the whole image."""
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
