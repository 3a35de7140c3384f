"""Finding a file's digest in a checksum list, in the forms that distributions publish."""

import base64
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

import webencodings

from glance_core.errors import Invalid, quoted

# hashlib's names, best first, with their hex digits. A digest with no label is the first of its length.
HEX_LENGTHS = {
    "sha512": 128,
    "blake2b": 128,
    "sha3_512": 128,
    "sha384": 96,
    "sha256": 64,
    "sha3_256": 64,
    "sha224": 56,
    "sha1": 40,
    "md5": 32,
}
MAX_LINE_LENGTH = 2048

_LABELS = {name.replace("_", ""): name for name in HEX_LENGTHS} | {
    **{f"sha2{bits}": f"sha{bits}" for bits in (224, 256, 384, 512)},
    "b2": "blake2b",
    "blake2b512": "blake2b",
}
_HEX = r"(?P<digest>[0-9a-fA-F]{32,128})"
_FORMS = [
    re.compile(form)
    for form in (
        r"(?P<label>[\w/-]+) ?\((?P<name>.+)\) ?= ?(?P<digest>[\w+/=]+)",  # BSD, Fedora, OpenSSL
        rf"(?:(?P<label>[\w-]+) ?[:=] ?)?{_HEX}(?:\s+\*?(?P<name>\S.*))?",  # GNU, or a digest alone
        rf"(?P<name>[^\s=][^=]*?)(?::|\s=)?\s{_HEX}",
    )
]
_SECTION = re.compile(r"#\s*(\S+) HASH")  # Gentoo
_SIGNED = re.compile(r"^-----BEGIN PGP SIGNED MESSAGE-----(.*?)(?:^-----BEGIN PGP SIGNATURE-----|\Z)", re.M | re.S)
_ESCAPES = {"n": "\n", "r": "\r"}


@dataclass(frozen=True)
class Digest:
    algorithm: str
    value: str


class NotListed(Invalid):
    """The checksum list is sound, and has no entry for the file."""


class _Line(NamedTuple):
    path: tuple[str, ...]  # empty if the line names no file
    digest: Digest


class ChecksumList:
    """A checksum list, read as it is for `#sums=`. All paths are those of URLs. No signature is verified.

    Raises `Invalid` if it holds no digest.
    """

    def __init__(self, data: bytes, path: str) -> None:
        text, self._name = _text(data), _url_parts(path)[-1]
        self._is_web_page = text.lstrip().startswith("<")
        self._entries = list(_entries(text, _algorithm_in(self._name)))
        if not self._entries:
            self._refuse_web_page()
            raise Invalid(f"The checksum list {quoted(self._name)} holds no digests in a known form.")

    def names(self, digest: str | None = None) -> list[str]:
        """Return the listed names, with any folders before them; or only those that have this digest."""
        paths = (entry.path for entry in self._entries if entry.path and digest in (None, entry.digest.value))
        return ["/".join(path) for path in dict.fromkeys(paths)]

    def digests(self, *paths: str) -> dict[str, str]:
        """Return the digests of the first of `paths` that is listed, by hashlib's names, best first.

        Raise `Invalid` if none is listed, or its entries conflict.
        """
        files = [_url_parts(path) for path in paths]
        for file in [*files, *map(_in_latin_1, files)]:
            if found := _named(self._entries, file):
                return _by_algorithm(found, file[-1])
        name, listed = files[0][-1], {entry.path for entry in self._entries}
        # The list beside a "latest" link names the build that the link points to.
        if listed == {()} or (len(listed) == 1 and self._name.startswith(f"{name}.")):
            return _by_algorithm(self._entries, name)
        self._refuse_web_page()
        raise NotListed(f"The checksum list {quoted(self._name)} has no entry for {quoted(name)}.")

    def _refuse_web_page(self) -> None:
        if self._is_web_page:
            raise Invalid(f"The checksum list {quoted(self._name)} is a web page, not a list of digests.")


