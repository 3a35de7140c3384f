"""The adapter for drivers that derive from glance_store's s3 driver. The type `s3` itself has a native plugin."""

from glance_core import Location
from glance_core.ports import Write
from glance_plugins.stores.bridge.adapters.base import Adapter


class S3(Adapter):
    def find_prefix(self) -> str:
        driver = self.driver()
        scheme = "s3+https" if driver.full_s3_host.startswith("https://") else "s3"
        return f"{scheme}://{driver.full_s3_host.partition('://')[2].strip('/')}/{driver.bucket}/"

    def committed(self, request: Write) -> Location | None:
        return self.existing(self.find_prefix() + request.image_id, request)

    def interruption(self, request: Write) -> Exception | None:
        """Return no error if the size was declared, so that the data ends short instead."""
        # {}
        return None if request.size else super().interruption(request)

    def abandon(self, request: Write) -> list[Location]:
        super().abandon(request)  # the parts of a multipart upload stay
        return [found] if (found := self.committed(request)) else []
