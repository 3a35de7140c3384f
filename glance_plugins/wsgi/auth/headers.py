"""The identity headers, which keystonemiddleware or a trusted proxy sets, and the `trusted-auth` authenticator."""

from wsgiref.types import WSGIEnvironment

from webob import Request

from glance_core import Caller, PluginContext
from glance_core.errors import Unauthenticated

NO_VALID_TOKEN = "This request needs a valid token in X-Auth-Token."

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
_SUBJECTS = ("DOMAIN", "PROJECT", "PROJECT_DOMAIN", "USER", "USER_DOMAIN")
# Every header that says who the caller is, also those that only a plugin would read. Tokens are not among them.
IDENTITY_KEYS = frozenset(
    [
        *(key for name, keys in _FIELDS.items() for key in keys if name != "token"),
        *("HTTP_X_ROLE", "HTTP_X_TENANT_NAME", "HTTP_X_IS_ADMIN_PROJECT"),
        *(
            prefix + name
            for prefix in ("HTTP_X_", "HTTP_X_SERVICE_")
            for name in ("IDENTITY_STATUS", "ROLES", *(f"{of}_{part}" for of in _SUBJECTS for part in ("ID", "NAME")))
        ),
    ]
)


class TrustedHeaders:
    """The `trusted-auth` authenticator: the caller is whoever the identity headers name."""

    challenge = ""

    def __init__(self, context: PluginContext) -> None:
        pass

    def identify(self, request: Request, /) -> Caller | None:
        caller = confirmed_caller(request.environ)
        if caller is None and "HTTP_X_IDENTITY_STATUS" in request.environ:
            raise Unauthenticated(NO_VALID_TOKEN)
        return caller


def confirmed_caller(environ: WSGIEnvironment) -> Caller | None:
    """Return the caller whom the identity headers name, if they say that it is confirmed."""
    if environ.get("HTTP_X_IDENTITY_STATUS") != "Confirmed":
        return None
    has_service = environ.get("HTTP_X_SERVICE_IDENTITY_STATUS", "Confirmed") == "Confirmed"
    return Caller(
        roles=_roles(environ.get("HTTP_X_ROLES") or environ.get("HTTP_X_ROLE")),
        service_roles=_roles(environ.get("HTTP_X_SERVICE_ROLES")) if has_service else (),
        is_admin_project=environ.get("HTTP_X_IS_ADMIN_PROJECT", "true").lower() == "true",
        read_only=False,
        **{
            name: environ[key]
            for name, keys in (_FIELDS | _SERVICE_FIELDS if has_service else _FIELDS).items()
            for key in reversed(keys)
            if environ.get(key)
        },
    )


def _roles(header: str | None) -> list[str]:
    return [role for role in map(str.strip, (header or "").split(",")) if role]
