"""All the use cases of an image, under one name."""

from glance_core.services.listing import Listing
from glance_core.services.records import Records
from glance_core.services.removal import Removal
from glance_core.services.transfers import Transfers


class Images(Records, Listing, Transfers, Removal):
    """The images that one caller can reach."""
