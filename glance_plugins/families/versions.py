"""The order of versions and of dated file names."""

import re


def natural(text: str) -> list[str | int]:
    """Return a sort key in which digits count as numbers."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split("([0-9]{1,100})", text))]
