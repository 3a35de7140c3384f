"""What a user may write into an image's record, and how each edit applies."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Protocol, TypedDict

from glance_core.errors import Conflict, Forbidden, Invalid, quoted
from glance_core.model import values
from glance_core.model.image import RESERVED_PREFIX, Image, Status, Visibility
from glance_core.model.lookalikes import plain_spellings

READ_ONLY = frozenset(
    {"id", "status", "created_at", "updated_at", "size", "virtual_size"}
    | {"checksum", "os_hash_algo", "os_hash_value"}
    | {"self", "file", "schema", "stores", "direct_url", "locations"}
)
RESERVED = frozenset({"location", "deleted", "deleted_at"})
FORMAT_FIELDS = ("disk_format", "container_format")

_PLAIN_FIELDS: Mapping[str, Callable[[str, object], object]] = {
    "name": lambda what, value: None if value is None else values.text(what, value),
    "owner": lambda what, value: None if value in (None, "") else values.text(what, value),
    "visibility": partial(values.choice, kind=Visibility),
    "protected": values.flag,
    "os_hidden": values.flag,
    "min_disk": partial(values.count, maximum=values.MAX_INT32),
    "min_ram": partial(values.count, maximum=values.MAX_INT32),
    "tags": lambda what, value: frozenset(values.texts(what, value)),
}
FIELDS = frozenset({*_PLAIN_FIELDS, *FORMAT_FIELDS})


class ImageFields(TypedDict, total=False):
    """The fields that a user may write, as keywords."""

    name: str | None
    disk_format: str | None
    container_format: str | None
    visibility: str
    tags: Iterable[str]
    min_disk: int
    min_ram: int
    protected: bool
    os_hidden: bool
    owner: str | None


class Formats(Protocol):
    """The values that the site allows for each of FORMAT_FIELDS."""

    @property
    def disk_formats(self) -> Sequence[str]: ...

    @property
    def container_formats(self) -> Sequence[str]: ...


@dataclass(frozen=True)
class Edit:
    """One change to a field or property.

    `set` writes the value. `add` does so only if the name is new, and `replace` only if it is not.
    `remove` takes a property away. For the name `locations`, `add` and `remove` act at `position`, or at the
    end; a location is a mapping with `url`, `metadata` and perhaps `validation_data`.
    """

    op: Literal["set", "add", "replace", "remove"]
    name: str
    value: object = None
    position: int | None = None


def checked_field(name: str, value: object, formats: Formats) -> Any:
    if name in FORMAT_FIELDS:
        allowed = formats.disk_formats if name == "disk_format" else formats.container_formats
        return None if value is None else values.one_of(name, value, allowed)
    if name not in FIELDS:
        _check_writable(name)
        raise Invalid(f"An image has no field {quoted(name)}; other names go in its properties.")
    return _PLAIN_FIELDS[name](name, value)


def checked_property(name: str, value: object) -> str | None:
    """Return a property's value if a user may write it. Raise `Forbidden` for a reserved name, or else `Invalid`."""
    _check_writable(values.text("A property's name", name))
    if name in FIELDS:
        raise Invalid(f"{name} is a field of the image, not a property.")
    return None if value is None else values.long_text(f"Property {quoted(name)}", value)


def checked_edit(edit: Edit, formats: Formats) -> Edit:
    """Refuse what no image could accept. Return the edit with its value as the model holds it."""
    values.one_of("An edit's op", edit.op, ("set", "add", "replace", "remove"))
    if edit.name == "locations":
        return edit if edit.position is None else replace(edit, position=values.count("position", edit.position))
    if edit.op == "remove" and _imitates_reserved(values.text("A property's name", edit.name)):
        return edit  # Glance lets users store these
    if edit.name not in FIELDS:
        return replace(edit, value=checked_property(edit.name, edit.value))
    if edit.op == "remove":
        raise Forbidden(f"Attribute '{edit.name}' is a field of every image and cannot be removed.")
    return replace(edit, value=checked_field(edit.name, edit.value, formats))


def apply_edit(image: Image, edit: Edit) -> Image:
    """Apply an edit that has been through `checked_edit`."""
    exists = edit.name in FIELDS or edit.name in image.properties
    if exists and edit.op == "add":
        raise Conflict(f"Property {quoted(edit.name)} is already present.")
    if not exists and edit.op in ("replace", "remove"):
        raise Conflict(f"Property {quoted(edit.name)} does not exist.")
    if edit.name in FORMAT_FIELDS and image.status not in (Status.QUEUED, Status.IMPORTING):
        raise Forbidden(f"{edit.name} can change only while the image is queued, and it is {image.status}.")
    change: dict[str, Any] = {edit.name: edit.value}
    if edit.name in FIELDS:
        return replace(image, **change)
    properties = {**image.properties, **change}
    if edit.op == "remove":
        del properties[edit.name]
    return replace(image, properties=properties)


def count_own_properties(image: Image) -> int:
    return sum(not name.startswith(RESERVED_PREFIX) for name in image.properties)


def _check_writable(name: str) -> None:
    if name in READ_ONLY:
        raise Forbidden(f"Attribute '{name}' is read-only.")
    if name in RESERVED or name.startswith(RESERVED_PREFIX):
        raise Forbidden(f"Attribute {quoted(name)} is reserved.")
    if _imitates_reserved(name):
        raise Forbidden(f"Attribute {quoted(name)} is reserved: a database may read its start as {RESERVED_PREFIX}.")


def _imitates_reserved(name: str) -> bool:
    looks_reserved = any(each.startswith(RESERVED_PREFIX) for each in plain_spellings(name))
    return looks_reserved and not name.startswith(RESERVED_PREFIX)
