"""`session.locations`: the public methods. Each use case is a function in the file that its import names."""

from glance_core.locations.add import add_location
from glance_core.locations.remove import remove_copy
from glance_core.model.image import ImageId, Location
from glance_core.model.task import Task
from glance_core.work.call import Call


class Locations:
    """Where the data of one caller's images lies."""

    def __init__(self, call: Call) -> None:
        self._call = call

    def list(self, image_id: ImageId) -> list[Location]:
        """Return the image's locations, those in the stores of the highest weight first."""
        return list(self._call.shown(self._call.access.image(image_id, "fetch_image_location")).locations)

    def add(
        self, image_id: ImageId, url: str, *, os_hash_algo: str | None = None, os_hash_value: str | None = None
    ) -> Task:
        """Make a queued image of data that is already in a store, in the background.

        With a hash, the image becomes active once the data is found to match it. Without, it becomes active
        at once and gets its hashes later. The option do_secure_hash turns the reading off.
        """
        return add_location(self._call, image_id, url, os_hash_algo, os_hash_value)

    def remove(self, image_id: ImageId, store_id: str) -> None:
        """Delete the image's copy in one store. The last copy stays."""
        remove_copy(self._call, image_id, store_id)
