"""A nightly job: delete the images whose property expires_on is a day in the past."""

from datetime import UTC, date, datetime

from glance_core import get_logger
from glance_core.errors import Forbidden, NotFound
from glance_core.ports import Periodic, hookimpl

LOG = get_logger(__name__)


def expired(images):
    """Yield the expired images, hidden or not. One with no readable date never expires."""
    for hidden in (False, True):
        for image in images.list(visibility="all", os_hidden=hidden, sort="name:asc"):
            try:
                day = date.fromisoformat(image.properties.get("expires_on", ""))
            except ValueError:
                continue
            if day < datetime.now(UTC).date():
                yield image


class Expiry:
    def __init__(self, context):
        pass

    @hookimpl
    def periodic_jobs(self):
        return [Periodic("expire-images", every=24 * 3600, run=self.sweep)]

    def sweep(self, glance, checkpoint):
        images = glance.as_admin().images
        for image in list(expired(images)):
            checkpoint()
            try:
                images.delete(image)
            except (Forbidden, NotFound) as refusal:
                LOG.info("Skipped the expired image %s: %s", image.id, refusal)
