"""Listing the bucket's objects and unfinished uploads, with the image that each belongs to."""

from collections.abc import Iterator
from dataclasses import replace

from glance_core import Location
from glance_core.ports import Entry
from glance_plugins.stores.names import is_image_id
from glance_plugins.stores.s3.address import Address
from glance_plugins.stores.s3.bucket import Bucket


def entries_of(bucket: Bucket, address: Address) -> Iterator[Entry]:
    for stored in bucket.objects():
        key = stored["Key"]
        entry = Entry(name=key, size=stored.get("Size"), modified_at=stored.get("LastModified"))
        yield replace(entry, image_id=key, location=Location(address.url(key))) if is_image_id(key) else entry
    for upload in bucket.uploads():
        key = upload["Key"]
        entry = Entry(name=f"{key} (multipart upload)", size=None, modified_at=upload.get("Initiated"))
        yield replace(entry, image_id=key, attempt=upload["UploadId"]) if is_image_id(key) else entry
