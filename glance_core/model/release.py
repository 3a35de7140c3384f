"""Releases, named as OpenStack names them, and the rule that an upgrade takes one step."""

import re
from dataclasses import dataclass
from typing import Self

from glance_core.errors import Invalid

_NAME = re.compile(r"(20[1-9][0-9]|2[1-9][0-9]{2}|[3-9][0-9]{3})\.([12])")


@dataclass(frozen=True, order=True)
class Release:
    """A release: `YYYY.1` or `YYYY.2`, from 2010 on. Releases compare by age."""

    year: int
    half: int

    @classmethod
    def parse(cls, name: str) -> Self:
        if not (match := _NAME.fullmatch(name)):
            raise Invalid(f"{name[:40]!r} is not a release; write YYYY.1 or YYYY.2, as in 2027.1")
        return cls(int(match[1]), int(match[2]))

    @classmethod
    def current(cls) -> Self:
        """Return the release that this code is."""
        return cls(2027, 1)

    def next(self) -> Self:
        """Return the only release that this one may be upgraded to while it serves."""
        return type(self)(self.year, 2) if self.half == 1 else type(self)(self.year + 1, 1)

    def __str__(self) -> str:
        return f"{self.year}.{self.half}"
