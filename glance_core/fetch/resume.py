"""Retrying a download, and resuming it with Range."""

import hashlib
import re
import time
from collections.abc import Callable, Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime

from glance_core.errors import Unavailable
from glance_core.fetch.fetcher import Fetched, Interrupted
from glance_core.fetch.pace import CHECKPOINT_SECONDS, Pace
from glance_core.fetch.url_filter import Unresolved
from glance_core.log import get_logger
from glance_core.runtime.stream import CHUNK_SIZE

LOG = get_logger(__name__)

FIRST_PAUSE = 1.0
MAX_PAUSE = 120.0
NOT_ON_THIS_MIRROR = (401, 403, 404, 410, 451)


class _Busy(Interrupted):
    def __init__(self, message: str, pause: float) -> None:
        super().__init__(message)
        self.pause = pause


class _OtherMirrorNeeded(Interrupted):
    """The server that a redirect led to lacks or forbids the file. The redirector may name another."""


class ResumingStream:
    """One file's bytes as the server sends them, over as many requests as it takes.

    `first` is the answer that the file began with. `retries` counts failures with no new byte between them.

    It asks for a range only where a change of the file would be seen: by a validator or, if `is_verified`, by the
    caller's digest. Otherwise it reads the file again from its start, which must equal what was already returned.
    """

    def __init__(
        self,
        request: Callable[[Mapping[str, str]], Fetched],
        *,
        retries: int,
        pace: Pace,
        checkpoint: Callable[[], None],
        is_verified: bool = False,
    ) -> None:
        self._request, self._retries, self._pace, self._checkpoint = request, retries, pace, checkpoint
        self._position = self._failures = 0
        self._returned, self._has_ended = hashlib.sha256(), False
        self._response: Fetched | None = None
        while self._response is None:
            try:
                self._response = self._get({})
            except (Interrupted, Unresolved) as error:
                self._back_off(error)
        self._response.require_ok()
        self.first, self._length = self._response, self._response.length
        self._validator = _validator(self.first)
        self._may_range = bool(self._validator) or (is_verified and not _encoding(self.first))

    def read(self, size: int, /) -> bytes:
        while not self._has_ended:
            self._checkpoint()
            try:
                return self._read(size)
            except (Interrupted, Unresolved) as error:
                self.close()
                if not self._failures:  # or a server that hangs up after every few bytes would never be given up
                    self._pace.count(FIRST_PAUSE, 0, self.first.host)
                self._back_off(error)
        return b""

    def close(self) -> None:
        if self._response is not None:
            self._response.close()
        self._response = None

    def _read(self, size: int) -> bytes:
        if self._response is None and self._position == self._length:
            self._has_ended = True
            return b""
        piece = (self._response or self._reconnect()).read(size)
        if self._length is not None and self._position + len(piece) > self._length:
            raise self._changed()
        if piece:
            self._position, self._failures = self._position + len(piece), 0
            self._returned.update(piece)
        elif self._length is None or self._position == self._length:
            self._has_ended = True
        else:
            raise Interrupted(f"{self.first.host} sent only {self._position} of {self._length} bytes.")
        return piece

    def _get(self, headers: Mapping[str, str]) -> Fetched:
        response = self._request(headers)
        is_busy = response.status in (408, 429) or response.status >= 500
        if is_busy or (response.is_redirected and response.status in NOT_ON_THIS_MIRROR):
            try:
                response.require_ok()
            except Unavailable as error:
                raise (
                    _Busy(str(error), _retry_after(response)) if is_busy else _OtherMirrorNeeded(str(error))
                ) from None
        return response

    def _reconnect(self) -> Fetched:
        if self._may_range and self._position:
            condition = {"If-Range": self._validator[1]} if self._validator else {}
            self._response = response = self._get({"Range": f"bytes={self._position}-", **condition})
            if self._continues(response):
                return response
            if response.status != 200:
                self.close()
        self._response = response = self._response or self._get({})
        response.require_ok()
        self._skip_returned(response)
        return response

    def _continues(self, response: Fetched) -> bool:
        sent = re.fullmatch(r"bytes[ =](\d{1,19})-(\d{1,19})/(\d{1,19})", response.headers.get("Content-Range", ""))
        if response.status != 206 or not sent or _encoding(response) != _encoding(self.first):
            return False
        if self._validator and response.headers.get(self._validator[0]) != self._validator[1]:
            return False
        start, last, total = map(int, sent.groups())
        if start != self._position or not start <= last < total or self._length not in (None, total):
            return False
        if response.length not in (None, last - start + 1):
            return False
        self._length = total
        return True

    def _skip_returned(self, response: Fetched) -> None:
        if None not in (self._length, response.length) and self._length != response.length:
            raise self._changed()
        again, left = hashlib.sha256(), self._position
        while left and (piece := response.read(min(left, CHUNK_SIZE))):
            self._checkpoint()
            again.update(piece)
            left -= len(piece)
        if left and response.length is None:
            raise Interrupted(f"{self.first.host} sent less of the file than before.")
        if again.digest() != self._returned.digest() or _encoding(response) != _encoding(self.first):
            raise self._changed()
        # Another mirror of the same file has other validators. The rest must agree with this answer.
        self._validator = _validator(response)
        self._may_range = self._may_range and bool(self._validator or not _validator(self.first))
        self._length = self._length if response.length is None else response.length

    def _changed(self) -> Unavailable:
        return Unavailable(f"The file on {self.first.host} changed while it was downloaded; import it again.")

    def _back_off(self, error: Exception) -> None:
        self._failures += 1
        if self._failures > self._retries:
            tries = f" Gave up after {self._failures} tries." if self._retries else ""
            raise Unavailable(f"{error}{tries}") from None
        if isinstance(error, _OtherMirrorNeeded):
            self._checkpoint()
            return
        pause = min(FIRST_PAUSE * 2 ** min(self._failures - 1, 16), MAX_PAUSE)
        pause = max(pause, error.pause) if isinstance(error, _Busy) else pause
        LOG.info("%s Trying again in %g s.", error, pause)
        deadline = time.monotonic() + pause
        while (left := deadline - time.monotonic()) > 0:
            self._checkpoint()
            time.sleep(min(left, CHECKPOINT_SECONDS))


def _encoding(response: Fetched) -> str:
    return response.headers.get("Content-Encoding", "").lower().replace("identity", "")


def _validator(response: Fetched) -> tuple[str, str] | None:
    """Return the header, if any, whose value would differ for any other bytes (RFC 9110, 8.8 and 13.1.5)."""
    if tag := response.headers.get("ETag"):
        return ("ETag", tag) if re.fullmatch("[!-~]+", tag) and not tag.startswith("W/") else None
    text = response.headers.get("Last-Modified", "")
    modified, now = _time(text), _time(response.headers.get("Date", ""))
    is_strong = modified is not None and now is not None and modified < now
    return ("Last-Modified", text) if is_strong and text.isprintable() and not _encoding(response) else None


def _retry_after(response: Fetched) -> float:
    """Return Retry-After in seconds; 0 if it is missing, or is longer than an import should hold its worker."""
    text = response.headers.get("Retry-After", "").strip()
    if re.fullmatch("[0-9]{1,9}", text):
        pause = float(text)
    else:
        pause = (_time(text) or 0) - (_time(response.headers.get("Date", "")) or time.time())
    return pause if 0 < pause <= MAX_PAUSE else 0


def _time(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
