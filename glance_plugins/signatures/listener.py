"""The hooks that verify signatures and delete encryption keys.

Castellan and cryptography are imported only when an image needs them.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from oslo_config import cfg

from glance_core import Caller, Image, PluginContext, Status, get_logger
from glance_core.errors import GlanceError, Invalid, Unavailable
from glance_core.ports import Event, StreamTap, hookimpl
from glance_plugins.signatures.properties import Signature, is_signed, key_to_delete

if TYPE_CHECKING:
    from glance_plugins.signatures.key_manager import KeyManager

LOG = get_logger(__name__)

_MAX_HELD_CERTIFICATES = 1024  # an import that fails before its data arrives never collects its own


class KeyManagerHooks:
    def __init__(self, context: PluginContext) -> None:
        self._conf = context.conf
        flavor = context.peek([cfg.StrOpt("flavor")], "paste_deploy").flavor
        # Behind a proxy, X-Service-Catalog may be the client's own words rather than Keystone's.
        self._trust_catalog = "trusted-auth" not in (flavor or "")
        self._lock = threading.Lock()
        self._loaded: KeyManager | None = None
        self._held: dict[object, bytes] = {}

    @hookimpl
    def check_import(self, caller: Caller, image: Image) -> None:
        """Fetch the certificate while the token is good: the data may reach the tap hours later."""
        if not is_signed(image) or image.status not in (Status.QUEUED, Status.UPLOADING):
            return
        with suppress(GlanceError):  # the tap meets the same error, and the task reports it
            certificate_id = Signature.of(image).certificate_id
            certificate = self._key_manager().certificate(caller, certificate_id)
            with self._lock:
                self._held[_request_key(caller, image, certificate_id)] = certificate
                if len(self._held) > _MAX_HELD_CERTIFICATES:
                    del self._held[next(iter(self._held))]

    @hookimpl
    def tap_stream(self, caller: Caller, image: Image) -> StreamTap | None:
        if not is_signed(image):
            return None
        try:
            signature = Signature.of(image)
            with _needing_the_extra():
                from glance_plugins.signatures.verifier import Verifier
            return Verifier(image.id, signature, lambda: self._certificate(caller, image, signature.certificate_id))
        except Invalid as error:
            raise Invalid(f"Signature verification failed for image {image.id}: {error}") from None

    @hookimpl
    def on_event(self, event: Event) -> None:
        if event.name != "image.delete" or event.error or not isinstance(event.subject, Image):
            return
        key_id = None
        try:
            if (key_id := key_to_delete(event.subject)) and event.subject.status is Status.PENDING_DELETE:
                LOG.warning("Image %s can be restored, so its encryption key (%s) stays", event.subject.id, key_id)
            elif key_id:
                self._key_manager().delete(event.caller, key_id)
        except GlanceError as error:
            LOG.warning("Image %s is deleted, but not its encryption key (%s): %s", event.subject.id, key_id, error)

    def _certificate(self, caller: Caller, image: Image, certificate_id: str) -> bytes:
        with self._lock:
            held = self._held.pop(_request_key(caller, image, certificate_id), None)
        return held or self._key_manager().certificate(caller, certificate_id)

    def _key_manager(self) -> "KeyManager":
        with self._lock:
            if self._loaded is None:
                with _needing_the_extra():
                    from glance_plugins.signatures.key_manager import KeyManager
                self._loaded = KeyManager(self._conf, trust_catalog=self._trust_catalog)
            return self._loaded


def _request_key(caller: Caller, image: Image, certificate_id: str) -> object:
    return caller.user_id, caller.project_id, caller.request_id, image.id, certificate_id


@contextmanager
def _needing_the_extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise Unavailable(
            f"This image needs the key manager, and the service lacks {error.name}: install glance-core[signatures]."
        ) from None
