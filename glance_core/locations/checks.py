"""Checking a location that a user or a service brings, whether by POST or by PATCH."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from glance_core import ports
from glance_core.errors import DataNotFound, Forbidden, Invalid, StoreUnavailable, quoted
from glance_core.model.image import Image, Location
from glance_core.model.redaction import redacted
from glance_core.runtime.stream import in_chunks
from glance_core.work.call import Call
from glance_core.work.ingest import declared_formats
from glance_core.work.quota import Allowance


def accepted(call: Call, location: Location) -> Location:
    """Return the location labelled with its store. Raise `Invalid` if no store takes it."""
    backend = call.stores.accepting(location)
    if backend is None:
        raise Invalid(f"Invalid location: no store takes {quoted(redacted(location.url))}.")
    if isinstance(backend.driver, ports.ChecksLocations):
        backend.driver.check_location(location.url)
    return call.stores.label(location, backend.info.id)


def checked_size(call: Call, image: Image, location: Location) -> int:
    """Ask the store for the data's size. Refuse what is missing, empty, too large, another image's or vetoed."""
    try:
        stat = call.stores.holder(location).driver.stat(location.url, ports.Access(caller=call.caller))
    except (DataNotFound, StoreUnavailable) as error:
        raise Invalid(f"Invalid location: {error}") from None
    if stat.image_id not in (None, image.id) and not (call.access.viewer.is_admin or call.access.is_service):
        raise Forbidden("Only an admin or a service may point an image at another image's data.")
    if stat.size == 0:
        raise Invalid("Invalid location: it holds no data.")
    Allowance(call, image, copies=1).check(stat.size)
    call.ask_vetoes("check_upload", image=image, size=stat.size)
    return stat.size


def check_safety(call: Call, image: Image, location: Location, size: int) -> None:
    """Raise `InvalidImageData` for a disk that points at other files. Read no more of it than the inspector needs."""
    inspector, driver = call.assembly.inspector, call.stores.holder(location).driver
    request = replace(declared_formats(image), safety_only=True)

    def open_range(offset: int, length: int | None) -> ports.Reader:
        return driver.open(location.url, ports.Read(caller=call.caller, offset=offset, length=length))

    if isinstance(inspector, ports.Sampling):
        with closing(_Ranges(open_range, size)) as ranges:
            inspector.check_safety(request, size, ranges.read)
        return
    inspection = inspector.begin(request)
    with closing(open_range(0, None)) as reader:
        for chunk in in_chunks(reader):
            inspection.feed(chunk)
    inspection.finish()


class _Ranges:
    """Reads ranges of one object. Those that follow each other share a request, since a server may ignore ranges."""

    def __init__(self, open_range: Callable[[int, int | None], ports.Reader], size: int) -> None:
        self._open_range, self._size = open_range, size
        self._reader: ports.Reader | None = None
        self._position, self._is_open_ended = -1, False

    def read(self, offset: int, length: int) -> bytes:
        follows, data = offset == self._position, bytearray()
        if self._reader is None or not (follows and self._is_open_ended):
            self.close()
            self._reader, self._is_open_ended = self._open_range(offset, None if follows else length), follows
        while (missing := min(length, self._size - offset) - len(data)) > 0:
            if not (piece := self._reader.read(missing)):
                raise StoreUnavailable(f"The data ended before its {self._size} bytes.")
            data += piece
        self._position = offset + len(data)
        return bytes(data)

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()
