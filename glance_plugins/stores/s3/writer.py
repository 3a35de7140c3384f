"""Writing one object, so that it appears whole or not at all, and replaces nothing."""

import uuid
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import IO

from glance_core import Budget, Location, get_logger
from glance_core.errors import GlanceError, StoreUnavailable
from glance_core.ports import Write
from glance_plugins.stores.s3.bucket import Answer, Bucket
from glance_plugins.stores.s3.failures import Refused, already_stored, translated
from glance_plugins.stores.s3.multipart import LARGEST_REQUEST, Multipart, part_size
from glance_plugins.stores.s3.options import Options

LOG = get_logger(__name__)

# The object names the attempt that wrote it. If the answer to a commit is lost, that tells whose it is.
_ATTEMPT = "glance-attempt"
_OBJECT = "glance-object"  # random; it tells the copies of one import apart, where servers have the same bucket name


class S3Writer:
    def __init__(self, bucket: Bucket, options: Options, budget: Budget, request: Write) -> None:
        self._bucket, self._options, self._budget = bucket, options, budget
        self._key, self._size, self._attempt = request.image_id, request.size, request.attempt_id
        self._metadata = {_ATTEMPT: self._attempt, _OBJECT: uuid.uuid4().hex}
        self._buffer = self._new_buffer()
        self._multipart: Multipart | None = None
        self._may_be_published = self._ended = False

    def write(self, chunk: bytes | memoryview, /) -> None:
        rest = memoryview(chunk)
        with translated("buffer the data"):
            while rest:
                if room := self._buffer_limit() - self._buffer.tell():
                    self._buffer.write(rest[:room])
                    rest = rest[room:]
                else:
                    self._send_part()

    def commit(self) -> Location:
        if self._multipart:
            self._send_part()
            self._multipart.finish_sending()
        if self._bucket.head(self._key) is not None:  # for the servers that ignore the condition
            raise already_stored(self._key)
        self._may_be_published = True
        try:
            self._publish_if_absent()
        except StoreUnavailable as failure:
            if (head := self._bucket.head(self._key)) is None:
                raise
            if not written_by(self._attempt, head):
                raise already_stored(self._key) from failure
        self._ended = True
        self._buffer.close()
        return Location(self._options.address.url(self._key), {})

    def abort(self) -> None:
        if self._ended:
            return
        self._ended = True
        with suppress(OSError):
            self._buffer.close()
        if self._multipart:
            self._multipart.abort()
        try:
            if self._may_be_published and (head := self._bucket.head(self._key)) and written_by(self._attempt, head):
                self._bucket.call("delete_object", "discard the upload", Key=self._key)
        except GlanceError as error:
            LOG.warning("Data of image %s may be left in the bucket. %s", self._key, error)

    def _new_buffer(self) -> IO[bytes]:
        return SpooledTemporaryFile(max_size=self._options.part_size)

    def _buffer_limit(self) -> int:
        if self._size is not None and self._size < min(self._options.multipart_from, LARGEST_REQUEST):
            return max(self._size, self._options.part_size)
        return part_size(self._options.part_size, self._size, self._multipart.count if self._multipart else 0)

    def _send_part(self) -> None:
        if self._multipart is None:
            self._multipart = Multipart(self._bucket, self._key, self._metadata, self._options, self._budget)
        with translated("buffer the data"):
            self._buffer.flush()
        self._multipart.send(self._buffer)
        self._buffer = self._new_buffer()

    def _publish_if_absent(self) -> None:
        try:
            self._publish(IfNoneMatch="*")
        except Refused as refusal:
            if refusal.status != 501:
                raise
            self._publish()

    def _publish(self, **condition: str) -> None:
        if self._multipart:
            self._multipart.complete(**condition)
            return
        with translated("buffer the data"):
            self._buffer.seek(0)
        content = {"Body": self._buffer, "Metadata": self._metadata}
        self._bucket.call("put_object", "save the data", Key=self._key, **content, **condition)


def token_of(head: Answer) -> str | None:
    return next((value for name, value in head["Metadata"].items() if name.lower() == _OBJECT), None)


def written_by(attempt_id: str, head: Answer) -> bool:
    return (_ATTEMPT, attempt_id) in ((name.lower(), value) for name, value in head["Metadata"].items())
