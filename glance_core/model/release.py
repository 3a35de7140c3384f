"""Releases: the project's, named as OpenStack names them, and the version numbers of a plugin's schema."""

import re
from dataclasses import dataclass
from typing import Self

from glance_core.errors import Invalid

LONGEST_NAME = 8  # what the database's columns hold
_NUMBER = "(0|[1-9][0-9]{0,19})"
_NAME = re.compile(rf"{_NUMBER}\.{_NUMBER}(?:\.{_NUMBER})?")


@dataclass(frozen=True, order=True)
class Release:
    """A release, such as `2027.1`, or a plugin's version, such as `1.10` or `1.2.3`. Releases compare by number.

    `year` and `half` are the first two numbers of either kind. `1.2.0` is the same release as `1.2`.
    """

    year: int
    half: int
    patch: int = 0

    @classmethod
    def parse(cls, name: str) -> Self:
        if not (match := _NAME.fullmatch(name)):
            raise Invalid(f"{name[:40]!r} is not a release; write two or three numbers, as in 2027.1, 1.0 or 1.2.3")
        release = cls(*map(int, match.groups("0")))
        if len(str(release)) > LONGEST_NAME:
            raise Invalid(f"{name[:40]!r} is too long for a release; the database keeps {LONGEST_NAME} characters")
        return release

    @classmethod
    def current(cls) -> Self:
        """Return the release that this code is."""
        return cls(2027, 1)

    @property
    def is_dated(self) -> bool:
        """Whether it is named as OpenStack's releases are: `YYYY.1` or `YYYY.2`, from 2010 on."""
        return 2010 <= self.year <= 9999 and self.half in (1, 2) and not self.patch

    def next(self) -> Self:
        """Return the only release that a dated one may be upgraded to while it serves. Raise `Invalid` for others."""
        if not self.is_dated:
            raise Invalid(f"{self} is not YYYY.1 or YYYY.2, so its name does not say which release comes next")
        return type(self)(self.year, 2) if self.half == 1 else type(self)(self.year + 1, 1)

    def __str__(self) -> str:
        return f"{self.year}.{self.half}.{self.patch}" if self.patch else f"{self.year}.{self.half}"
