"""One multipart upload, with a bounded number of parts on their way."""

from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial
from typing import IO

from glance_core import Budget, get_logger
from glance_core.errors import GlanceError, StoreUnavailable
from glance_plugins.stores.s3.bucket import Answer, Bucket
from glance_plugins.stores.s3.options import Options

LOG = get_logger(__name__)

MOST_PARTS = 10_000
LARGEST_REQUEST = 5 << 30
_PARTS_PER_DOUBLING = 1000  # from the smallest part size, 10,000 parts then hold 4.8 TiB
_PART_SECONDS = 3600  # for a server that trickles; a silent one meets the socket's timeouts long before
_ABORT_SECONDS = 120


def part_size(configured: int, total: int | None, parts_sent: int) -> int:
    if total is None:
        return min(configured << (parts_sent // _PARTS_PER_DOUBLING), LARGEST_REQUEST)
    return max(configured, -(-total // MOST_PARTS))


class Multipart:
    def __init__(self, bucket: Bucket, key: str, metadata: Mapping[str, str], options: Options, budget: Budget) -> None:
        self._bucket, self._limit = bucket, options.parts_in_flight
        self._borrow = partial(budget.borrow, options.memory_per_part)
        # boto3 would add a checksum to the parts alone, and S3 refuses one that the upload has not announced.
        self._checksum = {"ChecksumAlgorithm": "CRC32"} if options.request_checksums == "when_supported" else {}
        begun = bucket.call("create_multipart_upload", "begin the upload", Key=key, Metadata=metadata, **self._checksum)
        self._upload = {"Key": key, "UploadId": begun["UploadId"]}
        self._senders = ThreadPoolExecutor(self._limit, thread_name_prefix="s3-part")
        self._in_flight: deque[Future[Answer]] = deque()
        self._receipts: list[Answer] = []

    @property
    def count(self) -> int:
        return len(self._receipts) + len(self._in_flight)

    def send(self, part: IO[bytes]) -> None:
        """Send a part, and close it. This returns once there is memory for the next: borrowed, or this part's own."""
        while self._in_flight and (len(self._in_flight) >= self._limit or self._in_flight[0].done()):
            self._collect()
        while (repay := self._borrow()) is None and self._in_flight:
            self._collect()
        self._in_flight.append(self._senders.submit(self._send, self.count + 1, part, repay))
        if repay is None:
            self._collect()

    def finish_sending(self) -> None:
        while self._in_flight:
            self._collect()
        self._senders.shutdown(wait=False)

    def complete(self, **condition: str) -> None:
        parts = {"Parts": self._receipts}
        self._bucket.call(
            "complete_multipart_upload", "save the data", MultipartUpload=parts, **self._upload, **condition
        )

    def abort(self) -> None:
        self._senders.shutdown(wait=False)
        wait(self._in_flight, _ABORT_SECONDS)  # S3 may keep a part that lands after the abort
        try:
            self._bucket.abort(self._upload["Key"], self._upload["UploadId"])
        except GlanceError as error:
            LOG.warning("Parts of image %s may be left in the bucket. %s", self._upload["Key"], error)

    def _send(self, number: int, part: IO[bytes], repay: Callable[[], None] | None) -> Answer:
        with ExitStack() as stack:
            if repay:
                stack.callback(repay)
            stack.enter_context(part)
            part.seek(0)
            answer = self._bucket.call(
                "upload_part", "write the data", PartNumber=number, Body=part, **self._upload, **self._checksum
            )
        proofs = ("ETag", "ChecksumCRC32") if self._checksum else ("ETag",)
        return {"PartNumber": number} | {name: answer[name] for name in proofs if name in answer}

    def _collect(self) -> None:
        """Wait for the oldest part in flight, and keep its receipt."""
        # A failed part stays first in line, so that the upload can never be completed without it.
        try:
            self._receipts.append(self._in_flight[0].result(_PART_SECONDS))
        except TimeoutError:
            raise StoreUnavailable(f"The S3 store cannot write the data: a part took {_PART_SECONDS} s.") from None
        self._in_flight.popleft()
