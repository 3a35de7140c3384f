"""All the use cases of an image, under one name."""

from glance_core.images.delete import Removal
from glance_core.images.edit import Records
from glance_core.images.listing import Listing
from glance_core.images.upload import Transfers


class Images(Records, Listing, Transfers, Removal):
    """The images that one caller can reach."""
