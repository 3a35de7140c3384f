"""The adapter for drivers that derive from glance_store's s3 driver. The type `s3` itself has a native plugin."""

from glance_core import Location
from glance_core.errors import StoreUnavailable
from glance_core.ports import Access, Write
from glance_plugins.stores.bridge.adapters.base import Adapter
from glance_plugins.stores.names import is_image_id


class S3(Adapter):
    def find_prefix(self) -> str:
        driver = self.driver()
        scheme = "s3+https" if driver.full_s3_host.startswith("https://") else "s3"
        return f"{scheme}://{driver.full_s3_host.partition('://')[2].strip('/')}/{driver.bucket}/"

    def check_readiness(self, request: Access) -> None:
        driver = self.driver()
        exists = driver._bucket_exists(driver._create_s3_client(), driver.bucket)
        if not (exists or self.options.s3_store_create_bucket_on_put):
            raise StoreUnavailable("The s3 store's bucket is missing.")

    def require_container(self, url: str, request: Access) -> None:
        driver = self.driver()
        if not driver._bucket_exists(driver._create_s3_client(), driver.bucket):
            raise StoreUnavailable(f"The s3 store has no bucket {driver.bucket}.")

    def deletable(self, url: str, request: Access) -> str | None:
        # The driver ignores the host. Another may be an earlier name of this one, if the key is an image's id.
        where, own = self.parsed(url).store_location, self.parsed(f"{self.find_prefix()}key").store_location
        is_same_host = where.s3serviceurl.rpartition("@")[2].lower() == own.s3serviceurl.lower()
        if where.bucket == own.bucket and (is_same_host or is_image_id(where.key)):
            return url
        self.require_container(url, request)  # or else the bucket's name may only be mistyped
        return None

    def committed(self, request: Write) -> Location | None:
        return self.existing(self.find_prefix() + request.image_id, request)

    def interruption(self, request: Write) -> Exception | None:
        """Return no error if the size was declared, so that the data ends short instead."""
        # The driver ends a multipart upload only on data that is shorter than declared.
        return None if request.size else super().interruption(request)

    def abandon(self, request: Write) -> list[Location]:
        super().abandon(request)  # the parts of a multipart upload stay
        return [found] if (found := self.committed(request)) else []
