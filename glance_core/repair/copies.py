"""What checking and draining have in common: judging one copy of an image's data, and making another."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from glance_core import ports
from glance_core.errors import Conflict, DataInUse, DataNotFound, StoreUnavailable
from glance_core.model import import_lock
from glance_core.model import state_machine as lifecycle
from glance_core.model.image import Image, Location
from glance_core.model.store_reports import Kind, Meter, StoreFinding
from glance_core.recovery import Recovery
from glance_core.repair.inventory import BATCH, Holdings
from glance_core.repair.shared_data import References
from glance_core.runtime.assembly import Parts
from glance_core.runtime.leases import Hold
from glance_core.runtime.settings import is_usable_hash
from glance_core.runtime.stream import Consumer, fan_out, in_chunks
from glance_core.work.access import Access
from glance_core.work.store_writers import Delivery
from glance_core.work.undo import Leased

SETTLE_SECONDS = 2.0  # for a request to get from the record to the store, or back


class Copies(Leased):
    """One run of a command."""

    def __init__(self, parts: Parts, access: Access, meter: Meter, *, dry_run: bool) -> None:
        super().__init__(parts, access)
        self._meter, self._dry_run = meter, dry_run
        self._request = ports.Access(caller=self._caller)
        self._references = References(parts, self._request)

    def close(self) -> None:
        self._references.close()

    def _image_ids(self) -> Iterator[str]:
        inventory, after = self._parts.repository.inventory, ""
        self._meter.begin("images", inventory.count())
        while batch := inventory.image_ids(after=after, limit=BATCH):
            for image_id in batch:
                yield image_id
                self._meter.step()
            after = batch[-1]

    def _image_ids_in(self, store_id: str) -> Iterator[str]:
        found = sorted({each.image_id for each in Holdings(self._parts).possibly_in(store_id)})
        self._meter.begin("images", len(found))
        for image_id in found:
            yield image_id
            self._meter.step()

    def _is_busy(self, image: Image) -> bool:
        is_marked = image.status in lifecycle.IN_FLIGHT or import_lock.holder(image) is not None
        return is_marked or bool(self._parts.repository.leases.of_image(image.id))

    def _fault(self, image: Image, location: Location, *, verify: bool) -> StoreFinding | None:
        found = partial(StoreFinding, store=self._parts.stores.id_of(location) or location.store, image_id=image.id)
        try:
            size = self._parts.stores.holder(location).driver.stat(location.url, self._request).size
            if image.size not in (None, size):
                return found(kind=Kind.WRONG_SIZE, detail=f"The copy has {size} bytes in place of {image.size}.")
            if verify and (recorded := recorded_hash(image)):
                algorithm, expected = recorded
                if self._digest(location, algorithm) != expected:
                    return found(kind=Kind.WRONG_HASH, detail=f"The copy's {algorithm} is not the recorded one.")
        except DataNotFound:
            return found(kind=Kind.MISSING, detail="The store does not have the data.")
        except StoreUnavailable as error:
            return found(kind=Kind.UNREACHABLE, detail=str(error))
        return None

    def _digest(self, location: Location, algorithm: str, *also: Consumer) -> str:
        digest, driver = hashlib.new(algorithm, usedforsecurity=False), self._parts.stores.holder(location).driver

        def counted(reader: ports.Reader) -> Iterator[bytes]:
            for chunk in in_chunks(reader):
                self._meter.read(len(chunk))
                yield chunk

        with closing(driver.open(location.url, ports.Read(caller=self._caller))) as reader:
            fan_out(counted(reader), [digest.update, *also])
        return digest.hexdigest()

    def _good_copy(self, image: Image, locations: Sequence[Location]) -> Location:
        """The first of these that is whole, by the recorded hash if there is one."""
        faults = []
        for location in locations:
            if (fault := self._fault(image, location, verify=True)) is None:
                return location
            faults.append(f"In {fault.store}: {fault.detail}")
        raise Conflict(" ".join(["There is no good copy.", *faults]))

    def _place(self, seen: Image, sources: Sequence[Location], store_id: str, replaced: Location) -> Location:
        """See that the store has a copy that reads back with the hash of `seen`, and record it in place of another."""
        with self._copying(seen, store_id) as (hold, _, delivery):
            location = self._usable(hold, seen, sources, store_id) or self._written(seen, sources, delivery)
            hold.change(partial(_swapped, seen=seen, old=replaced, new=location))
        return location

    def _usable(self, hold: Hold, image: Image, sources: Sequence[Location], store_id: str) -> Location | None:
        """Return the store's good copy, or else clear the image's name for one."""
        stores = self._parts.stores
        recorded = [each for each in image.locations if stores.id_of(each) == store_id]
        driver, named = stores.named(store_id).driver, recorded
        if isinstance(driver, ports.Listable):
            named = [stores.label(each, store_id) for each in driver.find(image.id, self._request)]
        for location in {each.url: each for each in (*named, *recorded)}.values():
            if (fault := self._fault(image, location, verify=True)) is None:
                return location
            if fault.kind is Kind.UNREACHABLE:
                raise StoreUnavailable(fault.detail)
        if named:
            self._good_copy(image, sources)  # before a bad copy is dropped
        for location in named:
            if others := self._references.users(location, image.id) - {image.id}:
                raise DataInUse(f"Image {min(others)} points at the data that is in the way in store {store_id}.")
            hold.confirm()  # reading the copies took long, and the name may be a successor's by now
            self._delete_data(location)
        return None

    def _written(self, image: Image, sources: Sequence[Location], delivery: Delivery) -> Location:
        recorded = recorded_hash(image)
        assert recorded is not None
        algorithm, expected = recorded
        source = sources[0] if len(sources) == 1 else self._good_copy(image, sources)
        if self._digest(source, algorithm, *delivery.begin(image, image.size)) != expected:
            raise Conflict(f"The copy in {self._parts.stores.id_of(source)} does not have the recorded {algorithm}.")
        delivery.commit()
        if fault := self._fault(image, delivery.committed[0], verify=True):
            raise StoreUnavailable(f"The new copy did not read back. {fault.detail}")
        return delivery.committed[0]

    def _recover(self) -> None:
        """There may be no server to do it."""
        if not self._dry_run:
            Recovery(self._parts, self._access).recover(self._parts.repository.leases.expired())


def recorded_hash(image: Image) -> tuple[str, str] | None:
    if image.os_hash_algo and image.os_hash_value and is_usable_hash(image.os_hash_algo):
        return image.os_hash_algo, image.os_hash_value.lower()
    return ("md5", image.checksum.lower()) if image.checksum else None


def _swapped(image: Image, *, seen: Image, old: Location, new: Location) -> Image:
    if image.locations != seen.locations:
        raise Conflict("The image's locations changed meanwhile.")
    if new != old and new in image.locations:
        return replace(image, locations=tuple(each for each in image.locations if each != old))
    return replace(image, locations=tuple(new if each == old else each for each in image.locations))
