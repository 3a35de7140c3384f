"""Query strings, and the links that repeat them."""

import re
from urllib.parse import parse_qsl, urlencode

from webob import Request

from glance_core.errors import Invalid, quoted


class Query:
    """A request's parameters. Taking one removes it from `rest`, but not from the links."""

    def __init__(self, request: Request) -> None:
        try:
            text = request.environ.get("QUERY_STRING", "").encode("latin-1").decode()
            self._pairs = parse_qsl(text, keep_blank_values=True, errors="strict")
        except UnicodeError:
            raise Invalid("The query string is not UTF-8.") from None
        self.rest = list(self._pairs)

    def take_all(self, name: str) -> list[str]:
        values = [value for key, value in self.rest if key == name]
        self.rest = [pair for pair in self.rest if pair[0] != name]
        return values

    def take(self, name: str) -> str | None:
        """Take a parameter and return its last value. A client that follows a link may append its own."""
        return next(reversed(self.take_all(name)), None)

    def take_limit(self) -> int | None:
        text = self.take("limit")
        return None if text is None else min(integer("limit", text), 2**31 - 1)

    def links(self, path: str, next_marker: str | None) -> dict[str, str]:
        """Return `first`, and `next` if there is a marker."""
        kept = [pair for pair in self._pairs if pair[0] != "marker"]
        links = {"first": f"{path}?{urlencode(kept)}" if kept else path}
        if next_marker is not None:
            links["next"] = f"{path}?{urlencode([*kept, ('marker', next_marker)])}"
        return links


def integer(what: str, text: str) -> int:
    if not re.fullmatch(r"\s*[-+]?[0-9]{1,40}\s*", text):
        raise Invalid(f"{what} must be an integer, not {quoted(text)}.")
    return int(text.strip())
