"""Reading the caller from the identity headers, which keystonemiddleware or a trusted proxy sets."""

import uuid
from wsgiref.types import WSGIEnvironment

from oslo_config import cfg

from glance_core import Caller, PluginContext
from glance_plugins.wsgi.http.responses import HttpError

OPTS = [
    cfg.BoolOpt(
        "allow_anonymous_access",
        default=False,
        help="Let requests with no valid token in, read-only and with no roles. Policy must also allow them.",
    ),
    cfg.IntOpt(
        "max_request_id_length",
        default=64,
        min=0,
        help="Longest X-Openstack-Request-ID that a client may send; 0 means no limit.",
    ),
]

_FIELDS = {
    "project_id": ("HTTP_X_PROJECT_ID", "HTTP_X_TENANT_ID", "HTTP_X_TENANT"),
    "user_id": ("HTTP_X_USER_ID", "HTTP_X_USER"),
    "token": ("HTTP_X_AUTH_TOKEN", "HTTP_X_STORAGE_TOKEN"),
    "service_catalog": ("HTTP_X_SERVICE_CATALOG",),
    "system_scope": ("HTTP_OPENSTACK_SYSTEM_SCOPE",),
    **{name: (f"HTTP_X_{name.upper()}",) for name in ("domain_id", "user_domain_id", "project_domain_id")},
}
_SERVICE_FIELDS = {
    f"service_{name}": (f"HTTP_X_SERVICE_{name.upper()}",)
    for name in ("user_id", "user_domain_id", "project_id", "project_domain_id")
}
# What another node needs in order to know the caller, in either flavor. The catalog can be too large to send.
IDENTITY_KEYS = (
    *(key for name, keys in (_FIELDS | _SERVICE_FIELDS).items() for key in keys if name != "service_catalog"),
    *("HTTP_X_IDENTITY_STATUS", "HTTP_X_ROLES", "HTTP_X_ROLE", "HTTP_X_IS_ADMIN_PROJECT"),
    *("HTTP_X_SERVICE_IDENTITY_STATUS", "HTTP_X_SERVICE_ROLES", "HTTP_X_SERVICE_TOKEN"),
)


def new_request_id() -> str:
    return f"req-{uuid.uuid4()}"


def request_id(environ: WSGIEnvironment, max_length: int = 64) -> str:
    """Return the client's request id, or else a new one. The client's lets a request be followed across services."""
    given: str = environ.get("HTTP_X_OPENSTACK_REQUEST_ID", "")
    if 0 < max_length < len(given):
        raise HttpError(431, f"X-Openstack-Request-ID is longer than {max_length} characters.")
    return given if given and given.isascii() and given.isprintable() else new_request_id()


class IdentityHeaders:
    """Turns a request's identity headers into a `Caller`."""

    def __init__(self, context: PluginContext) -> None:
        self._options = context.options(OPTS)

    def caller(self, environ: WSGIEnvironment) -> Caller:
        if environ.get("HTTP_X_IDENTITY_STATUS") != "Confirmed":
            if not self._options.allow_anonymous_access:
                raise HttpError(401, "This request needs a valid token in X-Auth-Token.")
            return Caller(read_only=True, request_id=new_request_id())
        has_service = environ.get("HTTP_X_SERVICE_IDENTITY_STATUS", "Confirmed") == "Confirmed"
        return Caller(
            roles=_roles(environ.get("HTTP_X_ROLES") or environ.get("HTTP_X_ROLE")),
            service_roles=_roles(environ.get("HTTP_X_SERVICE_ROLES")) if has_service else (),
            is_admin_project=environ.get("HTTP_X_IS_ADMIN_PROJECT", "true").lower() == "true",
            read_only=False,
            request_id=request_id(environ, self._options.max_request_id_length),
            **{
                name: environ[key]
                for name, keys in (_FIELDS | _SERVICE_FIELDS if has_service else _FIELDS).items()
                for key in reversed(keys)
                if environ.get(key)
            },
        )


def _roles(header: str | None) -> list[str]:
    return [role for role in map(str.strip, (header or "").split(",")) if role]
