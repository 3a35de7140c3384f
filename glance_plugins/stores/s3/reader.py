"""Reading one object, or a range of it, as a stream."""

import io
import re
from contextlib import suppress
from typing import IO

from glance_core.errors import DataNotFound, StoreUnavailable
from glance_core.ports import Read
from glance_plugins.stores.s3.bucket import Answer, Bucket
from glance_plugins.stores.s3.failures import Refused, translated


class S3Reader:
    def __init__(self, body: IO[bytes], size: int | None) -> None:
        self._body, self.size = body, size

    def read(self, size: int, /) -> bytes:
        with translated("read the data"):
            return self._body.read(size)

    def close(self) -> None:
        with suppress(OSError):
            self._body.close()


def head_of(bucket: Bucket, key: str) -> Answer:
    if (head := bucket.head(key)) is None:
        bucket.require()
        raise _missing(key)
    return head


def size_of(bucket: Bucket, key: str) -> int:
    return int(head_of(bucket, key)["ContentLength"])


def open_object(bucket: Bucket, key: str, request: Read) -> S3Reader:
    if request.length == 0:  # HTTP has no empty range
        return S3Reader(io.BytesIO(), size_of(bucket, key))
    whole = request.offset == 0 and request.length is None
    last = "" if request.length is None else request.offset + request.length - 1
    span = {} if whole else {"Range": f"bytes={request.offset}-{last}"}
    try:
        answer = bucket.call("get_object", "open the data", Key=key, **span)
    except Refused as refusal:
        if refusal.status == 404:
            bucket.require()
            raise _missing(key) from refusal
        if refusal.status == 416:
            return S3Reader(io.BytesIO(), size_of(bucket, key))
        raise
    size = answer.get("ContentLength")
    if sent := re.fullmatch(rf"bytes {request.offset}-\d+/(\d+)", answer.get("ContentRange", "")):
        size = int(sent[1])
    elif not whole and not (request.offset == 0 and size is not None and size <= (request.length or 0)):
        answer["Body"].close()
        raise StoreUnavailable("The S3 store cannot open the data: the server did not send the range asked for.")
    return S3Reader(answer["Body"], size)


def _missing(key: str) -> DataNotFound:
    return DataNotFound(f"The S3 store has no object {key}.")
