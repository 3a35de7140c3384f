"""What a user may set on a family."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, TypedDict

from glance_core import Visibility, redacted_document
from glance_core.errors import Invalid, quoted

MAX_KEEP, MAX_DAYS, MAX_NAME_LENGTH = 1_000_000, 36_500, 255


class FamilySettings(TypedDict, total=False):
    """The settings of a family, as keywords."""

    promote: str
    keep: int | None
    keep_days: float | None
    visibility: str | None
    source: Mapping[str, object] | None


def check_name(what: str, name: object) -> None:
    """Refuse a name that an image, or a segment of a URL's path, could not have."""
    if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME_LENGTH:
        raise Invalid(f"{what} must have 1 to {MAX_NAME_LENGTH} characters.")
    if "/" in name or name in (".", "..") or not name.isprintable() or max(name) > "\uffff":
        raise Invalid(f"{what} cannot be . or .., or hold a slash, a control character or a 4 byte unicode character.")


def check(settings: Mapping[str, Any]) -> None:
    """Refuse a setting that is unknown or out of bounds. `Sources` checks the source."""
    known = list(FamilySettings.__annotations__)
    for name in (each for each in settings if each not in known):
        nearest = "".join(f" Did you mean {each}?" for each in get_close_matches(name[:100], known, n=1))
        raise Invalid(f"A family has no setting {quoted(name)}; it has {', '.join(known)}.{nearest}")
    if (promote := settings.get("promote", "auto")) not in ("auto", "manual"):
        raise Invalid(f"promote must be auto or manual, not {quoted(promote)}.")
    if (keep := settings.get("keep")) is not None and not (type(keep) is int and 1 <= keep <= MAX_KEEP):
        raise Invalid(f"keep must be a whole number from 1 to {MAX_KEEP}, or null to keep all; not {quoted(keep)}.")
    if (days := settings.get("keep_days")) is not None and not (type(days) in (int, float) and 0 <= days <= MAX_DAYS):
        raise Invalid(f"keep_days must be a number from 0 to {MAX_DAYS}, or null; not {quoted(days)}.")
    if (visibility := settings.get("visibility")) not in (None, *Visibility):
        raise Invalid(f"visibility must be one of {', '.join(Visibility)}; not {quoted(visibility)}.")


def with_kept_secrets(source: Any, old: Mapping[str, object] | None) -> Any:
    """Put back the secrets of each value that is sent as it was shown, so that a source can be read, edited and set."""
    if not isinstance(source, Mapping):
        return source
    kept = {name: value for name, value in (old or {}).items() if name in source}
    return {**source, **{name: kept[name] for name, shown in redacted_document(kept).items() if source[name] == shown}}
