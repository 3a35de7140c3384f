"""The frames of OpenPGP data: armour, packets and clear-signed text. Nothing here verifies anything.

The library reads only the first signature of several, and unpacks compressed packets without a limit. So it is
given only packets of the expected kinds, which this module cuts out.
"""

import base64
import re
from collections.abc import Iterator

from glance_core.errors import Invalid

_BEGIN_TEXT = b"-----BEGIN PGP SIGNED MESSAGE-----"
_BEGIN_SIGNATURE = b"\n-----BEGIN PGP SIGNATURE-----"
_END_SIGNATURE = b"-----END PGP SIGNATURE-----"
_END_OF_HEADERS = re.compile(rb"\n[ \t\r]{0,80}\n")


class Malformed(Invalid):
    """The data is not the OpenPGP that was expected."""


def is_clear_signed(data: bytes) -> bool:
    return _start_of_message(data) >= 0


def clear_signed(data: bytes) -> tuple[memoryview, bytes]:
    """Return the first clear-signed message, in two parts: up to its signature, and the armoured signature."""
    start = _start_of_message(data)
    middle = data.find(_BEGIN_SIGNATURE, start)
    if middle < 0 or (end := data.find(_END_SIGNATURE, middle)) < 0:
        raise Invalid("The clear-signed text is cut short: its signature is missing.")
    return memoryview(data)[start:middle], data[middle : end + len(_END_SIGNATURE)]


def unframed(data: bytes) -> bytes:
    """Return the text of a clear-signed message, unverified. Other data stays as it is."""
    if not is_clear_signed(data):
        return data
    text, _ = clear_signed(data)
    headers = _END_OF_HEADERS.search(text)
    return bytes(text[headers.end() - 1 if headers else 0 :]).replace(b"\n- ", b"\n")


def dearmored(data: bytes, label: str) -> bytes:
    """Return the content of all blocks with this label, whatever their indentation and line ends."""
    content = []
    for block in data.split(f"-----BEGIN PGP {label}-----".encode())[1:]:
        lines = [line for line in block.partition(b"-----END")[0].splitlines() if b":" not in line]
        words = [word for word in b" ".join(lines).split() if not re.fullmatch(rb"=[^=]{4}", word)]  # less the CRC
        try:
            content.append(base64.b64decode(b"".join(words), validate=True))
        except ValueError:
            raise Malformed("Its armour is damaged.") from None
    return b"".join(content)


def packets(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield each packet's tag and its bytes (RFC 9580, 4.2). Keys and signatures always state their length."""
    start = 0
    while start < len(data):
        first, second = data[start : start + 2].ljust(2, b"\0")
        if first >= 0xC0 and not 224 <= second < 255:
            tag, header = first & 0x3F, 2 if second < 192 else 3 if second < 224 else 6
            length = int.from_bytes(data[start + (2 if header == 6 else 1) : start + header])
            length -= (192 << 8) - 192 if header == 3 else 0
        elif 0x80 <= first < 0xC0 and first & 3 != 3:
            tag, header = first >> 2 & 0xF, 1 + (1 << (first & 3))
            length = int.from_bytes(data[start + 1 : start + header])
        else:
            raise Malformed("It holds something else.")
        if (end := start + header + length) > len(data):
            raise Malformed("It is cut short.")
        yield tag, data[start:end]
        start = end


def _start_of_message(data: bytes) -> int:
    if data.startswith((_BEGIN_TEXT, b"\xef\xbb\xbf" + _BEGIN_TEXT)):
        return data.index(_BEGIN_TEXT)
    found = data.find(b"\n" + _BEGIN_TEXT)
    return found + 1 if found >= 0 else -1
