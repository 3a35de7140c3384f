"""The adapter for any driver. A subclass adds what it knows about its backend."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from glance_store import exceptions, location
from glance_store.capabilities import BitMasks
from oslo_context.context import RequestContext

from glance_core import Location, PerProcess, PluginContext, get_logger
from glance_core.errors import StoreUnavailable
from glance_core.ports import Access, Read, Write
from glance_plugins.stores.bridge.failures import Failures
from glance_plugins.stores.bridge.pipe import Pipe

LOG = get_logger(__name__)
UNUSED_HASH = "sha1"  # drivers insist on one; the core has its own, so this is the cheapest
RETRY_SECONDS = 30

Opened = tuple[Iterator[bytes], int | None]  # the data from the offset on, and the size of the whole


class Adapter:
    """Store operations on one glance_store driver.

    Its methods raise the driver's errors, which the caller translates with `failures`.
    """

    def __init__(self, context: PluginContext, name: str, make_driver: Any) -> None:
        self.context, self._name, self._make_driver = context, name, make_driver
        self.backend = context.section if context.conf.enabled_backends else None
        opts = getattr(make_driver, "OPTIONS", None) or ()
        self.options = context.options(opts)
        secrets = (getattr(self.options, opt.dest) for opt in opts if opt.secret)
        self.failures = Failures(name, (each for each in secrets if isinstance(each, str)))
        self._reusable: PerProcess[list[Any]] = PerProcess(list)  # empty, or a driver that threads may share
        self._prefix: str | None = None
        self._next_try = 0.0

    def start(self) -> None:
        """Check what can be checked without the backend: one that is down must not stop the service."""
        driver = self.new_driver()
        self.schemes: Sequence[str] = driver.get_schemes()
        self._location_class = driver.get_store_location_class()

    def new_driver(self) -> Any:
        conf = self.context.conf
        return self._make_driver(conf, self.backend) if self.backend else self._make_driver(conf)

    def driver(self) -> Any:
        """Return a configured driver for one operation. Most keep the state of an upload in themselves."""
        if reusable := self._reusable.get():
            return reusable[0]
        driver = self.new_driver()
        driver.configure(re_raise_bsc=True)
        if driver.is_capable(BitMasks.DRIVER_REUSABLE):
            reusable[:] = [driver]
        return driver

    def parsed(self, url: str) -> Any:
        return location.Location(self._name, self._location_class, self.context.conf, uri=url, backend=self.backend)

    def describe(self) -> Mapping[str, object]:
        return {}

    def check_readiness(self, request: Access) -> None:
        """Raise if the backend cannot be used. Drivers have no call for that, but some connect as they are set up."""
        self.driver()

    def free_bytes(self) -> int | None:
        return None

    def owns(self, url: str) -> bool:
        """Return whether a URL of one of the driver's schemes is this store's. It may raise on a malformed one."""
        self.parsed(url)
        prefix = self.prefix()
        return prefix is not None and url.startswith(prefix)

    def prefix(self) -> str | None:
        """Return how this store's URLs start, or None while only the backend can tell, and it is down."""
        if self._prefix is None and time.monotonic() >= self._next_try:
            try:
                self._prefix = self.find_prefix()
            except Exception as error:
                self._next_try = time.monotonic() + RETRY_SECONDS
                LOG.warning("Store %s cannot tell its locations: %s", self.context.section, self.failures.text(error))
        return self._prefix

    def find_prefix(self) -> str:
        prefix = self.driver().url_prefix or ""
        return prefix if prefix.endswith("/") or not prefix else f"{prefix}/"

    @contextmanager
    def opened(self, url: str, request: Read) -> Iterator[Opened]:
        driver = self.driver()
        offset = request.offset if driver.is_capable(BitMasks.READ_OFFSET) else 0
        data, size = driver.get(self.parsed(url), offset=offset, context=CallerContext(request))
        with ExitStack() as stack:
            chunks = iter(data)
            for each in (data, getattr(data, "wrapped", None), chunks):
                stack.callback(getattr(each, "close", lambda: None))
            yield _skipping(chunks, request.offset - offset), size or None

    def size(self, url: str, request: Access) -> int:
        if size := self.driver().get_size(self.parsed(url), context=CallerContext(request)):
            return int(size)
        # 0 is also how drivers say that they failed; reading brings out the cause.
        with self.opened(url, Read(caller=request.caller)) as (chunks, size):
            if size is None and any(chunks):
                raise StoreUnavailable(f"The {self._name} store does not tell the size of the data.")
            return size or 0

    def require_container(self, url: str, request: Access) -> None:
        """Raise `StoreUnavailable` if the folder, bucket or container is missing, which drivers take for lost data."""

    def deletable(self, url: str, request: Access) -> str | None:
        """Return the URL to delete for a location, or None if that is known to lie outside the store."""
        return url

    def delete(self, url: str, request: Access) -> None:
        driver, where = self.driver(), self.parsed(url)
        if request.fence:
            request.fence.confirm()
        driver.delete(where, context=CallerContext(request))

    def committed(self, request: Write) -> Location | None:
        """Return the location of data under the image's name, if there is any and that name is known beforehand."""
        return None

    def existing(self, url: str, request: Access) -> Location | None:
        with suppress(exceptions.NotFound):
            self.size(url, request)
            return Location(url)
        return None

    def refuse_duplicate(self, request: Write) -> None:
        if self.committed(request):
            raise exceptions.Duplicate(image=request.image_id)

    def add(self, request: Write, data: Pipe) -> tuple[Location, int]:
        """Have the driver store the data, and return where and how much. `publish` or `discard` follows."""
        return added(self.driver().add, request.image_id, data, request.size, request)

    def protect(self, request: Write) -> None:
        """Close the attempt's data to others. The driver has begun to read, and has got nothing yet."""

    def publish(self, request: Write, stored: Location) -> Location:
        """Give the data the image's name, if `add` gave it another."""
        return stored

    def interruption(self, request: Write) -> Exception | None:
        """Return the error that the driver's next read raises on an abort, which makes it remove what it wrote."""
        error: Exception = exceptions.Invalid(message="The upload was given up.")
        return error

    def discard(self, request: Write, stored: Location | None) -> None:
        """Remove what is left of this attempt, once `add` has returned `stored`, or failed."""
        if stored:
            with suppress(exceptions.NotFound):
                self.delete(stored.url, request)

    def abandon(self, request: Write) -> list[Location]:
        LOG.warning("Store %s may hold unfinished data of image %s", self.context.section, request.image_id)
        return []


