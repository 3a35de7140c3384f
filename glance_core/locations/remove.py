"""Removing one copy of an image's data."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from glance_core.errors import Conflict, Forbidden, GlanceError, NotFound, quoted
from glance_core.model import locations as rules
from glance_core.model.edits import Edit
from glance_core.model.image import Image, ImageId, Location, Status
from glance_core.work.call import Call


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
    # Change the record first: under its lock, two removals cannot take the last two copies.
    call.change(image, partial(rules.remove, url=location.url))
    delete_or_restore(call, image, [location])


def delete_or_restore(call: Call, image: Image, removed: Sequence[Location]) -> None:
    """Delete the data of locations that have left the record. Put back those that their store keeps."""
    for index, location in enumerate(removed):
        try:
            call.stores.delete(location, call.caller)
        except GlanceError:
            call.change(image, partial(_with_locations, locations=removed[index:]))
            raise


def _with_locations(image: Image, locations: Sequence[Location]) -> Image:
    return replace(image, locations=(*image.locations, *locations))
