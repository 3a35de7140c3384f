"""Castellan, on the service's own config, with its failures turned into the service's errors."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from castellan import key_manager
from castellan.common.exception import Forbidden, ManagedObjectNotFoundError
from castellan.common.objects.x_509 import X509
from oslo_config import cfg

from glance_core import Caller, get_logger
from glance_core.errors import GlanceError, Invalid, Unavailable
from glance_plugins.signatures.credentials import RequestContext, is_set

LOG = get_logger(__name__)


class KeyManager:
    """Reads and deletes secrets as the caller.

    It raises `Invalid` if the caller or the secret is at fault, and `Unavailable` otherwise.
    """

    def __init__(self, conf: cfg.ConfigOpts, *, trust_catalog: bool) -> None:
        self._conf, self._trust_catalog = conf, trust_catalog
        try:
            self._backend = key_manager.API(conf)
        except Exception as error:
            LOG.error("The [key_manager] backend cannot be loaded: %r", error)
            raise Unavailable("The key manager is not configured correctly; see the service's log.") from error
        if "vault" in conf.key_manager.backend.lower() and not is_set(conf, "vault", "vault_url"):
            raise Unavailable("No key manager is configured: [vault] vault_url is not set.")

    def certificate(self, caller: Caller, secret_id: str) -> bytes:
        """Fetch a certificate, as DER."""
        with _translating_errors(secret_id):
            try:
                secret = self._backend.get(self._context(caller), secret_id)
            except json.JSONDecodeError:
                raise
            except (TypeError, ValueError):  # Castellan parses the payload as the type that its owner declared
                secret = None
        if not isinstance(secret, X509) or not (der := secret.get_encoded()):
            raise Invalid(f"secret {secret_id} is not an X.509 certificate.")
        return der

    def delete(self, caller: Caller, secret_id: str) -> None:
        with _translating_errors(secret_id):
            self._backend.delete(self._context(caller), secret_id)

    def _context(self, caller: Caller) -> RequestContext:
        return RequestContext(self._conf, caller, caller.service_catalog if self._trust_catalog else None)


@contextmanager
def _translating_errors(secret_id: str) -> Iterator[None]:
    try:
        yield
    except ManagedObjectNotFoundError:
        raise Invalid(f"the key manager has no secret {secret_id}.") from None
    except Exception as error:
        # Castellan raises one class for a refusal and an outage; only the error behind it tells which.
        for cause in _chain(error):
            if isinstance(cause, GlanceError):
                raise cause from None
            if isinstance(cause, Forbidden) or getattr(cause, "status_code", None) == 403:
                raise Invalid(f"the key manager denies access to secret {secret_id}.") from None
        LOG.error("The key manager failed on secret %s: %s", secret_id, error)
        raise Unavailable("The key manager is not available now; see the service's log.") from error


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__context__
