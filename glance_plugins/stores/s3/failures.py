"""What the errors of S3 and of boto3 mean to the service."""

from collections.abc import Iterator
from contextlib import contextmanager

from glance_core.errors import AlreadyStored, GlanceError, StoreFull, StoreUnavailable

_FULL = {"EntityTooLarge", "QuotaExceeded", "XMinioStorageFull", "XMinioAdminBucketQuotaExceeded"}
_CAUSES = {
    "ConnectTimeoutError": "the server took too long to accept a connection",
    "ConnectionClosedError": "the server closed the connection",
    "EndpointConnectionError": "the server cannot be reached",
    "IncompleteReadError": "the data ended early",
    "ReadTimeoutError": "the server took too long to answer",
    "ResponseStreamingError": "the connection broke",
    "SSLError": "TLS failed, or the server's certificate is not trusted",
}


class Refused(StoreUnavailable):
    """The server answered with an error."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


def already_stored(key: str) -> AlreadyStored:
    return AlreadyStored(f"The S3 store already holds data for image {key}.")


@contextmanager
def translated(action: str) -> Iterator[None]:
    """Turn any error into one of the service's."""
    # Catch everything: boto3 lets errors of urllib3, http.client and its parsers through beside its own.
    try:
        yield
    except GlanceError:
        raise
    except Exception as error:
        failed = f"The S3 store cannot {action}"
        if not isinstance(answer := getattr(error, "response", None), dict):
            kind = type(error).__name__
            cause = getattr(error, "strerror", None) or _CAUSES.get(kind, kind)
            raise StoreUnavailable(f"{failed}: {cause}.") from error
        # The server's own message may quote the access key, so neither it nor the error that holds it goes on.
        metadata, code = answer.get("ResponseMetadata", {}), answer.get("Error", {}).get("Code") or ""
        status = metadata.get("HTTPStatusCode", 0)
        message = f"{failed}: the server answered {status}{f' {code[:64]}' if code.isalpha() else ''}"
        message += "; check the keys, their rights and the region." if status in (401, 403) else "."
        full = code in _FULL or status == 507
        failure = StoreFull(f"{failed}: no room ({code[:64] or status}).") if full else Refused(message, status)
        failure.add_note(f"S3 request id: {metadata.get('RequestId')}")
        raise failure from None
