"""Lists and NAME:VALUE pairs: with or without brackets and quotes, on one line or several, with comments."""

import os
import re

from glance_core.runtime.typed import scalars
from glance_core.runtime.typed.written import Unclear, raw_text

# No item of these lists has a space, so a space can stand for a comma.
_OF_WORDS = re.compile(
    r"(backends|formats|headers|hooks|hosts|labels|levels|methods|middleware|networks|nonfatal|notifications|origin"
    r"|plugins|ports|properties|ranges|routes|schemes|secrets|servers|(?<!data)stores|topics|types|information"
    r"|^target_keys|^driver)$"
)
_KEYSTONE_ROLES = {"admin", "manager", "member", "reader", "service", "_member_"}
_QUOTED = r"""(?<![^\s,:\[({])(?:"[^"\n]*"|'[^'\n]*')(?![^\s,:\])}#;])"""
_IPV6 = re.compile(r"\[[0-9a-fA-F.]*:[0-9a-fA-F.]*:[0-9a-fA-F:.]*(%\w+)?\]")
_CLOSING = {"[": "]", "(": ")", "{": "}"}
_SEPARATE = "separate the items with commas, and close each quote and bracket"


def items(name: str, value: str, *, has_bounds: bool = False) -> list[str]:
    """Read a list. `has_bounds` says that Glance needs brackets around it."""
    text = _body(name, value, has_bounds=has_bounds)
    if name.endswith("levels"):
        text = re.sub(r"[ \t]*=[ \t]*", "=", text)
    found = [_unquoted(name, each) for each in _split(text, at_spaces=_is_of_words(name))]
    if name.endswith("roles") and text == raw_text(value).partition(" #")[0].strip().strip("[]"):
        words = [each.split() for each in _split(text, at_spaces=False)]
        if len(words) == 1 and {*words[0]} <= _KEYSTONE_ROLES:
            return words[0]
    return list(map(scalars.with_home, found)) if scalars.is_path_option(name) else found


def pairs(name: str, value: str) -> dict[str, str]:
    """Read NAME:VALUE pairs."""
    text = _body(name, value, has_bounds=False)
    if _is_of_words(name) and not name.endswith("labels"):
        text = re.sub(r"[ \t]*:[ \t]*", ":", text)
    if is_of_stores := name.endswith("backends"):  # an id may have a space, and a type may not
        text = re.sub(r"(:[^\s,]+)[ \t]+(?=\S+:)", r"\1,", text)
    found: dict[str, str] = {}
    for item in _split(text, at_spaces=False):
        item = item[1:-1] if re.fullmatch(_QUOTED, item) else item
        if not (pair := re.fullmatch(rf"({_QUOTED}|[^:]+?)\s*:\s*(.*)", item)):
            raise Unclear("must be NAME:VALUE pairs, separated by commas")
        key, entry = _unquoted("", pair[1]), _unquoted(name if is_of_stores else "", pair[2])
        if key in found:
            raise ValueError(f"gives {key[:100]!r} twice")
        found[key] = entry
    return found


def repeated(name: str, value: str, *, is_secret: bool) -> list[str]:
    """Read one line of an option that is given once for each value, where people also write a list."""
    if _is_of_words(name):
        return items(name, value) or [""]
    if not scalars.is_path_option(name):
        return [scalars.string(name, value, is_secret=is_secret)]
    raw = raw_text(value)
    if raw.startswith("[") or re.match(rf"{_QUOTED}\s*,|.*\n[^#;]", raw):
        return items(name, value)
    path = scalars.string(name, value, is_secret=is_secret)
    if raw.startswith(("'", '"')) or any(map(os.path.lexists, (path, path.rpartition(":")[0]))):
        return [path]
    separator = r"\s*,\s*(?=[/~]|$)|\s+(?=[/~])" if path.startswith("/") else r"\s*,\s*"
    return [scalars.with_home(each) for each in re.split(separator, path) if each] or [""]


def may_lack_commas(name: str, value: str) -> bool:
    """Return whether the list is read as one item with spaces in it, which may have been meant as several."""
    found = items(name, value)
    return len(found) == 1 and " " in found[0] and not re.search("[\"']", raw_text(value))


def _is_of_words(name: str) -> bool:
    return bool(_OF_WORDS.search(name))


def _body(name: str, value: str, *, has_bounds: bool) -> str:
    """Return the text between the brackets, less its comments."""
    raw = raw_text(value).strip()
    if raw != value.strip() and value.startswith("[") and value.endswith("]"):
        raw = value
    text = "\n".join(_without_comment(name, line, raw) for line in raw.split("\n")).strip()
    if re.fullmatch(_QUOTED, text) and (_is_of_words(name) or re.search(r"[,\[]", text) or len(text) == 2):
        text = text[1:-1].strip()  # as in Glance, quotes around the whole do not make it one item
    text = text.rstrip(",")
    if text[:1] not in _CLOSING:
        return text
    inside = _IPV6.sub("", re.sub(_QUOTED, "", text[1:]))
    if _IPV6.match(text) and not (has_bounds and _IPV6.fullmatch(text)):
        return text
    if inside.endswith(_CLOSING[text[0]]):
        return text[1:-1]
    if _CLOSING[text[0]] in inside and not _is_of_words(name):
        return text
    raise Unclear(_SEPARATE)


def _without_comment(name: str, line: str, whole: str) -> str:
    masked = re.sub(rf"{_QUOTED}|:[^\s:,]*:[^,@]*@", lambda kept: "x" * len(kept[0]), line)
    if line.startswith(("#", ";")) and ("\n" in whole or _is_of_words(name)):
        return ""
    if not (mark := re.search(r"\s+[#;]|\s+//\s|(?<=\])[#;]|^[#;]\s", masked)):
        return line
    if ";" in mark[0] and mark.start() and not re.search(r"[,\]]", masked[: mark.start()]):
        raise Unclear("has a ; that may start a comment or separate items; use # for the one, and , for the other")
    is_plain = _is_of_words(name) or masked[: mark.start()].endswith("]")
    return line[: mark.start() if is_plain else len(scalars.spaced_name(masked))]


def _split(text: str, *, at_spaces: bool) -> list[str]:
    found = re.findall(rf"(?:{_QUOTED}|[^,\s])+" if at_spaces else rf"(?:{_QUOTED}|[^,\n])+", text)
    return [each.strip() for each in found if each.strip()]


def _unquoted(name: str, item: str) -> str:
    if re.fullmatch(_QUOTED, item):
        return item[1:-1]
    stray = r"""["'\u201c-\u201e\u2018\u2019;#=\[\]{}\uff0c]|^-$""" if _is_of_words(name) else r"""^["'\u201c\u2018]"""
    if name and re.search(stray, _IPV6.sub("", item.replace("=", "") if name.endswith("levels") else item)):
        raise Unclear(_SEPARATE)
    return item
