"""Reading a check in oslo.policy's language: whether it is well formed, and which rules it names."""

import logging
import re
from collections.abc import Iterator, Sequence

from oslo_policy import policy

_NOBODY = re.compile(r"(?<!\S)(\(*)!(?=\)*(?!\S))")  # a ! that is a whole check


def parses(check: str | Sequence[str | Sequence[str]]) -> bool:
    """Return whether a check, as text or in the old form of lists, is in the policy language."""
    if not isinstance(check, str):
        parts = (part for each in check if each for part in ([each] if isinstance(each, str) else each))
        return all(part in ("!", "@") or ":" in part for part in parts)
    # oslo.policy puts a ! in place of what it cannot read. So take out those that were meant, and look for others.
    try:
        leaves = list(_leaves(_parsed(_NOBODY.sub(r"\1@", check))))
    except RecursionError:
        return False
    return all(callable(leaf) and str(leaf) != "!" for leaf in leaves)  # a lone `not` or "text" comes back as a str


def rules_named(check: str) -> set[str]:
    """Return the names that a check refers to with `rule:`."""
    return {leaf.match for leaf in _leaves(_parsed(check)) if isinstance(leaf, policy.RuleCheck)}


def _parsed(check: str) -> object:
    """Parse a check, without the traceback that oslo.policy logs for a malformed one."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("oslo_policy._parser")
    logger.addFilter(drop)
    try:
        return policy.Rules.from_dict({"": check})[""]
    finally:
        logger.removeFilter(drop)


def _leaves(check: object) -> Iterator[object]:
    if isinstance(check, policy.AndCheck | policy.OrCheck):
        for part in check.rules:
            yield from _leaves(part)
    elif isinstance(check, policy.NotCheck):
        yield from _leaves(check.rule)
    else:
        yield check