def find_digest(data: bytes, list_path: str, file_paths: Sequence[str]) -> Digest:
    """Return the best digest for the first of `file_paths` that is listed. All paths are those of URLs."""
    return Digest(*next(iter(ChecksumList(data, list_path).digests(*file_paths).items())))


def _text(data: bytes) -> str:
    """Return the list's lines; of a signed list, only the signed ones."""
    # Joining lists with cat leaves byte-order marks at the start of any line.
    text = "\n".join(line.removeprefix("\ufeff") for line in re.split(r"\r\n?|\n", _decoded(data)))
    signed = _SIGNED.findall(text)
    return re.sub("(?m)^- ", "", "\n".join(signed)) if signed else text


def _decoded(data: bytes) -> str:
    text, _ = webencodings.decode(data, "utf-8", errors="replace")
    return unicodedata.normalize("NFC", text)


def _unquoted(text: str) -> str:
    return _decoded(unquote_to_bytes(text))


def _in_latin_1(file: tuple[str, ...]) -> tuple[str, ...]:
    """Return a file's path as it reads in a list that was saved in Latin-1."""
    return tuple(_decoded(part.encode("latin-1", "xmlcharrefreplace")) for part in file)


def _url_parts(path: str) -> tuple[str, ...]:
    return tuple(_unquoted(path).split("/"))


def _algorithm(label: str) -> str:
    return _LABELS.get(re.sub("[-_]", "", label.lower()), "unknown")


def _algorithm_in(list_name: str) -> str | None:
    """Return the algorithm in a list's name, if its digests could be taken for those of SHA-2."""
    found = re.search(r"(?:^|\.)(b2|blake2b|sha3[-_]?(?:256|512))(?:sums?)?(?:\.txt)?$", list_name.lower())
    return _algorithm(found[1]) if found else None


def _entries(text: str, implied: str | None) -> Iterator[_Line]:
    for line in map(str.strip, text.split("\n")):
        if section := _SECTION.fullmatch(line):
            implied = _algorithm(section[1])
        if line.startswith(("#", ";")) or len(line) > MAX_LINE_LENGTH:
            continue
        for form in _FORMS:
            if found := form.fullmatch(line.removeprefix("\\")):
                yield from filter(None, [_entry(found, implied, line)])
                break


def _entry(found: re.Match[str], implied: str | None, line: str) -> _Line | None:
    label, name, value = found.groupdict().get("label"), found["name"] or "", _hex(found["digest"])
    algorithm = _algorithm(label) if label else implied
    fitting = [each for each, length in HEX_LENGTHS.items() if length == len(value) and algorithm in (None, each)]
    if not fitting:
        return None
    if line.startswith("\\"):
        name = re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), name)
    else:
        name = name.replace("\\", "/")
    path = () if name in ("-", "stdin") else tuple(part for part in name.split("/") if part not in ("", "."))
    return _Line(path, Digest(fitting[0], value))


def _hex(digest: str) -> str:
    if re.fullmatch("[0-9a-fA-F]+", digest):
        return digest.lower()
    try:
        return base64.b64decode(digest, validate=True).hex()  # OpenBSD
    except ValueError:
        return ""


def _named(entries: Sequence[_Line], file: tuple[str, ...]) -> list[_Line]:
    """Return the entries that spell out most of the file's path, or else those of its name in any folder."""
    ranked = []
    for entry in entries:
        for path in {entry.path, tuple(map(_unquoted, entry.path))}:
            if path[-1:] == file[-1:]:
                ranked.append(((path == entry.path, len(path) if file[-len(path) :] == path else 0), entry))
    best = max((rank for rank, _ in ranked), default=None)
    return [entry for rank, entry in ranked if rank == best]


def _by_algorithm(entries: Sequence[_Line], name: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for digest in (entry.digest for entry in entries):
        if (other := values.setdefault(digest.algorithm, digest.value)) != digest.value:
            raise Invalid(
                f"The checksum list has conflicting {digest.algorithm} digests for {quoted(name)}: "
                f"{other} and {digest.value}."
            )
    return {algorithm: values[algorithm] for algorithm in HEX_LENGTHS if algorithm in values}
