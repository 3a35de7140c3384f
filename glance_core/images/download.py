"""An image's data on its way out."""

import io
from collections.abc import Callable
from contextlib import ExitStack

from glance_core.errors import StoreUnavailable
from glance_core.model.image import Image
from glance_core.ports import FileBacked, Reader
from glance_core.runtime.stream import CHUNK_SIZE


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
        """For sendfile: a descriptor of the whole image, positioned at `offset`, if the store has one.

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
