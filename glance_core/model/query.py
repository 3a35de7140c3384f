"""What a listing asks for, and the page that it gets."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, Literal, TypedDict, TypeVar

from glance_core.errors import Invalid, quoted
from glance_core.model import values
from glance_core.model.image import ImageId, Status, id_of_image

TEXT_FIELDS = frozenset(
    {"id", "name", "status", "owner", "disk_format", "container_format"} | {"checksum", "os_hash_algo", "os_hash_value"}
)
NUMBER_FIELDS = frozenset({"size", "virtual_size", "min_disk", "min_ram"})
FLAG_FIELDS = frozenset({"protected", "os_hidden"})
TIME_FIELDS = frozenset({"created_at", "updated_at"})
SORT_KEYS = ("name", "status", "container_format", "disk_format", "size", "id", "created_at", "updated_at")
COMPARISONS = ("eq", "neq", "gt", "gte", "lt", "lte")

# SQLite refuses deeper expressions and more parameters somewhere above these.
MAX_CONDITIONS = 256
MAX_CHOICES = 5000
MAX_SEARCHES = 16  # PostgreSQL keeps 32 patterns compiled, and would compile more anew for each row

Item = TypeVar("Item")
Order = Sequence[tuple[str, str]]  # pairs of a key and "asc" or "desc"
Sort = str | Sequence[str] | Sequence[tuple[str, str]] | Sequence[str | tuple[str, str]]


@dataclass(frozen=True)
class Filter:
    """A condition on one field. Text takes `eq` and `in`, flags `eq`, numbers and times `eq` to `lte`.

    `name` also takes `contains`, which ignores case and minds accents.
    Times compare by whole seconds, as the API shows them. A time with no zone is in UTC.
    """

    field: str
    op: Literal["eq", "neq", "gt", "gte", "lt", "lte", "in", "contains"]
    value: object


@dataclass(frozen=True)
class Page(Generic[Item]):
    """One page of a listing. Give `next_marker` as the marker to get the next page; it is None after the last."""

    items: Sequence[Item]
    next_marker: str | None

    def __iter__(self) -> Iterator[Item]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Item:
        return self.items[index]


class ImageConditions(TypedDict, total=False):
    """The keywords of a listing of images."""

    id: ImageId
    name: str
    status: str
    owner: str
    disk_format: str
    container_format: str
    checksum: str
    os_hash_algo: str
    os_hash_value: str
    size: int
    virtual_size: int
    min_disk: int
    min_ram: int
    protected: bool
    os_hidden: bool
    created_at: datetime
    updated_at: datetime
    tags: Iterable[str]
    properties: Mapping[str, str] | None
    visibility: str | None
    member_status: str
    sort: Sort
    limit: int | None


@dataclass(frozen=True, kw_only=True)
class ImageQuery:
    """A checked query. `order` is total: it always reaches the id."""

    filters: Sequence[Filter]
    tags: Sequence[str]
    properties: Sequence[tuple[str, str]]
    visibility: str | None
    member_status: str
    order: Order
    limit: int

    def __post_init__(self) -> None:
        conditions = len(self.filters) + len(self.tags) + len(self.properties)
        choices = sum(len(each.value) for each in self.filters if isinstance(each.value, list))
        if conditions > MAX_CONDITIONS or choices > MAX_CHOICES:
            raise Invalid(f"A query may have {MAX_CONDITIONS} conditions and {MAX_CHOICES} values for 'in'.")
        if sum(each.op == "contains" for each in self.filters) > MAX_SEARCHES:
            raise Invalid(f"A query may have {MAX_SEARCHES} conditions with 'contains'.")


def checked_filter(condition: Filter) -> Filter:
    field, op, value = condition.field, condition.op, condition.value
    what = f"The filter on {field}"
    if field in TEXT_FIELDS:
        values.one_of(f"The operator for {field}", op, ("eq", "in", "contains") if field == "name" else ("eq", "in"))
        if op == "contains":
            if not isinstance(value, str):
                raise Invalid(f"{what} needs a string, not {quoted(value)}.")
            return Filter(field, op, str(value))
        wanted = value if op == "in" else [value]
        if field == "id" and isinstance(wanted, Iterable) and not isinstance(wanted, str | bytes):
            wanted = list(map(id_of_image, wanted))
        terms = search_terms(what, wanted)
        return Filter(
            field, "in", [values.one_of(field, each, Status) for each in terms] if field == "status" else terms
        )
    if field in FLAG_FIELDS:
        values.one_of(f"The operator for {field}", op, ("eq",))
        return Filter(field, op, values.flag(what, value))
    values.one_of("A filter's field", field, sorted(TEXT_FIELDS | FLAG_FIELDS | NUMBER_FIELDS | TIME_FIELDS))
    values.one_of(f"The operator for {field}", op, COMPARISONS)
    if field in TIME_FIELDS:
        return Filter(field, op, _utc(what, value))
    if isinstance(value, bool) or not isinstance(value, int) or abs(value) > values.MAX_INT64:
        raise Invalid(f"{what} needs a whole number of at most 63 bits, not {quoted(value)}.")
    return condition


def search_terms(what: str, terms: object) -> list[str]:
    """Check a list of strings to search for. Any string is allowed, also one that could never have been stored."""
    if isinstance(terms, Iterable) and not isinstance(terms, str | bytes):
        listed = list(terms)
        if all(isinstance(term, str) for term in listed):
            return [str(term) for term in listed]
    raise Invalid(f"{what} needs a list of strings, not {quoted(terms)}.")


def total_order(sort: Sort, keys: Sequence[str]) -> Order:
    """Check the order, and add the tie-breakers that keep pages stable."""
    order: dict[str, str] = {}
    for key, direction in _pairs(sort):
        values.one_of("A sort direction", direction, ("asc", "desc"))
        order.setdefault(values.one_of("A sort key", key, keys), direction)
    tie_direction = "asc" if set(order.values()) == {"asc"} else "desc"
    for key in ("created_at", "id"):
        order.setdefault(key, tie_direction)
    return list(order.items())


def shown_time_bounds(moment: datetime) -> tuple[datetime, datetime]:
    """Return the span [start, end) of stored times that are shown as `moment`.

    It is empty if `moment` has a fraction, because no time is shown with one.
    """
    end = moment.replace(microsecond=0) + timedelta(seconds=1)
    return (end if moment.microsecond else moment), end


def _pairs(sort: Sort) -> Iterator[tuple[str, str]]:
    """Read "name", "size:desc,name", a pair of a key and a direction, or a list of keys and pairs."""
    if isinstance(sort, str):
        sort = sort.split(",")
    elif not isinstance(sort, Iterable) or isinstance(sort, Mapping):
        raise Invalid(f"sort must be a key, or a list of keys or of (key, direction) pairs; not {quoted(sort)}.")
    entries: list[Any] = list(sort)
    for entry in [entries] if entries[1:] in (["asc"], ["desc"]) else entries:
        match entry:
            case str():
                key, _, direction = entry.partition(":")
                yield key.strip(), direction.strip() or "asc"
            case [key, direction]:
                yield key, direction
            case _:
                raise Invalid(f"Each entry of sort must be a key or a (key, direction) pair, not {quoted(entry)}.")


def _utc(what: str, value: object) -> datetime:
    if not isinstance(value, datetime) or not 1 < value.year < 9999:
        raise Invalid(f"{what} needs a time between the years 2 and 9998.")
    return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
