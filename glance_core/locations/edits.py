"""Changing an image's locations by PATCH, which the option show_multiple_locations allows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from glance_core.errors import DataNotFound, Forbidden, Invalid, StoreUnavailable
from glance_core.locations.checks import accepted, check_safety, checked_size
from glance_core.model import locations as rules
from glance_core.model.edits import Edit
from glance_core.model.image import Image, Status
from glance_core.work.call import Call, check_quota


def location_change(call: Call, image: Image, edit: Edit) -> Callable[[Image], Image]:
    """Do the checks that need policy or a store, and return the rest as a pure function."""
    call.access.image(image.id, "delete_image_location" if edit.op == "remove" else "set_image_location")
    if not call.settings.show_multiple_locations:
        raise Forbidden("Locations cannot be edited where show_multiple_locations is off.")
    algorithm = call.settings.hashing_algorithm
    if edit.op == "remove":
        return partial(_without_location, call, edit.position)
    if edit.op != "replace":
        offer = _checked(call, image, rules.parsed_offer(edit.value))
        return partial(rules.add, offer=offer, position=edit.position, hash_algorithm=algorithm)
    if not isinstance(edit.value, list):
        raise Invalid("locations must be a list.")
    if not edit.value:
        raise Forbidden("An image's locations cannot be emptied; delete the image itself.")
    check_quota("locations", len(edit.value), call.settings.image_location_quota)
    offers = [rules.parsed_offer(each) for each in edit.value]
    if image.status is Status.QUEUED or not image.locations:
        offers = [_checked(call, image, offer) for offer in offers]
    return partial(rules.replace_all, offers=offers, hash_algorithm=algorithm)


def _without_location(call: Call, position: int | None, image: Image) -> Image:
    """Remove the location at a position, counted in the order in which the caller is shown them."""
    shown = call.stores.ranked(image.locations)
    if not shown or (position or 0) >= len(shown):
        raise Invalid("The image has no location at that position.")
    return rules.remove(image, shown[-1 if position is None else position].url)


def _checked(call: Call, image: Image, offer: rules.Offer) -> rules.Offer:
    location = accepted(call, offer.location)
    size = checked_size(call, image, location)
    try:
        check_safety(call, image, location, size)
    except (DataNotFound, StoreUnavailable) as error:
        raise Invalid(f"Invalid location: {error}") from None
    return replace(offer, location=location, size=size)
