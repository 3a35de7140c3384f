"""A namespace, the entries in it, and the paging of a listing of either."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

Document = Mapping[str, Any]

SETTINGS = ("namespace", "display_name", "description", "visibility", "protected", "owner")


@dataclass(frozen=True, kw_only=True)
class Namespace:
    """A namespace's row. One that came from a file may have no visibility, protection or `updated_at`."""

    id: int
    namespace: str
    display_name: str | None
    description: str | None
    visibility: str | None
    protected: bool | None
    owner: str
    created_at: datetime
    updated_at: datetime | None

    @property
    def stored_settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SETTINGS}

    @property
    def settings(self) -> dict[str, Any]:
        return with_defaults(self.stored_settings)


@dataclass(frozen=True)
class NamespaceEntry:
    """An object, property, tag or resource type association. It has times once it is stored."""

    name: str
    fields: Document = field(default_factory=dict)
    created_at: datetime | None = None
    updated_at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class Paging:
    limit: int | None = None
    marker: str | None = None
    sort_key: str = "created_at"
    sort_dir: str = "desc"


def with_defaults(settings: Document) -> dict[str, Any]:
    return {
        **settings,
        "visibility": settings.get("visibility") or "private",
        "protected": bool(settings.get("protected")),
    }


def without_nulls(document: Document) -> dict[str, Any]:
    return {key: value for key, value in document.items() if value is not None}


def timestamp(time: datetime | None) -> str | None:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ") if time else None
