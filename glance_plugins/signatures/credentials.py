"""How Castellan reaches Barbican as the caller, and where the caller's token may go."""

import json
from typing import Any
from urllib.parse import urljoin, urlsplit

from keystoneauth1 import exceptions, identity, plugin
from keystoneauth1.access.service_catalog import ServiceCatalogV2
from keystoneauth1.session import Session
from oslo_config import cfg
from oslo_context import context

from glance_core import Caller
from glance_core.errors import Invalid, Unavailable

DEFAULT_TIMEOUT = 30


def is_set(conf: cfg.ConfigOpts, section: str, name: str) -> bool:
    """Return whether the operator set an option."""
    # A default does not count: Castellan's addresses default to localhost, where anything may be listening.
    where = conf.get_location(name, section)
    return bool(conf[section][name]) and where is not None and where.location is not cfg.Locations.opt_default


class RequestContext(context.RequestContext):
    """A request context that authenticates with the caller's own token.

    Given a plain context, Castellan would trade the token for a new one at a default address.
    """

    def __init__(self, conf: cfg.ConfigOpts, caller: Caller, catalog: str | None) -> None:
        super().__init__(auth_token=caller.token, user_id=caller.user_id, project_id=caller.project_id)
        self._auth = _CallerToken(conf, caller, catalog)

    def get_auth_plugin(self) -> plugin.BaseAuthPlugin:
        return self._auth

    def update_store(self) -> None:
        """Do not stay behind as the thread's current context."""


class _CallerToken(plugin.BaseAuthPlugin):
    def __init__(self, conf: cfg.ConfigOpts, caller: Caller, catalog: str | None) -> None:
        super().__init__()
        self._conf, self._caller, self._catalog = conf, caller, catalog

    def get_token(self, session: Session) -> str:
        if not self._caller.token:
            raise Invalid("the key manager needs a token, and the request has none.")
        # Castellan makes the session, with no timeout; this is where it is first seen before each request.
        session.timeout = self._conf.barbican.timeout or DEFAULT_TIMEOUT
        session.session.hooks["response"] = [_report_rejected_token, _refuse_redirect_to_another_host]
        return self._caller.token

    def get_endpoint(self, session: Session, **wanted: Any) -> str | None:
        """Find the key manager in the service catalog. This is not called if [barbican] barbican_endpoint is set."""
        try:
            if self._catalog:
                return ServiceCatalogV2(json.loads(self._catalog)).url_for(**wanted)
            if is_set(self._conf, "barbican", "auth_endpoint"):
                keystone, token = self._conf.barbican.auth_endpoint, self.get_token(session)
                login = identity.Token(keystone, token, project_id=self._caller.project_id)
                return login.get_access(session).service_catalog.url_for(**wanted)
        except exceptions.EndpointNotFound:
            pass
        raise Unavailable(
            "No key manager is configured: [barbican] barbican_endpoint is not set, "
            "and no Keystone catalog has a key-manager endpoint for this request."
        )


def _refuse_redirect_to_another_host(response: Any, **options: Any) -> None:
    """Raise `Unavailable` for a redirect to another host, which keystoneauth would follow with the token."""
    if 300 < response.status_code < 400:
        target = urljoin(response.url, response.headers.get("Location", ""))
        if urlsplit(target)[:2] != urlsplit(response.url)[:2]:
            response.close()
            raise Unavailable("The key manager redirects to another host, which is not followed.")


def _report_rejected_token(response: Any, **options: Any) -> None:
    """Raise `Invalid` for a 401. barbicanclient cannot parse its body, and would raise a bare KeyError."""
    if response.status_code == 401 and "X-Auth-Token" in response.request.headers:
        response.close()
        raise Invalid("the key manager does not accept the request's token.")
