"""Removing copies of an image's data, and finishing that for a worker that died."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from glance_core.errors import Conflict, Forbidden, GlanceError, NotFound, quoted
from glance_core.model import locations as rules
from glance_core.model.edits import Edit
from glance_core.model.image import Image, ImageId, Location, Status
from glance_core.model.integrity import copy_key
from glance_core.model.lease import Work
from glance_core.ports.repository import NO_TERMS, Terms
from glance_core.runtime.leases import Hold
from glance_core.work.call import Call
from glance_core.work.shared_data import delete_unless_shared
from glance_core.work.stored_data import StoredData
from glance_core.work.undo import tolerating_a_dead_store


def remove_copy(call: Call, image_id: ImageId, store_id: str) -> None:
    call.stores.require_ids(NotFound("This site has a single store, with no id."))
    if store_id not in call.stores.backends:
        raise Conflict(f"This node has no store {quoted(store_id)}.")
    image = call.access.image_to_change(image_id, "get_image_location")
    call.access.image(image_id, "delete_image_location")
    if image.status is not Status.ACTIVE:
        raise Conflict(f"A copy can be removed only from an active image, and this one is {image.status}.")
    if len(image.locations) == 1:
        raise Forbidden("This is the image's only copy; delete the image itself.")
    location = next((each for each in image.locations if call.stores.id_of(each) == store_id), None)
    if location is None:
        raise NotFound(f"Image {image.id} has no copy in store {store_id}.")
    position = [each.url for each in call.stores.ranked(image.locations)].index(location.url)
    call.ask_vetoes("check_update", image=image, edits=[Edit("remove", "locations", position=position)])
    change_and_delete_copies(call, image, partial(rules.remove, url=location.url))


def change_and_delete_copies(
    call: Call, image: Image, change: Callable[[Image], Image], terms: Terms = NO_TERMS
) -> Image:
    """Apply a change that drops locations, and then delete their data. Put back those that their store keeps.

    The record comes first: under its lock, two removals cannot take the last two copies.
    """
    while True:
        try:
            hold, changed = _take_off_record(call, image, change, terms)
            break
        except _LocationsChanged as newer:
            image = newer.image
    removed = hold.lease.locations
    with hold:
        call.announce("image.update", changed)
        for index, location in enumerate(removed):
            try:
                delete_unless_shared(call, changed, location, hold.fence)
            except GlanceError:
                with suppress(NotFound):  # the image was deleted, and recovery will try its data again
                    call.announce("image.update", hold.finish(partial(_with_locations, locations=removed[index:])))
                raise
        hold.end()
    for location in removed:
        call.repository.integrity.unmark(image.id, copy_key(location))
    return changed


def resume_removal(call: Call, hold: Hold) -> None:
    """Delete the data of the copies that another worker took off the record."""
    image = call.repository.images.get(str(hold.lease.image_id), or_deleted=True)
    for location in hold.lease.locations:
        with tolerating_a_dead_store(hold.lease):
            if image is not None:  # or else it was purged, and nothing tells whose the data is
                delete_unless_shared(call, image, location, hold.fence)
    hold.end()


def _take_off_record(call: Call, image: Image, change: Callable[[Image], Image], terms: Terms) -> tuple[Hold, Image]:
    """Verify a copy that will remain, and then make the change, under a lease that names what it drops."""
    removed = _dropped(image, planned := change(image))
    good = StoredData(call, image).first_good_copy(planned.locations) if removed else None
    if removed and good is None:
        if (current := call.access.image(image.id)).locations != image.locations:
            raise _LocationsChanged(current)
        raise Conflict("The image's other copies are missing, damaged or out of reach, so this one cannot be removed.")

    def as_planned(current: Image, _: object) -> Image:
        changed = change(current)
        if _dropped(current, changed) != removed or (good and good.url not in {it.url for it in changed.locations}):
            raise _LocationsChanged(current)
        return changed

    store_ids = [store_id for each in removed if (store_id := call.stores.id_of(each))]
    return call.leases.take_with(Work.REMOVE, image.id, as_planned, terms, stores=store_ids, locations=removed)


class _LocationsChanged(Exception):
    """Starts a removal again, on the record as another request has left it."""

    def __init__(self, image: Image) -> None:
        self.image = image


def _dropped(before: Image, after: Image) -> list[Location]:
    kept = {each.url for each in after.locations}
    return [each for each in before.locations if each.url not in kept]


def _with_locations(image: Image, locations: Sequence[Location]) -> Image:
    return replace(image, locations=(*image.locations, *locations))
