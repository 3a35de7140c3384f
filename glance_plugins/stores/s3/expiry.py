"""Signing a DELETE so that the server refuses it after a given time, however late a frozen worker sends it.

An ordinary signature is good for 15 minutes, and boto3 makes a new one for each try.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from glance_plugins.stores.s3.options import Options

_LONGEST_SECONDS = 7 * 86400
_window: ContextVar[tuple[datetime, int] | None] = ContextVar("s3_window", default=None)


@contextmanager
def expiring(start: datetime, seconds: float) -> Iterator[None]:
    """Have this thread's deletes expire `seconds` after `start`, which is a time on the server's clock."""
    token = _window.set((start, min(max(int(seconds), 1), _LONGEST_SECONDS)))
    try:
        yield
    finally:
        _window.reset(token)


def sign_with_expiry(options: Options, request: Any, **_: object) -> None:
    """Handle botocore's event `before-send`: move the signature into the query, where it can have an expiry."""
    from botocore.auth import SIGV4_TIMESTAMP, S3SigV4QueryAuth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    if (window := _window.get()) is None:
        return
    start, seconds = window

    class SignerAtStart(S3SigV4QueryAuth):  # type: ignore[misc]
        def _modify_request_before_signing(self, request: Any) -> None:
            request.context["timestamp"] = start.astimezone(UTC).strftime(SIGV4_TIMESTAMP)
            super()._modify_request_before_signing(request)

    signed = AWSRequest(request.method, request.url)
    SignerAtStart(Credentials(options.access_key, options.secret_key), "s3", options.region, seconds).add_auth(signed)
    request.url = signed.url
    for name in ("Authorization", "X-Amz-Date", "X-Amz-Content-SHA256"):
        request.headers.pop(name, None)
