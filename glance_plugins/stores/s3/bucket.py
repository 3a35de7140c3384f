"""Requests to the configured bucket. There is no way here to name another."""

from collections.abc import Iterator
from typing import Any

from glance_core import PerProcess, get_logger
from glance_core.errors import StoreUnavailable
from glance_plugins.stores.s3.client import new_client
from glance_plugins.stores.s3.failures import Refused, translated
from glance_plugins.stores.s3.options import Options

LOG = get_logger(__name__)

Answer = dict[str, Any]
_NO_IMAGE = "00000000-0000-0000-0000-000000000000"


class Bucket:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._client = PerProcess(lambda: new_client(options))

    def call(self, operation: str, action: str, /, **arguments: object) -> Answer:
        """Call the method `operation` of boto3's client. `action` is what an error says could not be done."""
        with translated(action):
            answer: Answer = getattr(self._client.get(), operation)(Bucket=self._options.address.bucket, **arguments)
        return answer

    def head(self, key: str) -> Answer | None:
        return self._call_or_none("head_object", "reach the data", Key=key)

    def objects(self) -> Iterator[Answer]:
        return self._listed("list_objects_v2", "Contents", ["ContinuationToken"])

    def uploads(self) -> Iterator[Answer]:
        """List the unfinished multipart uploads."""
        # Without a prefix, some releases of MinIO list those of all buckets. So each key is asked for again.
        for key in dict.fromkeys(upload["Key"] for upload in self._uploads("")):
            yield from self.uploads_of(key)

    def uploads_of(self, key: str) -> Iterator[Answer]:
        return (upload for upload in self._uploads(key) if upload["Key"] == key)

    def abort(self, key: str, upload_id: str) -> None:
        self._call_or_none("abort_multipart_upload", "discard the upload", Key=key, UploadId=upload_id)

    def require(self) -> None:
        """Raise `StoreUnavailable` if the bucket is missing. S3 answers 404 for that as for a missing object."""
        if not self._exists():
            raise StoreUnavailable(f"The S3 store has no bucket {self._options.address.bucket}.")

    def prepare(self) -> None:
        """Check that the bucket exists, and make it if the options allow."""
        if self._exists():
            return
        if not self._options.create_bucket:
            name = self._options.address.bucket
            raise StoreUnavailable(f"The S3 store has no bucket {name}, and s3_store_create_bucket_on_put is off.")
        region = self._options.region
        # S3 refuses its default region as a constraint.
        where = {} if region == "us-east-1" else {"CreateBucketConfiguration": {"LocationConstraint": region}}
        try:
            self.call("create_bucket", "make its bucket", **where)
        except Refused:
            if not self._exists():  # or else another upload has just made it
                raise

    def check_writable(self) -> None:
        """Raise `StoreUnavailable` if an upload would be refused. Nothing is written, and no bucket is made."""
        if not self._exists():
            if not self._options.create_bucket:
                raise StoreUnavailable("The S3 store's bucket is missing.")
            return
        # A part of an upload that does not exist takes the right to write, and is then turned down.
        try:
            self.call("upload_part", "write to its bucket", Key=_NO_IMAGE, UploadId="readiness", PartNumber=1, Body=b"")
        except Refused as refusal:
            if refusal.status in (401, 403):
                raise

    def close(self) -> None:
        if client := self._client.pop():
            client.close()

    def _uploads(self, prefix: str) -> Iterator[Answer]:
        try:
            yield from self._listed("list_multipart_uploads", "Uploads", ["KeyMarker", "UploadIdMarker"], Prefix=prefix)
        except Refused as refusal:
            if refusal.status != 403:
                raise
            self.require()  # it raises if the keys have no rights at all
            LOG.warning(
                "Parts of unfinished uploads%s may be left in bucket %s: finding them takes the right "
                "s3:ListBucketMultipartUploads.",
                f" of {prefix}" if prefix else "",
                self._options.address.bucket,
            )

    def _listed(self, operation: str, items: str, markers: list[str], **arguments: object) -> Iterator[Answer]:
        """Yield every page's items, or none if there is no bucket."""
        position: dict[str, str] = {}
        while page := self._call_or_none(operation, "list its bucket", **arguments, **position):
            yield from page.get(items, ())
            following = {name: page[f"Next{name}"] for name in markers if page.get(f"Next{name}")}
            if not page.get("IsTruncated"):
                return
            if following in ({}, position):
                raise StoreUnavailable("The S3 store cannot list its bucket: the server does not name the next page.")
            position = following

    def _exists(self) -> bool:
        return self._call_or_none("head_bucket", "reach its bucket") is not None

    def _call_or_none(self, operation: str, action: str, /, **arguments: object) -> Answer | None:
        try:
            return self.call(operation, action, **arguments)
        except Refused as refusal:
            if refusal.status == 404:
                return None
            raise
