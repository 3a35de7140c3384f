"""Verifying one copy of an image's data, and making another. A check and a drain both do this."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from glance_core import ports
from glance_core.errors import Conflict, DataInUse, DataNotFound, NotFound, StoreUnavailable
from glance_core.model import import_lock, state_machine
from glance_core.model.image import Image, Location
from glance_core.model.integrity import copy_key
from glance_core.model.lease import Lease, Work, refuse_during_delete, refuse_during_removal
from glance_core.model.store_reports import Kind, StoreFinding
from glance_core.ports.repository import Terms
from glance_core.repair.run import Run
from glance_core.runtime.leases import Hold
from glance_core.runtime.stream import Consumer, fan_out, in_chunks
from glance_core.work.shared_data import users
from glance_core.work.store_writers import StoreWriters
from glance_core.work.undo import try_to_undo


def fault_of(run: Run, image: Image, location: Location, *, verify: bool) -> StoreFinding | None:
    """Return what is wrong with a copy, if anything. `verify` reads it, to compare its hash."""
    found = partial(StoreFinding, store=run.stores.id_of(location) or location.store, image_id=image.id)
    try:
        size = run.stores.holder(location).driver.stat(location.url, run.request).size
        if image.size not in (None, size):
            return found(kind=Kind.WRONG_SIZE, detail=f"The copy has {size} bytes in place of {image.size}.")
        if verify and (recorded := image.recorded_hash):
            algorithm, expected = recorded
            if digest_of(run, location, algorithm) != expected:
                return found(kind=Kind.WRONG_HASH, detail=f"The copy's {algorithm} is not the recorded one.")
    except DataNotFound:
        return found(kind=Kind.MISSING, detail="The store does not have the data.")
    except StoreUnavailable as error:
        return found(kind=Kind.UNREADABLE if isinstance(error, _ReadFailed) else Kind.UNREACHABLE, detail=str(error))
    return None


def clear_mark(run: Run, image: Image, location: Location) -> None:
    if (key := copy_key(location)) in run.call.repository.integrity.of_image(image.id).damage:
        run.call.repository.integrity.unmark(image.id, key)


class _ReadFailed(StoreUnavailable):
    """A copy opened, and then could not be read. A bad sector shows so, and rot on ZFS or btrfs."""


def digest_of(run: Run, location: Location, algorithm: str, *also: Consumer) -> str:
    """Read a copy and return its digest. The consumers in `also` get its bytes too."""
    digest, driver = hashlib.new(algorithm, usedforsecurity=False), run.stores.holder(location).driver

    def counted(reader: ports.Reader) -> Iterator[bytes]:
        try:
            for chunk in in_chunks(reader):
                run.meter.read(len(chunk))
                yield chunk
        except StoreUnavailable as error:
            raise _ReadFailed(str(error)) from error

    with closing(driver.open(location.url, ports.Read(caller=run.call.caller))) as reader:
        fan_out(counted(reader), [digest.update, *also])
    return digest.hexdigest()


def first_good_copy(run: Run, image: Image, locations: Sequence[Location]) -> Location:
    """Return the first of these that has the recorded size and hash, or raise `Conflict`."""
    faults = []
    for location in locations:
        if (fault := fault_of(run, image, location, verify=True)) is None:
            return location
        faults.append(f"In {fault.store}: {fault.detail}")
    raise Conflict(" ".join(["There is no good copy.", *faults]))


def replace_copy(run: Run, image: Image, old: Location, store_id: str, sources: Sequence[Location]) -> Location:
    """See that the store has a copy that reads back with the image's hash, and record it in place of `old`.

    It holds a lease and the import lock meanwhile, and raises `Conflict` if the image is busy or has changed.
    """

    def lock(current: Image, lease: Lease) -> Image:
        if current.status not in state_machine.WITH_DATA:
            raise NotFound(f"Image {current.id} is {current.status} and has no data.")
        return import_lock.acquire(current, lease.id)

    def check_leases(leases: Sequence[Lease]) -> None:
        refuse_during_delete(leases)
        refuse_during_removal(leases, stores=[store_id])

    terms = Terms(check_leases=check_leases)
    hold, _ = run.call.leases.take_with(Work.COPY, image.id, lock, terms, stores=[store_id])
    with hold:
        writers = StoreWriters(run.call, hold)
        try:
            new = _keep_or_clear(run, hold, image, store_id, sources) or _write_copy(run, image, sources, writers)
            hold.change(partial(_swapped, seen=image, old=old, new=new))
        finally:
            try_to_undo(run.call, hold, writers)  # it releases the lock, and deletes only what was not recorded
    clear_mark(run, image, new)
    return new


def _keep_or_clear(run: Run, hold: Hold, image: Image, store_id: str, sources: Sequence[Location]) -> Location | None:
    """Return the store's good copy if it has one. Otherwise delete whatever has the image's name there."""
    recorded = [each for each in image.locations if run.stores.id_of(each) == store_id]
    driver, named = run.stores.named(store_id).driver, recorded
    if isinstance(driver, ports.Listable):
        named = [run.stores.label(each, store_id) for each in driver.find(image.id, run.request)]
    for location in {each.url: each for each in (*named, *recorded)}.values():
        if (fault := fault_of(run, image, location, verify=True)) is None:
            return location
        if fault.kind is Kind.UNREACHABLE:
            raise StoreUnavailable(fault.detail)
    if named:
        first_good_copy(run, image, sources)  # before a bad copy is dropped
    for location in named:
        if others := users(run.call, location, image.id, image.size, image.checksum, or_itself=False):
            raise DataInUse(f"Image {min(others)} points at the data that is in the way in store {store_id}.")
        run.stores.delete(location, run.call.caller, hold.fence)
    return None


def _write_copy(run: Run, image: Image, sources: Sequence[Location], writers: StoreWriters) -> Location:
    assert image.recorded_hash is not None
    algorithm, expected = image.recorded_hash
    source = sources[0] if len(sources) == 1 else first_good_copy(run, image, sources)
    caller = run.call.caller
    if image.owner and not caller.token:  # a store may note whose data it is, and Cinder clones only the owner's
        caller = replace(caller, project_id=image.owner)
    with writers:
        if digest_of(run, source, algorithm, *writers.begin(image, image.size, caller=caller)) != expected:
            raise Conflict(f"The copy in {run.stores.id_of(source)} does not have the recorded {algorithm}.")
        writers.commit()
    if fault := fault_of(run, image, writers.committed[0], verify=True):
        raise StoreUnavailable(f"The new copy did not read back. {fault.detail}")
    return writers.committed[0]


def _swapped(image: Image, *, seen: Image, old: Location, new: Location) -> Image:
    if image.locations != seen.locations:
        raise Conflict("The image's locations changed meanwhile.")
    if new != old and new in image.locations:
        return replace(image, locations=tuple(each for each in image.locations if each != old))
    return replace(image, locations=tuple(new if each == old else each for each in image.locations))
