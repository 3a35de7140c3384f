"""Which images point at the same stored object, however their locations spell the way to it."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from urllib.parse import unquote

from glance_core import ports
from glance_core.errors import DataNotFound, StoreUnavailable
from glance_core.log import get_logger
from glance_core.model.image import Image, Location
from glance_core.model.lease import Work
from glance_core.model.locations import FILE_SCHEMES, is_unreadable, scheme_of
from glance_core.ports.repository import Copy
from glance_core.work.call import Call

LOG = get_logger(__name__)

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def delete_unless_shared(call: Call, image: Image, location: Location, fence: ports.Fence | None = None) -> bool:
    """Delete the data of one of the image's locations, and return True; or return False if a record needs it.

    With a `fence` the image lives on, so its own remaining copies count too.
    """
    if not call.stores.is_writable(location):
        return True
    others = users(call, location, image.id, image.size, image.checksum, or_itself=fence is not None)
    if others:
        LOG.info("Data of image %s stays, since image %s points at it", image.id, min(others))
    else:
        call.stores.delete(location, call.caller, fence)
    return not others


def users(
    call: Call,
    location: Location,
    image_id: str,
    size: int | None,
    checksum: str | None = None,
    *,
    or_itself: bool = True,
) -> set[str]:
    """Return the ids of the images that may need the data at a location, also those that wait for the scrubber.

    The data was stored for `image_id`. In doubt, an image counts.
    """
    name, found = _name(location), set()
    # The leases first: a location leaves its lease only after it is on record.
    arriving = call.repository.leases.of_work(Work.LOCATION)
    candidates = [Copy(0, str(lease.image_id), each, 0, False) for lease in arriving for each in lease.locations]
    candidates += call.repository.inventory.lookalikes(name, size, checksum)
    resolved = cache(partial(_resolved, call, location))  # most deletes need not ask the store
    for copy in (each for each in candidates if or_itself or each.image_id != image_id):
        if is_unreadable(copy.location):
            is_same = copy.size in (0, size or copy.size)
        elif (has_name := _name(copy.location) == name) or scheme_of(copy.location.url) in FILE_SCHEMES:  # links
            ours, theirs = resolved(), _resolved(call, copy.location)
            # An image's own copies in other stores all have its name.
            by_name = has_name and copy.image_id != image_id and not ours.is_surely_apart_from(theirs)
            is_same = by_name or bool(ours.keys & theirs.keys)
        else:
            is_same = False
        if is_same:
            found.add(copy.image_id)
    return found


@dataclass(frozen=True)
class _Resolved:
    """What the stores know of a location. Two that share a key are one object."""

    keys: set[str]
    has_identity: bool
    store_type: str | None  # None for an unknown store, and for a web server, which may front another store's folder

    def is_surely_apart_from(self, other: "_Resolved") -> bool:
        if self.store_type is None or other.store_type is None:
            return False
        return self.store_type != other.store_type or (self.has_identity and other.has_identity)


def _resolved(call: Call, location: Location) -> _Resolved:
    holder, keys, has_identity, store_type = call.stores.id_of(location), {f"url {location.url}"}, False, None
    for store_id, backend in call.stores.backends.items():
        driver = backend.driver
        if store_id == holder and isinstance(driver, ports.WritableStore):
            store_type = backend.info.type
        if isinstance(driver, ports.Listable) and (store_id == holder or driver.owns(location.url)):
            with suppress(DataNotFound, StoreUnavailable):
                keys.add(f"identity {driver.identity(location.url, ports.Access(caller=call.caller))}")
                has_identity |= store_id == holder
    return _Resolved(keys, has_identity, store_type)


def _name(location: Location) -> str:
    """Return the part of a URL that every way to its object has: a UUID near its end, or else its last segment."""
    segments = unquote(location.url.partition("?")[0]).rstrip("/").split("/")
    ids: list[str] = _UUID.findall("/".join(segments[-2:]))  # Ceph's URLs end in the name of a snapshot
    return ids[-1].lower() if ids else segments[-1]