class PerAttemptAdapter(Adapter):
    """An adapter whose attempts each write under a name of their own, so that removing one can harm no other."""

    def start(self) -> None:
        super().start()
        self.driver()
        self._reusable.pop()

    def abandon(self, request: Write) -> list[Location]:
        self.discard(request, None)
        return [found] if (found := self.committed(request)) else []


def attempt_name(request: Write) -> str:
    return f"{request.image_id}.{request.attempt_id}"


def added(add: Callable[..., Any], name: str, data: Pipe, size: int | None, request: Write) -> tuple[Location, int]:
    url, written, _, _, metadata = add(name, data, size or 0, UNUSED_HASH, context=CallerContext(request))
    # The core adds the store's id.
    return Location(url, {key: value for key, value in (metadata or {}).items() if key != "store"}), written


class CallerContext(RequestContext):
    """The caller, as drivers that act with the user's token expect it."""

    def __init__(self, request: Access) -> None:
        caller = request.caller
        super().__init__(
            auth_token=caller.token,
            user_id=caller.user_id,
            project_id=caller.project_id,
            user_domain_id=caller.user_domain_id,
            project_domain_id=caller.project_domain_id,
            roles=sorted(caller.roles),
            request_id=caller.request_id,
        )
        self.service_catalog = json.loads(caller.service_catalog) if caller.service_catalog else None

    def update_store(self) -> None:
        """Do nothing, so that this does not stay behind as the thread's current context."""


def _skipping(chunks: Iterable[bytes], count: int) -> Iterator[bytes]:
    for chunk in chunks:
        yield chunk[count:]
        count = max(count - len(chunk), 0)
