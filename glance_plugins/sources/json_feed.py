"""Taking values out of a JSON feed. What is not asked for is skipped, and never becomes objects in memory."""

import codecs
import re
from typing import Any, TypeVar

import msgspec
import webencodings

from glance_core.errors import Invalid, quoted
from glance_plugins.sources import armor

MAX_PART_BYTES = 8 << 20

Shape = TypeVar("Shape")


def document(data: bytes) -> bytes:
    """Return a feed's JSON in UTF-8, without the frame of a clear-signed one."""
    if data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = webencodings.decode(data, "utf-8")[0].encode()
    data = armor.unframed(data)
    if data[:1024].lstrip().startswith(b"<"):
        raise Invalid("The feed is a web page, not JSON.")
    return data


def part(data: bytes, keys: list[str], shape: type[Shape]) -> Shape:
    """Return what stands below these keys, as a `shape`. Raise `Invalid` if it is missing or has another form."""
    node: Any = data
    place = "The feed"
    for key in keys:
        if re.search(r'["\\]', key):  # msgspec takes no such name
            raise Invalid(f"{place} has no {quoted(key)}.")
        selector = msgspec.defstruct("Selector", [("value", msgspec.Raw, msgspec.Raw())], rename={"value": key})
        selected: Any = _decoded(node, selector, place)
        if not (node := selected.value):
            raise Invalid(f"{place} has no {quoted(key)}.")
        place = f"The feed's {quoted(key)}"
    if len(node) > MAX_PART_BYTES:
        raise Invalid(f"{place} is larger than {MAX_PART_BYTES >> 20} MiB.")
    return _decoded(node, shape, place)


def checked_sha256(digest: str | None) -> str:
    if not digest or not re.fullmatch("[0-9a-fA-F]{64}", digest):
        raise Invalid("The feed gives no sha256 digest of 64 hexadecimal digits for its newest build.")
    return digest.lower()


def checked_version(version: str) -> str:
    if not re.fullmatch("[!-~]{1,100}", version):
        raise Invalid(f"The feed's version {quoted(version)} is not one word of up to 100 ASCII characters.")
    return version


def _decoded(data: bytes, shape: type[Shape], place: str) -> Shape:
    try:
        return msgspec.json.decode(data, type=shape)
    except msgspec.ValidationError as error:
        raise Invalid(f"{place} has an unexpected form: {error}.") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Invalid(f"The feed is not valid JSON: {error}.") from None
    except RecursionError:
        raise Invalid("The feed's JSON is nested too deeply.") from None
