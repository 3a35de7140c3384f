"""The headers that make an image's data a file on the web: its validators, its name, and conditional requests."""

import re
from datetime import UTC, datetime
from email.utils import format_datetime, parsedate_to_datetime
from urllib.parse import quote

from webob import Request

from glance_core import Image
from glance_plugins.wsgi.http.responses import HttpError
from glance_plugins.wsgi.v2.transfer_headers import OCTETS

Fields = list[tuple[str, str]]

_CONDITIONS = ("If-Match", "If-None-Match", "If-Modified-Since", "If-Unmodified-Since", "If-Range")
_EXTENSIONS = {"ova": "ova", "docker": "tar", "compressed": None}  # by container format, in place of the disk's
_LONGEST_STEM = 200  # bytes; most file systems take 255


def describing(image: Image, length: int | None) -> Fields:
    """Return the headers of a response with `length` bytes of the image's data."""
    fields = [("Content-Type", OCTETS), ("Accept-Ranges", "bytes"), *validators(image)]
    name = file_name(image)
    plain = re.sub(r"[^ -~]|%", "_", name)
    extended = "" if plain == name else f"; filename*=UTF-8''{quote(name, safe='')}"
    fields.append(("Content-Disposition", f'attachment; filename="{plain}"{extended}'))
    if image.checksum:
        fields.append(("Content-MD5", image.checksum))  # in hex, and of the whole image: as Glance has it
    return fields if length is None else [*fields, ("Content-Length", str(length))]


def validators(image: Image) -> Fields:
    return [
        ("ETag", f'"{_tag(image)}"'),
        ("Last-Modified", format_datetime(_modified(image), usegmt=True)),
        # A shared cache does not take X-Auth-Token for a credential, and would serve the data to anyone.
        ("Cache-Control", "private, no-cache"),
    ]


def file_name(image: Image) -> str:
    """Return the image's name, made safe as that of a file, with the extension of its format."""
    printable = "".join(each if each.isprintable() else "_" for each in image.name or "")
    stem = re.sub(r'[/\\:*?"<>|;]', "_", printable).encode()[:_LONGEST_STEM].decode(errors="ignore")
    stem = stem.strip(" .").lstrip("-~") or quote(image.id, safe="")
    extension = _EXTENSIONS.get(image.container_format or "", quote(image.disk_format or "", safe=""))
    return stem if not extension or stem.lower().endswith(f".{extension}") else f"{stem}.{extension}"


def is_conditional(request: Request) -> bool:
    return any(name in request.headers for name in _CONDITIONS)


def check_preconditions(request: Request, image: Image) -> None:
    """Raise 412 unless If-Match, or else If-Unmodified-Since, holds."""
    if "If-Match" in request.headers:
        if _tag(image) not in request.if_match:
            raise HttpError(412, "The image's data does not have the ETag that If-Match names.")
    elif (since := _date(request, "If-Unmodified-Since")) and _modified(image) > since:
        raise HttpError(412, "The image is newer than If-Unmodified-Since.")


def is_unchanged(request: Request, image: Image) -> bool:
    """Return whether the client has this data, by If-None-Match or else If-Modified-Since."""
    if "If-None-Match" in request.headers:
        return _tag(image) in request.if_none_match
    return bool((since := _date(request, "If-Modified-Since")) and _modified(image) <= since)


def allows_range(request: Request, image: Image) -> bool:
    """Return False if If-Range names other data, of which the client has a part."""
    condition, fields = request.headers.get("If-Range"), dict(validators(image))
    return condition is None or condition.strip() in (fields["ETag"], fields["Last-Modified"])


def _date(request: Request, header: str) -> datetime | None:
    """Return a header's date. One that is not valid is ignored, as RFC 9110 asks."""
    try:
        date = parsedate_to_datetime(request.headers.get(header, ""))
    except (ValueError, OverflowError):
        return None
    return date if date.tzinfo else date.replace(tzinfo=UTC)


def _tag(image: Image) -> str:
    return quote(image.recorded_hash[1] if image.recorded_hash else f"{image.id}-{_modified(image):%Y%m%d%H%M%S}")


def _modified(image: Image) -> datetime:
    """Return the time of the image's creation. Its data never changes, while `updated_at` does with every edit."""
    return image.created_at.replace(microsecond=0)
