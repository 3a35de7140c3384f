"""Reading the files that users save, whichever editor or shell wrote them."""

import base64
import codecs
import json
import os
import re
from typing import Any, NoReturn

from osc_lib.exceptions import CommandError

from glance_plugins.osc.terminal import printable

MAX_BYTES = 1 << 20

_MARKS = {  # UTF-32's begins as UTF-16's does
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
# The first byte of an OpenPGP packet that holds a key, in the old and the new format (RFC 9580, section 4.2).
_PUBLIC_PACKETS, _SECRET_PACKETS = (b"\x98", b"\x99", b"\x9a", b"\xc6"), (b"\x94", b"\x95", b"\x96", b"\xc5")
_BEGIN, _END = (f"-----{edge} PGP PUBLIC KEY BLOCK-----" for edge in ("BEGIN", "END"))
_SECRET = "holds a secret key, and was not sent; give the public key (gpg --export --armor)"


def json_object(option: str, value: str) -> dict[str, Any]:
    """Read an option's value, which is a JSON object or @FILE. No error quotes it, since it may hold a password."""
    if value.startswith("@"):
        option = f"{option} {value}"
        value = _text(option, _read(option, value[1:]))
    try:
        document = json.loads(value)
        json.dumps(document, allow_nan=False, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        hint = "" if "@" in option else "; to read a file, write @FILE"
        _refuse(option, f"is not JSON ({error.msg}: line {error.lineno}, column {error.colno}){hint}")
    except (ValueError, RecursionError):
        _refuse(option, "holds a number, a character or a depth of nesting that JSON cannot carry")
    if not isinstance(document, dict):
        _refuse(option, "must be a JSON object")
    return document


def public_keys(option: str, path: str) -> list[str]:
    """Return the OpenPGP public keys in a file, as armored blocks."""
    option = f"{option} {path}"
    data = _read(option, path)
    if data.startswith(_SECRET_PACKETS):
        _refuse(option, _SECRET)
    if data.startswith(_PUBLIC_PACKETS) and b"-----BEGIN PGP" not in data:
        return [_armored(data)]
    text = "\n".join(line.strip() for line in _text(option, data, errors="replace").splitlines())
    if "PRIVATE KEY" in text:
        _refuse(option, _SECRET)
    blocks = re.findall(f"{_BEGIN}\n.*?{_END}", text, re.DOTALL)
    if not blocks or len(blocks) != text.count(_BEGIN):
        _refuse(option, "is cut short" if _BEGIN in text else "holds no OpenPGP public key (gpg --export --armor)")
    return [f"{block}\n" for block in blocks]


def _read(option: str, path: str) -> bytes:
    try:
        with open(os.path.expanduser(path), "rb") as file:  # no shell expands a ~ that follows an @
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        _refuse(option, f"cannot be read: {error.strerror}")
    if len(data) > MAX_BYTES:
        _refuse(option, "is larger than 1 MiB")
    return data


def _text(option: str, data: bytes, errors: str = "strict") -> str:
    unmarked = "utf-16-be" if data[:1] == b"\0" else "utf-16-le" if data[1:2] == b"\0" else "utf-8-sig"
    encoding = next((name for name, marks in _MARKS.items() if data.startswith(marks)), unmarked)
    try:
        return data.decode(encoding, errors)
    except UnicodeDecodeError:
        _refuse(option, "is not text in UTF-8 or UTF-16")


def _armored(packets: bytes) -> str:
    """Return a binary key as text, with the CRC-24 that older versions of GnuPG need to find its end."""
    crc = 0xB704CE
    for byte in packets:
        crc ^= byte << 16
        for _ in range(8):
            crc = (crc << 1) ^ (0x1864CFB if crc & 0x800000 else 0)
    return f"{_BEGIN}\n\n{base64.encodebytes(packets).decode()}={base64.b64encode(crc.to_bytes(3)).decode()}\n{_END}\n"


def _refuse(option: str, cause: str) -> NoReturn:
    raise CommandError(f"{printable(option)} {cause}.") from None
