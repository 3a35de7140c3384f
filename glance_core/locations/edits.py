"""Changing an image's locations as part of an edit, which the option show_multiple_locations allows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from glance_core import ports
from glance_core.errors import DataNotFound, Forbidden, GlanceError, Invalid, StoreUnavailable
from glance_core.model import locations as rules
from glance_core.model.edits import Edit
from glance_core.model.image import Image, Location, Status
from glance_core.model.redaction import redacted
from glance_core.model.values import quoted
from glance_core.services.stored_data import StoredData
from glance_core.work.call import check_quota


class LocationEdits(StoredData):
    def _location_change(self, image: Image, edit: Edit) -> Callable[[Image], Image]:
        """Do the checks that need policy or a store, and return the rest as a pure function."""
        self._access.image(image.id, "delete_image_location" if edit.op == "remove" else "set_image_location")
        if not self._parts.settings.shows_locations:
            raise Forbidden("Locations cannot be edited where show_multiple_locations is off.")
        algorithm = self._parts.settings.hashing_algorithm
        if edit.op == "remove":
            return partial(self._without_location, position=edit.position)
        if edit.op != "replace":
            offer = self._verified(image, rules.parsed_offer(edit.value))
            return partial(rules.add, offer=offer, position=edit.position, hash_algorithm=algorithm)
        if not isinstance(edit.value, list):
            raise Invalid("locations must be a list.")
        if not edit.value:
            raise Forbidden("An image's locations cannot be emptied; delete the image itself.")
        check_quota("locations", len(edit.value), self._parts.settings.location_quota)
        offers = [rules.parsed_offer(each) for each in edit.value]
        if image.status is Status.QUEUED or not image.locations:
            offers = [self._verified(image, offer) for offer in offers]
        return partial(rules.replace_all, offers=offers, hash_algorithm=algorithm)

    def _without_location(self, image: Image, position: int | None) -> Image:
        """Positions count in the order in which the caller would be shown the locations."""
        shown = self._parts.stores.ranked(image.locations)
        if not shown or (position or 0) >= len(shown):
            raise Invalid("The image has no location at that position.")
        return rules.remove(image, shown[-1 if position is None else position].url)

    def _verified(self, image: Image, offer: rules.Offer) -> rules.Offer:
        location = self._accepted(offer.location)
        return replace(offer, location=location, size=self._measured(image, location))

    def _accepted(self, location: Location) -> Location:
        """Label a location that someone brings with its store, or refuse it."""
        backend = self._parts.stores.accepting(location)
        if backend is None:
            raise Invalid(f"Invalid location: no store takes {quoted(redacted(location.url))}.")
        if backend.info.type == "http":
            self._parts.fetcher.check(location.url)
        return self._parts.stores.label(location, backend.info.id)

    def _is_service(self) -> bool:
        return "service" in {*self._caller.roles, *self._caller.service_roles}

    def _measured(self, image: Image, location: Location) -> int:
        try:
            driver = self._parts.stores.holder(location).driver
            stat = driver.stat(location.url, ports.Access(caller=self._caller))
        except (DataNotFound, StoreUnavailable) as error:
            raise Invalid(f"Invalid location: {error}") from None
        if stat.image_id not in (None, image.id) and not (self._access.viewer.is_admin or self._is_service()):
            raise Forbidden("Only an admin or a service may point an image at another image's data.")
        if stat.size == 0:
            raise Invalid("Invalid location: it holds no data.")
        self._ceiling(image).check(stat.size)
        return stat.size

    def _delete_or_restore(self, image: Image, removed: Sequence[Location]) -> None:
        """Delete the data of locations that have left the record. Put back those that their store keeps."""
        for index, location in enumerate(removed):
            try:
                self._delete_data(location)
            except GlanceError:
                self._change(image, partial(_with_locations, locations=removed[index:]))
                raise


def _with_locations(image: Image, locations: Sequence[Location]) -> Image:
    return replace(image, locations=(*image.locations, *locations))
