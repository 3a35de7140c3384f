"""Files that are taken for a raw disk by mistake, since any bytes can be one."""

import codecs
import re

ARCHIVES = {
    "gzip": rb"\x1f\x8b\x08",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "bzip2": rb"BZh[1-9](?:1AY&SY|\x17\x72\x45\x38\x50\x90)",
    "zip": rb"(?:PK\x07\x08|PK00)?PK\x03\x04",
    "7z": rb"7z\xbc\xaf\x27\x1c",
    "rar": rb"Rar!\x1a\x07",
    "lz4": rb"\x04\x22\x4d\x18|\x02\x21\x4c\x18",
    "lzip": rb"LZIP\x01",
    "lzma": rb"\x5d\x00\x00..\xff{8}",
    "lzop": rb"\x89LZO\x00\r\n",
}
MARKUP = re.compile(
    r"\s*<(?:!--|(?:!doctype|\?xml|html|head|body|title|meta|script|link|style|div|h1|pre|p|a|br|center|error)[\s>/])",
    re.IGNORECASE,
)
TEXT_SIZE = 4096


def describe(head: bytes) -> str | None:
    """Say what the data is and what to do about it, or return None if it may be a disk."""
    for name, signature in ARCHIVES.items():
        if re.match(signature, head, re.DOTALL):
            return f"compressed with {name}; unpack it, or set container_format to compressed"
    is_utf16 = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if MARKUP.match(head[:TEXT_SIZE].decode("utf-16" if is_utf16 else "utf-8-sig", "replace")):
        return "a web page (HTML or XML); check the address that it came from"
    return None
