"""The keystone flavor: keystonemiddleware turns tokens into the identity headers that `headers.py` reads."""

import logging
import re
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from oslo_config import cfg

from glance_core import PluginContext
from glance_core.errors import ConfigError, Unavailable
from glance_plugins.wsgi.auth.headers import new_request_id
from glance_plugins.wsgi.http.responses import error_response

LOG = logging.getLogger(__name__)

SECTION = "keystone_authtoken"
_DEFAULTS = {"http_connect_timeout": 10, "service_type": "image"}
# The section counts as configured if any of these is set.
_LOGIN_OPTS = [
    cfg.StrOpt(name) for name in ("auth_type", "auth_plugin", "auth_section", "auth_url", "www_authenticate_uri")
]
# Keystone's web server would answer anything else with an error that looks like an outage.
_TOKEN_FORM = re.compile(r"[!-~]{1,4096}")


def authenticating(app: WSGIApplication, context: PluginContext) -> WSGIApplication:
    """Wrap `app` so that each request's token is checked with Keystone first."""
    if not any(vars(context.peek(_LOGIN_OPTS, SECTION)).values()):
        LOG.warning("[%s] is not configured, so no token is valid and the API answers 401.", SECTION)
        return _trusting_nobody(app)
    protocol = _auth_protocol(context)
    challenge = ("WWW-Authenticate", f'Keystone uri="{protocol.www_authenticate_uri}"')

    def serve(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        try:
            _set_identity(protocol, environ)
        except Unavailable as error:
            response = error_response(error)
            response.headers["x-openstack-request-id"] = new_request_id()
            return response(environ, start_response)

        def start(status: str, headers: list[tuple[str, str]], *exc_info: Any) -> Any:
            return start_response(status, [*headers, challenge] if status.startswith("401") else headers, *exc_info)

        return app(environ, start)

    return serve


def _trusting_nobody(app: WSGIApplication) -> WSGIApplication:
    def serve(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        environ["HTTP_X_IDENTITY_STATUS"] = "Invalid"
        return app(environ, start_response)

    return serve


def _set_identity(protocol: Any, environ: WSGIEnvironment) -> None:
    """Have keystonemiddleware check the tokens, and write the identity headers into `environ`."""
    # It wraps an empty application, so that it never holds the body of the request or of the response.
    protocol(environ, lambda *response: None)
    # It leaves a client's own value in place, or else writes the scope of the service token over the user's.
    user = environ["keystone.token_auth"].user
    environ["HTTP_OPENSTACK_SYSTEM_SCOPE"] = "all" if user and user.system_scoped else ""


def _empty(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    start_response("204 No Content", [])
    return []


def _auth_protocol(context: PluginContext) -> Any:
    """Build keystonemiddleware's filter, changed to tell an outage of Keystone from an invalid token."""
    try:
        from keystoneauth1 import exceptions
        from keystonemiddleware import auth_token
    except ImportError as error:
        raise ConfigError(f"the keystone flavor needs {error.name}: install glance-wsgi[keystone]") from None
    outages = (exceptions.ClientException, auth_token.ServiceError)

    class Protocol(auth_token.AuthProtocol):  # type: ignore[misc]
        def fetch_token(self, token: str, **options: Any) -> Any:
            if not _TOKEN_FORM.fullmatch(token):
                raise auth_token.InvalidToken("Not a token")
            try:
                return super().fetch_token(token, **options)
            except auth_token.InvalidToken as error:
                # With delay_auth_decision an outage is reported as an invalid token, and 404 means a real one.
                cause = error.__context__
                if not isinstance(cause, outages) or isinstance(cause, exceptions.NotFound):
                    raise
            except outages as error:
                LOG.error("A token could not be checked: %s", error)
            raise Unavailable("The token cannot be checked now, because Keystone is not available to this service.")

    _check_options(context, dict(auth_token.list_opts())[SECTION])
    settings = {"oslo_config_config": context.conf, "delay_auth_decision": True}
    try:
        return Protocol(_empty, settings)
    except (auth_token.ConfigurationError, exceptions.ClientException, OSError, TypeError, ValueError) as error:
        raise ConfigError(f"[{SECTION}]: {error}") from None


def _check_options(context: PluginContext, opts: list[cfg.Opt]) -> None:
    from keystoneauth1 import exceptions, loading

    # Reading a deprecated option marks it, and the library's own copy would then count as a different option.
    options = context.options([opt for opt in opts if not opt.deprecated_for_removal], SECTION)
    for name, value in _DEFAULTS.items():
        context.conf.set_default(name, value, SECTION)
    section = options.auth_section or SECTION
    auth_type = context.options(loading.get_auth_common_conf_options(), section).auth_type
    if not auth_type:
        raise context.bad_option("auth_type", "is required; the usual value is password", section)
    try:
        login = context.options(loading.get_auth_plugin_conf_options(auth_type), section)
        if auth_type.endswith("password"):
            for name in ("password", "user_id" if login.user_id else "username"):
                if not getattr(login, name):
                    raise context.bad_option(name, f"is required with auth_type = {auth_type}", section)
        loading.load_auth_from_conf_options(context.conf, SECTION)
    except exceptions.MissingRequiredOptions as error:
        raise context.bad_option(error.options[0].dest, f"is required with auth_type = {auth_type}", section) from None
    except exceptions.ClientException as error:
        raise context.bad_option("auth_type", str(error), section) from None
