"""The options that describe a family's source. The server takes a source only as a whole, so they are merged here."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

from osc_lib.cli.parseractions import KeyValueAction
from osc_lib.exceptions import CommandError

from glance_plugins.osc.files import json_object, public_keys

Source = dict[str, Any]


def add_to(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("source", "The upstream that the family follows")
    kind = group.add_mutually_exclusive_group()
    kind.add_argument("--preset", metavar="<preset>", help="Follow one of those in 'image family preset list'")
    kind.add_argument("--checksums", metavar="<url>", help="Follow this list of checksums; needs --file")
    kind.add_argument("--source", metavar="<json>|@<file>", help="Replace the whole source, as in the API")
    kind.add_argument("--no-source", action="store_true", help="Stop following; the builds stay")
    group.add_argument("--mirror", metavar="<url>", help="Take the preset's files from this mirror")
    group.add_argument("--file", metavar="<name>", help="The image's name in the list of checksums, or a pattern")
    group.add_argument(
        "--key",
        metavar="<file>",
        action="append",
        help="An OpenPGP public key, one of which must have signed the list (repeatable; replaces the present keys)",
    )
    group.add_argument("--signature", metavar="<url>", help="The list's detached signature")
    group.add_argument("--disk-format", metavar="<format>", help="The builds' format, if the file's name does not tell")
    group.add_argument(
        "--property", metavar="<key=value>", action=KeyValueAction, help="Set a property on new builds (repeatable)"
    )
    pause = group.add_mutually_exclusive_group()
    pause.add_argument("--pause", dest="paused", action="store_const", const=True, help="Stop the regular checks")
    pause.add_argument("--resume", dest="paused", action="store_const", const=False, help="Resume the regular checks")


def changes(arguments: Namespace, present: Callable[[], Source | None]) -> dict[str, Source | None]:
    """Return the field `source` of a request, or nothing if no option concerns it."""
    settings = _settings(arguments)
    if arguments.no_source:
        if settings:
            raise CommandError("--no-source cannot go with options that describe a source.")
        return {"source": None}
    if arguments.source is not None:
        source = json_object("--source", arguments.source)
    elif settings:
        source = _what_stays(present() or {}, settings)
    else:
        return {}
    if "properties" in settings and isinstance(source.get("properties"), dict):
        settings["properties"] = source["properties"] | settings["properties"]
    source |= settings
    if arguments.checksums is not None and "file" not in source:
        raise CommandError("--checksums needs --file, with the image's name in the list or a pattern.")
    return {"source": source}


def _settings(arguments: Namespace) -> Source:
    named = {key: getattr(arguments, key) for key in ("preset", "mirror", "file", "signature", "disk_format", "paused")}
    named["properties"] = arguments.property
    if arguments.checksums is not None:
        named |= {"type": "checksums", "url": arguments.checksums}
    if arguments.key:
        named["keys"] = [key for path in arguments.key for key in public_keys("--key", path)]
    return {key: value for key, value in named.items() if value is not None}


def _what_stays(present: Source, settings: Source) -> Source:
    """Return the part of the present source that still holds: all of it, unless the options name another kind."""
    kind = next((key for key in ("preset", "type") if key in settings), None)
    if kind is None and not present:
        raise CommandError("The family has no source to change; give --preset, --checksums or --source.")
    if kind is None or present.get(kind) == settings[kind]:
        return present
    if present.get("keys") and "keys" not in settings:
        raise CommandError("The present source checks signatures. Give --key for the new one, or use --source.")
    return {"paused": True} if present.get("paused") else {}
