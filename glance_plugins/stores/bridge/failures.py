"""What the errors of drivers and their libraries mean to the service."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from glance_store import exceptions

from glance_core.errors import AlreadyStored, DataInUse, DataNotFound, GlanceError, StoreFull, StoreUnavailable

_MEANINGS: list[tuple[type[Exception], type[GlanceError], str]] = [
    (exceptions.Duplicate, AlreadyStored, "it already holds data for this image"),
    (exceptions.StorageFull, StoreFull, "it is full"),
    (exceptions.InUseByStore, DataInUse, "the data is in use, for instance by a clone"),
    (exceptions.HasSnapshot, DataInUse, "the data has snapshots"),
    (exceptions.StorageWriteDenied, StoreUnavailable, "permission is denied"),
    (exceptions.BadStoreUri, StoreUnavailable, "the location is malformed, or names an account that is not configured"),
]
_CREDENTIALS = re.compile(r"://\S*@")


class Failures:
    """Translates a driver's errors into the service's.

    Users get the kind of error. Its text may hold addresses, so it goes in a note, less any secrets.
    """

    def __init__(self, driver: str, secrets: Iterable[str]) -> None:
        self._driver, self._secrets = driver, sorted(filter(None, secrets), key=len, reverse=True)

    @contextmanager
    def __call__(self, action: str, *, may_be_missing: bool = True) -> Iterator[None]:
        try:
            yield
        except GlanceError:
            raise
        except Exception as error:
            meanings = ((kind, cause) for theirs, kind, cause in _MEANINGS if isinstance(error, theirs))
            kind, cause = next(meanings, (StoreUnavailable, f"its driver reports {_name(_chain(error)[-1])}"))
            if may_be_missing and isinstance(error, exceptions.NotFound):
                kind, cause = DataNotFound, "there is nothing at that location"
            failure = kind(f"The {self._driver} store cannot {action}: {cause}.")
            failure.add_note(self.text(error))
            raise failure from None

    def text(self, error: BaseException) -> str:
        text = "; from ".join(f"{type(each).__name__}: {each}" for each in _chain(error))
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(_CREDENTIALS.sub("://", text).split())[:1000]


def _name(error: BaseException) -> str:
    status = getattr(error, "http_status", None)
    return f"HTTP status {status}" if isinstance(status, int) else type(error).__name__


def _chain(error: BaseException) -> list[BaseException]:
    """Return the error, and after it the cause if the error is one of the drivers' uninformative wrappers."""
    is_wrapper = isinstance(error, exceptions.BackendException | exceptions.BadStoreConfiguration)
    return [error, error.__context__] if is_wrapper and error.__context__ else [error]
