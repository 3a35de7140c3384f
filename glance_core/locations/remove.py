"""Removing copies of an image's data, and finishing that for a worker that died."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from glance_core import ports
from glance_core.errors import Conflict, DataNotFound, Forbidden, GlanceError, NotFound, StoreUnavailable, quoted
from glance_core.model import locations as rules
from glance_core.model.edits import Edit
from glance_core.model.image import Image, ImageId, Location, Status
from glance_core.model.integrity import copy_key
from glance_core.model.lease import Work
from glance_core.model.store_reports import Kind
from glance_core.ports.repository import NO_TERMS, Terms
from glance_core.runtime.leases import Hold
from glance_core.work.call import Call
from glance_core.work.shared_data import delete_unless_shared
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
    removed = _dropped(image, planned := change(image))
    good = [each.url for each in planned.locations if not _is_known_bad(call, image, each)]
    if removed and not good:
        raise Conflict("The image's other copies are missing or damaged, so this one cannot be removed.")

    def as_planned(current: Image, _: object) -> Image:
        changed = change(current)
        if [each.url for each in _dropped(current, changed)] != [each.url for each in removed] or (
            removed and not any(each.url in good for each in changed.locations)
        ):
            raise Conflict("The image's locations have changed meanwhile; try again.")
        return changed

    store_ids = [store_id for each in removed if (store_id := call.stores.id_of(each))]
    hold, changed = call.leases.take_with(Work.REMOVE, image.id, as_planned, terms, stores=store_ids, locations=removed)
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
    return changed


def resume_removal(call: Call, hold: Hold) -> None:
    """Delete the data of the copies that another worker took off the record."""
    image = call.repository.images.get(str(hold.lease.image_id), or_deleted=True)
    for location in hold.lease.locations:
        with tolerating_a_dead_store(hold.lease):
            if image is not None:  # or else it was purged, and nothing tells whose the data is
                delete_unless_shared(call, image, location, hold.fence)
    hold.end()


def _dropped(before: Image, after: Image) -> list[Location]:
    kept = {each.url for each in after.locations}
    return [each for each in before.locations if each.url not in kept]


def _is_known_bad(call: Call, image: Image, location: Location) -> bool:
    """Return whether a copy is marked as damaged, missing or of the wrong size. A store that is down may come back."""
    if call.repository.integrity.of_image(image.id).damage.get(copy_key(location)) is Kind.WRONG_HASH:
        return True
    try:
        size = call.stores.holder(location).driver.stat(location.url, ports.Access(caller=call.caller)).size
    except (DataNotFound, StoreUnavailable) as error:
        return isinstance(error, DataNotFound)
    return bool(image.size) and size != image.size


def _with_locations(image: Image, locations: Sequence[Location]) -> Image:
    return replace(image, locations=(*image.locations, *locations))
