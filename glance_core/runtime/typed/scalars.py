"""One path, URL, name, number or secret: where it ends and a comment begins, its quotes, and its `~`.

oslo.config takes all the rest of a line for the value, so a `#` may be part of one that works under Glance.
"""

import os
import re

from glance_core.runtime.typed.written import Unclear, raw_text

_SECRET_NAME = re.compile(r"pass(word|wd|phrase)?$|secret(_id)?$|token$|keys?$|credentials?$")
_TEXT_NAME = re.compile(r"description|format|message|parameters|pattern|regex|template|text|title|^logging_")
_PATH_NAME = re.compile(r"(dirs?|directory|file|folder|paths?|cacert|_conf|config|_append|_db)$")
_URL_NAME = re.compile(r"(connection|connection_string|url|uri)$")
_SPACED_NAME = re.compile(r"(name|user|container|region|volume_type|datastores)$")  # these may have spaces

_URL = re.compile(r"[a-z][\w+.-]*://", re.I)
_FILE_URL = re.compile(r"sqlite[\w+]*:///|file://", re.I)
_PATH = re.compile(r"(~|\.{0,2})/")
_QUOTED = re.compile(r"""(["'])((?:(?!\1).)*)\1(\s*[#;].*)?""")
_ONE_WORD = re.compile(r"\S*(\s+([#;]|//\s).*)?|[#;]+\s.*|\S+#\s.*")
_MARK = re.compile(r"(?:^|\s+)[#;]|\s+//(?=\s)|[#;](?=\s)")
_PLAIN_COMMENT = re.compile(r"(?:^|\s+)(?:[#;]+|//)(?:\s|$)")
_NUMBERED = re.compile(r"\s+#[0-9]+(/|$)")  # as in "disk #2"
# host:port and then a comment with a mail address is no user and password.
_CREDENTIALS = re.compile(r"(?://|,)(?!\[)[^\s:/@,]*:(?![0-9]+(?:/\S*)?\s(?![^@]*@\S+/))[^@]*@|[?&]passw(?:or)?d=[^&]*")
_ASSIGNMENT = re.compile(r"\n(\w+)[ \t]*=")

AMBIGUOUS = "may end in a comment; put the comment on a line of its own, or the whole value in quotes"


def is_path_option(name: str) -> bool:
    return bool(_PATH_NAME.search(name))


def is_text_option(name: str) -> bool:
    return bool(_TEXT_NAME.search(name)) and not is_path_option(name)


def swallowed_secret(value: str) -> str | None:
    """Return the name of an option that may hold a secret, if it is indented and so has become part of `value`."""
    names = _ASSIGNMENT.findall(value)
    return next((name for name in names if _SECRET_NAME.search(name) or _URL_NAME.search(name)), None)


def word(value: str) -> str:
    """Read a number, a boolean, a host or a choice, in none of which a comment's mark can stand."""
    line = _only_line(raw_text(value))
    if quoted := _QUOTED.fullmatch(line):
        return quoted[2]
    return re.split(r"(?:^|\s+);|\s*#|\s+//\s", line, maxsplit=1)[0]


def string(name: str, value: str, *, is_secret: bool) -> str:
    """Read a string. The option's name and the value's form tell what it is."""
    raw = raw_text(value)
    lines = _lines(raw)
    bare = lines[0].lstrip("\"'")
    is_url = _URL.match(bare) and _URL_NAME.search(name)
    if not is_url and (is_secret or _SECRET_NAME.search(name) or is_text_option(name)):
        quoted = _QUOTED.fullmatch(raw)
        return quoted[2] if quoted and _PLAIN_COMMENT.match(quoted[3] or "") else str(value)
    is_path = is_path_option(name) or _PATH.match(bare)
    if not (is_path or _URL.match(bare)) and len(lines) > 1:
        return str(value)
    line = _only_line(raw)
    if quoted := _QUOTED.fullmatch(line):
        text = quoted[2]
    elif raw != value:  # in quotes, with more of them inside
        text = str(value)
    elif scheme := _FILE_URL.match(line):
        text = scheme[0] + _path(line[scheme.end() :])
    elif _URL.match(line):
        text = _url(line)
    elif is_path:
        text = _path(line)
    elif _SPACED_NAME.search(name):
        text = spaced_name(line)
    else:
        text = word(line) if _ONE_WORD.fullmatch(line) and re.search(r"\s", line) else line
    if scheme := _FILE_URL.match(text):
        return scheme[0] + with_home(text[scheme.end() :])
    return with_home(text) if is_path else text


def spaced_name(line: str) -> str:
    """Cut the comment off a name that may have spaces, and even a number after a #."""
    for mark in _MARK.finditer(line):
        if _PLAIN_COMMENT.match(line, mark.start()):
            return line[: mark.start()]
        if mark[0][0].isspace() and not re.match(r"\s+#[0-9]+([\s,:\]]|$)", line[mark.start() :]):
            raise Unclear(AMBIGUOUS)
    return line


def with_home(path: str) -> str:
    """Expand a leading `~`, unless Glance has already made a folder of that very name."""
    if not path.startswith("~") or os.path.lexists(path):
        return path
    if (expanded := os.path.expanduser(path)) == path:
        raise Unclear("starts with a ~ that names no home folder; write the whole path")
    return expanded


def _path(line: str) -> str:
    if re.match("[\"'\u201c\u201d\u201e\u2018\u2019`]", line) and not os.path.lexists(line):
        raise Unclear("has a quote that is not closed, or is not a plain one")
    for mark in _MARK.finditer(line):
        # Glance takes a comment for part of the name, and may have put data there.
        part = line[: mark.end()] + line[mark.end() :].partition("/")[0]
        is_there = not mark[0].endswith("/") and any(map(os.path.lexists, (part, re.sub(r":[0-9]+$", "", part))))
        if is_there or _NUMBERED.match(line, mark.start()):
            continue
        if not _PLAIN_COMMENT.match(line, mark.start()):
            raise Unclear(AMBIGUOUS)
        return line[: mark.start()]
    return line


def _url(line: str) -> str:
    start = 0
    while mark := _MARK.search(line, start):
        around = (each for each in _CREDENTIALS.finditer(line) if each.start() < mark.start() < each.end())
        if not (credentials := next(around, None)):
            return line[: mark.start()]
        start = credentials.end()
    return line


def _lines(raw: str) -> list[str]:
    """Return a value's lines, less the indented comments that oslo.config takes for more of it."""
    first, *more = raw.split("\n")
    if more and _PLAIN_COMMENT.match(first):
        first = ""
    return [line for line in (first, *(each for each in more if not each.startswith(("#", ";")))) if line] or [""]


def _only_line(raw: str) -> str:
    line, *more = _lines(raw)
    if more:
        raise Unclear("the next line is indented, which makes it part of this value")
    return line
