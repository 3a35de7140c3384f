"""The adapter for Swift.

A small image is one atomic PUT. A large one is segments under the attempt's name, then a manifest.
"""

import configparser
import json
import threading
import uuid
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from glance_store import exceptions
from oslo_config import cfg

from glance_core import Caller, Location, get_logger
from glance_core.errors import StoreUnavailable
from glance_core.ports import Access, Read, Write
from glance_plugins.stores.bridge.adapters.base import CallerContext, Opened, PerAttemptAdapter, added, attempt_name
from glance_plugins.stores.bridge.pipe import PIECE_SIZE, Pipe
from glance_plugins.stores.names import is_image_id

LOG = get_logger(__name__)
MANIFEST = "x-object-manifest"
# Each new driver and location reads the accounts file into one global parser, which is torn meanwhile.
_ACCOUNTS = threading.Lock()
# The driver reads these from the store's own section alone, where it has also wiped out their defaults.
_READ_DIRECTLY = [
    *("default_swift_reference", "swift_store_config_file", "swift_store_container", "swift_store_use_trusts"),
    *("swift_store_create_container_on_put", "swift_store_multi_tenant"),
]


class Swift(PerAttemptAdapter):
    def start(self) -> None:
        self._client_error = import_module("swiftclient").ClientException
        section = self.context.section
        for name in _READ_DIRECTLY:
            self.context.conf.set_override(name, _literal(getattr(self.options, name)), section)
        if name := self.options.swift_store_config_file:
            self._check_accounts(name)
        super().start()
        if self.options.swift_buffer_on_upload:  # the one option that the driver takes from the global config
            cfg.CONF.register_opts(self.driver().OPTIONS, section)
            cfg.CONF.set_override("swift_upload_buffer_dir", _literal(self.options.swift_upload_buffer_dir), section)
        if self.options.swift_store_multi_tenant:
            LOG.warning("Store %s is multi-tenant: sharing an image, or ending that, changes no Swift ACL", section)

    def new_driver(self) -> Any:
        with _ACCOUNTS:
            return super().new_driver()

    def parsed(self, url: str) -> Any:
        with _ACCOUNTS:
            return super().parsed(url)

    def describe(self) -> Mapping[str, object]:
        driver = self.driver()
        return {
            name: getattr(driver, name, None) for name in ("container", "large_object_size", "large_object_chunk_size")
        }

    def owns(self, url: str) -> bool:
        """Return whether the URL is at the configured address and container."""
        # Accept no other: the driver sends its key, or the user's token, wherever a URL says.
        theirs = self.parsed(url).store_location
        context = CallerContext(Access(caller=Caller(service_catalog="[]")))
        ours = self.driver().create_location(theirs.obj, context=context)
        return (theirs.swift_url.rstrip("/"), theirs.container) == (ours.swift_url.rstrip("/"), ours.container)

    @contextmanager
    def opened(self, url: str, request: Read) -> Iterator[Opened]:
        """Open the data, with a Range request if there is an offset: the driver would read from the start."""
        if not request.offset:
            with super().opened(url, request) as opened:
                yield opened
            return
        where = self.parsed(url).store_location
        with self._connection(where, request) as swift:
            wanted = {"Range": f"bytes={request.offset}-"}
            headers, body = swift.get_object(where.container, where.obj, resp_chunk_size=PIECE_SIZE, headers=wanted)
            with closing(body):
                if not headers.get("content-range", "").startswith(f"bytes {request.offset}-"):
                    raise StoreUnavailable("The swift store does not serve ranges.")
                yield body, int(headers["content-range"].rpartition("/")[2])

    def size(self, url: str, request: Access) -> int:
        where = self.parsed(url).store_location
        with self._connection(where, request) as swift:
            return int(swift.head_object(where.container, where.obj)["content-length"])

    def check_readiness(self, request: Access) -> None:
        if self.options.swift_store_multi_tenant:  # only a user's token opens it
            return
        where = self.driver().create_location(str(uuid.UUID(int=0)), context=CallerContext(request))
        try:
            with self._connection(where, request) as swift:
                swift.head_container(where.container)
        except exceptions.NotFound:
            if not self.options.swift_store_create_container_on_put:
                raise StoreUnavailable("The swift store's container is missing.") from None

    def require_container(self, url: str, request: Access) -> None:
        if self.options.swift_store_multi_tenant:  # each image has a container, which goes with it
            return
        where = self.parsed(url).store_location
        try:
            with self._connection(where, request) as swift:
                swift.head_container(where.container)
        except exceptions.NotFound:
            raise StoreUnavailable(f"The swift store has no container {where.container}.") from None

    def deletable(self, url: str, request: Access) -> str | None:
        theirs, name = self.parsed(url).store_location, self.options.swift_store_container
        if self.options.swift_store_multi_tenant:  # the account is that of the image's project
            return url if theirs.container == f"{name}_{theirs.obj}" else None
        # Under any value of swift_store_multiple_containers_seed.
        suffix = theirs.container.removeprefix(f"{name}_")
        is_seeded = suffix != theirs.container and is_image_id(theirs.obj) and theirs.obj.lower().startswith(suffix)
        ours = self.driver().create_location(theirs.obj, context=CallerContext(request))
        is_own_account = url.startswith("swift+config://") or _account(theirs) == _account(ours)
        return url if is_own_account and (theirs.container == name or is_seeded) else None

    def delete(self, url: str, request: Access) -> None:
        """Delete an object and its segments, but not those in another container, as the driver would."""
        where = self.parsed(url).store_location
        with self._connection(where, request) as swift:
            headers = {}
            with suppress(exceptions.NotFound), self._statuses():
                headers = swift.head_object(where.container, where.obj)
            containers = {headers[MANIFEST].partition("/")[0]} if MANIFEST in headers else set()
            if headers.get("x-static-large-object", "").lower() == "true":
                _, manifest = swift.get_object(where.container, where.obj, query_string="multipart-manifest=get")
                containers = {each["name"].lstrip("/").partition("/")[0] for each in json.loads(manifest)}
            if request.fence:
                request.fence.confirm()
            if containers <= {where.container}:
                self.driver().delete(self.parsed(url), connection=swift, context=CallerContext(request))
            else:
                swift.delete_object(where.container, where.obj)
                LOG.warning("The segments of %s are outside its container, so they are not deleted", where.obj)

    def committed(self, request: Write) -> Location | None:
        return self.existing(self._url(request), request)

    def add(self, request: Write, data: Pipe) -> tuple[Location, int]:
        driver = self.driver()
        if not self._is_segmented(request):
            return added(driver.add, request.image_id, data, request.size, request)
        where = self._place(request)  # the container is named after the image
        where.obj = attempt_name(request)
        driver.create_location = lambda *_, **__: where
        # Told the size, the driver would promise Swift a full last segment.
        return added(driver.add, where.obj, data, None, request)

    def publish(self, request: Write, stored: Location) -> Location:
        if not self._is_segmented(request):
            return stored
        where, name = self._place(request), attempt_name(request)
        with self._connection(where, request) as swift:
            headers = {MANIFEST: f"{where.container}/{name}-", "If-None-Match": "*"}
            swift.put_object(where.container, where.obj, None, headers=headers)
            with suppress(Exception):  # the driver's own manifest, which is empty; the commit stands
                swift.delete_object(where.container, name)
        return Location(self._url(request))

    def discard(self, request: Write, stored: Location | None) -> None:
        if stored and not self._is_segmented(request):
            super().discard(request, stored)
            return
        # A multi-tenant store's container stays, empty: another attempt may be about to write to it.
        where, name = self._place(request), attempt_name(request)
        with suppress(exceptions.NotFound), self._connection(where, request) as swift:
            names = [each["name"] for each in swift.get_container(where.container, prefix=name, full_listing=True)[1]]
            is_published = False
            with suppress(exceptions.NotFound), self._statuses():
                is_published = (
                    swift.head_object(where.container, where.obj).get(MANIFEST) == f"{where.container}/{name}-"
                )
            for each in names:
                if each == name or (each.startswith(f"{name}-") and not is_published):
                    with suppress(exceptions.NotFound), self._statuses():
                        swift.delete_object(where.container, each)

    def abandon(self, request: Write) -> list[Location]:
        if self.options.swift_store_multi_tenant and not request.caller.token:
            return super(PerAttemptAdapter, self).abandon(request)
        return super().abandon(request)

    def _check_accounts(self, name: str) -> None:
        """Refuse a faulty accounts file before the driver reads it."""
        # The driver would quote a faulty line, key and all, in its error and in the log.
        refusal = partial(self.context.bad_option, "swift_store_config_file")
        if not (path := self.context.find_file(name)):
            raise refusal(f"no file {name}")
        accounts = configparser.ConfigParser()
        try:
            # Not `context.read_text`: the driver reads the file itself, and fails at a byte-order mark.
            accounts.read_string(Path(path).read_text(encoding="utf-8"))
        except (OSError, UnicodeError) as error:
            raise refusal(f"{path} cannot be read: {getattr(error, 'strerror', 'it is not UTF-8')}") from None
        except configparser.Error as error:
            line = getattr(error, "lineno", None) or vars(error)["errors"][0][0]
            raise refusal(f"{path}: line {line} is malformed, or repeats a name") from None
        for account, option in product(accounts.sections(), ("key", "application_credential_secret")):
            try:
                secret = accounts.get(account, option, fallback="")
            except configparser.InterpolationError:
                raise refusal(f"{path}: [{account}] {option}: write each % as %%") from None
            if secret.startswith(("'", '"')) and not secret[1:].endswith(secret[0]):
                raise refusal(f"{path}: [{account}] {option}: its quote is not closed")
        if (default := self.options.default_swift_reference) not in accounts.sections():
            raise self.context.bad_option("default_swift_reference", f"{path} has no section [{default}]")

    def _is_segmented(self, request: Write) -> bool:
        return not request.size or request.size >= self.driver().large_object_size

    def _place(self, request: Write) -> Any:
        return self.driver().create_location(request.image_id, context=CallerContext(request))

    def _url(self, request: Write) -> str:
        return str(self._place(request).get_uri(credentials_included=self.options.swift_store_config_file is None))

    @contextmanager
    def _connection(self, where: Any, request: Access) -> Iterator[Any]:
        manager = self.driver().get_manager(where, CallerContext(request))
        with manager, closing(manager.get_connection()) as swift, self._statuses():
            yield swift

    @contextmanager
    def _statuses(self) -> Iterator[None]:
        try:
            yield
        except self._client_error as error:
            if meaning := {404: exceptions.NotFound, 412: exceptions.Duplicate}.get(error.http_status):
                raise meaning(message=str(error)) from None
            raise


def _account(where: Any) -> tuple[str, str]:
    """Return the server that a location logs in at, and the project of its PROJECT:USER."""
    return urlsplit(where.swift_url).netloc, (where.user or "").partition(":")[0]


def _literal(value: object) -> object:
    return value.replace("$", "$$") if isinstance(value, str) else value
