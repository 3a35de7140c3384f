"""Finding a text within names, ignoring case, alike on every database.

Each database has its own idea of case: SQLite knows only ASCII, PostgreSQL follows its locale, and MySQL drops accents
too. So none is trusted. The text becomes a pattern that spells out every case of each letter, and is matched exactly.
"""

from collections import defaultdict
from functools import cache

from sqlalchemy import ColumnElement, String, and_, bindparam

from glance_core.ports.repository import is_storable
from glance_plugins.sql.baseline import images

_LONGEST_NAME = 255


def name_contains(dialect: str, parameter: str) -> ColumnElement[bool]:
    """Match names against the values that `patterns` gives for this parameter."""
    name, exact = images.c.name, bindparam(parameter, type_=String)
    if dialect == "mysql":
        return name.bool_op("REGEXP")(exact)
    # Here a LIKE that knows the cases of ASCII is several times as fast, and leaves few names for the exact test.
    rough = bindparam(f"{parameter}_roughly", type_=String)
    if dialect == "sqlite":
        return and_(name.like(rough), name.bool_op("GLOB")(exact))
    return and_(name.collate("C").ilike(rough), name.bool_op("~")(exact))


def patterns(dialect: str, parameter: str, text: str) -> dict[str, str | None]:
    """Return the values with which `name_contains` finds the text. NULL stands for one that no name could hold."""
    exact = rough = None
    if len(text) <= _LONGEST_NAME and is_storable(text):
        letters = [_cases().get(character.casefold(), character) for character in text]
        rough = "%" + "".join(map(_roughly, letters)) + "%"
        if dialect == "sqlite":
            exact = "*" + "".join(f"[{each}]" if len(each) > 1 or each in "*?[" else each for each in letters) + "*"
        else:  # MySQL would take the flag for case from the collation
            exact = ("(?-i)" if dialect == "mysql" else "") + "".join(map(_regular_expression, letters))
    return {parameter: exact, f"{parameter}_roughly": rough}


def _roughly(cases: str) -> str:
    """Return what matches at least these cases in a LIKE that knows only those of ASCII."""
    return cases[0] if (cases.isascii() or len(cases) == 1) and cases not in "%\\" else "_"


def _regular_expression(cases: str) -> str:
    if len(cases) > 1:
        return f"[{cases}]"
    return f"\\{cases}" if cases.isascii() and not cases.isalnum() else cases


@cache
def _cases() -> dict[str, str]:
    """Return all the cases of each letter that has several, by its folded form."""
    cases: dict[str, str] = defaultdict(str)
    for character in map(chr, range(0x10000)):  # names hold no others
        if character.lower() != character.upper():
            cases[character.casefold()] += character
    return dict(cases)
