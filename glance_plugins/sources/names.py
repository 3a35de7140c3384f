"""File names in lists and feeds: the version in one, and its place in a URL."""

import re
from itertools import takewhile
from urllib.parse import quote

from glance_core.errors import Invalid, quoted

_DATE = re.compile(
    r"(?<![0-9])20[0-9]{2}([-.]?)(?:0[1-9]|1[0-2])\1(?:0[1-9]|[12][0-9]|3[01])(?:T?[0-9]{4,6})?(?![0-9])"
    r"(?:[-._][0-9]{1,10}(?![0-9A-Za-z])){0,4}"
)
_LINK = re.compile("(?<![a-z])(?:latest|current)(?![a-z])", re.IGNORECASE)
# Digits among letters are more often part of a word, as in amd64, or of a commit's hash.
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)+|(?:(?<![0-9A-Za-z])|(?<=[-_.]v))[0-9]+(?![0-9A-Za-z])")


def version_in(name: str, generic: str) -> str | None:
    """Return the name's date, with any serial after it; or else its numbers where it differs from `generic`.

    A "latest" name has no version, whatever numbers it holds.
    """
    if dated := _DATE.search(name):
        return dated[0]
    if _LINK.search(name):
        return None
    start, end = _shared(name, generic), len(name) - _shared(name[::-1], generic[::-1])
    numbers = [each for each in _NUMBER.finditer(name) if each.end() > start and each.start() < end]
    version = name[numbers[0].start() : numbers[-1].end()] if numbers else ""
    return version if re.fullmatch("[!-~]{1,100}", version) else None


def is_below(path: str) -> bool:
    """Return whether a path stays below the folder that it starts from."""
    return path.isprintable() and "\\" not in path and {"", ".", ".."}.isdisjoint(path.split("/"))


def escaped(path: str) -> str:
    """Return a relative URL for the path, in which no character can start a host, a query or a fragment."""
    if not is_below(path):
        shown = "" if "//" in path else f" {quoted(path)}"  # a URL may hold a password
        raise Invalid(f"The upstream's file name{shown} is not a path below its own folder.")
    return quote(path)


def _shared(one: str, other: str) -> int:
    """Return the length of the start that two names share."""
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))))
