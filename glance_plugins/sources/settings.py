"""Reading a source's settings. The errors quote no value, since a URL or a key may be a secret."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from glance_core.errors import Invalid, quoted

MAX_LENGTH = 255


def refuse_unknown(settings: Mapping[str, object], *known: str) -> None:
    for name in settings:
        if name not in known:
            raise Invalid(f"The source has no setting {quoted(name)}.{hint(name, known)} It takes: {', '.join(known)}.")


def text(settings: Mapping[str, object], name: str, default: str | None = None, *, limit: int = MAX_LENGTH) -> str:
    """Return a setting that is one line of text. With no `default` it is required."""
    value = settings.get(name)
    if value is None:
        if default is None:
            raise Invalid(f"The source needs the setting {name}.")
        return default
    if not isinstance(value, str) or not 0 < len(value := value.strip()) <= limit or not value.isprintable():
        raise Invalid(f"The source's {name} must be a string of 1 to {limit} printable characters.")
    return value


def address(settings: Mapping[str, object], name: str, default: str | None = None) -> str:
    """Return a setting that is a URL. The `Downloader` would take a fragment for a digest or for another URL."""
    if "#" in (value := text(settings, name, default, limit=4096)):
        raise Invalid(f"The source's {name} must have no fragment. In a password, write # as %23.")
    return value


def hint(name: object, candidates: Iterable[str]) -> str:
    """Return a sentence that offers the nearest candidate, or nothing."""
    return "".join(f" Did you mean {quoted(each)}?" for each in get_close_matches(str(name)[:100], list(candidates), 1))
