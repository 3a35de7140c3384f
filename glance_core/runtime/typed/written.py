"""A value's text, with the quotes that oslo.config's parser takes off."""

from typing import Self


class Written(str):
    """A value as oslo.config would have it. `raw` is the same with any quotes around it."""

    raw: str

    @classmethod
    def of(cls, value: str, raw: str) -> Self:
        written = cls(value)
        written.raw = raw
        return written


class Unclear(ValueError):
    """A value has no one meaning. The message never quotes it, so it can be shown for a secret."""


def raw_text(value: str) -> str:
    return value.raw if isinstance(value, Written) else value
