"""The identity of whoever makes a request."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True, slots=True)
class Caller:
    """An identity that someone else has confirmed. The fields are those that policy rules can name.

    Roles are kept as frozen sets in lower case. A `read_only` caller changes nothing, whatever its roles.
    """

    project_id: str | None = None
    user_id: str | None = None
    roles: Iterable[str] = frozenset()
    domain_id: str | None = None
    system_scope: str | None = None
    user_domain_id: str | None = None
    project_domain_id: str | None = None
    is_admin_project: bool = True
    service_roles: Iterable[str] = frozenset()
    service_user_id: str | None = None
    service_user_domain_id: str | None = None
    service_project_id: str | None = None
    service_project_domain_id: str | None = None
    read_only: bool = False
    # These do not say who the caller is, so they take no part in equality.
    service_catalog: str | None = field(default=None, repr=False, compare=False)  # the JSON of X-Service-Catalog
    token: str | None = field(default=None, repr=False, compare=False)
    request_id: str | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        for name in ("roles", "service_roles"):
            roles = getattr(self, name)
            if isinstance(roles, str):
                raise TypeError(f"{name} takes a collection of role names, not one string")
            object.__setattr__(self, name, frozenset(role.lower() for role in roles))
