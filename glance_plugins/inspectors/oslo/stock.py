"""Runs oslo.utils' inspectors on a sample.

Fed a live stream, they give answers that depend on its chunk size.
"""

from typing import TypeVar

from oslo_utils.imageutils.format_inspector import FileInspector, SafetyCheckFailed

Stock = TypeVar("Stock", bound=FileInspector)


def recognise(kind: type[Stock], *chunks: bytes) -> Stock | None:
    """Return an inspector that has read the chunks, if they are of its format."""
    inspector = kind()
    for chunk in chunks:
        inspector.eat_chunk(chunk)
    inspector.finish()
    return inspector if inspector.format_match else None


def failed_checks(inspector: FileInspector) -> dict[str, str]:
    """Return the reason for each failed safety check, by name. The inspector must be complete."""
    try:
        inspector.safety_check()
    except SafetyCheckFailed as error:
        return {name: str(reason) for name, reason in error.failures.items()}
    return {}
